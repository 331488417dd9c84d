"""Writing files so that a kill never leaves half of one."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from pipeline.common.errors import UserError

FORMAT = 1  # of all that is stored. Raising it needs a migration, and a new sample in tests/fixtures/stored


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which takes its place once the block has ended well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def user_path(name: str | Path) -> Path:
    """As a shell has it: a `~` that names nobody stays."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def write_record(path: Path, record: dict[str, Any]) -> None:
    write_json(path, {"format": FORMAT} | record)


def read_json(path: Path) -> Any:
    try:
        return check_format(json.loads(path.read_text(encoding="utf-8")), path)
    except (json.JSONDecodeError, UnicodeDecodeError):
        raise UserError(f"{path} cannot be read. Replace it with a whole copy, or delete its folder.") from None


def check_format(record: Any, name: object) -> Any:
    found = record.get("format") if isinstance(record, dict) else None
    if isinstance(found, int) and found > FORMAT:
        raise UserError(f"{name} is in format {found}, and this lm-ablate reads up to {FORMAT}. Upgrade lm-ablate.")
    return record


def fresh_folder(path: Path) -> Path:
    if path.exists():
        shutil.rmtree(path)
    path.mkdir(parents=True)
    return path


def link_tree(source: Path, target: Path) -> None:
    """Copy a folder, by hard links where the file system has them."""

    def link(old: str, new: str) -> None:
        try:
            Path(new).hardlink_to(old)
        except OSError:
            shutil.copyfile(old, new)

    shutil.copytree(source, target, copy_function=link, dirs_exist_ok=True)


def flatten(nested: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} -> {"a.b": 1}"""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def nest(flat: dict[str, Any]) -> dict[str, Any]:
    """{"a.b": 1} -> {"a": {"b": 1}}"""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *groups, name = key.split(".")
        reduce(lambda level, group: level.setdefault(group, {}), groups, nested)[name] = value
    return nested
