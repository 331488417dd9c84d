"""A run's own training text, without the passages that the study holds out.

Such a text often holds the study's own documents, or cleaned copies of them, and may be cut into documents in another
way. So passages are compared, and not documents. Only what the held-out text has and the study's own training text
lacks counts, and case and punctuation do not. Two kinds of passage are cut:

- an exact copy of eight words, or of a whole held-out document that is shorter;
- a near copy, in which words have been dropped, stemmed or masked. It is found by the trigrams of its longer words'
  stems. Unrelated text shares about one in a hundred of those with the held-out text, and a near copy most of them.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.data.corpora.splits import Document, documents
from pipeline.data.overlap import NGRAM_WORDS
from pipeline.data.text import CJK_LETTERS

WORD = re.compile(rf"[{CJK_LETTERS}]|[^\W_{CJK_LETTERS}]+")  # Chinese and Japanese have a word in each character
FEWEST_WORDS = 3  # a held-out document that is shorter is cut only where it is a whole document
STEM_LETTERS = 4
WINDOW, NEAR_COPY = 20, 8  # a near copy has so many held-out trigrams among so many in a row


def _words(text: str) -> list[str]:
    return [word.lower() for word in WORD.findall(text)]


def _ngrams(words: list[str], n: int) -> list[int]:
    return [hash(tuple(words[start : start + n])) for start in range(len(words) - n + 1)]


def _stem_trigrams(words: list[str]) -> tuple[list[int], list[int]]:
    """Return the places of the words that have a stem, and the trigrams of those stems."""
    places = [n for n, word in enumerate(words) if word.isalpha() and (len(word) >= STEM_LETTERS or not word.isascii())]
    return places, _ngrams([words[place][:STEM_LETTERS] for place in places], 3)


class HeldOutFilter:
    """Cuts the held-out passages of a stored corpus from other documents, and counts the words that it has cut."""

    def __init__(self, corpus: Path) -> None:
        self.words_cut = 0
        self.exact: dict[int, set[int]] = {}  # the n-grams, by n
        self.trigrams: set[int] = set()
        for split in ("valid", "test"):
            for document in documents(corpus, split):
                if words := _words(document.text):
                    n = min(len(words), NGRAM_WORDS)
                    self.exact.setdefault(n, set()).update(_ngrams(words, n))
                    self.trigrams.update(_stem_trigrams(words)[1])
        for document in documents(corpus, "train"):
            words = _words(document.text)
            for n in self._lengths_to_find(words):
                self.exact[n].difference_update(_ngrams(words, n))
            self.trigrams.difference_update(_stem_trigrams(words)[1])

    def _lengths_to_find(self, words: list[str]) -> list[int]:
        return [n for n in self.exact if n >= FEWEST_WORDS or n == len(words)]

    def apply(self, texts: Iterable[Document]) -> Iterator[Document]:
        for document in texts:
            text = self._without_held_out(document.text)
            if text == document.text or WORD.search(text):
                yield replace(document, text=text)

    def _without_held_out(self, text: str) -> str:
        words = _words(text)
        is_cut = np.zeros(len(words), bool)
        for start, end in [*self._exact_copies(words), *self._near_copies(words)]:
            is_cut[start:end] = True
        if not is_cut.any():
            return text
        self.words_cut += int(is_cut.sum())
        # Each word goes with the spaces and the punctuation that follow it.
        starts = [word.start() for word in WORD.finditer(text)]
        pieces = zip(starts, [*starts[1:], len(text)], is_cut, strict=True)
        return text[: starts[0]] + "".join(text[start:end] for start, end, cut in pieces if not cut)

    def _exact_copies(self, words: list[str]) -> Iterator[tuple[int, int]]:
        for n in self._lengths_to_find(words):
            yield from ((start, start + n) for start, ngram in enumerate(_ngrams(words, n)) if ngram in self.exact[n])

    def _near_copies(self, words: list[str]) -> Iterator[tuple[int, int]]:
        """A text that is shorter than the window is a near copy if most of its trigrams are held out."""
        places, trigrams = _stem_trigrams(words)
        hits = [n for n, trigram in enumerate(trigrams) if trigram in self.trigrams]
        if len(trigrams) < WINDOW and len(hits) > max(1, len(trigrams) / 2):
            yield 0, len(words)
        for first, last in zip(hits, hits[NEAR_COPY - 1 :], strict=False):
            if last - first < WINDOW:
                yield places[first], places[last + 2] + 1
