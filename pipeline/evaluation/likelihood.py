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
                "simplified": tokenizer.decode(target).strip() != word.strip(),
            }
        )
    return records


def blank(model: Trained, task: Task, examples: list[Example], config: Prompting, track: Track) -> Records:
    """Full scoring takes the candidate and the rest; partial scoring the rest alone. Both are sums.

    What precedes the blank is as likely whichever candidate follows, so it is left out of both.
    """
    encode, counts = model.tokenizer.encode, [len(example.choices) for example in examples]
    filled = [
        (model.context(e.first.rstrip(" ")), encode(" " * e.first.endswith(" ") + choice), e.second)
        for e in examples
        for choice in e.choices
    ]
    requests = [(before, choice + encode(rest)) for before, choice, rest in filled]
    scores = score_tokens(model.network, requests, model.length, track=track)
    values = {
        "full": [score.log_probability for score in scores],
        "partial": [sum(score.each[len(choice) :]) for score, (_, choice, _) in zip(scores, filled, strict=True)],
    }
    if any(column.metric == "partial-two-spaces" for column in task.columns.values()):  # as lm-evaluation-harness
        spaced = [(before + choice, encode(f"  {rest.lstrip()}")) for before, choice, rest in filled]
        values["partial-two-spaces"] = [s.log_probability for s in score_tokens(model.network, spaced, model.length)]
    records = []
    for example, end, count in zip(examples, np.cumsum(counts), counts, strict=True):
        own = slice(end - count, end)
        record: dict[str, Any] = {name: 100.0 * (np.argmax(v[own]) == example.label) for name, v in values.items()}
        record |= {f"{name} log-probabilities": each[own] for name, each in values.items()}
        records.append(record | {"truncated": any(score.truncated for score in scores[own])})
    return records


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
            simplified = tokenizer.decode(tokenizer.encode(each.text)) != each.text
            records.append({"nll": nll, "units": units, "simplified": simplified, "reading": protocol.in_words})
    return records
