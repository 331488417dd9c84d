"""What every table says of its scale, its marks and its data."""

import math

from pipeline.reporting.cells import FLAGS, Cell
from pipeline.reporting.results import Results


def scale(results: Results) -> str:
    plan, runs = results.plan, []
    for run in plan.runs:
        record = results.pretraining(run)[0]
        length = record["identity"]["pretrain"]["length"]
        runs.append(f"{run}: {record['parameters']:,} parameters, {record['tokens']:,} tokens at length {length}")
    corpus = plan.corpus + (" (stand-in: these files differ from the published set)" * results.corpus["differs"])
    pilot = " PILOT RUN: other seeds, scored on held-out training data." * plan.pilot
    return (
        f"Scale: {'; '.join(runs)}. Corpus: {corpus}. Seeds: {len(plan.seeds)}. "
        f"Settings: profile {plan.profile} of params.yaml, resolved in provenance.json.{pilot}"
    )


def caption(results: Results, cells: list[Cell]) -> str:
    paper = ", with the paper's figure in parentheses" * any(not math.isnan(cell.published) for cell in cells)
    return f"Each cell is the mean over seeds ± its 95% interval over seeds and examples{paper}. {scale(results)}"


def notes(results: Results, cells: list[Cell]) -> list[str]:
    found = [f"[{mark}] {meaning}." for flag, (mark, meaning) in FLAGS.items() if mark and _with(cells, flag)]
    if probes := _with(cells, "probe"):
        found.append(f"{', '.join(probes)}: this project's own probes, built from held-out text of the corpus.")
    if cut := {cell.column: cell.measurement.truncated for cell in cells if cell.measurement.truncated}:
        shares = (
            f"{column} {100 * share:.2g}%" if share < 0.1 else f"{column} {share:.0%}" for column, share in cut.items()
        )
        found.append(f"Share of examples cut: {', '.join(shares)}.")
    found += _data_notes(results, {cell.column for cell in cells})
    if len({results.pretraining(run)[0]["tokens"] for run in {cell.run for cell in cells}}) > 1:
        found.append("These runs were pretrained on different numbers of tokens, so the comparison is not even.")
    return found


def rate_notes(results: Results) -> list[str]:
    rates = {row.label: results.runs[row.run].rows[name].finetune.lr for name, row in results.plan.rows.items()}
    listed = "; ".join(f"{label} {rate:g}" for label, rate in rates.items())
    return [f"The rows have their own fine-tuning rates: {listed}."] if len(set(rates.values())) > 1 else []


def _with(cells: list[Cell], flag: str) -> list[str]:
    return list(dict.fromkeys(cell.column for cell in cells if flag in cell.flags))


def _data_notes(results: Results, columns: set[str]) -> list[str]:
    for average, parts in reversed(results.plan.layout.averages.items()):
        columns |= set(parts) if average in columns else set()
    known = {name: task for plan in results.runs.values() for name, task in plan.tasks.items()}
    tasks = {name: results.tasks[name] for name, task in known.items() if columns & set(task.columns)}
    found = []
    if dev := [name for name, about in tasks.items() if about["split"] == "development set"]:
        found.append(f"Scored on development sets, where the paper has test scores: {', '.join(dev)}.")
    if unverified := [name for name, about in tasks.items() if about["unverified"] and not about["differs"]]:
        found.append(f"Own copies with the published row counts, but no checksum to check: {', '.join(unverified)}.")
    for name, about in tasks.items():
        if count := about["in_pretraining_text"]:
            found.append(f"{name}: {count} of {about['test']} examples open with words from the pretraining text.")
    return found
