"""Read CSV and TSV: infer the separator, the header row, and whether quotation marks enclose cells."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from statistics import median_low
from typing import Any, NamedTuple

from pipeline.common.errors import UserError, require
from pipeline.config.settings import FileFormat
from pipeline.data.user.encodings import MAX_RECORD_CHARACTERS
from pipeline.data.user.records import is_blank

DELIMITERS = {"tab": "\t", ",": ",", ";": ";", "|": "|"}
HEADER_SEARCH_ROWS = 50
HEADER_CANDIDATES = 4  # Only this many full-width rows from the top can be the header.
SAMPLE_ROWS = 200  # The separator is inferred from a sample of at most this many rows and characters.
SAMPLE_CHARACTERS = 2**20
AMBIGUOUS_QUOTES = "Quotation marks may enclose cells here, or be text. Set `quoted` to true or false."
# Scores how much a row looks like the header. The score is 0 if the row names no wanted column.
HeaderScore = Callable[[Sequence[Any]], int]


class Row(NamedTuple):
    line: int  # The line on which the row starts, counted from 1.
    cells: Sequence[Any]


def row_width(cells: Sequence[Any]) -> int:
    """Count the cells up to the last one that is not blank, because spreadsheets pad rows with blank cells."""
    width = len(cells)
    while width and is_blank(cells[width - 1]):
        width -= 1
    return width


def without_blank_rows(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row_width(row.cells)]


def find_header(rows: list[Row], header_score: HeaderScore) -> int:
    """Return the index of the header among rows that are not blank.

    The header is the first row that names wanted columns and has at most a title above it. If no row names any, the
    header is the first of the widest rows.
    """
    widths = [row_width(row.cells) for row in rows[:HEADER_SEARCH_ROWS]]
    full_width = [index for index, width in enumerate(widths) if width >= median_low(widths[index:])]
    candidates = [index for index in full_width[:HEADER_CANDIDATES] if header_score(rows[index].cells)]
    if not candidates:
        return widths.index(max(widths))
    for index in candidates[:-1]:
        # A title may contain one column name by chance, but then a blank line follows it.
        next_row_is_adjacent = rows[index + 1].line == rows[index].line + 1
        if header_score(rows[index].cells) > 1 or next_row_is_adjacent:
            return index
    return candidates[-1]


def read_delimited(
    text: str, name: str, suffix: str, file_format: FileFormat, header_score: HeaderScore
) -> tuple[list[Row], str]:
    """Return the rows of a CSV or TSV file, and their separator.

    Unless `quoted` is set, a file with quotation marks is parsed both with and without quoting. CSV is taken to be
    quoted. TSV often is not, so its content has to show which reading is right.
    """
    delimiter = _infer_delimiter(text, file_format, header_score, suffix)
    infer_quoting = file_format.quoted is None and '"' in text
    modes = [True, False] if infer_quoting else [bool(file_format.quoted)]

    # Both dictionaries are keyed by whether the text was parsed with quoting.
    readings: dict[bool, list[Row]] = {}
    errors: dict[bool, UserError] = {}
    for mode in modes:
        try:
            rows = list(_parse_rows(text, delimiter, quoted=mode))
            _check_row_widths(rows, file_format, header_score)
            readings[mode] = rows
        except UserError as error:
            errors[mode] = error

    quoted = modes[0]
    if infer_quoting and delimiter != "\t":
        line = _first_merged_row(readings.get(True, []), delimiter)
        if line is not None:
            raise UserError(f"{name}, line {line}: a cell seems to hold further rows. {AMBIGUOUS_QUOTES}")
    elif infer_quoting and list(readings) != [True]:
        quoted = _tsv_is_quoted(text, readings, name)
    if quoted in errors:
        raise UserError(f"{name}, {errors[quoted]}")
    return readings[quoted], delimiter


def _parse_rows(text: str, delimiter: str, quoted: bool) -> Iterator[Row]:
    csv.field_size_limit(MAX_RECORD_CHARACTERS)
    options: dict[str, Any] = {"strict": True, "skipinitialspace": True} if quoted else {"quoting": csv.QUOTE_NONE}
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, **options)
    line = 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):  # The csv module has only one exception type.
            raise UserError(f"line {line}: a cell is over the limit of {MAX_RECORD_CHARACTERS:,} characters.") from None
        raise UserError(
            f"line {line}: a quotation mark is not closed where its cell ends. Mend it, or if such marks are text, "
            "set `quoted: false`."
        ) from None


def _infer_delimiter(text: str, file_format: FileFormat, header_score: HeaderScore, suffix: str) -> str:
    """Return the stated separator, or else the one under which the header names the most wanted columns.

    Ties go to the separator that gives the most rows the header's width, and then to the one that the suffix implies.
    """
    if file_format.delimiter:
        return DELIMITERS[file_format.delimiter]
    sample = text[:SAMPLE_CHARACTERS]
    usual_delimiter = "\t" if suffix == ".tsv" else ","

    def rank(delimiter: str) -> tuple[float, ...]:
        rows: list[Row] = []
        for quoted in (False, True):  # The quoted reading replaces the other if it parses.
            with suppress(UserError):
                rows = without_blank_rows(islice(_parse_rows(sample, delimiter, quoted), SAMPLE_ROWS))
        if not rows:
            return (0,)
        header = file_format.header or rows[find_header(rows, header_score)].cells
        share_of_header_width = 0.0
        if len(header) > 1:
            share_of_header_width = sum(len(row.cells) == len(header) for row in rows) / len(rows)
        return header_score(header), share_of_header_width, delimiter == usual_delimiter

    return max(DELIMITERS.values(), key=rank)


def _check_row_widths(rows: list[Row], file_format: FileFormat, header_score: HeaderScore) -> None:
    """Refuse a row below the header that has another number of columns."""
    rows = without_blank_rows(rows)
    if not rows:
        return
    header = Row(0, file_format.header) if file_format.header else rows[find_header(rows, header_score)]
    if not header_score(header.cells):
        return  # The error about the missing columns, which comes later, is more helpful.
    expected = row_width(header.cells)
    for line, cells in rows:
        # In a table of one column, even a trailing separator was probably part of the text.
        width = row_width(cells) if len(header.cells) > 1 else len(cells)
        if line > header.line and (width > expected or len(cells) < expected):
            raise UserError(
                f"line {line}: {len(cells)} columns where {expected} are expected. Look for a stray "
                "separator, line break or quotation mark, or set `delimiter` and `quoted`."
            )


def _first_merged_row(rows: list[Row], delimiter: str) -> int | None:
    """Return the line of the first row in which two stray quotation marks seem to have merged several rows.

    Such a row has a cell of several lines, and those lines start and end as the table's rows do. All whole numbers
    count as equal in this comparison.
    """
    rows = [row for row in rows if len(row.cells) > 1]
    first_cells = {re.sub(r"^\d+$", "0", row.cells[0]) for row in rows} - {""}
    last_cells = {re.sub(r"^\d+$", "0", row.cells[-1]) for row in rows} - {""}

    def starts_like_a_row(cells: list[str], columns_before: int) -> bool:
        return len(cells) > columns_before and (columns_before == 0 or cells[0] in first_cells)

    def ends_like_a_row(cells: list[str], columns_after: int) -> bool:
        return len(cells) > columns_after and (columns_after == 0 or cells[-1] in last_cells)

    for row in rows:
        for column, cell in enumerate(row.cells):
            if "\n" not in cell:
                continue
            inner_rows = [re.sub(r"(?<![^,;|])\d+(?![^,;|])", "0", line).split(delimiter) for line in cell.splitlines()]
            columns_after = len(row.cells) - 1 - column
            if (
                len(inner_rows) > 1
                and all(ends_like_a_row(cells, columns_after) for cells in inner_rows[:-1])
                and all(starts_like_a_row(cells, column) for cells in inner_rows[1:])
            ):
                return row.line
    return None


def _tsv_is_quoted(text: str, readings: dict[bool, list[Row]], name: str) -> bool:
    """Return whether the program that wrote this TSV file quoted its cells, or raise if that is ambiguous."""
    raw_cells = [(row.line, cell) for row in _parse_rows(text, "\t", quoted=False) for cell in row.cells]
    opening_with_quote = [(line, cell) for line, cell in raw_cells if cell.lstrip(" ").startswith('"')]
    if not opening_with_quote:
        return False

    both_parse = len(readings) == 2
    if both_parse:
        disputed_lines = {row.line for row in readings[True]} ^ {row.line for row in readings[False]}
        if disputed_lines:
            raise UserError(f"{name}, line {min(disputed_lines) - 1}: {AMBIGUOUS_QUOTES}")

    # A writer that quotes never leaves a quotation mark in a cell that is not enclosed.
    if any('"' in cell and not cell.startswith('"') for _, cell in raw_cells):
        return False

    # A writer that quotes shows itself in one of three ways.
    enclosed = [cell[1:-1] for _, cell in opening_with_quote if re.fullmatch(r'"([^"]|"")*"', cell)]
    first_quoted_line = opening_with_quote[0][0]
    doubles_inner_marks = any('""' in cell for cell in enclosed)
    quotes_the_header = first_quoted_line == raw_cells[0][0]
    quotes_exactly_the_cells_with_commas = (
        bool(enclosed)
        and all("," in cell for cell in enclosed)
        and all(cell.startswith('"') for _, cell in raw_cells if "," in cell)
    )
    quoted = doubles_inner_marks or quotes_the_header or quotes_exactly_the_cells_with_commas
    if both_parse:
        require(quoted, f"{name}, line {first_quoted_line}:", AMBIGUOUS_QUOTES)
    return quoted
