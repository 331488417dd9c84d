"""Readers for the published files of the fine-tuning tasks. None of them drops or merges a row silently."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pipeline.common.errors import UserError, nearest, require
from pipeline.common.hashing import digest
from pipeline.config.catalogue.entries import Split, Task
from pipeline.data.io.records import read_parquet
from pipeline.data.tasks.examples import Example
from pipeline.data.tasks.prompted_readers import PROMPTED_READERS
from pipeline.data.tasks.squad import read_squad
from pipeline.data.text import archive_texts, read_text

NumberedRows = Iterator[tuple[int, dict[str, str]]]  # Pairs of a line or row number and the cells by column name.
NON_BLANK_LINES = re.compile(r"(?:^.*\S.*(?:\n|\Z))+", re.MULTILINE)


def read_table(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Read a TSV, CSV or Parquet file. The task's `fields` say which columns make each field of an example."""
    if ".parquet" in path.suffixes:
        rows = _parquet_rows(path, task)
        unit = "row"
    else:
        rows = _delimited_rows(path, task)
        unit = "line"
    skipped_label = task.skip_label and task.skip_label.casefold()
    for number, row in rows:
        where = f"{path}, {unit} {number}"
        cells = {field: [row[column].strip() for column in columns] for field, columns in task.fields.items()}
        label = cells["label"][0].casefold()
        if label == skipped_label or any(row[column].strip() != value for column, value in task.only.items()):
            continue
        if not any(cells["first"] + cells.get("second", [])):
            raise UserError(f"{where}: the row has a label but no text. Mend or remove it.")
        yield Example(
            first=" ".join(cells["first"]),
            second=" ".join(cells.get("second", [])),
            choices=tuple(cells.get("choices", [])),
            label=_class_index(label, task.labels, where) if task.labels else _score(label, where),
            group=digest(cells.get("group") or [split.file, number]),
            subset=split.subset,
        )


def _field_columns(task: Task) -> list[str]:
    return [column for columns in task.fields.values() for column in columns]


def _delimited_rows(path: Path, task: Task) -> NumberedRows:
    """Yield the rows of a TSV or CSV file. In TSV a quotation mark is ordinary text, as it is in GLUE's files."""
    csv.field_size_limit(2**30)
    lines = io.StringIO(read_text(path))
    is_tsv = task.reader == "tsv"
    reader = csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE) if is_tsv else csv.reader(lines, strict=True)
    needed_columns = [*_field_columns(task), *task.only]
    rows = (row for row in reader if any(cell.strip() for cell in row))
    try:
        header = [name.strip().casefold() for name in task.header or next(rows, [])]
        for column in needed_columns:
            count = header.count(column.casefold())
            if count != 1:
                raise UserError(
                    f"{path}, line {reader.line_num}: the header needs one column '{column}' and has {count}. "
                    f"Columns are separated by {'tabs' if is_tsv else 'commas'}. {nearest(column, header)}"
                )
        column_indices = {column: header.index(column.casefold()) for column in needed_columns}
        for row in rows:
            if len(row) != len(header):
                raise UserError(
                    f"{path}, line {reader.line_num}: {len(row)} columns where {len(header)} are expected. "
                    f"Look for a stray or missing {'tab' if is_tsv else 'comma or quotation mark'}."
                )
            yield reader.line_num, {column: row[index] for column, index in column_indices.items()}
    except csv.Error as error:
        raise UserError(
            f"{path}, line {reader.line_num}: {error}. Look for a stray quotation mark, and separate columns by commas."
        ) from None


def _parquet_rows(path: Path, task: Task) -> NumberedRows:
    table = read_parquet(path).convert_dtypes()  # Without nullable types, one blank would turn the label 0 into 0.0.
    columns = _field_columns(task)
    for column in columns:
        require(column in table, str(path), f"has no column '{column}'. {nearest(column, table.columns)}")
    return enumerate(table[columns].astype("string").fillna("").to_dict("records"), 1)


def _class_index(label: str, classes: list[str], where: str) -> int:
    classes = [name.casefold() for name in classes]
    if label not in classes:
        raise UserError(f"{where}: '{label}' is not a label of this task. {nearest(label, classes)}")
    return classes.index(label)


def _score(text: str, where: str) -> float:
    with suppress(ValueError):
        score = float(text)
        if math.isfinite(score):
            return score
    raise UserError(f"{where}: the score '{text}' is not a number. Write it like 3.5.")


def read_zhang(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Read a data set of Zhang et al. (2015), from the hub's Parquet file or from the authors' CSV file.

    The CSV file has other columns, and numbers its classes from 1.
    """
    if ".csv" in path.suffixes:
        labels = [str(number) for number in range(1, len(task.labels) + 1)]
        task = task.model_copy(update={"labels": labels, "fields": {"first": task.header[1:], "label": ["label"]}})
    return read_table(path, task, split)


def _texts_in_folder(path: Path, folder: str) -> list[tuple[PurePosixPath, str]]:
    """Return the name and text of each archive member at TOP/folder/SUBSET/NAME.txt, sorted by name."""
    texts = archive_texts(path, lambda name: PurePosixPath(name).match(f"{folder}/*/[!.]*.txt"))
    return sorted((PurePosixPath(name), text) for name, text in texts)


def read_race(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Read RACE, whose archive has a JSON file for each passage with its questions."""
    for name, text in _texts_in_folder(path, split.inside):
        try:
            item = json.loads(text)
            for question, options, answer in zip(item["questions"], item["options"], item["answers"], strict=True):
                if len(options) != 4:
                    raise ValueError("a question needs four options")
                label = ["A", "B", "C", "D"].index(answer)
                yield Example(
                    item["article"], label, question, tuple(options), group=str(name), subset=name.parent.name
                )
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path}: {name} is not a RACE passage ({error!r}). Mend or remove it.") from None


def read_imdb(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Read IMDB, whose archive has a file for each review, in a folder that is named after its label."""
    for name, text in _texts_in_folder(path, split.inside):
        label = name.parent.name
        if label in task.labels:  # The archive also holds unlabelled reviews.
            yield Example(text.replace("<br />", "\n"), task.labels.index(label), group=digest(text))


def read_dprd(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Read DPRD, which has blocks of four lines: a sentence, its pronoun, two referents, and the right referent.

    Each two consecutive blocks are variants of one sentence, so they share a group.
    """
    text = read_text(path)
    for index, block in enumerate(NON_BLANK_LINES.finditer(text)):
        try:
            sentence, pronoun, referent_list, answer = (line.strip() for line in block[0].strip().split("\n"))
            first_referent, second_referent = referent_list.split(",")
            referents = (first_referent.strip(), second_referent.strip())
            before, after = _split_at_pronoun(sentence, pronoun, referents)
            yield Example(before, referents.index(answer), after, referents, group=f"{split.file}:{index // 2}")
        except ValueError:
            line = text.count("\n", 0, block.start()) + 1
            raise UserError(
                f"{path}, line {line}: expected four lines: a sentence, its pronoun, "
                "two referents with a comma between them, and the right referent."
            ) from None


def _split_at_pronoun(sentence: str, pronoun: str, referents: tuple[str, str]) -> tuple[str, str]:
    """Return the text before and after the pronoun.

    The file does not say which occurrence is meant. This takes the first one after both referents, or else the last.
    """
    matches = list(re.finditer(rf"\b{re.escape(pronoun)}\b", sentence, re.IGNORECASE))
    if not matches:
        raise ValueError(pronoun)
    referents_end = max(sentence.lower().find(referent.lower()) + len(referent) for referent in referents)
    later_matches = [match for match in matches if match.start() >= referents_end]
    chosen = later_matches[0] if later_matches else matches[-1]
    return sentence[: chosen.start()], sentence[chosen.end() :]


READERS: dict[str, Callable[[Path, Task, Split], Iterator[Example]]] = {
    "tsv": read_table,
    "csv": read_table,
    "race": read_race,
    "imdb": read_imdb,
    "dprd": read_dprd,
    "squad": read_squad,
    "zhang": read_zhang,
    **PROMPTED_READERS,
}
