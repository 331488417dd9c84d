"""Helpers that save a table in the many forms that people use, and that make up Korean text."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import unicodedata
import zipfile
from itertools import cycle

import openpyxl
import pandas as pd
import pyarrow

# EUC-KR has two bytes for each of the 2,350 common syllables.
SYLLABLES = [chr(code) for code in range(0xAC00, 0xD7A4) if len(chr(code).encode("euc_kr")) == 2]
PARTICLES = "은는이가을를"
_rng = random.Random(0)
KOREAN_WORDS = ["".join(_rng.choices(SYLLABLES, k=_rng.randint(1, 3))) for _ in range(400)]


def korean_text(seed, sentences=120):
    """Return made-up Korean, with two sentences on each line."""
    rng = random.Random(seed)

    def sentence():
        return " ".join(rng.choice(KOREAN_WORDS) + particle for particle in PARTICLES * 2) + " 했다."

    return "\n".join(f"{sentence()} {sentence()}" for _ in range(sentences // 2)) + "\n"


def korean_reviews(count=80):
    """Return the rows of a sentiment task with Korean column names. The last word of a review gives its label."""
    sentences = korean_text(99, count).replace("\n", " ").split(". ")[:count]
    verdicts = cycle([("싫다", "부정"), ("좋다", "긍정")])
    return [
        {"문장": f"{text}, {verdict}", "레이블": label}
        for text, (verdict, label) in zip(sentences, verdicts, strict=False)
    ]


def _flat_cells(cells):
    return [json.dumps(cell) if isinstance(cell, list | dict) else cell for cell in cells]


def delimited(rows, delimiter=",", header=None, above=(), blank=False, newline="\n", **options):
    """Return the rows as CSV. `above` are rows above the header, and `blank` adds a blank line after each row."""
    text = io.StringIO(newline="")
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline, **options)
    writer.writerows([*above, header or list(rows[0])])
    for row in rows:
        writer.writerow(_flat_cells(row.values()))
        if blank:
            writer.writerow([])
    return text.getvalue()


def lines(rows):
    """Return the rows as JSON Lines."""
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def workbook(rows, above=(), sheets=("Data",)):
    """Return an xlsx file that has a sheet of notes, and then the rows on each of `sheets`."""
    book = openpyxl.Workbook()
    book.active.append(["Notes on this file"])
    for name in sheets:
        sheet = book.create_sheet(name)
        for cells in [*above, list(rows[0]), *(row.values() for row in rows)]:
            sheet.append(_flat_cells(cells))
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def _european_csv(rows):
    """Return the rows with semicolons between cells, and with decimal commas."""

    def with_decimal_comma(cell):
        return str(cell).replace(".", ",") if isinstance(cell, float) else cell

    rows = [{column: with_decimal_comma(cell) for column, cell in row.items()} for row in rows]
    return delimited(rows, ";", newline="\r\n")


def _csv_with_upper_case_header(rows):
    return delimited(rows, header=[f" {name.upper().replace('_', ' ')} " for name in rows[0]])


# Each entry is a file name, and a function that turns rows into that file's content.
FORMS = {
    "plain.csv": delimited,
    "bom.csv": lambda rows: delimited(rows, newline="\r\n").encode("utf-8-sig"),
    "excel.txt": lambda rows: delimited(rows, "\t", newline="\r\n", quoting=csv.QUOTE_ALL).encode("utf-16"),
    "decomposed.csv": lambda rows: unicodedata.normalize("NFD", delimited(rows)),
    "crlf.csv": lambda rows: delimited(rows).replace("\n", "\r\n"),
    "semicolons.csv": _european_csv,
    "sep.csv": lambda rows: "sep=;\n" + _european_csv(rows),
    "titled.csv": lambda rows: delimited(rows, above=[["Survey, spring", ""], []], blank=True),
    "header.CSV": _csv_with_upper_case_header,
    "quoted.tsv": lambda rows: delimited(rows, "\t", quoting=csv.QUOTE_NONNUMERIC),
    "lines.jsonl": lambda rows: lines(rows) + "\n",
    "lines.json": lines,
    "list.json": lambda rows: json.dumps(rows, indent=1).encode("utf-16"),
    "wrapped.json": lambda rows: json.dumps({"version": 1, "data": rows}),
    "pandas.json": lambda rows: pd.DataFrame(rows).to_json(double_precision=15),
    "table.parquet": lambda rows: pd.DataFrame(rows).to_parquet(),
    "book.xlsx": lambda rows: workbook(rows, above=[["Survey"], []]),
    "a.csv.gz": lambda rows: gzip.compress(delimited(rows).encode()),
    "a.jsonl.bz2": lambda rows: bz2.compress(lines(rows).encode()),
    "a.jsonl.xz": lambda rows: lzma.compress(lines(rows).encode()),
    "a.jsonl.zst": lambda rows: pyarrow.compress(lines(rows).encode(), "zstd", asbytes=True),
    "a.zip": lambda rows: zipped({"../../a.csv": delimited(rows), "__MACOSX/._a.csv": "x"}),
}


def save(path, content):
    """Write text or bytes to a file, creating its folder, and return the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
