"""GPT-2's tasks in which the model writes: answers, summaries and translations (sections 3.5 to 3.8)."""

from random import Random
from statistics import mean

from pipeline.common.hashing import derive_seed
from pipeline.config.catalogue.entries import Task
from pipeline.config.settings import Prompting
from pipeline.data.answers import answer_scores
from pipeline.data.examples import Example
from pipeline.data.text import sentences
from pipeline.evaluation.likelihood import Records
from pipeline.evaluation.scoring import Track
from pipeline.evaluation.trained import Trained

ANSWER_TOKENS, SENTENCE_TOKENS, SUMMARY_TOKENS = 32, 128, 100
CUES = {"hint": "\nTL;DR:", "no-hint": "\n"}
ROUGE = ["rouge1", "rouge2", "rougeLsum"]


def _sentences(text: str) -> list[str]:
    return [" ".join(words) for words in sentences(text)]


def dialogue(model: Trained, task: Task, examples: list[Example], config: Prompting, track: Track) -> Records:
    """CoQA's official score: with several answers, the mean over leaving each one out."""
    records = []
    for example in track(examples):
        written, golds = model.write(example.first + example.second, ANSWER_TOKENS, line=True), example.answers
        others = [golds[:n] + golds[n + 1 :] or golds for n in range(len(golds))]
        f1, exact = map(mean, zip(*(answer_scores(written.text, each) for each in others), strict=True))
        records.append({"answer-f1": f1, "exact": exact, "text": written.text, "truncated": written.truncated})
    return records


def question(model: Trained, task: Task, examples: list[Example], config: Prompting, track: Track) -> Records:
    """Confidence is the probability of the whole answer. An interval needs two examples, so the 1% is never fewer."""
    primer = "".join(f"Q: {asked}?\nA: {answer}\n" for asked, answer in task.primers)
    records: Records = []
    for example in track(examples):
        written = model.write(f"{primer}Q: {example.first.removesuffix('?')}?\nA:", ANSWER_TOKENS, line=True)
        f1, exact = answer_scores(written.text, example.answers)
        record = {"answer-f1": f1, "exact": exact, "text": written.text, "confidence": written.log_probability}
        records.append(record | {"truncated": written.truncated})
    ranked = sorted(range(len(records)), key=lambda n: (-records[n]["confidence"], examples[n].first))
    surest = set(ranked[: max(2, round(len(records) / 100))])
    return [record | {"confident": float(n in surest)} for n, record in enumerate(records)]


def summary(model: Trained, task: Task, examples: list[Example], config: Prompting, track: Track) -> Records:
    """Four records for each article. The draws follow from its text alone."""
    from rouge_score.rouge_scorer import RougeScorer

    scorer, records = RougeScorer(ROUGE, use_stemmer=True), []
    for example in track(examples):
        seed, own = derive_seed("summary", example.first), _sentences(example.first)
        written = {name: model.write(example.first + cue, SUMMARY_TOKENS, 2, seed) for name, cue in CUES.items()}
        systems = {name: _sentences(each.text)[:3] for name, each in written.items()}
        systems |= {"lede": own[:3], "random": Random(seed).sample(own, min(3, len(own)))}
        target = "\n".join(each for line in example.answers[0].split("\n") for each in _sentences(line))
        for name, lines in systems.items():
            scores = {key: 100 * score.fmeasure for key, score in scorer.score(target, "\n".join(lines)).items()}
            record = {"subset": name, "text": " ".join(lines), "truncated": name in written and written[name].truncated}
            records.append(record | scores | {"rouge-mean": mean(scores.values())})
    return records


def translation(model: Trained, task: Task, examples: list[Example], config: Prompting, track: Track) -> Records:
    """Each sentence's counts are kept, since BLEU is made of their sums."""
    from sacrebleu import BLEU

    primer, records = "".join(f"{source} = {target}\n" for source, target in task.primers), []
    bleu = BLEU(effective_order=True)  # which changes no count
    for example in track(examples):
        written = model.write(f"{primer}{example.first} =", SENTENCE_TOKENS, line=True)
        text = "".join(_sentences(written.text)[:1])
        found = bleu.sentence_score(text, example.answers)
        counts = [found.sys_len, found.ref_len, *found.counts, *found.totals]
        records.append({"text": text, "bleu counts": counts, "truncated": written.truncated})
    return records
