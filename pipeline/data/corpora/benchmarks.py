"""Readers for the language-modelling benchmarks, which come with their own splits, and for two large corpora.

Each split is one running text, except in a corpus of web pages. The readers cut it into articles or sections, so that
a confidence interval has independent units to resample.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from itertools import islice, pairwise
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.data.io.archives import UnpackBudget, open_bytes, tar_members
from pipeline.data.io.records import read_text_column
from pipeline.data.text import archive_texts, decode, read_text

SplitTexts = Iterator[tuple[str, str]]  # Pairs of a split's name and the next part of its text.
SECTIONS_PER_TEXT = 50  # A text that does not mark its documents is cut into this many sections.
# A title has a blank line on both sides. Without that rule, some formulas would pass for titles.
WIKITEXT_TITLE = re.compile(r"^ ?\n = [^=\n][^\n]* = ?\n ?\n", re.MULTILINE)
LINES_PER_BOOK_SECTION = 1000
# BookCorpus and OpenWebText come without splits. This many sections or pages go to each of `valid` and `test`.
HELD_OUT_BOOK_SECTIONS = 500
HELD_OUT_WEB_PAGES = 4000
BILLION_WORD_FILES = {
    "train": r"training-monolingual\.tokenized\.shuffled/news\.en-\d{5}-of-00100",
    "test": r"/news\.en\.heldout-00000-of-00050",
    "valid": r"/news\.en\.heldout-00001-of-00050",  # This is our choice: the authors validate on their test file.
}


def read_wikitext(files: dict[str, Path]) -> SplitTexts:
    """Read WikiText, article by article."""
    for split, text in _texts_by_split(files):
        for article in _cut_at(text, [title.start() for title in WIKITEXT_TITLE.finditer(text)]):
            yield split, article


def read_lines(files: dict[str, Path]) -> SplitTexts:
    """Read a corpus with one sentence on each line, such as the Penn Treebank."""
    for split, text in _texts_by_split(files):
        for section in _sections(text, ending="\n"):
            yield split, section


def read_bytes(files: dict[str, Path]) -> SplitTexts:
    """Read enwik8 or text8: the first 90% of the bytes to train on, then 5% to validate and 5% to test.

    No line ending is rewritten. A cut that would fall inside a UTF-8 character moves back to its first byte.
    """
    (path,) = files.values()
    with open_bytes(path) as file:
        data = file.read()
    valid_start = _character_start(data, len(data) * 90 // 100)
    test_start = _character_start(data, len(data) * 95 // 100)
    ranges = {"train": (0, valid_start), "valid": (valid_start, test_start), "test": (test_start, len(data))}
    for split, (start, end) in ranges.items():
        try:
            text = data[start:end].decode()
        except UnicodeDecodeError as error:
            raise UserError(f"{path}, byte {start + error.start}: this is not UTF-8. Use the published file.") from None
        for section in _sections(text, ending=""):
            yield split, section


def read_billion_words(files: dict[str, Path]) -> SplitTexts:
    """Read One Billion Word from its archive. It has shuffled sentences, one on each line."""

    def split_of(name: str) -> str:
        for split, pattern in BILLION_WORD_FILES.items():
            if re.search(f"{pattern}$", name):
                return split
        return ""

    (path,) = files.values()
    for name, text in archive_texts(path, is_wanted=lambda name: split_of(name) != ""):
        for section in _sections(_with_final_newline(text), ending="\n"):
            yield split_of(name), section


def read_books(files: dict[str, Path]) -> SplitTexts:
    """Read BookCorpus, which has one sentence on each line and no mark between books.

    Each held-out split is therefore one continuous stretch, of some dozens of books.
    """
    (path,) = files.values()
    return _hold_out_first(_book_sections(path), HELD_OUT_BOOK_SECTIONS)


def read_web_pages(files: dict[str, Path]) -> SplitTexts:
    """Read OpenWebText, from an archive of archives with one file for each page, or from tables with a row for each."""
    if all(name.endswith(".parquet") for name in files):
        pages = _web_pages_in_tables(files[name] for name in sorted(files))
    else:
        (path,) = files.values()
        pages = _web_pages(path)
    return _hold_out_first(pages, HELD_OUT_WEB_PAGES)


def _book_sections(path: Path) -> Iterator[str]:
    with open_bytes(path) as file:
        for name, member in tar_members(file, path, UnpackBudget(path)):
            if not name.endswith(".txt"):
                continue
            while True:
                lines = list(islice(member, LINES_PER_BOOK_SECTION))
                if not lines:
                    break
                words = decode(b"".join(lines), f"{path}: {name}").split()
                yield " ".join(words) + " "


def _web_pages(path: Path) -> Iterator[str]:
    with open_bytes(path) as file:
        budget = UnpackBudget(path)
        for archive_name, inner_archive in tar_members(file, path, budget):
            if not archive_name.endswith("xz"):
                continue
            for page_name, page in tar_members(BytesIO(inner_archive.read()), path, budget):
                text = decode(page.read(), f"{path}: {archive_name}: {page_name}").strip()
                if text:
                    yield text


def _web_pages_in_tables(paths: Iterable[Path]) -> Iterator[str]:
    for path in paths:
        for page in read_text_column(path):
            text = page.strip()
            if text:
                yield text


def _hold_out_first(texts: Iterable[str], count: int) -> SplitTexts:
    """Assign the first `count` texts to `test`, the next `count` to `valid`, and the rest to `train`."""
    for index, text in enumerate(texts):
        if index < count:
            yield "test", text
        elif index < 2 * count:
            yield "valid", text
        else:
            yield "train", text


def _texts_by_split(files: dict[str, Path]) -> SplitTexts:
    """Read files whose names give their split, as ptb.valid.txt does."""
    for name, path in files.items():
        yield name.split(".")[1], _with_final_newline(read_text(path))


def _with_final_newline(text: str) -> str:
    return text.removesuffix("\n") + "\n"


def _character_start(data: bytes, position: int) -> int:
    """Move `position` back past any UTF-8 continuation bytes, which have the form 10xxxxxx."""
    while 0 < position < len(data) and data[position] >> 6 == 0b10:
        position -= 1
    return position


def _sections(text: str, ending: str) -> list[str]:
    """Cut a text into sections of about equal length, each time after the next occurrence of `ending`."""
    cuts = []
    for section in range(1, SECTIONS_PER_TEXT):
        position = text.find(ending, len(text) * section // SECTIONS_PER_TEXT)
        if position >= 0:
            cuts.append(position + len(ending))
    return _cut_at(text, cuts)


def _cut_at(text: str, positions: Iterable[int]) -> list[str]:
    return [text[start:end] for start, end in pairwise(sorted({0, *positions, len(text)}))]


BENCHMARK_READERS: dict[str, Callable[[dict[str, Path]], SplitTexts]] = {
    "wikitext": read_wikitext,
    "lines": read_lines,
    "bytes": read_bytes,
    "billion-words": read_billion_words,
    "books": read_books,
    "web-pages": read_web_pages,
}
