"""Show how a corpus or task file is read, before anything is trained on it. This is `lm-ablate inspect`."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from pipeline.common.errors import UserError, require
from pipeline.common.files import nest
from pipeline.config.fingerprints import matching_files, workspace_path
from pipeline.config.layers import Group, merge, overlay
from pipeline.config.params import explain, load_params
from pipeline.config.settings import CorpusConfig, FileFormat, Params, Profile, UserTask
from pipeline.data.io.archives import unpacked_files
from pipeline.data.tasks.examples import Example
from pipeline.data.user.corpus import DocumentSpool
from pipeline.data.user.documents import corpus_documents, first_line_cells
from pipeline.data.user.notes import Notes
from pipeline.data.user.roles import LABEL_NAME_GROUPS, score_header
from pipeline.data.user.tables import JSON_SUFFIXES, PARQUET_SUFFIXES, TABLE_SUFFIXES, describes_a_table, read_table
from pipeline.data.user.tasks import ParsedTask, file_records, label_counts, parse_task

EXAMPLES_SHOWN = 3
CHARACTERS_SHOWN = 500
TASK_ONLY_KEYS = UserTask.model_fields.keys() - CorpusConfig.model_fields.keys()
CORPUS_ONLY_KEYS = CorpusConfig.model_fields.keys() - UserTask.model_fields.keys()
READING_KEYS = {*FileFormat.model_fields, "column", "columns", "kind", "labels", "skip_labels", "decimal"}


def inspect(path: Path, changes: list[str], as_corpus: bool = False) -> dict[str, Any]:
    """Read a file or folder as a task or a corpus, and return a summary of it.

    `changes`, such as columns.text=Body, override what params.yaml says about the file.
    """
    require(
        path.exists(),
        str(path),
        "is not a file or a folder. For a glob, put it into params.yaml and name its folder here.",
    )
    stated = _settings_in_params(path)
    overrides = nest(dict(map(_parse_change, changes)))
    settings = merge(stated.model_dump(exclude_unset=True) if stated else {}, overrides)
    if as_corpus or "column" in overrides:
        is_task = False
    elif isinstance(stated, CorpusConfig):
        is_task = bool(overrides.keys() & TASK_ONLY_KEYS)
    elif settings.keys() & TASK_ONLY_KEYS:
        is_task = True
    else:
        file_format = {key: value for key, value in settings.items() if key in FileFormat.model_fields}
        is_task = _looks_like_a_task(path, _validate(UserTask, file_format))

    # A setting for the file's other use is dropped if it comes from params.yaml, and refused on the command line.
    inapplicable_keys = CORPUS_ONLY_KEYS if is_task else TASK_ONLY_KEYS
    misplaced = sorted(overrides.keys() & inapplicable_keys)
    if misplaced:
        raise UserError(
            f"--set {misplaced[0]} does not apply, since {path} is read as a {'task' if is_task else 'corpus'}. "
            "A corpus names its text in `column`, and a task in `columns.text`."
        )
    settings = {key: value for key, value in settings.items() if key not in inapplicable_keys}
    if is_task:
        summary = _inspect_task(path, _validate(UserTask, settings))
    else:
        summary = _inspect_corpus(path, _validate(CorpusConfig, settings))
    unused = sorted(overrides.keys() - READING_KEYS)
    if unused:
        summary["notes"][f"settings that do not change how this file is read ({', '.join(unused)})"] = len(unused)
    return summary


def in_words(summary: dict[str, Any]) -> str:
    """Format the summary that `inspect` returns for the terminal."""
    is_corpus = summary["kind"] == "corpus"
    unit = "documents" if is_corpus else f"examples: {summary['kind']}"
    lines = [f"{summary['examples']:,} {unit}"]
    if summary["labels"]:
        lines.append(f"Labels: {json.dumps(summary['labels'], ensure_ascii=False)}")
    if not is_corpus:
        lines.append(f"Columns: {json.dumps(summary['fields'], ensure_ascii=False)}")
    if summary["encoding"]:
        lines.append(f"Encoding: {summary['encoding']}")
    lines += [f"{note[0].upper()}{note[1:]}: {count:,}" for note, count in summary["notes"].items()]
    lines += [json.dumps(example, ensure_ascii=False) for example in summary["first"]]
    return "\n".join(lines)


def _parse_change(change: str) -> tuple[str, Any]:
    key, equals_sign, value = change.partition("=")
    require(equals_sign, f"--set {change}", "should be KEY=VALUE.")
    if key in ("delimiter", "sheet"):  # YAML would misread values such as | and 2024.
        return key, value
    try:
        return key, YAML(typ="safe", pure=True).load(value)
    except (YAMLError, ValueError, RecursionError):
        raise UserError(f"--set {key}: its value is not valid YAML.") from None


def _validate(config_class: type[Group], settings: dict[str, Any]) -> Group:
    try:
        return config_class.model_validate(settings)
    except ValidationError as error:
        raise UserError(f"--set: {explain(error.errors(), config_class)}") from None


def _settings_in_params(path: Path) -> UserTask | CorpusConfig | None:
    """Return the settings that params.yaml has for this file or folder, under the current profile."""
    params = load_params(Path("params.yaml")) if Path("params.yaml").exists() else Params()
    profile = overlay(Profile, params, params.profiles.get(params.profile, Profile()))
    for task in profile.tasks.values():
        if any(name and workspace_path(name).resolve() == path.resolve() for name in (task.file, task.test)):
            return task
    for study in profile.studies.values():
        if study.corpus.files and not study.corpus.dataset:
            try:
                files = matching_files(study.corpus.files, "")
            except UserError:  # A mistake in another study must not prevent this inspection.
                continue
            if any(_is_inside(file, path) for file in files):
                return study.corpus
    return None


def _looks_like_a_task(path: Path, task: UserTask) -> bool:
    """Return whether the file is a table with a column of labels.

    A CSV file or a spreadsheet also counts as a task if it has several columns and none is named `text`.
    """
    if not path.is_file():
        return False
    for file in unpacked_files(path):
        is_table = file.suffix in TABLE_SUFFIXES or describes_a_table(task)
        if file.in_archive and not is_table:
            continue
        if not is_table and file.suffix not in (".xls", ".ods"):
            return score_header(task.columns, first_line_cells(file, task.encoding)) > 1
        first_record = next(read_table(file, task, partial(score_header, task.columns), Notes()), None)
        keys = first_record.cells if first_record else {}
        if any(key in names for key in keys for names in LABEL_NAME_GROUPS):
            return True
        return len(keys) > 1 and "text" not in keys and file.suffix not in JSON_SUFFIXES + PARQUET_SUFFIXES
    return False


def _inspect_task(path: Path, task: UserTask) -> dict[str, Any]:
    notes = Notes()
    parsed = parse_task([file_records(path, task, notes)], task, str(path), notes)
    (examples,) = parsed.examples_by_file
    return {
        "kind": parsed.kind,
        "examples": len(examples),
        "labels": label_counts(parsed),
        "fields": {role: columns for role, columns in asdict(parsed.roles).items() if columns},
        "first": [_describe_example(example, parsed) for example in examples[:EXAMPLES_SHOWN]],
        "encoding": _list_encodings(notes),
        "notes": notes.counts(),
    }


def _describe_example(example: Example, parsed: ParsedTask) -> dict[str, Any]:
    fields: dict[str, Any] = {"text": example.first}
    if parsed.roles.second:
        fields["second"] = example.second
    if parsed.kind == "extraction":
        return fields | {"answers": list(example.answers), "start": int(example.label)}
    if parsed.kind == "choice":
        return fields | {"choices": list(example.choices), "label": example.choices[int(example.label)]}
    return fields | {"label": parsed.classes[int(example.label)] if parsed.classes else example.label}


def _inspect_corpus(path: Path, corpus: CorpusConfig) -> dict[str, Any]:
    files = {path: False} if path.is_file() else matching_files(str(path.absolute()), "FILE")
    if corpus.files and path.is_dir():  # Show only those files of the folder that the study reads.
        study_files = matching_files(corpus.files, "files")
        files = {file: found_in_folder for file, found_in_folder in study_files.items() if _is_inside(file, path)}
    notes = Notes()
    with TemporaryFile() as spool_file:
        spool = DocumentSpool(spool_file, corpus_documents(files, corpus, notes), notes)
        openings = [next(spool.chunks(name))[:CHARACTERS_SHOWN] for name in spool.names[:EXAMPLES_SHOWN]]
    require(spool.names, str(path), "holds no text.")
    return {
        "kind": "corpus",
        "examples": len(spool.names),
        "characters": spool.characters,
        "labels": {},
        "fields": {"text": notes.text_columns},
        "first": [{"text": opening} for opening in openings],
        "encoding": _list_encodings(notes),
        "notes": notes.counts(),
    }


def _list_encodings(notes: Notes) -> str | None:
    """Return the encodings that were read. A folder may have several, and Parquet and xlsx files have none."""
    return ", ".join(sorted(notes.encodings)) or None


def _is_inside(file: Path, folder: Path) -> bool:
    return file.resolve().is_relative_to(folder.resolve())
