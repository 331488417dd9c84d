"""Count how many 8-grams of a test text also occur in a training text (GPT-2, section 4).

Words are lower-cased runs of letters and digits, so punctuation counts as a space. An 8-gram may cross lines but not
documents, and every occurrence counts.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from rbloom import Bloom

NGRAM_WORDS = 8
FALSE_POSITIVE_RATE = 1e-8
WORD = re.compile(r"[^\W_]+")
Documents = Iterable[Iterable[str]]  # Each document comes as chunks that end between words.


@dataclass(frozen=True)
class Overlap:
    ngrams: int  # The number of 8-grams in the test text.
    found: int  # How many of those are in the training text.

    @property
    def percent(self) -> float:
        return 100 * self.found / self.ngrams


def ngrams_of(documents: Documents) -> Iterator[str]:
    """Yield every 8-gram of the documents, as its words joined by spaces."""
    for chunks in documents:
        words: list[str] = []
        for chunk in chunks:
            carried_over = words[-(NGRAM_WORDS - 1) :]
            words = carried_over + WORD.findall(unicodedata.normalize("NFC", chunk).lower())
            for start in range(len(words) - NGRAM_WORDS + 1):
                yield " ".join(words[start : start + NGRAM_WORDS])


def build_ngram_filter(read: Callable[[], Documents]) -> Bloom:
    """Return a Bloom filter of a training text's 8-grams, which takes about five bytes for each.

    `read` is called twice, because the 8-grams are first counted to size the filter.
    """
    ngram_count = sum(1 for _ in ngrams_of(read()))
    seen = Bloom(max(1000, ngram_count), FALSE_POSITIVE_RATE)
    seen.update(ngrams_of(read()))
    return seen


def overlap(seen: Bloom, documents: Documents) -> Overlap:
    """Count the documents' 8-grams, and those that are in the filter `seen`."""
    total = 0
    matches = 0
    for ngram in ngrams_of(documents):
        total += 1
        if ngram in seen:
            matches += 1
    return Overlap(total, matches)
