"""Readers for the language-modelling benchmarks, which come with their own splits, and for two large corpora.

Each split is one running text, web pages aside. It is cut into documents so that an interval has independent units.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from itertools import islice, pairwise
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.data.packed import Allowance, open_bytes, tar_members
from pipeline.data.text import archive_texts, decode, read_text

Texts = Iterator[tuple[str, str]]  # a split's name, and the next part of its text
SECTIONS = 50  # of a text that marks no documents
# A title has a blank line on both sides; without that rule, some formulas pass for titles.
WIKITEXT_TITLE = re.compile(r"^ ?\n = [^=\n][^\n]* = ?\n ?\n", re.MULTILINE)
BOOK_LINES = 1000  # of a section
HELD_OUT = {"books": 500, "web-pages": 4000}  # sections and pages in each split, of corpora that come with none
BILLION_WORDS = {
    "train": r"training-monolingual\.tokenized\.shuffled/news\.en-\d{5}-of-00100",
    "test": r"/news\.en\.heldout-00000-of-00050",
    "valid": r"/news\.en\.heldout-00001-of-00050",  # the authors validate on their test file
}


def _cut(text: str, places: Iterable[int]) -> list[str]:
    return [text[start:end] for start, end in pairwise(sorted({0, *places, len(text)}))]


def _sections(text: str, after: str) -> list[str]:
    """About equal parts, each ending with `after`."""
    ends = (text.find(after, len(text) * n // SECTIONS) for n in range(1, SECTIONS))
    return _cut(text, (end + len(after) for end in ends if end >= 0))


def _by_split(files: dict[str, Path]) -> Texts:
    """From files named like ptb.valid.txt. The last line counts as ended."""
    for name, path in files.items():
        yield name.split(".")[1], read_text(path).removesuffix("\n") + "\n"


def read_wikitext(files: dict[str, Path]) -> Texts:
    for split, text in _by_split(files):
        yield from ((split, article) for article in _cut(text, (m.start() for m in WIKITEXT_TITLE.finditer(text))))


def read_lines(files: dict[str, Path]) -> Texts:
    for split, text in _by_split(files):
        yield from ((split, section) for section in _sections(text, "\n"))


def read_bytes(files: dict[str, Path]) -> Texts:
    """enwik8 and text8: the first 90% to train on, then 5% and 5%. No line end is rewritten.

    A cut that would fall inside a character moves to its start.
    """
    (path,) = files.values()
    with open_bytes(path) as file:
        data = file.read()
    cuts = [len(data) * percent // 100 for percent in (0, 90, 95, 100)]
    for n in (1, 2):
        while 0 < cuts[n] < len(data) and data[cuts[n]] >> 6 == 0b10:
            cuts[n] -= 1
    for split, (start, end) in zip(("train", "valid", "test"), pairwise(cuts), strict=True):
        try:
            text = data[start:end].decode()
        except UnicodeDecodeError as error:
            raise UserError(f"{path}, byte {start + error.start}: this is not UTF-8. Use the published file.") from None
        yield from ((split, section) for section in _sections(text, ""))


def read_billion_words(files: dict[str, Path]) -> Texts:
    """Shuffled sentences, a line each."""

    def split_of(name: str) -> str:
        return next((split for split, pattern in BILLION_WORDS.items() if re.search(f"{pattern}$", name)), "")

    (path,) = files.values()
    for name, text in archive_texts(path, split_of):
        yield from ((split_of(name), section) for section in _sections(text.removesuffix("\n") + "\n", "\n"))


def _dealt(texts: Iterable[str], held_out: int) -> Texts:
    """The first texts are for the test, and the next for validation."""
    return (("train" if n >= 2 * held_out else ("test", "valid")[n // held_out], text) for n, text in enumerate(texts))


def read_books(files: dict[str, Path]) -> Texts:
    """A sentence a line, and no mark between books. Each held-out split is one stretch, of some dozens of books."""

    def sections(path: Path) -> Iterator[str]:
        with open_bytes(path) as file:
            for name, content in tar_members(file, path, Allowance(path)):
                while name.endswith(".txt") and (lines := list(islice(content, BOOK_LINES))):
                    yield " ".join(decode(b"".join(lines), f"{path}: {name}").split()) + " "

    return _dealt(sections(*files.values()), HELD_OUT["books"])


def read_web_pages(files: dict[str, Path]) -> Texts:
    """An archive of archives, with a file for each page."""

    def pages(path: Path) -> Iterator[str]:
        with open_bytes(path) as file:
            for name, inner in tar_members(file, path, allowance := Allowance(path)):
                for page, content in tar_members(BytesIO(inner.read()), path, allowance) if name.endswith("xz") else ():
                    yield decode(content.read(), f"{path}: {name}: {page}").strip()

    return _dealt(filter(None, pages(*files.values())), HELD_OUT["web-pages"])


BENCHMARKS: dict[str, Callable[[dict[str, Path]], Texts]] = {
    "wikitext": read_wikitext,
    "lines": read_lines,
    "bytes": read_bytes,
    "billion-words": read_billion_words,
    "books": read_books,
    "web-pages": read_web_pages,
}
