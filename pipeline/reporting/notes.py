"""A table's footnotes: its marks, its data, and whatever else qualifies its figures. Each evaluator adds its own."""

import math
from collections.abc import Iterable

from pipeline.config import registry
from pipeline.config.plans import HELD_OUT
from pipeline.config.window import NUM_SPECIAL_TOKENS
from pipeline.evaluation.base import evaluators
from pipeline.evaluation.cells import FLAGS, Cell
from pipeline.evaluation.metrics import metric
from pipeline.evaluation.results import Results
from pipeline.reporting.sizes import is_matched


def notes(results: Results, cells: list[Cell]) -> list[str]:
    runs = list(dict.fromkeys(cell.run for cell in cells))
    lines = _flag_notes(cells) + _limit_notes(cells) + _vocabulary_notes(results) + _data_notes(results, cells)
    for evaluator in evaluators():
        if measured := [cell for cell in cells if evaluator.name in cell.measurement.evaluators]:
            lines += evaluator.notes(results, measured)
    lines += fresh_seed_notes(results, runs) + _released_notes(results, runs) + _own_data_notes(results, cells, runs)
    lines += [
        f"The inner width of {run} is {results.runs[run].model.inner}, to match the parameters of {other}."
        if is_matched(results, run)
        else f"Warning: {run} was to match the parameters of {other}, and is not seen to. State its model.inner."
        for run, other in results.plan.matched.items()
        if run in runs
    ]
    tokens = [results.pretraining(run)[0].tokens for run in runs if run in results.trained]
    if tokens and max(tokens) > 1.01 * min(tokens):  # segments of other lengths cannot add up to exactly the same
        lines.append("These runs were pretrained on different numbers of tokens, so the comparison is not even.")
    return lines


def _columns_with(flag: str, cells: list[Cell]) -> list[str]:
    return list(dict.fromkeys(cell.column for cell in cells if flag in cell.flags))


def _flag_notes(cells: list[Cell]) -> list[str]:
    lines = [f"[{mark}] {meaning}." for flag, (mark, meaning) in FLAGS.items() if mark and _columns_with(flag, cells)]
    if probes := _columns_with("probe", cells):
        lines.append(f"{', '.join(probes)}: this project's own probes, built from held-out text of the corpus.")
    shares = []
    for column in _columns_with("truncated", cells):
        of_rows = [cell.measurement.truncated for cell in cells if cell.column == column]
        ends = [f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}" for share in (min(of_rows), max(of_rows))]
        shares.append(f"{column} {' to '.join(dict.fromkeys(ends))}")
    if shares:
        lines.append(f"Share of examples cut: {', '.join(shares)}.")
    return lines


def _limit_notes(cells: list[Cell]) -> list[str]:
    """Say which columns use only some of their task's data, and in which rows if not in all."""
    rows_of: dict[tuple[str, str], list[str]] = {}
    for cell in cells:
        if cell.measurement.subset_note:
            rows_of.setdefault((cell.column, cell.measurement.subset_note), []).append(cell.row)
    limits = []
    for (column, limit), rows in rows_of.items():
        in_every_row = len(rows) == sum(cell.column == column for cell in cells)
        limits.append(f"{column}: {limit}" if in_every_row else f"{column} ({', '.join(rows)}): {limit}")
    if not limits:
        return []
    if any(cell.measurement.subset_note and not math.isnan(cell.published) for cell in cells):
        return [f"The paper's figures rest on all of the data, and ours do not. {'; '.join(limits)}."]
    return [f"Not all data is used. {'; '.join(limits)}."]


def _vocabulary_notes(results: Results) -> list[str]:
    wanted = results.plan.vocabulary
    runs = [run for run in results.trained if run not in results.plan.own_data]
    if not (wanted and runs and results.plan.tokenizer in ("bpe", "byte-bpe")):
        return []
    record = results.pretraining(runs[0])[0]
    size = record.vocabulary if registry.family(record.model.family).causal else record.vocabulary - NUM_SPECIAL_TOKENS
    return [f"The tokenizer has {size:,} pieces, since the corpus does not give {wanted:,}."] if size < wanted else []


def development_notes(results: Results, cells: list[Cell]) -> list[str]:
    on_development = [name for name in results.tasks_behind(cells) if results.tasks[name].development]
    names = [name for name in on_development if name not in results.plan.layout.development]
    return [f"Scored on development sets, where the paper has test scores: {', '.join(names)}."] if names else []


def _data_notes(results: Results, cells: list[Cell]) -> list[str]:
    tasks, layout = results.tasks_behind(cells), results.plan.layout
    summaries = {name: results.tasks[name] for name in tasks}
    lines = development_notes(results, cells)
    if unverified := [name for name in tasks if summaries[name].unverified and not summaries[name].differs]:
        lines.append(f"Files with the published row counts, but no checksum to check: {', '.join(unverified)}.")
    for name, task in tasks.items():
        if task.own:
            summary = summaries[name]
            unit = metric(task.columns[task.main_column].metric).unit.replace("_pct", " in %").replace("_", " ")
            counts = "".join(f"; {note}: {count:,}" for note, count in summary.notes.items())
            lines.append(f"{task.main_column}: {unit} on {summary.test:,} examples, {summary.split}{counts}.")
    if HELD_OUT in results.tasks and any(cell.column in layout.perplexities | layout.slices for cell in cells):
        summaries["the held-out text"] = results.tasks[HELD_OUT]
    overlaps = {name: summary.overlap for name, summary in summaries.items() if summary.overlap.found}
    if overlaps and results.trained:
        shares = [f"{name} {100 * overlap.found / overlap.ngrams:.3g}%" for name, overlap in overlaps.items()]
        lines.append(f"Warning: some 8-grams of these sets are in the pretraining text: {', '.join(shares)}.")
    return lines


def _released_notes(results: Results, runs: list[str]) -> list[str]:
    names = [results.runs[run].released.partition("@")[0] for run in runs if run not in results.trained]
    lines = []
    if names:
        lines.append(
            f"Released: {', '.join(names)}. Each is one model, so without fine-tuning its intervals cover the examples "
            "alone. It has its own tokenizer and pretraining text, whose overlap with these sets is not known."
        )
    return lines


def _own_data_notes(results: Results, cells: list[Cell], runs: list[str]) -> list[str]:
    lines = []
    for run, own in results.plan.own_data.items():
        if run in runs:
            record = results.pretraining(run)[0]
            if own.text:
                cut = f", less {record.words_cut:,} words that the held-out text has too" if record.words_cut else ""
                lines.append(f"{run} was trained on {own.text}{cut}: {record.corpus_tokens:,} tokens of text.")
            if own.tokenizer:
                lines.append(f"{run} has its own tokenizer, of {record.vocabulary:,} entries ({own.tokenizer.kind}).")
    if len({results.tokenizer_of(run) for run in runs if run in results.trained}) > 1:
        lines.append("With different tokenizers, the same number of training tokens is a different amount of text.")
    per_token = dict.fromkeys(cell.column for cell in cells if cell.measurement.metric.per_token)
    if per_token and len(set(map(results.tokenizer_of, runs))) > 1:
        lines.append(
            f"Warning: the rows' tokenizers cut the text into different tokens, so in {', '.join(per_token)} only rows "
            "that share a tokenizer can be compared."
        )
    return lines


def fresh_seed_notes(results: Results, runs: Iterable[str]) -> list[str]:
    return [
        f"{run} has fresh seeds: its seed n + {results.seed_offset(run)} stands for the others' n."
        for run in runs
        if results.seed_offset(run)
    ]


def learning_rate_notes(results: Results, labels: dict[str, str]) -> list[str]:
    """Say so if the learning rates of these rows differ. `labels` holds each row's label."""
    pretraining, finetuning = {}, {}
    for row, label in labels.items():
        run = results.plan.rows[row].run
        if config := results.pretraining(run)[0].pretrain:
            pretraining[run] = config.lr
        row_plan = results.runs[run].rows[row]
        if not any("lr" in winners for winners in row_plan.chosen.values()):
            finetuning[label] = row_plan.finetune.lr
    return [
        f"The {kind} learning rates differ: {'; '.join(f'{name} {rate:g}' for name, rate in rates.items())}."
        for kind, rates in (("pretraining", pretraining), ("fine-tuning", finetuning))
        if len(set(rates.values())) > 1
    ]


def encoder_notes(results: Results, labels: dict[str, str]) -> list[str]:
    """Say how the recipe of an encoder's row departs from what its name suggests. `labels` holds each row's label."""
    lines, forward_only = [], []
    for row, label in labels.items():
        run = results.plan.rows[row].run
        record = results.pretraining(run)[0]
        if not record.pretrain:
            continue
        aids = ["its positions start as sinusoids"] if record.model.init_waves else []
        if share := record.pretrain.short_start:
            aids.append(f"its attention widens from the next tokens to the whole window over {share:.0%} of the steps")
            if record.pretrain.next_sentence:
                aids.append("the next-sentence loss starts only then")
        if aids:
            lines.append(f"{label} departs from BERT's recipe, so that it learns at this size: {'; '.join(aids)}.")
        if not record.pretrain.bidirectional:
            forward_only.append(label)
        row_plan = results.runs[run].rows[row]
        if row_plan.tasks and row_plan.finetune.summary == "mean":
            lines.append("Classifiers read the mean of the states, where the paper's read CLS.")
    if 0 < len(forward_only) < len(labels):
        lines.append(
            f"Forward text only: {', '.join(forward_only)}. For as many tokens, the other rows read half as far in "
            "each direction."
        )
    return list(dict.fromkeys(lines))
