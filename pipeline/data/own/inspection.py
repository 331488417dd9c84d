"""How a corpus or task file is read, before anything is trained on it."""

import json
import re
from dataclasses import asdict
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from pipeline.common.errors import UserError, require
from pipeline.common.files import nest
from pipeline.config.fingerprints import matching, own_path
from pipeline.config.merge import Group, merge, overlay
from pipeline.config.params import explain, load_params
from pipeline.config.settings import Corpus, OwnTask, Params, Profile, Reading
from pipeline.data.examples import Example
from pipeline.data.own.corpus import own_documents, spool_documents, spooled_parts
from pipeline.data.own.documents import COLUMN
from pipeline.data.own.encodings import Notes, open_text
from pipeline.data.own.roles import LABELS, wanted_in
from pipeline.data.own.tables import TABLES, read_table
from pipeline.data.own.tasks import Read, file_records, label_counts, read_examples
from pipeline.data.packed import saved_files

SHOWN = 3


def inspect(path: Path, changes: list[str], as_corpus: bool = False) -> dict[str, Any]:
    """`changes`, such as columns.text=Body, go over what params.yaml says of the file."""
    require(path.exists(), str(path), "is not a file or a folder.")
    params = load_params(Path("params.yaml")) if Path("params.yaml").exists() else Params()
    stated = _stated_for(path, overlay(Profile, params, params.profiles.get(params.profile, Profile())))
    tree = merge(stated.model_dump(exclude_unset=True) if stated else {}, nest(dict(map(_change, changes))))
    only_tasks = tree.keys() & OwnTask.model_fields.keys() - Corpus.model_fields.keys()
    reading = {key: value for key, value in tree.items() if key in Reading.model_fields}
    if as_corpus or isinstance(stated, Corpus) or "column" in tree:
        return inspect_corpus(path, _valid(Corpus, {key: tree[key] for key in tree.keys() - only_tasks}))
    if only_tasks or _looks_like_a_task(path, _valid(OwnTask, reading)):
        return inspect_task(path, _valid(OwnTask, tree))
    return inspect_corpus(path, _valid(Corpus, tree))


def _change(text: str) -> tuple[str, Any]:
    key, sign, value = text.partition("=")
    require(sign, f"--set {text}", "should be KEY=VALUE.")
    try:
        return key, value if key in ("delimiter", "sheet") else YAML(typ="safe", pure=True).load(value)
    except (YAMLError, ValueError, RecursionError):
        raise UserError(f"--set {key}: its value is not valid YAML.") from None


def _valid(kind: type[Group], tree: dict[str, Any]) -> Group:
    try:
        return kind.model_validate(tree)
    except ValidationError as error:
        raise UserError(f"--set: {explain(error.errors(), kind)}") from None


def in_words(found: dict[str, Any]) -> str:
    lines = [f"{found['examples']:,} {'documents' if found['kind'] == 'corpus' else 'examples: ' + found['kind']}"]
    lines += [f"Labels: {json.dumps(found['labels'], ensure_ascii=False)}"] * bool(found["labels"])
    lines += [f"Columns: {json.dumps(found['fields'], ensure_ascii=False)}"] * (found["kind"] != "corpus")
    lines += [f"{note[0].upper()}{note[1:]}: {count:,}" for note, count in found["notes"].items()]
    return "\n".join(lines + [json.dumps(record, ensure_ascii=False) for record in found["first"]])


def _stated_for(path: Path, profile: Profile) -> OwnTask | Corpus | None:
    """The settings that params.yaml has for this file or folder."""
    for task in profile.tasks.values():
        if any(name and own_path(name).resolve() == path.resolve() for name in (task.file, task.test)):
            return task
    for study in profile.studies.values():
        if study.corpus.files and not study.corpus.dataset:
            try:
                files = matching(study.corpus.files, "")
            except UserError:  # another study's fault
                continue
            if any(_inside(file, path) for file in files):
                return study.corpus
    return None


def _looks_like_a_task(path: Path, task: OwnTask) -> bool:
    """A table with a column of labels. In CSV, TSV and xlsx, any with several columns."""
    for saved in saved_files(path) if path.is_file() else []:
        if saved.member and saved.suffix not in TABLES:
            continue
        if saved.suffix in (*TABLES, ".xls", ".ods"):
            first = next(read_table(saved, task, partial(wanted_in, task.columns), Notes()), None)
            keys = first.cells if first else {}
            labelled = any(key in group for key in keys for group in LABELS)
            return labelled or (len(keys) > 1 and "text" not in keys and saved.suffix in (".csv", ".tsv", ".xlsx"))
        with open_text(saved, task.encoding, Notes()) as text:  # Excel's "Unicode Text" is a .txt
            return wanted_in(task.columns, re.split("[\t,;]", text.readline(1000))) > 1
    return False


def inspect_task(path: Path, task: OwnTask) -> dict[str, Any]:
    notes = Notes()
    read = read_examples([file_records(path, task, notes)], task, str(path), notes)
    (examples,) = read.parts
    return {
        "kind": read.kind,
        "examples": len(examples),
        "labels": label_counts(read),
        "fields": {role: columns for role, columns in asdict(read.roles).items() if columns},
        "first": [_shown(example, read) for example in examples[:SHOWN]],
        "notes": dict(+notes),
    }


def _shown(example: Example, read: Read) -> dict[str, Any]:
    record: dict[str, Any] = {"text": example.first} | ({"second": example.second} if read.roles.second else {})
    if read.kind == "extraction":
        return record | {"answers": list(example.answers), "start": int(example.label)}
    if read.kind == "choice":
        return record | {"choices": list(example.choices), "label": example.choices[int(example.label)]}
    return record | {"label": read.classes[int(example.label)] if read.classes else example.label}


def inspect_corpus(path: Path, corpus: Corpus) -> dict[str, Any]:
    files = {path: False} if path.is_file() else matching(str(path.absolute()), "FILE")
    if corpus.files and path.is_dir():  # those of the folder that the study reads
        files = {f: found for f, found in matching(corpus.files, "files").items() if _inside(f, path)}
    with TemporaryFile() as spool:
        places, characters = spool_documents(own_documents(files, corpus, notes := Notes()), spool, notes)
        first = [{"text": next(spooled_parts(spool, *place))[:500]} for place in islice(places.values(), SHOWN)]
    require(places, str(path), "holds no text.")
    columns = [note.removeprefix(COLUMN) for note in notes if note.startswith(COLUMN)]
    found = {"kind": "corpus", "examples": len(places), "characters": characters, "labels": {}}
    return found | {"fields": {"text": columns}, "first": first, "notes": dict(+notes)}


def _inside(file: Path, folder: Path) -> bool:
    return file.resolve().is_relative_to(folder.resolve())
