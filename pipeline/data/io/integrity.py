"""Check a download by its checksum or, if none is known, by the format that its name implies."""

import codecs
import hashlib
import json
import re
import tarfile
import zipfile
from pathlib import Path

from pipeline.common.hashing import file_sha256
from pipeline.config.catalogue.entries import Download
from pipeline.data.io.archives import DAMAGED_FILE_ERRORS, DECOMPRESSORS

WEB_PAGE = re.compile(rb"<(!doctype html|html|head|body|meta|script|form)[\s>]", re.IGNORECASE)


class BadDownload(Exception):
    """A download that failed or cannot be used. The message completes the phrase "its download ..."."""


def check_download(path: Path, name: str, download: Download) -> None:
    """Raise BadDownload unless the file is intact. `name` is the published name, since `path` may be temporary."""
    if download.sha256:
        matches = file_sha256(path) == download.sha256
    elif download.md5:
        matches = file_md5(path) == download.md5
    else:
        return _check_complete(path, name)
    if not matches:
        raise BadDownload("did not have the published checksum")


def is_intact(path: Path, download: Download) -> bool:
    if not path.is_file():
        return False
    try:
        check_download(path, path.name, download)
    except BadDownload:
        return False
    return True


def file_md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _check_complete(path: Path, name: str) -> None:
    with path.open("rb") as file:
        start = file.read(1024).removeprefix(codecs.BOM_UTF8).lstrip()
    if not start:
        raise BadDownload("was empty")
    if start.startswith(b"<") and WEB_PAGE.search(start):
        raise BadDownload("was a web page, such as a sign-in page, and not the file")
    try:
        _read_to_the_end(path, name)
    except (*DAMAGED_FILE_ERRORS, ValueError):
        raise BadDownload("was cut short or damaged") from None


def _read_to_the_end(path: Path, name: str) -> None:
    """Read the end of the file as its format requires, which raises an error if the file was cut short.

    Plain text has no end marker. There, only the length that the server announces can show a cut.
    """
    suffix = ".gz" if name.endswith(".tgz") else Path(name).suffix
    if suffix == ".parquet":
        from pyarrow.parquet import read_metadata

        read_metadata(path)  # The metadata is the last part of the file.
    elif suffix == ".zip":
        zipfile.ZipFile(path).close()  # The list of members is the last part of the file.
    elif suffix == ".tar":
        with tarfile.open(path) as archive:
            archive.getmembers()
    elif suffix in DECOMPRESSORS:
        with path.open("rb") as file, DECOMPRESSORS[suffix](file) as unpacked:
            while unpacked.read(2**20):
                pass
    elif suffix == ".json":
        json.loads(path.read_bytes())
    elif suffix == ".jsonl":
        last_line = path.read_bytes().rstrip().rpartition(b"\n")[2]
        json.loads(last_line)
