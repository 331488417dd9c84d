"""The file of one measurement, and the folder that holds a profile's.

A file is a zip archive. It holds measurement.json, and those files of a finished job that reports read. Its name is
`<label>.<key>.<origin>.zip`. The key says what was measured. The origin differs for every job that was ever run, so
two clones never write the same file. It lies in its study's folder, or in a pack there.
"""

import io
import json
import re
import sys
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ValidationError

from pipeline.common.files import FORMAT, check_format, fresh_folder, read_json, replacing, write_json
from pipeline.common.hashing import digest
from pipeline.config.folders import measurements_folder
from pipeline.jobs.outcomes import ACCEPTED, CHECKSUMS, Acceptance
from pipeline.measurements.packs import PACKS, read_pack

FILES = "*.*.*.zip"
HEADER = "measurement.json"
# What becomes of the text columns of a table of predictions. Any other is left out, since it may quote licensed text.
KEPT_TEXT_COLUMNS = ("group", "subset", "split", "reading")
HASHED_TEXT_COLUMNS = ("answer", "last token")  # metrics only count their values


class Header(BaseModel):
    """The content of measurement.json."""

    format: int = FORMAT
    label: str
    key: str  # a digest of the settings and the seed
    code: str  # a hash of the code behind it, from preparing the data to scoring
    model_code: str = ""  # of the model that it was measured on
    job: str = ""  # the job's key in the store of the clone that ran it
    ended: float  # when the job ended, in seconds since 1970
    precisions: list[str] = []  # of the training behind it
    sources: dict[str, dict[str, Any]] = {}  # the entries of sources.json that it rests on, with their checksums
    task: str = ""
    task_key: str = ""  # a digest of the task's settings
    task_summary: dict[str, Any] = {}  # the task's about.json


class AcceptedCode(BaseModel):
    """The content of an accepted-*.json. Acceptance has a file of its own, so no measurement is ever rewritten."""

    format: int = FORMAT
    when: str  # the date and the commit
    time: float
    codes: dict[str, str]  # by the name of a measurement's file, the code hash that it is now valid for


@dataclass(frozen=True)
class MeasurementFile:
    path: Path  # if it is packed, where unpacking would put it
    header: Header
    acceptances: tuple[AcceptedCode, ...] = ()  # those that name it, oldest first
    packed: bytes | None = field(default=None, repr=False)  # its content, if it is in a pack

    @property
    def codes(self) -> list[str]:
        """The code hashes that it is valid for, with the latest last."""
        return [self.header.code, *(accepted.codes[self.path.name] for accepted in self.acceptances)]

    @property
    def used_at(self) -> float:
        return self.acceptances[-1].time if self.acceptances else self.header.ended

    def read(self, name: str) -> bytes:
        with _open_zip(self.path, self.packed) as archive:
            return archive.read(name)

    def has(self, name: str) -> bool:
        with _open_zip(self.path, self.packed) as archive:
            return name in archive.namelist()

    def contradicts(self, other: "MeasurementFile") -> bool:
        """Return whether both jobs ran on the same kind of machine, and yet have different results."""
        if not (self.header.job and other.header.job):
            return False
        machines = {json.loads(file.read("job.json"))["provenance"].get("machine") for file in (self, other)}
        return len(machines) == 1 and self._result() != other._result()

    def _result(self) -> list[Any]:
        if self.has("pretraining.json"):
            return json.loads(self.read("pretraining.json"))["history"]
        with _open_zip(self.path, self.packed) as archive:
            tables = [archive.read(name) for name in sorted(archive.namelist()) if name.endswith(".parquet")]
        return [pd.read_parquet(io.BytesIO(table)).to_json() for table in tables]

    def unpack(self, folder: Path) -> Path:
        """Write the job's files into a new folder, and return that."""
        with _open_zip(self.path, self.packed) as archive:
            archive.extractall(fresh_folder(folder), [name for name in archive.namelist() if name != HEADER])
        if self.acceptances:
            earlier = Acceptance.read(folder)
            acceptance = Acceptance(
                key=self.header.job,
                code=self.codes[-1],
                when=self.acceptances[-1].when,
                precision=earlier.precision if earlier else "",
            )
            write_json(folder / ACCEPTED, acceptance.model_dump())
        return folder


class MeasurementFolder:
    """All measurements of a profile. A file of its own is opened only when it is asked for."""

    def __init__(self, profile: str) -> None:
        self.path = measurements_folder(profile)
        self._packed = _packed_files(self.path)
        self.paths_by_key: dict[str, list[Path]] = defaultdict(list)
        for path in sorted({*self.path.glob(f"*/{FILES}"), *self._packed}):
            self.paths_by_key[path.name.split(".")[-3]].append(path)
        self._opened: dict[Path, MeasurementFile | None] = {}

    def with_key(self, key: str) -> list[MeasurementFile]:
        return [file for file in map(self._open, self.paths_by_key.get(key, [])) if file]

    def all(self) -> list[MeasurementFile]:
        return [file for key in list(self.paths_by_key) for file in self.with_key(key)]

    def add(self, study: str, header: Header, contents: dict[str, bytes]) -> Path:
        """Write a measurement. The same job and code give the same name and the same bytes."""
        label = re.sub(r"[^a-z0-9]+", "-", header.label.lower()).strip("-")[:80]
        path = self.path / study / f"{label}.{header.key}.{digest(header.job, header.ended, header.code)[:8]}.zip"
        with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            for name, content in {HEADER: header.model_dump_json(indent=1).encode(), **contents}.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        self.paths_by_key[header.key].append(path)
        self._opened.pop(path, None)
        return path

    def accept(self, accepted: AcceptedCode) -> None:
        write_json(self.path / f"accepted-{digest(accepted.model_dump())[:8]}.json", accepted.model_dump())

    @cached_property
    def _acceptances(self) -> list[AcceptedCode]:
        records = [AcceptedCode.model_validate(read_json(path)) for path in self.path.glob("accepted-*.json")]
        return sorted(records, key=lambda record: record.time)

    def _open(self, path: Path) -> MeasurementFile | None:
        """Return None for a damaged file, which then counts as missing."""
        if path not in self._opened:
            packed = self._packed.get(path)
            if header := _read_header(path, packed):
                acceptances = tuple(record for record in self._acceptances if path.name in record.codes)
                self._opened[path] = MeasurementFile(path, header, acceptances, packed)
            else:
                self._opened[path] = None
                _warn_of_damage(path)
        return self._opened[path]


def _packed_files(folder: Path) -> dict[Path, bytes]:
    files: dict[Path, bytes] = {}
    for pack in sorted(folder.glob(f"*/{PACKS}")):
        if (members := read_pack(pack)) is None:
            _warn_of_damage(pack)
        else:
            files |= {pack.with_name(name): content for name, content in members.items() if fnmatch(name, FILES)}
    return files


def _warn_of_damage(path: Path) -> None:
    print(f"warning: {path} is damaged, so it counts as missing.", file=sys.stderr)


def _open_zip(path: Path, packed: bytes | None) -> zipfile.ZipFile:
    return zipfile.ZipFile(path if packed is None else io.BytesIO(packed))


def _read_header(path: Path, packed: bytes | None) -> Header | None:
    try:
        with _open_zip(path, packed) as archive:
            if archive.testzip() is not None:
                return None
            return Header.model_validate(check_format(json.loads(archive.read(HEADER)), path))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValidationError):
        return None


def reported_files(job_folder: Path, left_out: Iterable[str] = ()) -> dict[str, bytes]:
    """Return the records and tables of a finished job, by file name. Weights and generated text stay behind."""
    contents = {}
    for path in sorted(job_folder.iterdir()):
        if path.name in (CHECKSUMS, *left_out):
            continue
        if path.suffix == ".json":
            contents[path.name] = path.read_bytes()
        elif path.suffix == ".parquet":
            contents[path.name] = _without_text(pd.read_parquet(path))
    return contents


def _without_text(table: pd.DataFrame) -> bytes:
    for name in table.columns:
        if name in HASHED_TEXT_COLUMNS:
            table[name] = [digest(value)[:8] for value in table[name]]
        elif name not in KEPT_TEXT_COLUMNS and pd.api.types.infer_dtype(table[name]) == "string":
            table = table.drop(columns=name)
    buffer = io.BytesIO()
    table.to_parquet(buffer, index=False, compression="zstd")
    return buffer.getvalue()
