"""A table's caption: what its figures mean, and the scale at which they were measured."""

import math

from pipeline.config.plans import HELD_OUT, PRETRAINING
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.results import Results
from pipeline.reporting.names import rounded_size

MEANING_OF_FORM = {
    "score": "A score is the mean over seeds ± its 95% interval over seeds and examples.",
    "perplexity": "A perplexity is the geometric mean over seeds, with its 95% interval over seeds and documents.",
    "bits": "Bits are the mean over seeds ± its 95% interval over seeds and documents, and fewer are better.",
    "nats": "A loss is in nats per predicted token, as the mean over seeds ± its 95% interval. Lower is better.",
    "length": "A length is the lower median of the seeds.",
}
MEANING_FOR_ONE_MODEL = {
    "score": "A score is that of one model ± its 95% interval over examples.",
    "perplexity": "A perplexity is that of one model, with its 95% interval over examples or documents.",
}
# The units of scores that a reader would otherwise take for accuracy
UNIT_NAMES = {
    "f1_pct": "F1",
    "matthews_x100": "Matthews correlation times 100",
    "pearson_x100": "Pearson correlation times 100",
    "spearman_x100": "Spearman correlation times 100",
}


def caption(results: Results, cells: list[Cell]) -> str:
    return f"{meaning(cells)} {scale(results)}".strip()


def meaning(cells: list[Cell]) -> str:
    """Return the sentences on what these cells' figures are."""
    metrics = {cell.column: cell.measurement.metric for cell in cells}
    forms = {metric.form for metric in metrics.values()}
    meanings = MEANING_OF_FORM
    has_intervals = any(not math.isnan(cell.measurement.summary()[1]) for cell in cells)
    if has_intervals and all(cell.measurement.models == 1 for cell in cells):
        meanings = MEANING_OF_FORM | MEANING_FOR_ONE_MODEL
    sentences = [sentence for form, sentence in meanings.items() if form in forms]
    for unit, name in UNIT_NAMES.items():
        if columns := [column for column, metric in metrics.items() if metric.unit == unit]:
            sentences.append(f"The score in {', '.join(columns)} is {name}.")
    if lower := [
        column for column, metric in metrics.items() if metric.form == "score" and not metric.higher_is_better
    ]:
        sentences.append(f"Lower is better in {', '.join(lower)}.")
    if any(not math.isnan(cell.published) for cell in cells):
        sentences.append("The paper's figure is in parentheses.")
    return " ".join(sentences)


def scale(results: Results, brief: bool = False) -> str:
    """Return the sentences on the models' sizes, the corpus, the seeds and the precision."""
    plan = results.plan
    if results.trained:
        text = f"{_sizes(results)}. Corpus: {_corpus(results)}. Seeds: {len(plan.seeds)}.{_precision(results)}"
    elif HELD_OUT in results.tasks or any(task.probe for task in plan.tasks.values()):
        text = f"{_sizes(results)}. Held-out text: {_corpus(results)}.{_precision(results)}"
    else:
        text = f"{_sizes(results)}.{_precision(results)}"
    if results.scale:
        text += f" This is the scale {results.scale}."
    if not brief:
        text = f"Scale: {text} Settings: profile {plan.profile} of params.yaml, resolved in provenance.json."
    if plan.pilot:
        text += " PILOT RUN: other seeds, and no reported example is scored."
    return text


def evidence(results: Results) -> str:
    """Return a phrase on the finished seeds, the sizes and the text, over all of a study's scales."""
    by_run = [at_scale.pretraining(run) for at_scale in results.by_scale.values() for run in at_scale.trained]
    records = [of_seeds[0] for of_seeds in by_run]
    if not records:
        return "the released models"

    def extent(counts: list[int]) -> str:
        return " to ".join(dict.fromkeys(rounded_size(count) for count in (min(counts), max(counts))))

    parameters, tokens = extent([r.parameters for r in records]), extent([r.tokens for r in records])
    kind = "pilot seed" if results.plan.pilot else "seed"
    finished = [len(of_seeds) for of_seeds in by_run]
    seeds = f"{extent(finished)} {kind}{'s' if max(finished) > 1 else ''}"
    return f"{seeds} of models of {parameters} parameters, trained on {tokens} tokens of {_corpus(results)}"


def _sizes(results: Results) -> str:
    """Two runs are given one by one. Of more, those that read the same number of tokens share a range."""
    parameters: dict[str, list[int]] = {}
    for run in results.trained:
        record = results.pretraining(run)[0]
        name = f"{run}: " if len(results.plan.runs) <= 2 else ""
        template = f"{name}{{}} parameters, {record.tokens:,} tokens at length {record.segment_length}"
        parameters.setdefault(template, []).append(record.parameters)
    sizes = []
    for template, counts in parameters.items():
        sizes.append(template.format(" to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))))
    for run, plan in results.runs.items():
        if plan.released:
            count = results.pretraining(run)[0].parameters
            name = plan.released.partition("@")[0]
            sizes.append(f"{name} as released, {count:,} parameters at length {plan.trained_length}")
    return "; ".join(sizes)


def _corpus(results: Results) -> str:
    text, corpus = results.plan.corpus, results.corpus
    if corpus.differs:
        text += " (stand-in: these files differ from the published set)"
    if corpus.documents:
        size = f"{corpus.documents:,} {'document' if corpus.documents == 1 else 'documents'}"
        if corpus.sections:
            size += f", held out by {corpus.sections:,} sections, so training has seen the same ones"
        text += f" ({size})"
    return text


def _precision(results: Results) -> str:
    """Return a sentence on the precision of all training behind the report, if there was any."""
    seeds_of: dict[str, set[int]] = {}
    for run, units in results.units.items():
        for unit in [PRETRAINING, *units]:
            for seed, precisions in results.precisions(run, unit, results.plan.seeds, pretrained=False).items():
                for precision in precisions:
                    seeds_of.setdefault(precision, set()).add(seed)
    if len(seeds_of) < 2:
        return "".join(f" Trained in {precision}." for precision in seeds_of)
    groups = [f"{name} (seeds: {', '.join(map(str, sorted(seeds)))})" for name, seeds in sorted(seeds_of.items())]
    return f" Trained in {' and '.join(groups)}; a claim is withheld unless each seed has one precision in both rows."


def chosen_on_this_text(results: Results) -> str:
    """Return a warning for a table of validation losses, if those losses also chose the settings."""
    if any("pretrain" in plan.tuned for plan in results.runs.values()):
        return "Tuning chose each run's settings on this same text, with another seed. "
    return ""
