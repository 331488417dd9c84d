"""GPT-2's tasks that ask how likely a text is: a last word, a blank, or a whole benchmark (sections 3.1 to 3.4).

Each function returns a record for each example, with its scores under the names of their metrics.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.config.catalogue.entries import Task
from pipeline.config.settings import PromptingConfig
from pipeline.data.corpora.held_out import Excerpt, excerpt
from pipeline.data.tasks.detokenisers import detokenise
from pipeline.data.tasks.examples import Example
from pipeline.evaluation.inference.resuming import MapFunction, plain_map
from pipeline.evaluation.inference.scoring import score_tokens
from pipeline.evaluation.inference.token_losses import score_excerpts, totals_by_excerpt
from pipeline.evaluation.inference.trained import TrainedModel

Records = list[dict[str, Any]]


def _accuracy(is_correct: bool | np.bool_) -> float:
    """Return one example's accuracy in percent."""
    return 100.0 if is_correct else 0.0


def score_last_words(
    model: TrainedModel, task: Task, examples: list[Example], config: PromptingConfig, map_batches: MapFunction
) -> Records:
    """Score the last word of each passage, as in LAMBADA.

    With the stop-word filter, the word's first token is predicted as the likeliest one that is no stop word.
    """
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    tokenizer = model.tokenizer
    spellings = tokenizer.vocabulary.token_texts()
    stop_word_ids = [token for token, text in enumerate(spellings) if text.strip().lower() in ENGLISH_STOP_WORDS]
    words = [f" {example.answers[0]}" for example in examples]
    requests = [
        (model.encode_context(example.first), tokenizer.encode_continuation(example.first, word))
        for example, word in zip(examples, words, strict=True)
    ]
    scores = score_tokens(model.network, requests, model.length, stop_word_ids, map_batches)

    records = []
    for word, (_, target), score in zip(words, requests, scores, strict=True):
        # A word that was cut, or that has an <unk> in it, never counts as predicted.
        can_be_right = len(target) > 0 and score.num_tokens == len(target) and not tokenizer.count_unknown(word)
        token_is_right = np.equal(score.greedy_tokens, target) if can_be_right else np.array([False])
        right_with_filter = can_be_right and score.best_unbanned_token == target[0] and token_is_right[1:].all()
        records.append(
            {
                "nll": -score.log_probability,
                "units": 1,
                "last-word": _accuracy(token_is_right.all()),
                "last-token": _accuracy(token_is_right[-1]),
                "stop-word-filter": _accuracy(right_with_filter),
                "answer": word,
                "last token": str(target[-1:]),
                "truncated": score.truncated,
                "simplified": tokenizer.is_lossy_on(word),
            }
        )
    return records


@dataclass(frozen=True)
class CandidateScores:
    """The log-probabilities of the candidates for one blank."""

    full: list[float]  # For each candidate, that of the candidate together with the text after the blank.
    partial: list[float]  # For each candidate, that of the text after the blank alone.
    truncated: bool


def score_blanks(
    model: TrainedModel, task: Task, examples: list[Example], config: PromptingConfig, map_batches: MapFunction
) -> Records:
    """Choose the likeliest candidate for each blank, as in the Children's Book Test and the Winograd schemas.

    The text before the blank is equally likely under every candidate, so even full scoring leaves it out.
    """
    scores = _score_candidates(model, examples, [example.second for example in examples], map_batches)
    by_metric = {"full": [score.full for score in scores], "partial": [score.partial for score in scores]}
    if any(column.metric == "partial-two-spaces" for column in task.columns.values()):
        # lm-evaluation-harness puts two spaces after the candidate.
        suffixes = [f"  {example.second.lstrip()}" for example in examples]
        two_space_scores = _score_candidates(model, examples, suffixes, map_batches)
        by_metric["partial-two-spaces"] = [score.partial for score in two_space_scores]

    records = []
    for index, example in enumerate(examples):
        record: dict[str, Any] = {}
        for metric, log_probabilities in by_metric.items():
            record[metric] = _accuracy(np.argmax(log_probabilities[index]) == example.label)
        for metric, log_probabilities in by_metric.items():
            record[f"{metric} log-probabilities"] = log_probabilities[index]
        record["truncated"] = scores[index].truncated
        records.append(record)
    return records


def _score_candidates(
    model: TrainedModel, examples: list[Example], suffixes: list[str], map_batches: MapFunction
) -> list[CandidateScores]:
    """Score each example's candidates. `suffixes` holds the text after each example's blank.

    All the candidates of an example get the same context and the same suffix, cut so that the longest candidate fits.
    """
    encode_continuation = model.tokenizer.encode_continuation
    requests = []
    candidate_lengths = []
    truncated = []
    for example, suffix_text in zip(examples, suffixes, strict=True):
        context_text = example.first.rstrip(" ")
        space = " " if example.first.endswith(" ") else ""
        context = model.encode_context(context_text)
        suffix = encode_continuation(example.first + example.choices[0], suffix_text)
        candidates = [encode_continuation(context_text, space + choice) for choice in example.choices]
        budget = max(0, model.length - max(map(len, candidates)))
        truncated.append(len(context) + len(suffix) > budget + 1 or max(map(len, candidates)) > model.length)
        context_length = max(1, budget + 1 - len(suffix))
        requests += [(context[-context_length:], candidate + suffix[:budget]) for candidate in candidates]
        candidate_lengths.append([len(candidate) for candidate in candidates])

    request_scores = iter(score_tokens(model.network, requests, model.length, map_batches=map_batches))
    results = []
    for lengths, was_cut in zip(candidate_lengths, truncated, strict=True):
        full = []
        partial = []
        for candidate_length in lengths:
            score = next(request_scores)
            full.append(score.log_probability)
            partial.append(sum(score.token_log_probabilities[candidate_length:]))
        results.append(CandidateScores(full, partial, was_cut))
    return results


def score_texts(
    model: TrainedModel, task: Task, examples: list[Example], config: PromptingConfig, map_batches: MapFunction
) -> Records:
    """Score a language-modelling benchmark.

    WikiText's articles are read one by one. The sections of any other benchmark are read as one running text.
    """
    protocol = model.scoring_protocol(max(1, round(config.stride * model.length)))
    # Words and bytes are counted on the original text, before it is de-tokenised.
    originals = [excerpt(example.first, task.layout.line_ends, continues=True) for example in examples]
    sections = [replace(original, text=detokenise(original.text, task.detokeniser)) for original in originals]

    def section_losses(document: list[Excerpt], map_windows: MapFunction = plain_map) -> list[float]:
        losses = score_excerpts(model.network, model.tokenizer, document, protocol, map_windows)
        return totals_by_excerpt(losses, document).nll.tolist()

    if task.layout.reader == "wikitext":
        nlls = map_batches(lambda article: section_losses([article])[0], sections)
    else:
        nlls = section_losses(sections, map_batches)
    return [
        {
            "nll": nll,
            "units": section.bytes if task.layout.reader == "bytes" else section.words,
            "simplified": model.tokenizer.is_lossy_on(section.text),
            "reading": protocol.in_words,
        }
        for section, nll in zip(sections, nlls, strict=True)
    ]
