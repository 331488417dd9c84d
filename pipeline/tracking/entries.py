"""What MLflow is told of a row and seed: its name, settings, curves and scores."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import pandas as pd

from pipeline.common.files import flatten, read_json
from pipeline.common.hashing import digest
from pipeline.config.catalogue import catalogue
from pipeline.config.plans import EvaluatePlan, Part
from pipeline.reporting.metrics import score
from pipeline.reporting.perplexity import choose_length, in_unit, reported
from pipeline.tracking.client import Entry, Point


def entry(
    plan: EvaluatePlan,
    row: str,
    seed: int,
    pretraining: dict[str, Any],
    keys: Iterable[str],
    started: float | None = None,
) -> Entry:
    """`pretraining` is that job's identity, and `keys` are those of the row's evaluations, if they are known."""
    keys, pretraining = sorted(keys), pretraining | {"seed": seed}
    params = {"row": row} | {k: pretraining[k] for k in ("seed", "model", "pretrain", "released") if k in pretraining}
    tags = {"profile": plan.profile, "row": row, "run": plan.run, "seed": str(seed)}
    if keys:
        tags |= _stand_ins(plan)
        own = plan.rows[row]
        params |= {"finetune": own.finetune.model_dump()} if any(not plan.tasks[t].prompted for t in own.tasks) else {}
        params |= {"tuned": own.chosen}
        params |= {"perplexity": own.scoring.model_dump() | {"lengths": own.lengths}} if own.lengths else {}
    return Entry(
        study=plan.study,
        name=f"{row} seed {seed} ({plan.profile})",
        identity=digest(plan.profile, row, pretraining),
        results=digest(keys) if keys else "",
        params=flatten(params),
        tags=tags,
        started=started,
    )


def _stand_ins(plan: EvaluatePlan) -> dict[str, str]:
    sources = plan.folders / "sources.json"
    names = [name for name, source in read_json(sources).items() if source["differs"]] if sources.exists() else []
    for folder in (plan.folders / "tasks" / task for task in plan.tasks):
        names += [folder.name] if folder.exists() and read_json(folder / "about.json")["differs"] else []
    return {"stand-in": ", ".join(dict.fromkeys(names))} if names else {}


def curve_points(part: Part, step: int, metrics: dict[str, float]) -> list[Point]:
    prefix = {"pretraining": "pretrain", "rows": f"finetune/{part.task}"}.get(part.kind)
    return [Point(f"{prefix}/{name}", step, v) for name, v in metrics.items() if prefix and name != "step"]


def result_points(plan: EvaluatePlan, part: Part, folder: Path) -> Iterator[Point]:
    """All that a finished job's folder has to show."""
    for name in ("pretraining.json", "finetuning.json"):
        for line in read_json(folder / name)["history"] if (folder / name).exists() else []:
            yield from curve_points(part, line["step"], line)
    if part.kind == "pretraining":
        yield Point("pretrain/parameters", 0, read_json(folder / "pretraining.json")["parameters"])
        return
    if part.kind == "attention":
        return
    if not part.task:
        yield from _text_points(plan, part, folder)
        return
    predictions = pd.read_parquet(folder / "predictions.parquet")
    if part.kind != "zero-shot":
        predictions["step"] = -1 if part.transfer == "none" else part.transfer or 0
    prefix = "score" if part.kind == "rows" else part.kind
    for step, table in predictions.groupby("step"):
        for name, column in plan.tasks[part.task].columns.items():
            yield Point(f"{prefix}/{name}", int(step), score(table, column))


def _text_points(plan: EvaluatePlan, part: Part, folder: Path) -> Iterator[Point]:
    """Curves here have the length as their step."""
    if part.kind == "speed":
        for line in read_json(folder / "speed.json")["lengths"]:
            yield Point("speed-up", line["length"], line["window_seconds"] / line["memory_seconds"])
        return
    totals = pd.read_parquet(folder / "totals.parquet")
    for (split, length), table in totals.groupby(["split", "length"]):
        name = "context" if part.kind == "context" else split
        yield Point(f"perplexity_per_token/{name}", int(length), in_unit(table, "token"))
    for name, column in plan.perplexities.items() if part.kind == "perplexity" else []:
        if length := choose_length(totals, column.at, plan.trained_length):
            value = length if column.unit == "length" else in_unit(reported(totals, length), column.unit)
            yield Point(f"score/{name}", 0, value)


def average_points(plan: EvaluatePlan, logged: Iterable[Point]) -> list[Point]:
    scores = {p.key.removeprefix("score/"): p.value for p in logged if p.key.startswith("score/")}
    for name, parts in catalogue().papers[plan.paper].averages.items():
        if set(parts) <= set(scores):
            scores[name] = mean(scores[part] for part in parts)
    return [Point(f"score/{name}", 0, value) for name, value in scores.items()]
