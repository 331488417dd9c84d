"""What MLflow is told of one row and seed: its name, settings, curves and scores."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import mean
from typing import Any

from pipeline.common.files import read_json
from pipeline.common.hashing import digest
from pipeline.config.papers import paper
from pipeline.config.plans import PRETRAINING, EvaluatePlan, EvalUnit
from pipeline.config.pretrained import Pretrained
from pipeline.evaluation.base import LoggedValue, evaluator
from pipeline.jobs.outcomes import JobRecord, divergence
from pipeline.planning.stage_plans import scoring_digest
from pipeline.tracking.client import RunEntry
from pipeline.tracking.params import evaluation_params, pretraining_params


def run_entry(
    plan: EvaluatePlan,
    row: str,
    seed: int,
    record: JobRecord,
    model: Path | None,
    keys: list[str],
    started: float | None = None,
) -> RunEntry:
    """`record` is that of the pretraining, and `keys` are those of the row's evaluations, if they are known yet."""
    pretraining, is_pretrained = record.identity | {"seed": seed}, row in plan.rows_with(PRETRAINING)
    params: dict[str, Any] = {"row": row, "seed": seed} | pretraining_params(plan, pretraining, is_pretrained)
    tags: dict[str, Any] = {
        "profile": plan.profile,
        "row": row,
        "run": plan.run,
        "seed": str(seed),
        "scale": plan.scale,
    }
    tags |= {
        "model": str(model) if model and is_pretrained else "",
        "data_digest": pretraining.get("tokens", ""),
        "mlflow.source.git.commit": record.provenance.get("workspace_commit", ""),
        "lm_ablate.commit": record.provenance.get("commit", ""),
    }
    tags = {key: value for key, value in tags.items() if value}
    if keys:
        tags |= _stand_in_tag(plan)
        params |= evaluation_params(plan, row)
    columns = plan.model_dump(include={"tasks": {"__all__": {"columns"}}, "perplexities": True, "columns": True})
    return RunEntry(
        study=plan.study,
        name=f"{row} seed {seed}{plan.at_scale} ({plan.profile})",
        identity=digest(plan.profile, row, pretraining),
        results=digest(sorted(keys)) if keys else "",
        scoring=digest(scoring_digest(), columns, paper(plan.paper).averages),
        params=params,
        tags=tags,
        started=started,
    )


def _stand_in_tag(plan: EvaluatePlan) -> dict[str, str]:
    """Return a tag that lists the data whose files differ from the published ones, if there is any."""
    sources = plan.folders.work / "sources.json"
    names = [name for name, source in read_json(sources).items() if source["differs"]] if sources.exists() else []
    for task in plan.tasks:
        about = plan.folders.work / "tasks" / task / "about.json"
        if about.exists() and read_json(about)["differs"]:
            names.append(task)
    return {"stand-in": ", ".join(dict.fromkeys(names))} if names else {}


def progress_values(unit: EvalUnit, step: int, metrics: dict[str, float]) -> list[LoggedValue]:
    if unit != PRETRAINING:
        return evaluator(unit.evaluator).logged_progress(unit, step, metrics)
    return [LoggedValue(f"pretrain/{name}", step, value) for name, value in metrics.items() if name != "step"]


def result_values(plan: EvaluatePlan, unit: EvalUnit, folder: Path) -> Iterator[LoggedValue]:
    """Yield all that a finished job's folder has to show."""
    if divergence(folder):
        return
    if unit != PRETRAINING:
        yield from evaluator(unit.evaluator).logged_values(plan, unit, folder)
        return
    record = Pretrained.read(folder)
    for line in record.history:
        yield from progress_values(unit, line["step"], line)
    yield LoggedValue("pretrain/parameters", 0, record.parameters)


def average_values(plan: EvaluatePlan, logged: Iterable[LoggedValue]) -> list[LoggedValue]:
    """Return the paper's averages, such as GLUE's, over the scores that a run has logged."""
    scores = {point.key.removeprefix("score/"): point.value for point in logged if point.key.startswith("score/")}
    for name, parts in paper(plan.paper).averages.items():
        if set(parts) <= scores.keys():
            scores[name] = mean(scores[part] for part in parts)
    return [LoggedValue(f"score/{name}", 0, value) for name, value in scores.items()]
