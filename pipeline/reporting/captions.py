"""What every table says of its scale, its marks and its data."""

import math

from pipeline.common.files import read_json
from pipeline.config.plans import HELD_OUT, Part
from pipeline.reporting.cells import FLAGS, Cell
from pipeline.reporting.perplexity import CHOSEN, reading
from pipeline.reporting.results import Results


def _sizes(results: Results) -> str:
    """Run by run if there are two; else the runs that read alike go together."""
    alike: dict[tuple[str, int, int], list[int]] = {}
    for run in results.plan.runs:
        record = results.pretraining(run)[0]
        name = f"{run}: " * (len(results.plan.runs) <= 2)
        key = (name, record["tokens"], record["identity"]["pretrain"]["length"])
        alike.setdefault(key, []).append(record["parameters"])
    return "; ".join(
        f"{name}{' to '.join(f'{n:,}' for n in sorted({min(counts), max(counts)}))} parameters, "
        f"{tokens:,} tokens at length {length}"
        for (name, tokens, length), counts in alike.items()
    )


def scale(results: Results) -> str:
    plan = results.plan
    corpus = plan.corpus + (" (stand-in: these files differ from the published set)" * results.corpus["differs"])
    pilot = " PILOT RUN: other seeds, and no reported example is scored." * plan.pilot
    return (
        f"Scale: {_sizes(results)}. Corpus: {corpus}. Seeds: {len(plan.seeds)}. "
        f"Settings: profile {plan.profile} of params.yaml, resolved in provenance.json.{pilot}"
    )


def caption(results: Results, cells: list[Cell]) -> str:
    forms = {cell.measurement.form for cell in cells}
    sentences = {
        "score": "A score is the mean over seeds ± its 95% interval over seeds and examples.",
        "perplexity": "A perplexity is the geometric mean over seeds, with its 95% interval over seeds and documents.",
        "bits": "Bits are the mean over seeds ± its 95% interval over seeds and documents.",
        "nats": "A cloze figure is a loss in nats per hidden token, so lower is better.",
        "length": "A length is the lower median of the seeds.",
    }
    said = [sentence for form, sentence in sentences.items() if form in forms]
    said += ["The paper's figure is in parentheses."] * any(not math.isnan(cell.published) for cell in cells)
    return " ".join([*said, scale(results)])


def notes(results: Results, cells: list[Cell]) -> list[str]:
    found = [f"[{mark}] {meaning}." for flag, (mark, meaning) in FLAGS.items() if mark and _with(cells, flag)]
    if probes := _with(cells, "probe"):
        found.append(f"{', '.join(probes)}: this project's own probes, built from held-out text of the corpus.")
    if cut := {cell.column: cell.measurement.truncated for cell in cells if cell.measurement.truncated}:
        shares = (
            f"{column} {100 * share:.2g}%" if share < 0.1 else f"{column} {share:.0%}" for column, share in cut.items()
        )
        found.append(f"Share of examples cut: {', '.join(shares)}.")
    found += _data_notes(results, {cell.column for cell in cells}) + _perplexity_notes(results, cells)
    tokens = [results.pretraining(run)[0]["tokens"] for run in {cell.run for cell in cells}]
    if max(tokens) > 1.01 * min(tokens):  # segments of other lengths cannot add up exactly alike
        found.append("These runs were pretrained on different numbers of tokens, so the comparison is not even.")
    return found


def rate_notes(results: Results, rows: dict[str, str]) -> list[str]:
    """`rows` holds each row's label."""
    runs = {name: results.plan.rows[name].run for name in rows}
    rates = {
        "pretraining": {run: results.pretraining(run)[0]["identity"]["pretrain"]["lr"] for run in runs.values()},
        "fine-tuning": {rows[name]: results.runs[run].rows[name].finetune.lr for name, run in runs.items()},
    }
    return [
        f"The {kind} rates differ: {'; '.join(f'{name} {rate:g}' for name, rate in each.items())}."
        for kind, each in rates.items()
        if len(set(each.values())) > 1
    ]


def encoder_notes(results: Results, rows: dict[str, str]) -> list[str]:
    """What a row's name does not say. `rows` holds each row's label."""
    found, forward = [], []
    for name, label in rows.items():
        run = results.plan.rows[name].run
        model, pretrain = (results.pretraining(run)[0]["identity"][group] for group in ("model", "pretrain"))
        aids = ["its positions start as sinusoids"] * model["init_waves"]
        if share := pretrain["short_start"]:
            aids.append(f"its attention widens from the next tokens to the whole window over {share:.0%} of the steps")
            aids += ["the next-sentence loss starts only then"] * pretrain["next_sentence"]
        found += [f"{label} departs from BERT's recipe, so that it learns at this size: {'; '.join(aids)}."] * bool(
            aids
        )
        forward += [label] * (not pretrain["bidirectional"])
        if results.runs[run].rows[name].finetune.summary == "mean":
            found.append("Classifiers read the mean of the states, where the paper's read CLS.")
    if 0 < len(forward) < len(rows):
        found.append(
            f"Forward text only: {', '.join(forward)}. For as many tokens, the other rows read half as far in each "
            "direction."
        )
    return list(dict.fromkeys(found))


def _with(cells: list[Cell], flag: str) -> list[str]:
    return list(dict.fromkeys(cell.column for cell in cells if flag in cell.flags))


def _perplexity_notes(results: Results, cells: list[Cell]) -> list[str]:
    scored = [cell for cell in cells if cell.measurement.form in ("perplexity", "bits")]
    if not scored:
        return []
    plan, first, runs = results.plan, scored[0].measurement, {cell.run for cell in scored}
    parts = {Part(kind="perplexity", row=name): row.run for name, row in plan.rows.items() if row.run in runs}
    records = [read_json(next(iter(results.folders(run, p).values())) / "scoring.json") for p, run in parts.items()]
    readings = dict.fromkeys(reading(protocol) for record in records for protocol in record["protocols"])
    vocabulary = f"{results.pretraining(scored[0].run)[0]['vocabulary']:,} entries ({plan.tokenizer})"
    found = [
        f"Unit: {first.unit.replace('_', ' ')}, with a vocabulary of {vocabulary}. Every row is scored on the same "
        f"{first.examples:,} {first.unit.split('_')[-1]}s: {results.tasks[HELD_OUT]['split']}.",
        f"Read by {'; or by '.join(readings)}.",
    ]
    columns = {cell.column: plan.layout.perplexities.get(cell.column) for cell in scored}
    found += [f"{name}: {CHOSEN[column.at]}." for name, column in columns.items() if column]
    if unknown := records[0]["unknown"]:
        found.append(f"{unknown:,} tokens are not in the vocabulary and count as <unk>, which lowers the figures.")
    return found


def _data_notes(results: Results, columns: set[str]) -> list[str]:
    for average, parts in reversed(results.plan.layout.averages.items()):
        columns |= set(parts) if average in columns else set()
    known = {name: task for plan in results.runs.values() for name, task in plan.tasks.items()}
    tasks = {name: results.tasks[name] for name, task in known.items() if columns & set(task.columns)}
    found = []
    if dev := [
        name
        for name, about in tasks.items()
        if about["split"] == "development set" and name not in results.plan.layout.development
    ]:
        found.append(f"Scored on development sets, where the paper has test scores: {', '.join(dev)}.")
    if unverified := [name for name, about in tasks.items() if about["unverified"] and not about["differs"]]:
        found.append(f"Files with the published row counts, but no checksum to check: {', '.join(unverified)}.")
    if "cloze" in tasks:
        found.append(
            "cloze: the same gaps for every row, of one token or of two to five, with no fine-tuning and no memory. "
            "That is nearer to the pretraining of a row without memory, or with single targets."
        )
    if abstaining := [name for name in tasks if known[name].unanswerable]:
        found.append(f"{', '.join(abstaining)}: the no-answer threshold is chosen on held-out training data.")
    if tuned := sorted(column for column in columns if column.endswith("best on test")) if abstaining else []:
        found.append(f"{', '.join(tuned)}: it is chosen on the reported split, as it was for the published figures.")
    for name, about in tasks.items():
        if count := about["in_pretraining_text"]:
            found.append(f"{name}: {count} of {about['test']} examples open with words from the pretraining text.")
    return found
