"""CSV and TSV: which separator, which row is the header, and whether quotation marks enclose cells."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from statistics import median_low
from typing import Any

from pipeline.common.errors import UserError, require
from pipeline.config.settings import Reading
from pipeline.data.own.encodings import MOST_CHARACTERS

DELIMITERS = {"tab": "\t", ",": ",", ";": ";", "|": "|"}
TITLE_ROWS = 50  # the header is looked for in so many
DOUBT = "Quotation marks may enclose cells here, or be text. Set `quoted` to true or false."
Row = tuple[int, Sequence[Any]]  # its line's number, and its cells
Fits = Callable[[Sequence[Any]], int]  # how many of the wanted columns a row names


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip()) or (isinstance(cell, float) and cell != cell)


def width(cells: Sequence[Any]) -> int:
    """Spreadsheets pad rows with blank cells."""
    return max((n for n, cell in enumerate(cells, 1) if not is_blank(cell)), default=0)


def header_of(rows: list[Row], fits: Fits) -> int:
    """The first row that names wanted columns, below no more than a title; or else the first of the widest."""
    widths = [width(cells) for _, cells in rows[:TITLE_ROWS]]
    full = [n for n, each in enumerate(widths) if each >= median_low(widths[n:])]  # as wide as the rows below
    named = [n for n in full[:4] if fits(rows[n][1])]
    if not named:
        return widths.index(max(widths))
    for n in named:  # a title may hold one such word, but then a gap follows
        if fits(rows[n][1]) > 1 or n == named[-1] or rows[n + 1][0] == rows[n][0] + 1:
            break
    return n


def _rows(text: str, delimiter: str, quoted: bool) -> Iterator[Row]:
    csv.field_size_limit(MOST_CHARACTERS)
    options: dict[str, Any] = {"strict": True, "skipinitialspace": True} if quoted else {"quoting": csv.QUOTE_NONE}
    reader, line = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, **options), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise UserError(f"line {line}: a cell is over the limit of {MOST_CHARACTERS:,} characters.") from None
        raise UserError(
            f"line {line}: a quotation mark is not closed where its cell ends. Mend it, or if such marks are text, "
            "set `quoted: false`."
        ) from None


def _delimiter(text: str, reading: Reading, fits: Fits, suffix: str) -> str:
    """The one under which a row names the most wanted columns, and then the one that gives most rows that width."""

    def merit(delimiter: str) -> tuple[float, ...]:
        rows: list[Row] = []
        for quoted in (False, True):
            with suppress(UserError):
                rows = [row for row in islice(_rows(text[: 2**20], delimiter, quoted), 200) if width(row[1])]
        if not rows:
            return (0,)
        header: Sequence[Any] = reading.header or rows[header_of(rows, fits)][1]
        even = sum(len(cells) == len(header) for _, cells in rows) / len(rows)
        return fits(header), even * (len(header) > 1), delimiter == ("\t" if suffix == ".tsv" else ",")

    return DELIMITERS[reading.delimiter] if reading.delimiter else max(DELIMITERS.values(), key=merit)


def _table(rows: Iterable[Row], reading: Reading, fits: Fits) -> list[Row]:
    """Every row, once those below the header are known to have its width."""
    every = list(rows)
    if filled := [row for row in every if width(row[1])]:
        first, header = (0, reading.header) if reading.header else filled[header_of(filled, fits)]
        for line, cells in filled if fits(header) else []:
            used = width(cells) if len(header) > 1 else len(cells)
            if line > first and (used > width(header) or len(cells) < width(header)):
                raise UserError(
                    f"line {line}: {len(cells)} columns where {width(header)} are expected. Look for a stray "
                    "separator, line break or quotation mark, or set `delimiter` and `quoted`."
                )
    return every


def read_delimited(text: str, name: str, suffix: str, reading: Reading, fits: Fits) -> tuple[list[Row], str]:
    """The rows, and their separator. TSV is often unquoted, so it is read both ways and must leave no doubt."""
    delimiter = _delimiter(text, reading, fits, suffix)
    tried = [reading.quoted] if reading.quoted is not None else [True, False] if '"' in text else [False]
    read: dict[bool, list[Row]] = {}
    errors: dict[bool, UserError] = {}
    for quoted in tried:
        try:
            read[quoted] = _table(_rows(text, delimiter, quoted), reading, fits)
        except UserError as error:
            errors[quoted] = error
    quoted = tried[0]
    if len(tried) == 2 and delimiter != "\t":
        for line in _swallowing(read.get(True, []), delimiter):
            raise UserError(f"{name}, line {line}: a cell seems to hold further rows. {DOUBT}")
    elif len(tried) == 2 and (True in errors or False in read):
        cells = [(line, cell) for line, row in _rows(text, delimiter, False) for cell in row]
        quoted = _tsv_is_quoted(cells, read, name)
    if quoted in errors:
        raise UserError(f"{name}, {errors[quoted]}")
    return read[quoted], delimiter


def _swallowing(rows: list[Row], delimiter: str) -> Iterator[int]:
    """The rows with a cell whose inner lines start or end as rows do: two stray marks would have merged those."""
    wide = [cells for _, cells in rows if len(cells) > 1]
    starts, ends = ({re.sub(r"^\d+$", "0", cells[side]) for cells in wide} - {""} for side in (0, -1))
    for line, cells in rows:
        for place, cell in ((place, cell) for place, cell in enumerate(cells) if "\n" in cell):
            inner = [re.sub(r"(?<![^,;|])\d+(?![^,;|])", "0", each).split(delimiter) for each in cell.splitlines()]
            after, before = len(cells) - 1 - place, place
            ended = all(len(each) > after and (not after or each[-1] in ends) for each in inner[:-1])
            started = all(len(each) > before and (not before or each[0] in starts) for each in inner[1:])
            if len(inner) > 1 and len(cells) > 1 and ended and started:
                yield line


def _tsv_is_quoted(cells: list[tuple[int, str]], read: dict[bool, list[Row]], name: str) -> bool:
    """`cells` are those of the text read without quoting."""
    opening = [(line, cell) for line, cell in cells if cell.lstrip(" ").startswith('"')]
    if not opening:
        return False
    enclosed = [cell[1:-1] for _, cell in opening if re.fullmatch(r'"([^"]|"")*"', cell)]
    bare = any('"' in cell and not cell.startswith('"') for _, cell in cells)  # no writer that quotes leaves one
    if len(read) == 2:
        lines = [{line for line, _ in rows} for rows in read.values()]
        merged = min(lines[0] ^ lines[1], default=0)
        require(not merged, f"{name}, line {merged - 1}:", DOUBT)
    # A writer doubles the marks inside a cell, or quotes the header too, or every cell with a comma.
    commas = all("," in cell for cell in enclosed) and not any("," in c and c[0] != '"' for _, c in cells)
    written = any('""' in cell for cell in enclosed) or opening[0][0] == cells[0][0] or (enclosed and commas)
    if len(read) == 2 and not bare:
        require(written, f"{name}, line {opening[0][0]}:", DOUBT)
        return True
    return bool(written) and not bare
