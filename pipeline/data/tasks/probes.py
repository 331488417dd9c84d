"""Probes: this project's own tasks, built from held-out documents and easy enough to tell tiny models apart.

Right and wrong answers are made of the same kind of text, so neither their length nor their words give them away.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle, pairwise
from pathlib import Path
from random import Random

from pipeline.common.errors import UserError
from pipeline.common.hashing import derive_seed
from pipeline.config.settings import ProbesConfig
from pipeline.data.corpora.splits import Document, documents
from pipeline.data.tasks.answers import normalised_words
from pipeline.data.tasks.examples import NO_ANSWER, Example
from pipeline.data.text import join_words, sentences, split_words

SECTION_WORDS = 8000  # About a long chapter. Examples from different sections count as independent.
ENOUGH_WORDS = 1_500_000  # Reading more of a held-out split than this would only fill the memory.
SWAPPED_PAIRS = 3
CONTEXT_WORDS = 2  # A quotation has this many words on each side of its blank.
# A word of at least four letters, two Korean syllables or one Chinese character, and any punctuation after it.
LONG_WORD = re.compile(r"([^\W\d_]{4,}|[\uac00-\ud7a3]{2,}|[\u3400-\u9fff])\W*")
Ngram = tuple[str, ...]


@dataclass(frozen=True)
class Passage:
    """A fixed number of consecutive words from one sentence."""

    words: tuple[str, ...]
    section: str
    before: tuple[str, ...] = ()  # If the passage opens its sentence, these are the previous sentence's last words.

    @property
    def text(self) -> str:
        return join_words(self.words)


def held_out_documents(corpus: Path, words_needed: int = 0) -> dict[str, list[Document]]:
    """Return the documents from which a probe's splits are made: `train` from validation, and `test` from test."""
    word_limit = max(ENOUGH_WORDS, words_needed)
    return {
        "train": _first_documents(documents(corpus, "valid"), word_limit),
        "test": _first_documents(documents(corpus, "test"), word_limit),
    }


def _first_documents(candidates: Iterable[Document], word_limit: int) -> list[Document]:
    """Take documents until they exceed `word_limit` and have at least two different names."""
    taken = []
    word_count = 0
    for document in candidates:
        taken.append(document)
        word_count += len(split_words(document.text))
        if word_count > word_limit and document.name != taken[0].name:
            break
    return taken


def held_out_passages(corpus: Path, words: int, examples: int = 0) -> dict[str, list[Passage]]:
    """Cut the held-out documents into passages of `words` words, enough for `examples` examples in each split.

    Authors repeat themselves, so a sentence is left out if it shares `words` consecutive words with the pretraining
    text or with an earlier held-out sentence.
    """
    held_out = held_out_documents(corpus, words_needed=10 * examples * words)
    held_out_ngrams: set[Ngram] = set()
    for document in held_out["train"] + held_out["test"]:
        held_out_ngrams.update(_ngrams(split_words(document.text), words))
    seen: set[Ngram] = set()
    for document in documents(corpus, "train"):
        seen |= held_out_ngrams.intersection(_ngrams(split_words(document.text), words))
    return {
        split: [passage for document in members for passage in _passages(document, words, seen)]
        for split, members in held_out.items()
    }


def _ngrams(words: list[str], length: int) -> Iterator[Ngram]:
    folded = [word.casefold() for word in words]
    return zip(*(folded[start:] for start in range(length)), strict=False)


def _passages(document: Document, length: int, seen: set[Ngram]) -> Iterator[Passage]:
    """Yield the passages of every sentence that has no n-gram in `seen`. All sentences' n-grams are added to it."""
    total_words = len(split_words(document.text))
    section_count = max(1, total_words // SECTION_WORDS)
    words_read = 0
    previous_ending: tuple[str, ...] = ()
    for sentence in sentences(document.text):
        section = f"{document.name}:{words_read * section_count // total_words}"
        words_read += len(sentence)
        ngrams = set(_ngrams(sentence, length))
        is_usable = bool(ngrams) and seen.isdisjoint(ngrams)
        seen |= ngrams
        if is_usable:
            for start in range(0, len(sentence) - length + 1, length):
                before = previous_ending if start == 0 else ()
                yield Passage(tuple(sentence[start : start + length]), section, before)
        previous_ending = tuple(sentence[-length:]) if is_usable else ()


def word_order(passages: list[Passage], rng: Random) -> Iterator[Example]:
    """Ask whether a passage is intact (1) or has three pairs of neighbouring words swapped (0).

    The first and last words stay in place, since their capitals and punctuation would give a swap away.
    """
    usable = [passage for passage in passages if not _repeats_a_word(passage)]
    for index, passage in enumerate(usable):
        words = list(passage.words)
        is_intact = index % 2 == 1
        if not is_intact:
            draws = sorted(rng.sample(range(1, len(words) - 1 - SWAPPED_PAIRS), SWAPPED_PAIRS))
            for earlier_swaps, draw in enumerate(draws):
                left = draw + earlier_swaps  # The shift keeps the pairs from overlapping.
                words[left], words[left + 1] = words[left + 1], words[left]
        yield Example(join_words(words), int(is_intact), group=passage.section)


def _repeats_a_word(passage: Passage) -> bool:
    """Return whether two neighbouring words are equal, so that swapping them would change nothing."""
    return any(left.casefold() == right.casefold() for left, right in pairwise(passage.words))


def adjacent(passages: list[Passage], rng: Random) -> Iterator[Example]:
    """Ask whether a sentence's opening follows the given ending (1) or comes from another section (0)."""
    openings = [passage for passage in passages if passage.before]
    for index, (passage, distractor) in enumerate(_with_distractors(openings)):
        follows = index % 2 == 1
        second = passage if follows else distractor
        yield Example(join_words(passage.before), int(follows), second.text, group=passage.section)


def continuation(passages: list[Passage], rng: Random) -> Iterator[Example]:
    """Ask which of two endings is the last third of a passage."""
    for index, (passage, distractor) in enumerate(_with_distractors(passages)):
        cut = 2 * len(passage.words) // 3
        true_ending = join_words(passage.words[cut:])
        false_ending = join_words(distractor.words[cut:])
        if true_ending.casefold() != false_ending.casefold():
            label = index % 2
            choices = (true_ending, false_ending) if label == 0 else (false_ending, true_ending)
            yield Example(join_words(passage.words[:cut]), label, choices=choices, group=passage.section)


def extraction(passages: list[Passage], rng: Random) -> Iterator[Example]:
    """Ask which words of a passage fill the blank in a quotation.

    Every third question quotes another passage, and so has no answer.
    """
    for index, (passage, distractor) in enumerate(_with_distractors(passages)):
        is_answerable = index % 3 != 0
        words = passage.words if is_answerable else distractor.words
        answer_length = rng.randint(1, 3)
        start = rng.randint(CONTEXT_WORDS, len(words) - CONTEXT_WORDS - answer_length)
        end = start + answer_length
        before = join_words(words[start - CONTEXT_WORDS : start])
        answer = join_words(words[start:end])
        after = join_words(words[end : end + CONTEXT_WORDS])
        if not normalised_words(answer):
            continue
        question = f"{before} _ {after}"
        matches = _count_matches(passage, before, after)
        if is_answerable and matches == 1:
            first_character = len(join_words(words[:end])) - len(answer)
            yield Example(passage.text, first_character, question, group=passage.section, answers=(answer,))
        elif not is_answerable and matches == 0:
            yield Example(passage.text, NO_ANSWER, question, group=passage.section)


def _count_matches(passage: Passage, before: str, after: str) -> int:
    """Count the places at which the passage has `before`, then any text, and then `after`."""
    text = passage.text
    all_words_are_spaced = text.count(" ") == len(passage.words) - 1
    space = " " if all_words_are_spaced else " ?"
    return len(re.findall(rf"(?={re.escape(before)}{space}.+{space}{re.escape(after)})", text, re.IGNORECASE))


def cloze(passages: list[Passage], rng: Random) -> Iterator[Example]:
    """Provide passages in which to mask a token or a span. The gaps are chosen later, when the tokenizer is known."""
    for passage, subset in zip(passages, cycle(["token", "span"])):
        yield Example(passage.text, 0, group=passage.section, subset=subset)


def last_word(passages: list[Passage], rng: Random) -> Iterator[Example]:
    """Ask which word ends a passage. As in LAMBADA, it is not a short word, and punctuation after it is left out."""
    for passage in passages:
        match = LONG_WORD.fullmatch(passage.words[-1])
        if match:
            yield Example(join_words(passage.words[:-1]), 0, group=passage.section, answers=(match[1],))


def _with_distractors(passages: list[Passage]) -> Iterator[tuple[Passage, Passage]]:
    """Pair each of the shuffled passages with one from another section.

    The distractors come from the far end of the list, so a wrong answer is seldom the right answer of an example that
    is kept.
    """
    for passage, distractor in zip(passages, reversed(passages), strict=True):
        if passage.section != distractor.section:
            yield passage, distractor


PROBES: dict[str, Callable[[list[Passage], Random], Iterator[Example]]] = {
    "word_order": word_order,
    "adjacent": adjacent,
    "continuation": continuation,
    "extraction": extraction,
    "cloze": cloze,
    "last_word": last_word,
}


def build_probe(probe: str, passages: dict[str, list[Passage]], sizes: ProbesConfig) -> dict[str, list[Example]]:
    """Return a probe's `train` and `test` examples."""
    splits = {}
    for split, size in (("train", sizes.train), ("test", sizes.test)):
        rng = Random(derive_seed(probe, split))
        shuffled = rng.sample(passages[split], len(passages[split]))
        examples = list(PROBES[probe](shuffled, rng))
        if len(examples) < size:
            raise UserError(
                f"probes.{split} is {size}, but the held-out documents give only {len(examples)} examples of "
                f"the probe {probe}. Lower probes.{split} or probes.words, or raise corpus.held_out."
            )
        splits[split] = examples[:size]
    return splits
