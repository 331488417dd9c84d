"""A user's table as records: CSV, TSV, JSON, JSON Lines, Parquet or xlsx."""

import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from pipeline.common.errors import UserError, one_of, require
from pipeline.config.settings import Reading
from pipeline.data.own.delimited import Fits, Row, header_of, read_delimited, width
from pipeline.data.own.encodings import MOST_CHARACTERS, Notes, clean, open_text
from pipeline.data.packed import Saved

MOST_LEVELS = 50
JSON, PARQUET, WORKBOOK = (".json", ".jsonl", ".ndjson"), (".parquet", ".pq"), (".xlsx", ".xlsm")
TABLES = (".csv", ".tsv", *JSON, *PARQUET, *WORKBOOK)


@dataclass(frozen=True)
class Record:
    where: str
    cells: dict[str, Any]  # by `key_of` the column
    delimiter: str = ""


@dataclass(frozen=True)
class Fault:
    """In place of a cell that cannot be read. It matters only if its column is used."""

    problem: str


def key_of(name: Any) -> str:
    """Case, spaces and signs make no difference to a column's name."""
    text = clean("" if name is None else str(name)).casefold()
    return re.sub(r"[\W_]", "", text) or text.strip()


def record_of(where: str, pairs: Iterable[tuple[Any, Any]], delimiter: str = "") -> Record:
    cells: dict[str, Any] = {}
    for name, cell in pairs:
        key = key_of(name)
        cells[key] = Fault(f"there are several columns '{key}'. Rename or remove one.") if key in cells else cell
    return Record(where, cells, delimiter)


def read_table(saved: Saved, reading: Reading, fits: Fits, notes: Notes) -> Iterator[Record]:
    """JSON Lines and Parquet are streamed."""
    old = saved.suffix in (".xls", ".ods", ".numbers")
    require(not old, saved.name, "is in a spreadsheet format that is not read. Save it as .xlsx or .csv.")
    if saved.suffix in JSON:
        return _json_records(saved, reading, notes)
    if saved.suffix in PARQUET:
        return _parquet_records(saved)
    if saved.suffix in WORKBOOK:
        return _below_header(_sheet(saved, reading, fits), f"{saved.name}, row", reading, fits, notes)
    with open_text(saved, reading.encoding, notes, newline="") as text:
        rows, delimiter = read_delimited(text.read().rstrip("\x1a"), saved.name, saved.suffix, reading, fits)
    return _below_header(rows, f"{saved.name}, line", reading, fits, notes, delimiter)


def _below_header(
    every: list[Row], where: str, reading: Reading, fits: Fits, notes: Notes, delimiter: str = ""
) -> Iterator[Record]:
    rows = [row for row in every if width(row[1])]
    notes["blank rows passed over"] += len(every) - len(rows)
    if not rows:
        return
    place = -1 if reading.header else header_of(rows, fits)
    header = reading.header or rows[place][1]
    keys = [key_of(name) for name in header[: width(header)]]
    notes["rows above the header passed over"] += max(0, place)
    for line, cells in rows[place + 1 :]:
        if fits(cells) and [key_of(cell) for cell in cells[: width(cells)]] == keys:
            notes["repeats of the header passed over"] += 1
        else:
            beyond = "has a cell to the right of the header. Remove it, or give its column a name."
            require(width(cells) <= len(keys) or not fits(header), f"{where} {line}", beyond)
            notes["cells that span lines"] += sum("\n" in cell for cell in cells) if delimiter else 0
            padded = chain(cells, [None] * len(keys))
            yield record_of(f"{where} {line}", ((k, c) for k, c in zip(keys, padded, strict=False) if k), delimiter)


def _sheet(saved: Saved, reading: Reading, fits: Fits) -> list[Row]:
    """The one that is named, or the only one with the wanted columns."""
    from openpyxl import load_workbook

    try:
        saved.allowance.spend(sum(member.file_size for member in zipfile.ZipFile(saved.file).infolist()))
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions
            sheets: dict[str, list[Row]] = {}
            books = [load_workbook(saved.file, read_only=True, data_only=only).worksheets for only in (True, False)]
            for values, formulas in zip(*books, strict=True):
                values.reset_dimensions()  # a stated size may be wrong
                formulas.reset_dimensions()
                rows = sheets[values.title] = []
                for n, (cells, written) in enumerate(zip(values.iter_rows(), formulas.iter_rows(), strict=True), 1):
                    saved.allowance.spend(8 * len(cells) + 8)
                    rows.append((n, list(map(_value, cells, written))))
    except UserError:
        raise
    except Exception as error:  # of the zip, the XML or the workbook
        raise UserError(f"{saved.name} is not a whole xlsx file ({type(error).__name__}). Save it again.") from None
    if reading.sheet:
        one_of(reading.sheet, sheets, "`sheet`", f"a sheet of {saved.name}")
        return sheets[reading.sheet]
    filled = {name: own for name, rows in sheets.items() if (own := [row for row in rows if width(row[1])])}
    merit = {name: fits(rows[header_of(rows, fits)][1]) for name, rows in filled.items()}
    names = [name for name in filled if merit[name] >= min(2, max(merit.values()))]
    require(len(names) <= 1, saved.name, f"has the sheets {', '.join(names)}. Name one in `sheet`.")
    return sheets[names[0]] if names else []


def _value(cell: Any, written: Any) -> Any:
    if cell.data_type == "e":
        return Fault(f"cell {cell.coordinate} holds the error {cell.value}. Mend it, or store it as text.")
    if written.data_type == "f" and cell.value is None:
        return Fault(f"cell {written.coordinate} is a formula with no stored value. Store it as text, or save as CSV.")
    return cell.value.replace("_x000D_", "\r") if isinstance(cell.value, str) else cell.value  # as Excel stores it


def _listed(column: Any) -> list[Any]:
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError) as error:
        return [Fault(f"a value here or in the next rows cannot be read ({error}).")] * len(column)


def _parquet_records(saved: Saved) -> Iterator[Record]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        table = ParquetFile(saved.file)
        saved.allowance.spend(
            sum(table.metadata.row_group(n).total_byte_size for n in range(table.num_row_groups)) // 2
        )
        count = 0
        for batch in table.iter_batches(16):
            saved.allowance.spend(batch.nbytes // 2)  # each byte counts once as stored, and once as read
            for row in zip(*map(_listed, batch.columns), strict=True):
                yield record_of(f"{saved.name}, row {(count := count + 1)}", zip(batch.schema.names, row, strict=True))
    except (pyarrow.ArrowException, OSError, ValueError):
        raise UserError(f"{saved.name} is not a whole Parquet file. Replace it with a whole copy.") from None


def _json_records(saved: Saved, reading: Reading, notes: Notes) -> Iterator[Record]:
    """Either suffix may hold either form: a file whose first line is a whole record has one on each."""
    with open_text(saved, reading.encoding, notes) as text:
        lines = enumerate(iter(lambda: text.readline(MOST_CHARACTERS + 1), ""), 1)
        filled = ((n, line) for n, line in lines if line.strip())
        first, second = next(filled, None), next(filled, None)
        if not first:
            return
        named = saved.suffix != ".json" and first[1].strip() != "{" and not first[1].lstrip().startswith("[")
        if named or (second and first[1].rstrip().endswith("}") and second[1].lstrip().startswith("{")):
            for n, line in chain([first], [second] if second else [], filled):
                where = f"{saved.name}, line {n}"
                require(len(line) <= MOST_CHARACTERS, where, f"is over the limit of {MOST_CHARACTERS:,} characters.")
                yield _object(_parsed(line.lstrip("\ufeff"), saved.name, n), where)
        else:
            text.seek(0)
            for n, item in enumerate(_items(_parsed(text.read(), saved.name), saved.name), 1):
                yield _object(item, f"{saved.name}, record {n}")


def _parsed(text: str, name: str, line: int = 0) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        require(len(found := dict(pairs)) == len(pairs), where, "has an object with one key twice. Remove one.")
        return found

    where = f"{name}, line {line}" if line else name
    deep = UserError(f"{where} is nested over the limit of {MOST_LEVELS} levels.")
    try:
        value = json.loads(text, object_pairs_hook=unique)
    except RecursionError:
        raise deep from None
    except ValueError as error:
        line = line or getattr(error, "lineno", 1)
        raise UserError(f"{name}, line {line}: this is not JSON ({getattr(error, 'msg', error)}). Mend it.") from None
    level = [value]
    for _ in range(MOST_LEVELS):
        if not level:
            return value
        inner = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [each for each in chain.from_iterable(inner) if isinstance(each, dict | list)]
    if level:
        raise deep
    return value


def _object(value: Any, where: str) -> Record:
    value = {"text": value} if isinstance(value, str) else value
    require(isinstance(value, dict), f"{where}:", 'expected a JSON object such as {"text": "..."}.')
    return record_of(where, value.items())


def _items(value: Any, name: str) -> list[Any]:
    """Of a list; of SQuAD's layout; of an object around one list; or of a table as pandas writes it."""
    if not isinstance(value, dict) or isinstance(value.get("text"), str):
        return value if isinstance(value, list) else [value]
    try:
        if {"columns", "data"} <= value.keys() and all(isinstance(row, list) for row in value["data"]):
            return [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
        lists = [key for key, each in value.items() if isinstance(each, list) and each and isinstance(each[0], dict)]
        if lists == ["data"] and "paragraphs" in value["data"][0]:
            paragraphs = (paragraph for article in value["data"] for paragraph in article["paragraphs"])
            return [{"context": each["context"]} | question for each in paragraphs for question in each["qas"]]
        require(len(lists) <= 1, name, f"holds several lists of records ({', '.join(lists)}). Save each by itself.")
        if lists:
            return list(value[lists[0]])
        if value and all(isinstance(each, list) for each in value.values()):
            return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
        if value and all(isinstance(each, dict) for each in value.values()):
            rows = list(dict.fromkeys(row for each in value.values() for row in each))
            by_column = all(row.isdigit() for row in rows)
            return [{key: value[key].get(row) for key in value} for row in rows] if by_column else [*value.values()]
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{name} is not a whole table ({error!r}). Save it as a list of objects.") from None
    return [value]
