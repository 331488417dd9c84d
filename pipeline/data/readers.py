"""Readers for the tasks' upstream layouts. None drops or merges a row silently."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from pipeline.common.errors import UserError, nearest, require
from pipeline.common.hashing import digest
from pipeline.config.catalogue.entries import Split, Task
from pipeline.data.examples import Example
from pipeline.data.prompted import PROMPTED_READERS
from pipeline.data.records import read_parquet
from pipeline.data.squad import read_squad
from pipeline.data.text import archive_texts, read_text


def records(path: Path, task: Task) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with its line number. In a TSV a quotation mark is text, as in GLUE's files."""
    csv.field_size_limit(2**30)
    lines = io.StringIO(read_text(path))
    tabs = task.reader == "tsv"
    reader = csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE) if tabs else csv.reader(lines, strict=True)
    needed = [*(name for names in task.fields.values() for name in names), *task.only]
    rows = (row for row in reader if any(cell.strip() for cell in row))
    try:
        header = [name.strip().casefold() for name in task.header or next(rows, [])]
        for name in needed:
            if (count := header.count(name.casefold())) != 1:
                raise UserError(
                    f"{path}, line {reader.line_num}: the header needs one column '{name}' and has {count}. "
                    f"Columns are separated by {'tabs' if tabs else 'commas'}. {nearest(name, header)}"
                )
        places = {name: header.index(name.casefold()) for name in needed}
        for row in rows:
            if len(row) != len(header):
                raise UserError(
                    f"{path}, line {reader.line_num}: {len(row)} columns where {len(header)} are expected. "
                    f"Look for a stray or missing {'tab' if tabs else 'comma or quotation mark'}."
                )
            yield reader.line_num, {name: row[place] for name, place in places.items()}
    except csv.Error as error:
        raise UserError(
            f"{path}, line {reader.line_num}: {error}. Look for a stray quotation mark, and separate columns by commas."
        ) from None


def parquet_records(path: Path, task: Task) -> Iterator[tuple[int, dict[str, str]]]:
    table = read_parquet(path).convert_dtypes()  # or one blank makes labels 0.0
    needed = [name for names in task.fields.values() for name in names]
    for name in needed:
        require(name in table, str(path), f"has no column '{name}'. {nearest(name, table.columns)}")
    return enumerate(table[needed].astype("string").fillna("").to_dict("records"), 1)


def read_table(path: Path, task: Task, split: Split) -> Iterator[Example]:
    skipped = task.skip_label and task.skip_label.casefold()
    parquet = ".parquet" in path.suffixes
    for line, record in (parquet_records if parquet else records)(path, task):
        where = f"{path}, {'row' if parquet else 'line'} {line}"
        cells = {field: [record[name].strip() for name in names] for field, names in task.fields.items()}
        label = cells["label"][0].casefold()
        if label == skipped or any(record[name].strip() != value for name, value in task.only.items()):
            continue
        if not any(cells["first"] + cells.get("second", [])):
            raise UserError(f"{where}: the row has a label but no text. Mend or remove it.")
        yield Example(
            first=" ".join(cells["first"]),
            second=" ".join(cells.get("second", [])),
            choices=tuple(cells.get("choices", [])),
            label=_label(label, task.labels, where),
            group=digest(cells.get("group") or [split.file, line]),
            subset=split.subset,
        )


def read_zhang(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """A set of Zhang et al. (2015): the hub's Parquet file, or their own CSV file, whose classes count from 1."""
    if ".csv" in path.suffixes:
        labels = [str(n + 1) for n in range(len(task.labels))]
        task = task.model_copy(update={"labels": labels, "fields": {"first": task.header[1:], "label": ["label"]}})
    return read_table(path, task, split)


def _label(text: str, labels: list[str], where: str) -> float:
    if labels := [label.casefold() for label in labels]:
        if text not in labels:
            raise UserError(f"{where}: '{text}' is not a label of this task. {nearest(text, labels)}")
        return labels.index(text)
    try:
        if math.isfinite(float(text)):
            return float(text)
    except ValueError:
        pass
    raise UserError(f"{where}: the score '{text}' is not a number. Write it like 3.5.")


def _members(path: Path, inside: str) -> list[tuple[PurePosixPath, str]]:
    """The texts at TOP/inside/SUBSET/NAME.txt of an archive, by name."""
    texts = archive_texts(path, lambda name: PurePosixPath(name).match(f"{inside}/*/[!.]*.txt"))
    return sorted((PurePosixPath(name), text) for name, text in texts)


def read_race(path: Path, task: Task, split: Split) -> Iterator[Example]:
    for name, text in _members(path, split.inside):
        try:
            item = json.loads(text)
            for question, options, answer in zip(item["questions"], item["options"], item["answers"], strict=True):
                if len(options) != 4:
                    raise ValueError("a question needs four options")
                label = ["A", "B", "C", "D"].index(answer)
                yield Example(item["article"], label, question, tuple(options), str(name), name.parent.name)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path}: {name} is not a RACE passage ({error!r}). Mend or remove it.") from None


def read_imdb(path: Path, task: Task, split: Split) -> Iterator[Example]:
    for name, text in _members(path, split.inside):
        if name.parent.name in task.labels:  # the archive also holds unlabelled reviews
            yield Example(text.replace("<br />", "\n"), task.labels.index(name.parent.name), group=digest(text))


def read_dprd(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Blocks of four lines: sentence, pronoun, two referents, the right one. Neighbours are twins."""
    text = read_text(path)
    for index, block in enumerate(re.finditer(r"(?:^.*\S.*(?:\n|\Z))+", text, re.MULTILINE)):
        try:
            sentence, pronoun, referents, answer = (line.strip() for line in block[0].strip().split("\n"))
            one, other = (referent.strip() for referent in referents.split(","))
            before, after = _around_pronoun(sentence, pronoun, (one, other))
            yield Example(before, [one, other].index(answer), after, (one, other), f"{split.file}:{index // 2}")
        except ValueError:
            line = text.count("\n", 0, block.start()) + 1
            raise UserError(
                f"{path}, line {line}: expected four lines: a sentence, its pronoun, "
                "two referents with a comma between them, and the right referent."
            ) from None


def _around_pronoun(sentence: str, pronoun: str, referents: tuple[str, str]) -> tuple[str, str]:
    """The file does not say which occurrence is meant: take the first after both referents, else the last."""
    matches = list(re.finditer(rf"\b{re.escape(pronoun)}\b", sentence, re.IGNORECASE))
    if not matches:
        raise ValueError(pronoun)
    named = max(sentence.lower().find(referent.lower()) + len(referent) for referent in referents)
    match = next((match for match in matches if match.start() >= named), matches[-1])
    return sentence[: match.start()], sentence[match.end() :]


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
