"""Find a source's files without a download: in the folder that LM_ABLATE_DATA names, or in a Python package."""

import os
from importlib.util import find_spec
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.common.files import user_path
from pipeline.config.catalogue.entries import Source

DATA_VARIABLE = "LM_ABLATE_DATA"


def data_folder() -> Path | None:
    """Return the folder that LM_ABLATE_DATA names, or None if the variable is not set."""
    name = os.environ.get(DATA_VARIABLE)
    if not name:
        return None
    folder = user_path(name)
    if not folder.is_dir():
        raise UserError(f"{DATA_VARIABLE} is {name}, which is not a folder. Correct it or unset it.")
    return folder


def files_in_data_folder(source: Source) -> dict[str, Path]:
    """Return the source's files in the user's data folder, plain or gzipped, or else its shards there."""
    folder = data_folder()
    if not folder:
        return {}
    files = _existing_files(source, folder / source.folder)
    if source.shards and not files:
        return shards_in(folder / source.folder)
    return files


def shards_in(folder: Path) -> dict[str, Path]:
    return {path.name: path for path in sorted(folder.glob("*.parquet"))}


def package_files(source: Source) -> dict[str, Path]:
    """Return the source's files in the Python package that ships them, without importing the package."""
    spec = find_spec(source.package) if source.package else None
    if not spec or not spec.submodule_search_locations:
        return {}
    return _existing_files(source, Path(spec.submodule_search_locations[0], source.inside))


def _existing_files(source: Source, folder: Path) -> dict[str, Path]:
    """Return the source's files in a folder, by name.

    A plain file is preferred to a gzipped one, and both are preferred to the alternative in `source.instead`.
    """
    files: dict[str, Path] = {}
    for name in source.files:
        alternative = source.instead.get(name)
        if alternative:
            for path in (*folder.glob(f"{alternative}.gz"), *folder.glob(alternative)):
                files[name] = path
        files |= {path.stem: path for path in folder.glob(f"{name}.gz")}
        files |= {path.name: path for path in folder.glob(name)}
    return dict(sorted(files.items()))
