"""A study's results, read from the stage outputs and scored."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.config.catalogue.entries import PerplexityColumn
from pipeline.config.parts import finetune_of
from pipeline.config.plans import FRESH, HELD_OUT, PRETRAINING, EvaluatePlan, Part, ReportPlan
from pipeline.reporting.measurement import Form, Measurement, job_keys
from pipeline.reporting.metrics import UNITS, by_example, chance, metric_function, rows_for, subset
from pipeline.reporting.perplexity import measure_perplexity
from pipeline.reporting.protocols import protocol_of
from pipeline.reporting.statistics import Scores, combine, lower_end, measure

FORMS: dict[str, Form] = {"loss": "nats", "perplexity": "perplexity", "bits": "bits"}
LEARNT = 0.98  # a run has learnt if its held-out loss is below this share of the unigram model's


class Results:
    def __init__(self, plan: ReportPlan, folder: Path | None = None) -> None:
        self.plan, self.folder = plan, folder or plan.folders / "results"
        for run in plan.runs:
            if not (self.folder / run / "plan.json").exists():
                raise UserError(f"{self.folder / run} holds no results. `dvc repro evaluate@{run}` makes them.")
        self.runs = {run: EvaluatePlan.read(self.folder / run / "plan.json") for run in plan.runs}
        self.trained = [run for run, each in self.runs.items() if not each.released]
        self.tasks = {t: a for run in plan.runs for t, a in read_json(self.folder / run / "tasks.json").items()}
        self.sources = read_json(plan.folders / "sources.json")
        self.corpus = next(iter(self.sources.values()))
        self._measured: dict[tuple[Any, ...], Measurement] = {}

    def shift(self, run: str) -> int:
        return FRESH * (run in self.plan.fresh)

    def folders(self, run: str, part: Part) -> dict[int, Path]:
        """By seed, for the planned seeds that are there. A fresh seed goes by the one that it is paired with."""
        folders = {seed: self.folder / run / part.path(seed + self.shift(run)) for seed in self.plan.seeds}
        found = {seed: folder for seed, folder in folders.items() if (folder / "job.json").exists()}
        if not found:
            raise UserError(f"{folders[self.plan.seeds[0]]} is missing. `dvc repro evaluate@{run}` makes it.")
        return found

    def pretraining(self, run: str) -> list[dict[str, Any]]:
        folders = self.folders(run, PRETRAINING).values()
        return [read_json(folder / "pretraining.json") | read_json(folder / "job.json") for folder in folders]

    def unlearnt(self, run: str) -> list[int]:
        seeds = zip(self.folders(run, PRETRAINING), self.pretraining(run), strict=True) if run in self.trained else []
        return [seed for seed, record in seeds if record["held_out_loss"] >= LEARNT * record["unigram_loss"]]

    def learnt(self, run: str) -> bool:
        return not self.unlearnt(run)

    def run_flags(self, run: str, seeds: list[int]) -> frozenset[str]:
        """Of a figure that rests on the corpus and the pretraining alone."""
        flags = {"stand-in": self.corpus["differs"], "not-learnt": not self.learnt(run)}
        flags |= {"missing-seed": len(seeds) < len(self.plan.seeds)}
        return frozenset(flag for flag, raised in flags.items() if raised)

    def fills(self, row: str, column: str) -> bool:
        plan, perplexity = self.runs[self.plan.rows[row].run], self.plan.layout.perplexities.get(column)
        return not perplexity or perplexity.at != "longer" or plan.rows[row].lengths[-1] > plan.trained_length

    def perplexity(
        self, row: str, column: PerplexityColumn, seeds: tuple[int, ...] | None = None, length: int = 0
    ) -> Measurement:
        """`length` takes the place of training's."""
        run = self.plan.rows[row].run
        found = self.folders(run, Part(kind="perplexity", row=row))
        folders = {seed: folder for seed, folder in found.items() if seeds is None or seed in seeds}
        if not folders:
            raise UserError(f"The results of {run} share no seed with the others. Run `dvc repro`.")
        length, text = length or self.runs[run].trained_length, self.tasks[HELD_OUT]["split"]
        return measure_perplexity(folders, column, length, text, self.run_flags(run, list(found)))

    def row(self, row: str, column: str, seeds: tuple[int, ...] | None = None) -> Measurement:
        if perplexity := self.plan.layout.perplexities.get(column):
            return self.perplexity(row, perplexity, seeds)
        return self.column(self.plan.rows[row].run, Part(kind="rows", row=row), column, seeds=seeds)

    def column(
        self, run: str, part: Part, column: str, step: int | None = None, seeds: tuple[int, ...] | None = None
    ) -> Measurement:
        """Any column of a part, whose task follows from the column. `step` picks a zero-shot snapshot."""
        if parts := self.plan.layout.averages.get(column):
            each = [self.column(run, part, name, step, seeds) for name in parts]
            shared = tuple(seed for seed in each[0].seeds if all(seed in m.seeds for m in each))
            return _average([self.column(run, part, name, step, shared) for name in parts], parts)
        task = next(name for name, task in self.runs[run].tasks.items() if column in task.columns)
        part = part.model_copy(update={"task": task})
        seeds = tuple(seed for seed in self.folders(run, part) if seeds is None or seed in seeds)
        key = (run, part, column, step, seeds)
        if key not in self._measured:
            self._measured[key] = self._measure(*key)
        return self._measured[key]

    def _measure(self, run: str, part: Part, name: str, step: int | None, seeds: tuple[int, ...]) -> Measurement:
        if not seeds:
            raise UserError(f"The results of {run} on {name} share no seed with the others. Run `dvc repro`.")
        task, about = self.runs[run].tasks[part.task], self.tasks[part.task]
        column, folders = task.columns[name], [self.folders(run, part)[seed] for seed in seeds]
        tables = [subset(pd.read_parquet(folder / "predictions.parquet"), column) for folder in folders]
        tables = [table if step is None else table[table.step == step] for table in tables]
        groups, units = tables[0].group.to_numpy(), f"{part.task} {column.subset}"
        if len(set(groups)) < 2:
            raise UserError(f"{name} has one independent example. Raise zero_shot.examples or prompting.first.")
        if own := [each for table in tables if (each := by_example(table, column.metric)) is not None]:
            scores = measure(np.stack(own), groups, None, units)
        else:
            values = np.stack([rows_for(table, column.metric) for table in tables])
            scores = measure(values, groups, metric_function(column.metric), units)

        zero_shot = part.kind == "zero-shot" or task.prompted
        pretrained = zero_shot or finetune_of(self.runs[run], part).transfer != "none"
        level, truncated = chance(tables[0], task, column), float(tables[0].truncated.mean())
        varied = np.array([task.prompted or table.prediction.nunique() > 1 for table in tables])
        collapsed = [] if zero_shot else [f"seed {seeds[n]} on {name}" for n in _collapsed(scores, varied, level)]
        flags = {
            "stand-in": about["differs"]
            or (self.corpus["differs"] and ((pretrained and run in self.trained) or task.probe)),
            "probe": task.probe,
            "not-learnt": pretrained and not self.learnt(run),
            "truncated": truncated,
            "simplified": "simplified" in tables[0] and tables[0].simplified.any(),
            "collapsed": collapsed,
            "missing-seed": len(self.folders(run, part)) < len(self.plan.seeds),
        }
        if zero_shot or task.kind == "cloze":
            how = protocol_of(task, column, tables[0]) if zero_shot else "gaps filled from the left, with no memory"
        else:
            how = f"fine-tuned on {read_json(folders[0] / 'finetuning.json')['examples']} examples"
            if task.kind == "extraction" and (most := finetune_of(self.runs[run], part).windows):
                how += f" (at most {most} of their windows)"
        if task.unanswerable:
            chosen_on = "the reported split" if column.metric.endswith("-on-test") else "held-out training data"
            how += f"; no-answer threshold chosen on {chosen_on}"
        scored, examples = about["split"], len(tables[0])
        if examples < about["test"] and (task.prompted or not column.subset):
            scored += f" (the first {examples:,} of {about['test']:,})" if task.prompted else " (a sample)"
        if task.kind == "text" or column.metric == "confident-exact":
            examples = int(values[0, :, 1].sum())
        return Measurement(
            scores=scores,
            seeds=list(seeds),
            form=FORMS.get(column.metric, "score"),
            chance=level,
            examples=examples,
            truncated=truncated,
            unit=UNITS[column.metric],
            protocol=f"{how}; scored on {scored}",
            flags=frozenset(flag for flag, raised in flags.items() if raised),
            collapsed=collapsed,
            constant=pretrained and not varied.any(),
            jobs=job_keys(folders),
        )


def _collapsed(scores: Scores, varied: np.ndarray, level: float) -> list[int]:
    """The seeds that give one answer to everything, if the row's other seeds show that the task can be learnt."""
    if varied.all() or not varied.any():
        return []
    return np.flatnonzero(~varied).tolist() if lower_end(scores, np.flatnonzero(varied)) > level else []


def _average(parts: list[Measurement], names: list[str]) -> Measurement:
    scores = combine([part.scores for part in parts], [1 / len(parts)] * len(parts))
    distinct = {tuple(part.scores.units): part for part in parts}.values()  # two metrics may share examples
    examples = sum(part.examples for part in distinct)
    return replace(
        parts[0],
        scores=scores,
        chance=float(np.mean([part.chance for part in parts])),
        examples=examples,
        truncated=sum(part.truncated * part.examples for part in distinct) / examples,
        unit=parts[0].unit if len({part.unit for part in parts}) == 1 else "score",
        protocol=f"plain mean of {', '.join(names)}",
        flags=frozenset().union(*(part.flags for part in parts)),
        collapsed=[seed for part in parts for seed in part.collapsed],
        constant=all(part.constant for part in parts),
        jobs=list(dict.fromkeys(job for part in parts for job in part.jobs)),
    )
