"""Tables saved as people save them, and made-up Korean."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import unicodedata
import zipfile

import openpyxl
import pandas as pd
import pyarrow

SYLLABLES = [chr(code) for code in range(0xAC00, 0xD7A4) if len(chr(code).encode("euc_kr")) == 2]  # the common 2,350
_rng = random.Random(0)
KOREAN = ["".join(_rng.choices(SYLLABLES, k=_rng.randint(1, 3))) for _ in range(400)]


def korean_text(seed, sentences=120):
    rng = random.Random(seed)

    def sentence():
        return " ".join(rng.choice(KOREAN) + "은는이가을를"[n % 6] for n in range(12)) + " 했다."

    return "\n".join(f"{sentence()} {sentence()}" for _ in range(sentences // 2)) + "\n"


def korean_reviews(count=80):
    sentences = korean_text(99, count).replace("\n", " ").split(". ")[:count]
    return [
        {"문장": f"{text}, {'좋다' if n % 2 else '싫다'}", "레이블": ["부정", "긍정"][n % 2]}
        for n, text in enumerate(sentences)
    ]


def delimited(rows, delimiter=",", header=None, above=(), blank=False, newline="\n", **options):
    writer = csv.writer(text := io.StringIO(newline=""), delimiter=delimiter, lineterminator=newline, **options)
    writer.writerows([*above, header or list(rows[0])])
    for row in rows:
        writer.writerows([[json.dumps(c) if isinstance(c, list | dict) else c for c in row.values()], *[[]] * blank])
    return text.getvalue()


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def workbook(rows, above=(), sheets=("Data",)):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this file"])
    for name in sheets:
        sheet = book.create_sheet(name)
        for row in [*above, list(rows[0]), *(each.values() for each in rows)]:
            sheet.append([json.dumps(cell) if isinstance(cell, list | dict) else cell for cell in row])
    book.save(content := io.BytesIO())
    return content.getvalue()


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def _european(rows):
    commas = [{k: str(c).replace(".", ",") if isinstance(c, float) else c for k, c in row.items()} for row in rows]
    return delimited(commas, ";", newline="\r\n")


def _shouted(rows):
    return delimited(rows, header=[f" {name.upper().replace('_', ' ')} " for name in rows[0]])


FORMS = {
    "plain.csv": delimited,
    "bom.csv": lambda rows: delimited(rows, newline="\r\n").encode("utf-8-sig"),
    "excel.txt": lambda rows: delimited(rows, "\t", newline="\r\n", quoting=csv.QUOTE_ALL).encode("utf-16"),
    "decomposed.csv": lambda rows: unicodedata.normalize("NFD", delimited(rows)),
    "crlf.csv": lambda rows: delimited(rows).replace("\n", "\r\n"),
    "semicolons.csv": _european,
    "sep.csv": lambda rows: "sep=;\n" + _european(rows),
    "titled.csv": lambda rows: delimited(rows, above=[["Survey, spring", ""], []], blank=True),
    "header.CSV": _shouted,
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
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
