"""Read and write files. Writes are atomic, so a killed process never leaves a partly written file in place."""

import glob
import json
import os
import platform
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from pipeline.common.errors import UserError
from pipeline.common.hashing import digest

# The version of every stored format. Raising it needs a migration, and a new sample in tests/fixtures/stored.
FORMAT = 1


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block ends without an error.

    Each writer gets its own temporary path. If several write at once, the complete file of the last one remains.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{path.name}.{digest(platform.node())}."
    _remove_abandoned(path.parent, prefix)
    temporary = path.with_name(f"{prefix}{os.getpid()}.{secrets.token_hex(4)}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """Remove the temporary files that killed processes on this machine left behind, as a checkpoint can be large."""
    for temporary in folder.glob(f"{glob.escape(prefix)}*.tmp"):
        writer_pid = temporary.name.removeprefix(prefix).partition(".")[0]
        if not psutil.pid_exists(int(writer_pid)):
            temporary.unlink(missing_ok=True)


def user_path(name: str | Path) -> Path:
    """Expand `~` as a shell does. Unlike `Path.expanduser`, this leaves `~name` alone if there is no such user."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Write a JSON object that also states the version of its format."""
    write_json(path, {"format": FORMAT} | record)


def read_json(path: Path) -> Any:
    try:
        return check_format(json.loads(path.read_text(encoding="utf-8")), path)
    except (json.JSONDecodeError, UnicodeDecodeError):
        raise UserError(f"{path} cannot be read. Replace it with a whole copy, or delete its folder.") from None


def check_format(record: Any, name: object, latest: int = FORMAT) -> Any:
    """Return the record, or refuse it if a later release wrote it in a format that this one cannot read."""
    version = record.get("format") if isinstance(record, dict) else None
    if isinstance(version, int) and version > latest:
        raise UserError(f"{name} is in format {version}, and this lm-ablate reads up to {latest}. Upgrade lm-ablate.")
    return record


def fresh_folder(path: Path) -> Path:
    """Create an empty folder, after deleting any that is already there."""
    if path.exists():
        shutil.rmtree(path)
    path.mkdir(parents=True)
    return path


def link_tree(source: Path, target: Path) -> None:
    """Copy a folder, with hard links where the file system supports them."""

    def link_or_copy(source_file: str, target_file: str) -> None:
        try:
            Path(target_file).hardlink_to(source_file)
        except OSError:
            shutil.copyfile(source_file, target_file)

    shutil.copytree(source, target, copy_function=link_or_copy, dirs_exist_ok=True)


def flatten(nested: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested keys into dotted ones: {"a": {"b": 1}} gives {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def nest(flat: dict[str, Any]) -> dict[str, Any]:
    """Turn dotted keys into nested ones: {"a.b": 1} gives {"a": {"b": 1}}."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *groups, name = key.split(".")
        level = nested
        for group in groups:
            level = level.setdefault(group, {})
        level[name] = value
    return nested


def file_stem(name: str) -> str:
    """Turn the name of a table or a figure into a file name: "Plot 1 (left)" gives "plot1-left"."""
    number_attached = re.sub(r" (?=\d)", "", name)
    return "-".join(re.findall(r"\w+", number_attached.lower()))
