"""Keep in the job store what was worked out from lm-ablate's own source, since parsing all of that takes seconds."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from pipeline.common.errors import UserError
from pipeline.common.files import read_json, write_json
from pipeline.common.hashing import digest, file_sha256
from pipeline.config.folders import store_folder
from pipeline.config.modules import PACKAGE_ROOT


def source_digest() -> str:
    paths = sorted(path for package in ("pipeline", "stages") for path in (PACKAGE_ROOT / package).rglob("*.py"))
    return digest({path.relative_to(PACKAGE_ROOT).as_posix(): file_sha256(path) for path in paths if path.is_file()})


_first_source_digest = cache(source_digest)


def remembered(name: str, compute: Callable[[str], dict[str, str]]) -> dict[str, str]:
    """Return `compute(name)`, from the store if it was computed from the very same source files."""
    source = _first_source_digest()
    folder = store_folder() / "code" / source
    with suppress(OSError, UserError):
        return read_json(folder / f"{name}.json")
    result = compute(name)
    if store_folder().is_dir() and source_digest() == source:  # a file may have been edited since this process began
        with suppress(OSError):  # the workspace may be read-only
            if not folder.exists():
                shutil.rmtree(folder.parent, ignore_errors=True)  # what it holds is of other versions of the source
            write_json(folder / f"{name}.json", result)
    return result
