"""Stream a user's files as documents. A text file is one document, and so is each record of a table."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath

from pipeline.common.errors import UserError, require
from pipeline.config.settings import Columns, CorpusConfig
from pipeline.data.io.archives import UnpackedFile, unpacked_files
from pipeline.data.user.cells import as_raw_text, get_cell
from pipeline.data.user.encodings import open_text
from pipeline.data.user.notes import Notes
from pipeline.data.user.records import column_key, has_column
from pipeline.data.user.roles import find_text_column, score_header
from pipeline.data.user.tables import TABLE_SUFFIXES, describes_a_table, note_unused_settings, read_table

CHUNK_CHARACTERS = 2**20
MAX_CHUNK_OVERRUN = 1000  # A chunk may run over its size by this many characters to finish a word.
TEXT_SUFFIXES = ("", ".txt", ".text", ".md", ".rst", ".tex", ".raw", ".tokens")
CODE_SUFFIXES = (
    ".py",
    ".c",
    ".h",
    ".cpp",
    ".cs",
    ".go",
    ".java",
    ".js",
    ".ts",
    ".rs",
    ".rb",
    ".php",
    ".sh",
    ".r",
    ".jl",
)
METADATA_FILES = ("readme", "license", "licence", "dataset_info", "sha256sums")
Chunks = Iterable[str]  # The consecutive parts of one document, which may be too large for memory.


def read_documents(path: Path, encoding: str = "", quiet: bool = False) -> Iterator[Chunks]:
    """Yield the documents of one file, and then say what was inferred about it unless `quiet`."""
    notes = Notes()
    yield from corpus_documents({path: False}, CorpusConfig(encoding=encoding), notes)
    if not quiet:
        notes.print(str(path))


def corpus_documents(files: dict[Path, bool], corpus: CorpusConfig, notes: Notes) -> Iterator[Chunks]:
    """Yield the documents of a corpus, in chunks that end between words. Consume each before taking the next.

    `files` maps each path to whether it was only found inside a folder, and not named by the user.
    """
    _refuse_folder_of_code(files)
    # Table settings are meant for the corpus's tables. If no file has a table's suffix, they describe the text files.
    text_files_may_be_tables = False
    if describes_a_table(corpus) or corpus.column:
        text_files_may_be_tables = not any(file.suffix in TABLE_SUFFIXES for file in _data_files(files, Notes()))
    for file in _data_files(files, notes):
        if file.suffix in TABLE_SUFFIXES or (text_files_may_be_tables and _is_described_table(file, corpus)):
            yield from _table_documents(file, corpus, notes)
        else:
            note_unused_settings(corpus, ("delimiter", "quoted", "header", "sheet", "column"), notes)
            yield rechunk(_read_chunks(file, corpus, notes), CHUNK_CHARACTERS)


def _refuse_folder_of_code(files: dict[Path, bool]) -> None:
    """Source code in a folder is passed over. If that is most of the folder, it was probably meant to be read."""
    code = [path for path, found_in_folder in files.items() if found_in_folder and path.suffix in CODE_SUFFIXES]
    code_bytes = sum(path.stat().st_size for path in code)
    if code and 2 * code_bytes > sum(path.stat().st_size for path in files):
        raise UserError(
            f"The corpus's folder holds mostly source code, such as {code[0].name}, and from a folder only text and "
            f'tables are read. In corpus.files, name the files that you want, as in "FOLDER/**/*{code[0].suffix}".'
        )


def first_line_cells(file: UnpackedFile, encoding: str) -> list[str]:
    """Split a file's first line at any separator, to see if it is a header. Excel, for one, saves tables as .txt."""
    with open_text(file, encoding, Notes()) as stream:
        return re.split("[\t,;|]", stream.readline(1000))


def _is_described_table(file: UnpackedFile, corpus: CorpusConfig) -> bool:
    if describes_a_table(corpus):
        return True
    return column_key(corpus.column) in map(column_key, first_line_cells(file, corpus.encoding))


def _data_files(files: dict[Path, bool], notes: Notes) -> Iterator[UnpackedFile]:
    """Yield the files to read. One that was only found in a folder or an archive must look like text or a table."""
    for path, found_in_folder in files.items():
        for file in unpacked_files(path):
            name = PurePosixPath(file.name.rpartition(": ")[2] if file.in_archive else path.name).name.lower()
            is_data = file.suffix in TEXT_SUFFIXES + TABLE_SUFFIXES and name.partition(".")[0] not in METADATA_FILES
            if name.startswith("~$"):
                notes.add("lock files of Excel or Word passed over", routine=True)
            elif (found_in_folder or file.in_archive) and not is_data:
                notes.add(
                    f"files passed over as no part of a corpus, of the kind '{file.suffix or name}'", routine=True
                )
            else:
                yield file


def _read_chunks(file: UnpackedFile, corpus: CorpusConfig, notes: Notes) -> Iterator[str]:
    with open_text(file, corpus.encoding, notes) as stream:
        yield from iter(lambda: stream.read(CHUNK_CHARACTERS), "")


def _table_documents(file: UnpackedFile, corpus: CorpusConfig, notes: Notes) -> Iterator[Chunks]:
    column = ""
    for record in read_table(file, corpus, partial(score_header, Columns(text=corpus.column)), notes):
        column = column or find_text_column(record, corpus.column)
        if column not in notes.text_columns:
            notes.text_columns.append(column)
        notes.add(f"records read from the column {column}")
        require(
            has_column(record, column), record.where, f"has no '{column}', as the first record has. Mend or remove it."
        )
        yield [as_raw_text(get_cell(record, column), record.where)]


def rechunk(chunks: Chunks, size: int) -> Iterator[str]:
    """Cut a text anew, into chunks of about `size` characters. The cuts do not depend on how the text arrives."""
    buffer = ""
    for chunk in chunks:
        buffer += chunk
        start = 0
        while len(buffer) - start > size:
            end = _chunk_end(buffer, start, size)
            if end is None:
                break
            yield buffer[start:end]
            start = end
        buffer = buffer[start:]
    yield buffer


def _chunk_end(text: str, start: int, size: int) -> int | None:
    """Return where the chunk that begins at `start` ends, or None if more text is needed to decide."""
    limit = start + size
    # Prefer the last end of a line, then of a sentence, then of a word, in the second half of the chunk.
    for boundary in ("\n", ". ", " "):
        position = text.rfind(boundary, start + size // 2, limit)
        if position >= 0:
            return position + 1
    # The second half lies within a long word, or the script has no spaces. Take the first white space in reach.
    positions = [text.find(boundary, start, limit + MAX_CHUNK_OVERRUN) for boundary in ("\n", " ")]
    positions = [position for position in positions if position >= 0]
    if positions:
        return min(positions) + 1
    return limit if len(text) >= limit + MAX_CHUNK_OVERRUN else None
