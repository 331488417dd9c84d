"""What every table says of its scale, its marks and its data."""

import math
import re
from collections.abc import Iterable

from pipeline.common.files import read_json
from pipeline.config.plans import HELD_OUT, Part
from pipeline.reporting.cells import FLAGS, Cell
from pipeline.reporting.metrics import UNITS
from pipeline.reporting.perplexity import CHOSEN, reading
from pipeline.reporting.results import Results


def _sizes(results: Results) -> str:
    """Run by run if there are two; else the runs that read alike go together."""
    alike: dict[tuple[str, int, int], list[int]] = {}
    released = [
        f"{plan.released} as released, {results.pretraining(run)[0]['parameters']:,} parameters at length "
        f"{plan.trained_length}"
        for run, plan in results.runs.items()
        if plan.released
    ]
    for run in results.trained:
        record = results.pretraining(run)[0]
        name = f"{run}: " * (len(results.plan.runs) <= 2)
        key = (name, record["tokens"], record["identity"]["pretrain"]["length"])
        alike.setdefault(key, []).append(record["parameters"])
    trained = [
        f"{name}{' to '.join(f'{n:,}' for n in sorted({min(counts), max(counts)}))} parameters, "
        f"{tokens:,} tokens at length {length}"
        for (name, tokens, length), counts in alike.items()
    ]
    return "; ".join(trained + released)


def scale(results: Results, brief: bool = False) -> str:
    plan = results.plan
    corpus = plan.corpus + (" (stand-in: these files differ from the published set)" * results.corpus["differs"])
    if documents := results.corpus.get("documents"):
        sections = results.corpus["sections"]
        corpus += f" ({documents:,} document{'s' * (documents > 1)}"
        corpus += f", held out by {sections:,} sections, so training has seen the same ones)" if sections else ")"
    pilot = " PILOT RUN: other seeds, and no reported example is scored." * plan.pilot
    made = f"Corpus: {corpus}. Seeds: {len(plan.seeds)}." if results.trained else f"Held-out text: {corpus}."
    if brief:
        return f"{_sizes(results)}. {made}{pilot}"
    return (
        f"Scale: {_sizes(results)}. {made} "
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
    if cut := _with(cells, "truncated"):
        shares = (f"{c} {_shares(cell.measurement.truncated for cell in cells if cell.column == c)}" for c in cut)
        found.append(f"Share of examples cut: {', '.join(shares)}.")
    found += _data_notes(results, {cell.column for cell in cells}) + _perplexity_notes(results, cells)
    runs = dict.fromkeys(cell.run for cell in cells)
    found += fresh_notes(results, runs)
    for name in filter(None, (results.runs[run].released for run in runs)):
        found.append(
            f"{name} is one model, so without fine-tuning its intervals cover the examples alone. It has its own "
            "tokenizer and pretraining text, whose overlap with these sets is not known."
        )
    by_token = dict.fromkeys(cell.column for cell in cells if cell.measurement.unit.endswith("per_token"))
    if by_token and len({results.runs[run].released for run in runs}) > 1:
        found.append(
            f"Warning: a released model cuts the text into other tokens, so in {', '.join(by_token)} it is not scored "
            "on the same ones, and its figure compares with no other row's."
        )
    tokens = [results.pretraining(run)[0]["tokens"] for run in runs if run in results.trained]
    if tokens and max(tokens) > 1.01 * min(tokens):  # segments of other lengths cannot add up exactly alike
        found.append("These runs were pretrained on different numbers of tokens, so the comparison is not even.")
    return found


def fresh_notes(results: Results, runs: Iterable[str]) -> list[str]:
    fresh = (run for run in runs if results.shift(run))
    return [f"{run} has fresh seeds: its seed n + {results.shift(run)} stands for the others' n." for run in fresh]


def chosen_on(results: Results) -> str:
    tuned = any("pretrain" in plan.tuned for plan in results.runs.values())
    return "Tuning chose each run's settings on this same text, with another seed. " * tuned


def _shares(values: Iterable[float]) -> str:
    """The least and the greatest of the rows."""
    least, *_, most = sorted([*values] * 2)
    return " to ".join(dict.fromkeys(f"{100 * x:.2g}%" if x < 0.1 else f"{x:.0%}" for x in (least, most)))


def rate_notes(results: Results, rows: dict[str, str]) -> list[str]:
    """`rows` holds each row's label."""
    runs = {name: results.plan.rows[name].run for name in rows}
    trained = [run for run in runs.values() if run in results.trained]
    rates = {
        "pretraining": {run: results.pretraining(run)[0]["identity"]["pretrain"]["lr"] for run in trained},
        "fine-tuning": {
            rows[name]: results.runs[run].rows[name].finetune.lr
            for name, run in runs.items()
            if not any("lr" in each for each in results.runs[run].rows[name].chosen.values())
        },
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
        if run not in results.trained:
            continue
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


def prompted_notes(results: Results, cells: list[Cell]) -> list[str]:
    """The protocol of each of GPT-2's columns; row by row where the windows differ."""
    prompted = {column for task in results.plan.tasks.values() if task.prompted for column in task.columns}
    protocols: dict[tuple[str, str], list[str]] = {}
    for cell in (cell for cell in cells if cell.column in prompted):
        protocols.setdefault((cell.column, cell.measurement.protocol), []).append(cell.row)
    rows = len({cell.row for cell in cells})
    found = [
        column + f" ({', '.join(own)})" * (len(own) < rows) + f": {protocol}."
        for (column, protocol), own in protocols.items()
    ]
    if "LAMBADA stop-word filter" in prompted:
        found.append(
            "The paper's LAMBADA ACC stands beside the filter, which the paper says it used; it gives no word list. "
            "Others think that it checked the last token alone."
        )
    return found


def _with(cells: list[Cell], flag: str) -> list[str]:
    return list(dict.fromkeys(cell.column for cell in cells if flag in cell.flags))


def _perplexity_notes(results: Results, cells: list[Cell]) -> list[str]:
    scored = [cell for cell in cells if cell.measurement.form in ("perplexity", "bits")]
    scored = [cell for cell in scored if cell.column in results.plan.layout.perplexities or cell.column.isdigit()]
    if not scored:
        return []
    plan, first, runs = results.plan, scored[0].measurement, {cell.run for cell in scored}
    parts = {Part(kind="perplexity", row=name): row.run for name, row in plan.rows.items() if row.run in runs}
    records = [read_json(next(iter(results.folders(run, p).values())) / "scoring.json") for p, run in parts.items()]
    readings = dict.fromkeys(reading(protocol) for record in records for protocol in record["protocols"])
    unit = f"{scored[0].column}:" if plan.tasks else "Unit:"
    unit += f" {first.unit.replace('_', ' ')}"
    released = not runs <= set(results.trained)
    if results.trained:
        size = results.pretraining(results.trained[0])[0]["vocabulary"]
        unit += f", with a vocabulary of {size:,} entries ({plan.tokenizer})"
        unit += " for the rows trained here" * released
    alike = " with that vocabulary" * (first.unit.endswith("token") and released)
    found = [
        f"{unit}. Every row{alike} is scored on the same "
        f"{first.examples:,} {first.unit.split('_')[-1]}s: {results.tasks[HELD_OUT]['split']}.",
        f"Read by {'; or by '.join(readings)}.",
    ]
    columns = {cell.column: plan.layout.perplexities.get(cell.column) for cell in scored}
    found += [f"{name}: {CHOSEN[column.at]}." for name, column in columns.items() if column]
    if unknown := max(record["unknown"] for record in records):
        found.append(f"{unknown:,} tokens are not in a vocabulary and count as <unk>, which lowers the figures.")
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
    for name, about in ((name, about) for name, about in tasks.items() if known[name].own):
        unit = UNITS[known[name].columns[known[name].main_column].metric].replace("_pct", " in %").replace("_", " ")
        said = "".join(
            f"; {note}: {count:,}"
            for note, count in about["notes"].items()
            if not re.search("passed over|span lines", note)
        )
        found.append(f"{known[name].main_column}: {unit} on {about['test']:,} examples, {about['split']}{said}.")
    if "cloze" in tasks:
        found.append(
            "cloze: the same gaps for every row"
            + " that was pretrained here" * (len(results.trained) < len(results.runs))
            + ", of one token or of two to five, with no fine-tuning and no memory. "
            "That is nearer to the pretraining of a row without memory, or with single targets."
        )
    if abstaining := [name for name in tasks if known[name].unanswerable]:
        found.append(f"{', '.join(abstaining)}: the no-answer threshold is chosen on held-out training data.")
    if tuned := sorted(column for column in columns if column.endswith("best on test")) if abstaining else []:
        found.append(f"{', '.join(tuned)}: it is chosen on the reported split, as it was for the published figures.")
    if columns & set(results.plan.layout.perplexities) and HELD_OUT in results.tasks:
        tasks |= {"the held-out text": results.tasks[HELD_OUT]}
    counts = {name: about["overlap"] for name, about in tasks.items() if about["overlap"]["found"]}
    if counts and results.trained:
        shares = (f"{name} {100 * each['found'] / each['ngrams']:.3g}%" for name, each in counts.items())
        found.append(f"Warning: some 8-grams of these sets are in the pretraining text: {', '.join(shares)}.")
    return found
