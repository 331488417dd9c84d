"""The MLflow runs above the seeds': one for each row, with its seeds nested, and one for the study, with its report."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pipeline.common.hashing import digest, file_sha256
from pipeline.config.plans import ReportPlan
from pipeline.evaluation.base import LoggedValue
from pipeline.evaluation.results import Results
from pipeline.reporting.render.pages import Page
from pipeline.reporting.render.table import markdown, markdown_text
from pipeline.reporting.tables import columns_of
from pipeline.reporting.verdict_text import read_verdicts
from pipeline.tracking.client import PARENT, Client, RunEntry, RunLog, experiment_tag

Seeds = dict[tuple[str, str], list[RunEntry]]  # by scale and row
# A row's run has these tags of its seeds, where they all agree. It lacks `row`, which selects the seeds alone.
SHARED_TAGS = (
    "profile",
    "run",
    "scale",
    "data_digest",
    "stand-in",
    "mlflow.source.git.commit",
    "lm_ablate.commit",
)
ARTIFACT_SUFFIXES = (".md", ".tex", ".csv", ".png", ".pdf")
MAX_TAG_LENGTH = 5000


def log_rows(client: Client, plan: ReportPlan, seeds: Seeds) -> dict[str, bool]:
    """Return each row's run id, with whether the run is new."""
    runs, results = {}, Results(plan)
    for (scale, row), entries in seeds.items():
        children = list(filter(None, map(client.find, entries)))
        label, first = plan.rows[row].label, entries[0]
        values = list(_row_values(results.by_scale[scale], row))
        identity = digest([(entry.identity, entry.results) for entry in entries], label, scale, values)
        tags = {key: first.tags[key] for key in SHARED_TAGS if key in first.tags}
        tags = {key: value for key, value in tags.items() if all(entry.tags.get(key) == value for entry in entries)}
        name = f"{label} at {scale}" if scale else label
        params = _row_params(first.params)
        run, is_new = client.open_summary(
            plan.study, _named(name, plan), identity, tags | {"kind": "row", "row_name": row}, params
        )
        if is_new:
            log = RunLog(client.mlflow, run)
            log.log(values)
            log.close("FINISHED")
        for child in children:
            if child.data.tags.get(PARENT) != run.info.run_id:
                client.mlflow.set_tag(child.info.run_id, PARENT, run.info.run_id)
        runs[run.info.run_id] = is_new
    return runs


def _row_params(of_seed: dict[str, Any]) -> dict[str, Any]:
    """Leave out what only repeats other settings, so that rows that differ in one setting show one difference."""
    params = {key: value for key, value in of_seed.items() if key not in ("row", "seed")}
    trained_length = params.get("pretrain.length", 0) + params.get("model.memory", 0)
    usual = {
        "model.attention_dropout": params.get("model.dropout"),
        "model.head_width": params.get("model.width", 0) / params.get("model.heads", 1),
        "model.context": trained_length,
        "perplexity.lengths": [trained_length],
        "perplexity.clamp": "none",
    }
    return {key: value for key, value in params.items() if key not in usual or usual[key] != value}


def _named(name: str, plan: ReportPlan) -> str:
    return f"{name} ({', '.join([plan.profile, *experiment_tag().values()])})"


def _row_values(results: Results, row: str) -> Iterator[LoggedValue]:
    """MLflow's comparison plots the first metric by name, which is therefore the mean of a column."""
    for column in columns_of(results, results.plan.layout.ablation):
        if results.fills(row, column):
            for suffix, value in zip(("", " low", " high"), results.row(row, column).summary(), strict=True):
                if not math.isnan(value):  # with one seed, there is no interval
                    yield LoggedValue(f"score/{column}{suffix}", 0, value)
    run = results.plan.rows[row].run
    if run in results.trained and results.runs[run].rows[row].finetune.transfer != "none":
        histories = [record.history for record in results.pretraining(run)]
        for lines in zip(*histories, strict=False):
            for name in sorted(lines[0].keys() - {"step"}):
                yield LoggedValue(f"training/{name}", lines[0]["step"], sum(line[name] for line in lines) / len(lines))


def log_study(client: Client, plan: ReportPlan) -> dict[str, bool]:
    """Log a current report. Return its run's id, with whether the run is new."""
    folder = plan.folders.report
    page, verdicts = Page.read(folder), read_verdicts(folder)
    tags = {"kind": "study", "profile": plan.profile, "mlflow.note.content": _description(page)}
    tags |= {f"verdict/{verdict.claim}": verdict.verdict for verdict in verdicts}
    tags |= {f"trend/{verdict.claim}": verdict.trend for verdict in verdicts if verdict.trend}
    files = [path for path in sorted(folder.iterdir()) if path.suffix in ARTIFACT_SUFFIXES]
    identity = digest(plan.profile, [file_sha256(path) for path in files if path.name != "README.md"])  # it gets marks
    run, is_new = client.open_summary(plan.study, _named(f"Study {plan.study}", plan), identity, tags, {})
    if is_new:
        log = RunLog(client.mlflow, run)
        for verdict in verdicts:
            values = {"": verdict.difference, " low": verdict.low, " high": verdict.high}
            known = {end: gap for end, gap in values.items() if not math.isnan(gap)}
            log.log(LoggedValue(f"gap/{verdict.claim}{end}", 0, gap) for end, gap in known.items())
        for path in files:
            client.mlflow.log_artifact(run.info.run_id, str(path))
        log.close("FINISHED")
    return {run.info.run_id: is_new}


def _description(page: Page) -> str:
    """Return the findings and the main table in Markdown, which MLflow shows at the top of the run's page."""
    table = page.exhibits[0].table
    assert table
    blocks = [markdown(replace(table, notes=[]), level=0), *map(markdown_text, page.findings)]
    text = "\n\n".join(blocks)
    return text if len(text) <= MAX_TAG_LENGTH else "The tables and the verdicts are under Artifacts."
