"""How many of a test text's 8-grams are in a training text (GPT-2, section 4).

Words are lower-case runs of letters and digits, so punctuation counts as a space. An 8-gram may cross lines but not
documents, and each occurrence counts.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from rbloom import Bloom

N = 8
FALSE_POSITIVES = 1e-8
WORD = re.compile(r"[^\W_]+")
Documents = Iterable[Iterable[str]]  # each as parts that end between words


@dataclass(frozen=True)
class Overlap:
    ngrams: int
    found: int

    @property
    def percent(self) -> float:
        return 100 * self.found / self.ngrams


def ngrams_of(documents: Documents) -> Iterator[str]:
    for parts in documents:
        words: list[str] = []
        for part in parts:
            words = words[1 - N :] + WORD.findall(unicodedata.normalize("NFC", part).lower())
            yield from (" ".join(words[start : start + N]) for start in range(len(words) - N + 1))


def remember(read: Callable[[], Documents]) -> Bloom:
    """A filter of about five bytes for each 8-gram. The text is read twice: first to size it."""
    seen = Bloom(max(1000, sum(1 for _ in ngrams_of(read()))), FALSE_POSITIVES)
    seen.update(ngrams_of(read()))
    return seen


def overlap(seen: Bloom, documents: Documents) -> Overlap:
    ngrams = found = 0
    for ngram in ngrams_of(documents):
        ngrams, found = ngrams + 1, found + (ngram in seen)
    return Overlap(ngrams, found)
