"""GPT-2's tasks that ask how likely a text is: a last word, a blank, a whole benchmark (sections 3.1 to 3.4).

Each gives a record for each example, with its scores under their metrics' names.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.config.catalogue.entries import Task
from pipeline.config.settings import Prompting
from pipeline.data.detokenisers import detokenise
from pipeline.data.examples import Example
from pipeline.data.held_out import excerpt
from pipeline.evaluation.perplexity import score_excerpts, totals
from pipeline.evaluation.scoring import Track, score_tokens
from pipeline.evaluation.trained import Trained

Records = list[dict[str, Any]]


def last_word(model: Trained, task: Task, examples: list[Example], config: Prompting, track: Track) -> Records:
    """The filter takes the likeliest first token that does not spell a stop word."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    tokenizer, words = model.tokenizer, [f" {example.answers[0]}" for example in examples]
    banned = [
        n for n, text in enumerate(tokenizer.vocabulary.spellings()) if text.strip().lower() in ENGLISH_STOP_WORDS
    ]
    requests = [(model.context(e.first), tokenizer.encode(word)) for e, word in zip(examples, words, strict=True)]
    records = []
    scores = score_tokens(model.network, requests, model.length, banned, track)
    for word, (_, target), score in zip(words, requests, scores, strict=True):
        fair = target and score.tokens == len(target) and not tokenizer.unknown(word)  # <unk> is never right
        hits = np.equal(score.guesses, target) if fair else np.array([False])
        records.append(
            {
                "nll": -score.log_probability,
                "units": 1,
                "last-word": 100.0 * hits.all(),
                "last-token": 100.0 * hits[-1],
                "stop-word-filter": 100.0 * bool(fair and score.allowed_guess == target[0] and hits[1:].all()),
                "answer": word,
                "last token": str(target[-1:]),
                "truncated": score.truncated,
                "simplified": tokenizer.simplifies(word),
            }
        )
    return records


def _fill(model: Trained, examples: list[Example], rests: list[str], track: Track) -> list[Records]:
    """For each candidate, the log-probabilities of itself and the rest, and of the rest alone.

    All candidates of an example get the same context and the same rest, cut so that the longest fits.
    """
    encode, requests, sizes, cut = model.tokenizer.encode, [], [], []
    for example, text in zip(examples, rests, strict=True):
        before, rest = model.context(example.first.rstrip(" ")), encode(text)
        choices = [encode(" " * example.first.endswith(" ") + choice) for choice in example.choices]
        room = max(0, model.length - max(map(len, choices)))
        cut.append(len(before) + len(rest) > room + 1)
        requests += [(before[-max(1, room + 1 - len(rest)) :], choice + rest[:room]) for choice in choices]
        sizes.append(list(map(len, choices)))
    scores = iter(score_tokens(model.network, requests, model.length, track=track))
    return [
        [{"full": sum(s.each), "partial": sum(s.each[n:]), "cut": was_cut} for n in own for s in [next(scores)]]
        for own, was_cut in zip(sizes, cut, strict=True)
    ]


def blank(model: Trained, task: Task, examples: list[Example], config: Prompting, track: Track) -> Records:
    """What precedes the blank is as likely whichever candidate follows, so full scoring leaves it out."""
    filled = _fill(model, examples, [example.second for example in examples], track)
    values = {name: [[each[name] for each in own] for own in filled] for name in ("full", "partial")}
    if any(column.metric == "partial-two-spaces" for column in task.columns.values()):  # as lm-evaluation-harness
        spaced = _fill(model, examples, [f"  {example.second.lstrip()}" for example in examples], track)
        values["partial-two-spaces"] = [[each["partial"] for each in own] for own in spaced]
    return [
        {name: 100.0 * (np.argmax(each[n]) == example.label) for name, each in values.items()}
        | {f"{name} log-probabilities": each[n] for name, each in values.items()}
        | {"truncated": filled[n][0]["cut"]}
        for n, example in enumerate(examples)
    ]


def text(model: Trained, task: Task, examples: list[Example], config: Prompting, track: Track) -> Records:
    """WikiText's articles are read one by one; any other benchmark's sections as one running text."""
    protocol, tokenizer = model.protocol(max(1, round(config.stride * model.length))), model.tokenizer
    counted = [excerpt(example.first, task.layout.line_ends, continues=True) for example in examples]
    excerpts = [replace(each, text=detokenise(each.text, task.detokeniser)) for each in counted]
    records = []
    for part in track([[each] for each in excerpts] if task.layout.reader == "wikitext" else [excerpts]):
        sums = totals(score_excerpts(model.network, tokenizer, part, protocol), part)
        for each, nll in zip(part, sums.nll, strict=True):
            units = each.bytes if task.layout.reader == "bytes" else each.words
            simplified = tokenizer.simplifies(each.text)
            records.append({"nll": nll, "units": units, "simplified": simplified, "reading": protocol.in_words})
    return records
