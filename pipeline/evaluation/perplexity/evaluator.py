"""The evaluator of perplexity on held-out text. A figure comes from each document's total loss."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.common.errors import require
from pipeline.common.files import flatten, read_json
from pipeline.config import registry
from pipeline.config.columns import layout_of, perplexity_columns
from pipeline.config.merge import row_scoring
from pipeline.config.papers import PerplexityColumn
from pipeline.config.parts import positions_of
from pipeline.config.plans import HELD_OUT, EvaluatePlan, EvalUnit
from pipeline.config.settings import Profile, Study
from pipeline.config.sizes import DataSizes
from pipeline.config.validation import check_length, require_causal_runs
from pipeline.evaluation.base import Cost, Evaluator, JobRequest, JobSpec, LoggedValue
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.measurement import Measurement, baseline_scores, scores_of
from pipeline.evaluation.metrics import metric
from pipeline.evaluation.results import STUDYS_TOKENIZER, Results
from pipeline.evaluation.statistics import Scores
from pipeline.jobs.outcomes import job_keys
from pipeline.jobs.store import non_default_settings

HOW_CHOSEN = {
    "trained": "at the attention length of training",
    "best": "at the attention length that is best on validation text",
    "longer": "at the attention length, of those above training's, that is best on validation text",
    "best-on-test": "at the attention length that is best on the reported text, as the paper chose it",
}
PER_TOKEN = PerplexityColumn(at="trained", unit="token")


class Perplexity(Evaluator):
    job = "pipeline.evaluation.perplexity.job:perplexity"
    files_not_reported = ("losses.parquet",)

    def check(self, profile: Profile, name: str) -> None:
        study, key = profile.studies[name], f"studies.{name}"
        layout = layout_of(study)
        columns = perplexity_columns(layout)
        if not columns:
            for group in ("perplexity", "recl", "speed"):
                unchanged = getattr(study, group) == getattr(Study(), group)
                is_read_elsewhere = group == "perplexity" and (study.columns or study.slices)
                is_off = group == "perplexity" and not study.perplexity.enabled
                problem = f"has no effect: {layout.ablation} holds no perplexity."
                require(unchanged or is_read_elsewhere or is_off, f"{key}.{group}", problem)
            return
        require_causal_runs(profile, name)
        corpus = study.corpus
        for column_name, column in columns.items():
            if column.corpus:
                is_changed = corpus.shuffle_sentences or corpus.files or corpus.dataset
                problem = f"must be {column.corpus}, unshuffled, for the column {column_name}."
                require(corpus.source == column.corpus and not is_changed, f"{key}.corpus", problem)
                problem = f"must be none for {column_name}."
                require(study.tokenizer.normalise == "none", f"{key}.tokenizer.normalise", problem)
        for row_name, row in study.rows.items():
            model = profile.runs[row.run].model
            if positions_of(model) == "learned":
                longest = max(row_scoring(study, row).lengths, default=0)
                check_length(longest, f"{key}.rows.{row_name}: a length", model)

    def units(self, plan: EvaluatePlan) -> list[EvalUnit]:
        return [perplexity_unit(name) for name, row in plan.rows.items() if row.lengths]

    def job_spec(self, request: JobRequest) -> JobSpec:
        return scoring_job(request, request.plan.rows[request.unit.row].lengths, exact=False)

    def cost(self, plan: EvaluatePlan, unit: EvalUnit, sizes: DataSizes) -> Cost:
        row = plan.rows[unit.row]
        if plan.model.memory:
            passes = 1.5 * len(row.lengths)  # the opening of each stream is read but not scored
        else:
            passes = share_of_window(plan) * sum(n / min(row.scoring.stride, n // 2) for n in row.lengths)
        return Cost(scored=2 * passes * sizes.held_out_tokens)  # the validation text and the test text

    def fills(self, plan: EvaluatePlan, unit: EvalUnit, column: str) -> bool:
        if column not in plan.perplexities:
            return False
        return plan.perplexities[column].at != "longer" or plan.rows[unit.row].lengths[-1] > plan.trained_length

    def measure(
        self, results: Results, run: str, unit: EvalUnit, column: str, seeds: tuple[int, ...], point: int | None
    ) -> Measurement:
        """`point` is an attention length, which takes the place of training's."""
        plan = results.runs[run]
        return measure_perplexity(results, run, unit, plan.perplexities[column], seeds, point or plan.trained_length)

    def notes(self, results: Results, cells: list[Cell]) -> list[str]:
        cells = [cell for cell in cells if cell.measurement.metric.form != "length"]
        if not cells:
            return []
        plan, first, runs = results.plan, cells[0].measurement, {cell.run for cell in cells}
        records = [
            read_json(next(iter(results.folders(row.run, perplexity_unit(name)).values())) / "scoring.json")
            for name, row in plan.rows.items()
            if row.run in runs and perplexity_unit(name) in results.units[row.run]
        ]
        of_study = [run for run in results.trained if results.tokenizer_of(run) == STUDYS_TOKENIZER]
        has_other_tokenizer = not runs <= set(of_study)
        has_one_unit = not plan.tasks and len({cell.measurement.metric.unit for cell in cells}) == 1
        unit = f"{'Unit' if has_one_unit else cells[0].column}: {first.metric.unit.replace('_', ' ')}"
        if of_study:
            unit += (
                f", with a vocabulary of {results.pretraining(of_study[0])[0].vocabulary:,} entries ({plan.tokenizer})"
            )
            if has_other_tokenizer:
                unit += " for the rows that have the study's tokenizer"
        rows = "Every row"
        if has_other_tokenizer and first.metric.per_token:
            rows = f"Every row that has the tokenizer of {cells[0].row}"
        readings = dict.fromkeys(reading(protocol) for record in records for protocol in record["protocols"])
        text = results.tasks[HELD_OUT].split
        notes = [
            f"{unit}. {rows} is scored on the same {first.examples:,} {first.counted}: {text}.",
            f"Read by {'; or by '.join(readings)}.",
        ]
        notes += dict.fromkeys(f"{c.column}: {c.measurement.remark}." for c in cells if c.measurement.remark)
        if unknown := max(record["unknown"] for record in records):
            notes.append(f"{unknown:,} tokens are not in a vocabulary and count as <unk>, which lowers the figures.")
        return notes

    def logged_values(self, plan: EvaluatePlan, unit: EvalUnit, folder: Path) -> Iterator[LoggedValue]:
        """The curves have the attention length as their step."""
        totals = pd.read_parquet(folder / "totals.parquet")
        for (split, length), table in totals.groupby(["split", "length"]):
            yield LoggedValue(f"perplexity_per_token/{split}", int(length), figure_of(table, PER_TOKEN))
        for name, column in plan.perplexities.items():
            if length := choose_length(totals, column.at, plan.trained_length):
                value = length if column.unit == "length" else figure_of(_test_totals(totals, length), column)
                yield LoggedValue(f"score/{name}", 0, value)

    def logged_settings(self, plan: EvaluatePlan, unit: EvalUnit) -> dict[str, Any]:
        row, family = plan.rows[unit.row], registry.family(plan.model.family)
        if plan.model.memory and family.memory == "recurrent state":
            return {}
        used = {"same_length", "segment"} if plan.model.memory else {"stride"}
        values = row.scoring.model_dump(include=used) | {"lengths": row.lengths}
        if family.uses("positions") and positions_of(plan.model) != "learned":
            values["clamp"] = row.scoring.clamp or "none"
        return flatten({"perplexity": values})


def perplexity_unit(row: str) -> EvalUnit:
    return EvalUnit(evaluator="perplexity", kind="perplexity", row=row)


def scoring_job(request: JobRequest, lengths: list[int], exact: bool) -> JobSpec:
    scoring = request.plan.rows[request.unit.row].scoring
    settings = {"lengths": lengths, "exact": exact}
    arguments = settings | {"scoring": scoring, "data": request.data}
    if not exact:
        arguments |= request.training_text
    return JobSpec(arguments, settings | {"scoring": non_default_settings(scoring)})


def share_of_window(plan: EvaluatePlan) -> float:
    """A model that can attend to a memory computes the last layer of a sliding window only for the scored tokens."""
    if registry.family(plan.model.family).memory != "hidden states":
        return 1
    return (plan.model.layers - 0.8) / plan.model.layers


def choose_length(totals: pd.DataFrame, at: str, trained: int) -> int | None:
    """Return the attention length that a column is read at, or None if there is none. A tie goes to the shortest."""
    if at == "trained":
        return trained
    split = "test" if at == "best-on-test" else "valid"
    losses = totals[totals.split == split].groupby("length").nll.sum()
    if at == "longer":
        losses = losses[losses.index > trained]
    return int(losses.index[losses <= losses.min() * (1 + 1e-6)][0]) if len(losses) else None


def _test_totals(totals: pd.DataFrame, length: int | None) -> pd.DataFrame:
    return totals[(totals.split == "test") & (totals.length == length)]


def _in_units(totals: pd.DataFrame, column: PerplexityColumn) -> pd.DataFrame:
    """Return the totals with `units`, which a metric divides the loss by. Each document is its own group."""
    return totals.assign(units=totals[f"{column.unit}s"])


def figure_of(totals: pd.DataFrame, column: PerplexityColumn) -> float:
    return metric(column.metric).compute(_in_units(totals, column))


def reading(protocol: dict[str, Any]) -> str:
    """Return in words how the text was read, from an entry of scoring.json."""
    if protocol["method"] == "state":
        return "the LSTM's state, carried through the text"
    if protocol["method"] == "window":
        how = f"sliding window, stride {protocol['segment']}"
    else:
        how = f"memory, same_length {str(protocol['same_length']).lower()}, segment {protocol['segment']}"
    return f"{how}, clamp {protocol['clamp'] or 'none'}"


def measure_perplexity(
    results: Results, run: str, unit: EvalUnit, column: PerplexityColumn, seeds: tuple[int, ...], length: int
) -> Measurement:
    """`length` stands for that of training. Where the column asks for the best length, each seed chooses its own."""
    folders = [results.folders(run, unit)[seed] for seed in seeds]
    totals = [pd.read_parquet(folder / "totals.parquet") for folder in folders]
    lengths = [choose_length(table, column.at, length) for table in totals]
    tests = list(map(_test_totals, totals, lengths))
    if column.unit == "length":
        scores, counted = Scores(np.array(lengths, float), {}), "tokens"
        baselines = {}
    else:
        tables = [_in_units(table, column) for table in tests]
        scores, counted = scores_of(metric(column.metric), tables, "held-out text"), f"{column.unit}s"
        baselines = baseline_scores(metric(column.metric), tables, "held-out text", "nll")
    scoring = read_json(folders[0] / "scoring.json")
    flags = results.run_flags(run, unit)
    if scoring["simplified"] and column.unit in ("word", "byte"):
        flags |= {"simplified"}
    how = reading(next(protocol for protocol in scoring["protocols"] if protocol["length"] == lengths[0]))
    at = f"at attention length {length}" if column.at == "trained" else HOW_CHOSEN[column.at]
    return Measurement(
        scores=scores,
        metric=metric(column.metric),
        seeds=list(seeds),
        examples=int(tests[0][counted].sum()),
        counted=counted,
        protocol=f"{how}; {at}; scored on {results.tasks[HELD_OUT].split}",
        remark=HOW_CHOSEN[column.at],
        baselines=baselines,
        lacks_baselines=run in results.trained and column.unit != "length" and not baselines,
        flags=flags,
        jobs=job_keys(folders),
        precisions=results.precisions(run, unit, seeds),
        evaluators=(unit.evaluator,),
    )


EVALUATORS = {"perplexity": Perplexity}
