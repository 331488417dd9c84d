"""Probes: this project's own tasks, built from held-out documents so that tiny models can be told apart.

Right and wrong answers are made of the same kind of text, so neither length nor words alone give one away.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import cycle, pairwise
from pathlib import Path
from random import Random

from pipeline.common.errors import UserError
from pipeline.common.hashing import derive_seed
from pipeline.config.settings import Probes
from pipeline.data.answers import words_of
from pipeline.data.corpus import Document, documents
from pipeline.data.examples import NO_ANSWER, Example
from pipeline.data.text import join_words, sentences, split_words

SECTION_WORDS = 8000  # a long chapter: the unit that counts as independent
ENOUGH_WORDS = 1_500_000  # of a split; a larger corpus would only fill the memory
SWAPS = 3
QUOTED = 2  # words on each side of a blank
LONG_WORD = re.compile(r"([^\W\d_]{4,}|[\uac00-\ud7a3]{2,}|[\u3400-\u9fff])\W*")  # a syllable counts for more


@dataclass(frozen=True)
class Passage:
    """Neighbouring words of one sentence."""

    words: tuple[str, ...]
    section: str
    before: tuple[str, ...] = ()  # where it opens the sentence: the passage that ends the previous one

    @property
    def text(self) -> str:
        return join_words(self.words)


def held_out_documents(corpus: Path, examples: int = 0, words: int = 0) -> dict[str, list[Document]]:
    """For `train`, the validation documents; for `test`, the test documents. Of a large corpus, the first ones."""
    found: dict[str, list[Document]] = {"train": [], "test": []}
    for part, split in zip(found.values(), ("valid", "test"), strict=True):
        room = max(ENOUGH_WORDS, 10 * examples * words)
        for document in documents(corpus, split):
            part.append(document)
            if (room := room - len(split_words(document.text))) < 0 and part[0].name != document.name:
                break
    return found


def held_out_passages(corpus: Path, words: int, examples: int = 0) -> dict[str, list[Passage]]:
    """The passages of `held_out_documents`.

    Authors repeat themselves, so a sentence is left out if any `words` words of it in a row are also in the
    pretraining text or in an earlier held-out sentence.
    """
    held_out = held_out_documents(corpus, examples, words)
    wanted = {run for part in held_out.values() for doc in part for run in runs_of(split_words(doc.text), words)}
    seen = {run for doc in documents(corpus, "train") for run in runs_of(split_words(doc.text), words) if run in wanted}
    return {split: [p for doc in part for p in _passages(doc, words, seen)] for split, part in held_out.items()}


def runs_of(words: list[str], n: int) -> Iterable[tuple[str, ...]]:
    folded = [word.casefold() for word in words]
    return zip(*(folded[start:] for start in range(n)), strict=False)


def _passages(document: Document, n: int, seen: set[tuple[str, ...]]) -> Iterable[Passage]:
    total, read = len(split_words(document.text)), 0
    sections = max(1, total // SECTION_WORDS)
    before: tuple[str, ...] = ()
    for sentence in sentences(document.text):
        section = f"{document.name}:{read * sections // total}"
        read += len(sentence)
        runs = set(runs_of(sentence, n))
        usable = runs and seen.isdisjoint(runs)
        seen |= runs
        if usable:
            for start in range(0, len(sentence) - n + 1, n):
                yield Passage(tuple(sentence[start : start + n]), section, () if start else before)
        before = tuple(sentence[-n:]) if usable else ()


def word_order(passages: list[Passage], rng: Random) -> Iterable[Example]:
    """Were three pairs of neighbouring words swapped? The first and last words stay, with their marks."""
    inner = (p for p in passages if all(a.casefold() != b.casefold() for a, b in pairwise(p.words)))
    for index, passage in enumerate(inner):
        words, intact = list(passage.words), index % 2
        if not intact:
            places = sorted(rng.sample(range(1, len(words) - 1 - SWAPS), SWAPS))
            for i in (place + earlier for earlier, place in enumerate(places)):  # spread, so none overlap
                words[i], words[i + 1] = words[i + 1], words[i]
        yield Example(join_words(words), intact, group=passage.section)


def adjacent(passages: list[Passage], rng: Random) -> Iterable[Example]:
    """Does this opening of a sentence follow that ending, or come from another section?"""
    openings = [passage for passage in passages if passage.before]
    for index, (passage, stranger) in enumerate(_with_strangers(openings)):
        follows = index % 2
        second = passage if follows else stranger
        yield Example(join_words(passage.before), follows, second.text, group=passage.section)


def continuation(passages: list[Passage], rng: Random) -> Iterable[Example]:
    """Which of two endings is the last third of this passage?"""
    for index, (passage, stranger) in enumerate(_with_strangers(passages)):
        cut, right = 2 * len(passage.words) // 3, index % 2
        true, false = join_words(passage.words[cut:]), join_words(stranger.words[cut:])
        if true.casefold() != false.casefold():
            choices = (false, true) if right else (true, false)
            yield Example(join_words(passage.words[:cut]), right, choices=choices, group=passage.section)


def extraction(passages: list[Passage], rng: Random) -> Iterable[Example]:
    """Which words fill the blank in this quotation? Every third quotes another passage, and has no answer."""
    for index, (passage, stranger) in enumerate(_with_strangers(passages)):
        quoted, size = passage if index % 3 else stranger, rng.randint(1, 3)
        at = rng.randint(QUOTED, len(quoted.words) - QUOTED - size)
        before, answer, after = (
            join_words(quoted.words[a:b]) for a, b in pairwise([at - QUOTED, at, at + size, at + size + QUOTED])
        )
        gap = " " if passage.text.count(" ") == len(passage.words) - 1 else " ?"
        fits = len(re.findall(rf"(?={re.escape(before)}{gap}.+{gap}{re.escape(after)})", passage.text, re.IGNORECASE))
        if words_of(answer) and fits == (quoted is passage):
            start = len(join_words(passage.words[: at + size])) - len(answer) if fits else NO_ANSWER
            yield Example(passage.text, start, f"{before} _ {after}", group=passage.section, answers=(answer,) * fits)


def cloze(passages: list[Passage], rng: Random) -> Iterable[Example]:
    """Passages in which to hide single tokens or spans. The gaps are cut once the tokenizer is known."""
    for passage, subset in zip(passages, cycle(["token", "span"])):
        yield Example(passage.text, 0, group=passage.section, subset=subset)


def last_word(passages: list[Passage], rng: Random) -> Iterable[Example]:
    """Which word ends this passage? As in LAMBADA it is no short word, and the marks after it are left out."""
    for passage in passages:
        if word := LONG_WORD.fullmatch(passage.words[-1]):
            yield Example(join_words(passage.words[:-1]), 0, group=passage.section, answers=(word[1],))


def _with_strangers(passages: list[Passage]) -> Iterable[tuple[Passage, Passage]]:
    """Pair the shuffled passages from both ends, so a wrong answer is seldom another example's right one."""
    return ((a, b) for a, b in zip(passages, reversed(passages), strict=True) if a.section != b.section)


PROBES: dict[str, Callable[[list[Passage], Random], Iterable[Example]]] = {
    "word_order": word_order,
    "adjacent": adjacent,
    "continuation": continuation,
    "extraction": extraction,
    "cloze": cloze,
    "last_word": last_word,
}


def build_probe(probe: str, passages: dict[str, list[Passage]], sizes: Probes) -> dict[str, list[Example]]:
    splits = {}
    for split, size in (("train", sizes.train), ("test", sizes.test)):
        rng = Random(derive_seed(probe, split))
        examples = list(PROBES[probe](rng.sample(passages[split], len(passages[split])), rng))
        if len(examples) < size:
            raise UserError(
                f"probes.{split} is {size}, but the held-out documents give only {len(examples)} examples of "
                f"the probe {probe}. Lower probes.{split} or probes.words, or raise corpus.held_out."
            )
        splits[split] = examples[:size]
    return splits
