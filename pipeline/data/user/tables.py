"""Read a user's table as records, from CSV, TSV, xlsx, Parquet, JSON or JSON Lines."""

import json
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any

from pipeline.common.errors import UserError, one_of, require
from pipeline.config.settings import FileFormat
from pipeline.data.io.archives import UnpackedFile
from pipeline.data.user.delimited import HeaderScore, Row, find_header, read_delimited, row_width, without_blank_rows
from pipeline.data.user.encodings import BYTE_ORDER_MARK, MAX_RECORD_CHARACTERS, open_text, rewind
from pipeline.data.user.notes import Notes
from pipeline.data.user.records import Record, UnreadableCell, column_key, make_record

MAX_JSON_DEPTH = 50
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", *JSON_SUFFIXES, *PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES)
DOS_END_OF_FILE = "\x1a"


def describes_a_table(file_format: FileFormat) -> bool:
    """Return whether the settings describe rows and columns. If they do, a file of any suffix is read as a table."""
    return bool(file_format.header or file_format.delimiter or file_format.quoted is not None)


def note_unused_settings(file_format: FileFormat, settings: Iterable[str], notes: Notes) -> None:
    """Note which of `settings` the user has set. The caller lists those that do not apply to the file at hand."""
    for setting in settings:
        if getattr(file_format, setting) not in ("", [], None):
            notes.add(f"files to which `{setting}` does not apply")


def read_table(
    file: UnpackedFile, file_format: FileFormat, header_score: HeaderScore, notes: Notes
) -> Iterator[Record]:
    """Return the records of a table. JSON Lines and Parquet are streamed, and other formats are read whole."""
    if file.suffix in (".xls", ".ods", ".numbers"):
        raise UserError(f"{file.name} is in a spreadsheet format that is not read. Save it as .xlsx or .csv.")
    if file.suffix in JSON_SUFFIXES:
        note_unused_settings(file_format, ("delimiter", "quoted", "header", "sheet"), notes)
        return _json_records(file, file_format, notes)
    if file.suffix in PARQUET_SUFFIXES:
        note_unused_settings(file_format, FileFormat.model_fields, notes)
        return _parquet_records(file)
    if file.suffix in WORKBOOK_SUFFIXES:
        note_unused_settings(file_format, ("encoding", "delimiter", "quoted"), notes)
        rows = _choose_sheet(_read_sheets(file), file.name, file_format, header_score)
        return _records_below_header(rows, f"{file.name}, row", file_format, header_score, notes)
    note_unused_settings(file_format, ("sheet",), notes)
    with open_text(file, file_format.encoding, notes, newline="") as stream:
        text = stream.read().rstrip(DOS_END_OF_FILE)
    rows, delimiter = read_delimited(text, file.name, file.suffix, file_format, header_score)
    return _records_below_header(rows, f"{file.name}, line", file_format, header_score, notes, delimiter)


def _records_below_header(
    all_rows: list[Row],
    where_prefix: str,
    file_format: FileFormat,
    header_score: HeaderScore,
    notes: Notes,
    delimiter: str = "",
) -> Iterator[Record]:
    """Turn the rows of a CSV file or a sheet into records. `where_prefix` goes before a row's number in messages."""
    rows = without_blank_rows(all_rows)
    notes.add("blank rows passed over", len(all_rows) - len(rows), routine=True)
    if not rows:
        return
    if file_format.header:
        header = Row(0, file_format.header)
    else:
        header_index = find_header(rows, header_score)
        notes.add("rows above the header passed over", header_index, routine=True)
        header = rows[header_index]
        rows = rows[header_index + 1 :]
    keys = [column_key(name) for name in header.cells[: row_width(header.cells)]]

    for line, cells in rows:
        where = f"{where_prefix} {line}"
        width = row_width(cells)
        if header_score(cells) and [column_key(cell) for cell in cells[:width]] == keys:
            notes.add("repeats of the header passed over", routine=True)
            continue
        if width > len(keys) and header_score(header.cells):
            raise UserError(f"{where} has a cell to the right of the header. Remove it, or give its column a name.")
        if delimiter:
            notes.add("cells that span lines", sum("\n" in cell for cell in cells), routine=True)
        padded_cells = chain(cells, repeat(None))
        named_cells = [(key, cell) for key, cell in zip(keys, padded_cells, strict=False) if key]
        yield make_record(where, named_cells, delimiter)


def _read_sheets(file: UnpackedFile) -> dict[str, list[Row]]:
    """Return the rows of every sheet of a workbook, by the sheet's name."""
    from openpyxl import load_workbook

    sheets: dict[str, list[Row]] = {}
    try:
        file.budget.spend(sum(member.file_size for member in zipfile.ZipFile(file.stream).infolist()))
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns about styles and extensions.
            # openpyxl gives either the stored values or the formulas, so the workbook is opened twice.
            value_sheets = load_workbook(file.stream, read_only=True, data_only=True).worksheets
            formula_sheets = load_workbook(file.stream, read_only=True, data_only=False).worksheets
            for values, formulas in zip(value_sheets, formula_sheets, strict=True):
                values.reset_dimensions()  # The size that a sheet declares may be wrong.
                formulas.reset_dimensions()
                rows = []
                row_pairs = zip(values.iter_rows(), formulas.iter_rows(), strict=True)
                for number, (value_cells, formula_cells) in enumerate(row_pairs, 1):
                    file.budget.spend(8 * len(value_cells) + 8)  # Even an empty cell takes a pointer's memory.
                    rows.append(Row(number, list(map(_workbook_value, value_cells, formula_cells))))
                sheets[values.title] = rows
    except UserError:
        raise
    except Exception as error:  # The zip, XML and workbook layers each raise their own errors.
        raise UserError(f"{file.name} is not a whole xlsx file ({type(error).__name__}). Save it again.") from None
    return sheets


def _choose_sheet(
    sheets: dict[str, list[Row]], file_name: str, file_format: FileFormat, header_score: HeaderScore
) -> list[Row]:
    """Return the rows of the sheet that the settings name, or else of the only sheet with the wanted columns."""
    if file_format.sheet:
        one_of(file_format.sheet, sheets, "`sheet`", f"a sheet of {file_name}")
        return sheets[file_format.sheet]
    scores = {}
    for name, all_rows in sheets.items():
        rows = without_blank_rows(all_rows)
        if rows:
            scores[name] = header_score(rows[find_header(rows, header_score)].cells)
    if not scores:
        return []
    score_needed = min(2, max(scores.values()))
    names = [name for name, score in scores.items() if score >= score_needed]
    require(len(names) == 1, file_name, f"has the sheets {', '.join(names)}. Name one in `sheet`.")
    return sheets[names[0]]


def _workbook_value(cell: Any, formula_cell: Any) -> Any:
    if cell.data_type == "e":
        return UnreadableCell(f"cell {cell.coordinate} holds the error {cell.value}. Mend it, or store it as text.")
    if formula_cell.data_type == "f" and cell.value is None:
        return UnreadableCell(
            f"cell {formula_cell.coordinate} is a formula with no stored value. Store it as text, or save as CSV."
        )
    if isinstance(cell.value, str):
        return cell.value.replace("_x000D_", "\r")  # This is how Excel stores a carriage return.
    return cell.value


def _parquet_records(file: UnpackedFile) -> Iterator[Record]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        table = ParquetFile(file.stream)
        # Each byte is counted once as stored and once as read, so each count is halved.
        stored_bytes = sum(table.metadata.row_group(group).total_byte_size for group in range(table.num_row_groups))
        file.budget.spend(stored_bytes // 2)
        row_number = 0
        for batch in table.iter_batches(16):
            file.budget.spend(batch.nbytes // 2)
            for cells in zip(*map(_parquet_values, batch.columns), strict=True):
                row_number += 1
                yield make_record(f"{file.name}, row {row_number}", zip(batch.schema.names, cells, strict=True))
    except (pyarrow.ArrowException, OSError, ValueError):
        raise UserError(f"{file.name} is not a whole Parquet file. Replace it with a whole copy.") from None


def _parquet_values(column: Any) -> list[Any]:
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError) as error:
        return [UnreadableCell(f"a value here or in the next rows cannot be read ({error}).")] * len(column)


def _json_records(file: UnpackedFile, file_format: FileFormat, notes: Notes) -> Iterator[Record]:
    """Read one JSON document or JSON Lines. People save either form under either suffix."""
    with open_text(file, file_format.encoding, notes) as stream:
        all_lines = iter(lambda: stream.readline(MAX_RECORD_CHARACTERS + 1), "")
        numbered_lines = ((number, line) for number, line in enumerate(all_lines, 1) if line.strip())
        opening = list(islice(numbered_lines, 2))
        if not opening:
            return
        if _is_json_lines([line.strip() for _, line in opening], file.suffix):
            for number, line in chain(opening, numbered_lines):
                where = f"{file.name}, line {number}"
                if len(line) > MAX_RECORD_CHARACTERS:
                    raise UserError(f"{where} is over the limit of {MAX_RECORD_CHARACTERS:,} characters.")
                yield _json_record(_parse_json(line.lstrip(BYTE_ORDER_MARK), file.name, number), where)
        else:
            rewind(stream)
            document = _parse_json(stream.read(), file.name)
            for number, item in enumerate(_json_items(document, file.name), 1):
                yield _json_record(item, f"{file.name}, record {number}")


def _is_json_lines(opening_lines: list[str], suffix: str) -> bool:
    """Return whether a file has one record on each line, judging by its first two lines that are not blank."""
    first = opening_lines[0]
    opens_a_document = first == "{" or first.startswith("[")
    if suffix != ".json" and not opens_a_document:
        return True
    return len(opening_lines) == 2 and first.endswith("}") and opening_lines[1].startswith("{")


def _parse_json(text: str, name: str, line: int = 0) -> Any:
    """Parse JSON, and refuse repeated keys and deep nesting. `line` is 0 if the text is the whole file."""
    where = f"{name}, line {line}" if line else name

    def object_with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        parsed = dict(pairs)
        require(len(parsed) == len(pairs), where, "has an object with one key twice. Remove one.")
        return parsed

    try:
        value = json.loads(text, object_pairs_hook=object_with_unique_keys)
        too_deep = _is_nested_too_deeply(value)
    except RecursionError:
        too_deep = True
    except ValueError as error:
        line = line or getattr(error, "lineno", 1)
        raise UserError(f"{name}, line {line}: this is not JSON ({getattr(error, 'msg', error)}). Mend it.") from None
    if too_deep:
        raise UserError(f"{where} is nested over the limit of {MAX_JSON_DEPTH} levels.")
    return value


def _is_nested_too_deeply(value: Any) -> bool:
    containers = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_JSON_DEPTH):
        children = chain.from_iterable(parent.values() if isinstance(parent, dict) else parent for parent in containers)
        containers = [child for child in children if isinstance(child, dict | list)]
        if not containers:
            return False
    return True


def _json_record(value: Any, where: str) -> Record:
    if isinstance(value, str):
        value = {"text": value}
    require(isinstance(value, dict), f"{where}:", 'expected a JSON object such as {"text": "..."}.')
    return make_record(where, value.items())


def _json_items(document: Any, name: str) -> list[Any]:
    """Return the items of a JSON document, each of which becomes one record."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or not document or isinstance(document.get("text"), str):
        return [document]
    try:
        return _items_of_json_object(document, name)
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{name} is not a whole table ({error!r}). Save it as a list of objects.") from None


def _items_of_json_object(document: dict[str, Any], name: str) -> list[Any]:
    # pandas with orient="split": {"columns": [...], "data": [[...], ...]}
    if "columns" in document and "data" in document and all(isinstance(row, list) for row in document["data"]):
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]

    list_keys = [
        key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    # SQuAD: {"data": [{"paragraphs": [{"context": ..., "qas": [...]}]}]}
    if list_keys == ["data"] and "paragraphs" in document["data"][0]:
        return [
            {"context": paragraph["context"]} | question
            for article in document["data"]
            for paragraph in article["paragraphs"]
            for question in paragraph["qas"]
        ]

    # An object around one list of records: {"version": 1, "examples": [{...}, ...]}
    require(len(list_keys) <= 1, name, f"holds several lists of records ({', '.join(list_keys)}). Save each by itself.")
    if list_keys:
        return list(document[list_keys[0]])

    # A list for each column: {"text": [...], "label": [...]}
    if all(isinstance(value, list) for value in document.values()):
        return [dict(zip(document, row, strict=True)) for row in zip(*document.values(), strict=True)]

    # pandas with orient="columns", {"text": {"0": ...}}, or with orient="index", {"0": {"text": ...}}
    if all(isinstance(value, dict) for value in document.values()):
        inner_keys = list(dict.fromkeys(key for value in document.values() for key in value))
        if all(key.isdigit() for key in inner_keys):
            return [{column: cells.get(row) for column, cells in document.items()} for row in inner_keys]
        return list(document.values())

    return [document]
