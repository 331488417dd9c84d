"""Digests, and the random seeds derived from them."""

import hashlib
import json
from pathlib import Path
from typing import Any


def digest(*values: Any) -> str:
    """Return a hash of JSON-like values, as 16 hex digits. The order of a dictionary's keys does not matter."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def derive_seed(*purpose: int | str) -> int:
    """Return a 63-bit seed for one purpose, so that its random numbers do not depend on what was drawn elsewhere."""
    return int(digest(*purpose), 16) >> 1


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_digest(folder: Path, subfolders: bool = True) -> str:
    """Return a hash of the relative paths and the contents of all files in a folder."""
    files = (path for path in folder.glob("**/*" if subfolders else "*") if path.is_file())
    return digest({path.relative_to(folder).as_posix(): file_sha256(path) for path in files})
