"""A user's text as a stream of documents: one in a text file, and one in each record of a table."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath

from pipeline.common.errors import require
from pipeline.config.settings import Columns, Corpus
from pipeline.data.own.cells import cell_of, raw_text
from pipeline.data.own.encodings import Notes, open_text
from pipeline.data.own.roles import text_column, wanted_in
from pipeline.data.own.tables import TABLES, read_table
from pipeline.data.packed import Saved, saved_files

PART = 2**20  # characters
TEXTS = ("", ".txt", ".text", ".md", ".rst", ".tex", ".raw", ".tokens")
ABOUT = ("readme", "license", "licence", "dataset_info", "sha256sums")
COLUMN = "records read from the column "
Parts = Iterable[str]  # of one document; each ends between words


def read_documents(
    path: Path, corpus: Corpus | None = None, notes: Notes | None = None, found: bool = False
) -> Iterator[Parts]:
    """Use one up before taking the next. A file that was only `found` in a folder or archive must look like text."""
    corpus, notes = corpus or Corpus(), Notes() if notes is None else notes
    for saved in saved_files(path):
        about = PurePosixPath(saved.name.rpartition(": ")[2] if saved.member else path.name).name.lower()
        if about.startswith("~$"):
            notes["lock files of Excel or Word passed over"] += 1
        elif (found or saved.member) and (saved.suffix not in TEXTS + TABLES or about.partition(".")[0] in ABOUT):
            notes[f"files passed over as no part of a corpus, of the kind '{saved.suffix or about}'"] += 1
        elif saved.suffix in TABLES:
            yield from _rows(saved, corpus, notes)
        else:
            with open_text(saved, corpus.encoding, notes) as text:
                yield cut(iter(partial(text.read, PART), ""), PART)


def _rows(saved: Saved, corpus: Corpus, notes: Notes) -> Iterator[Parts]:
    key = ""
    for record in read_table(saved, corpus, partial(wanted_in, Columns(text=corpus.column)), notes):
        key = key or text_column(record.cells, corpus.column, record.where)
        notes[f"{COLUMN}{key}"] += 1
        require(key in record.cells, record.where, f"has no '{key}', as the first record has. Mend or remove it.")
        yield [raw_text(cell_of(record, key), record.where)]


def cut(parts: Parts, size: int) -> Iterator[str]:
    """The same text in parts of at most `size` where it can be, however it came: each ends a line, or else a word."""
    rest = ""
    for part in parts:
        rest, start = rest + part, 0
        while len(rest) - start > size:
            end = start + size
            ends = (rest.rfind(mark, start + size // 2, end) + 1 for mark in ("\n", ". ", " "))
            if not (stop := next(filter(None, ends), 0)):  # a long word, or a script without spaces
                later = [at + 1 for mark in "\n " if (at := rest.find(mark, start, end + 1000)) >= 0]
                if not later and len(rest) < end + 1000:
                    break
                stop = min(later, default=end)
            yield rest[start:stop]
            start = stop
        rest = rest[start:]
    yield rest
