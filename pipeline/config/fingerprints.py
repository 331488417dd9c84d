"""Find the user's data files, and hash them so that a change is noticed."""

import glob
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.common.files import user_path, write_text
from pipeline.common.hashing import digest, file_sha256
from pipeline.config.folders import store_folder, workspace_root

OUTPUT_FOLDERS = ("work", "reports", "mlruns", "dvc_plots")


def workspace_path(name: str) -> Path:
    """Return the path that a name in params.yaml stands for. A relative name starts at the workspace's root."""
    return workspace_root() / user_path(name)


def workspace_file(name: str, key: str) -> Path:
    """Return the path of a file that the setting `key` names, or refuse the setting if there is no such file."""
    if not workspace_path(name).is_file():
        raise UserError(f"{key} is '{name}', which is not a file. A relative path starts beside params.yaml.")
    return workspace_path(name)


def matching_files(patterns: str | list[str], key: str) -> dict[Path, bool]:
    """Return the files that these names, folders or globs match, sorted by path.

    A file's value is True if it matched only because it lies inside a matching folder.
    """
    if isinstance(patterns, str):
        patterns = [patterns]
    files: dict[Path, bool] = {}
    for pattern in patterns:
        for path, is_from_folder in _files_of_pattern(pattern, key).items():
            files.setdefault(path, is_from_folder)
    return dict(sorted(files.items()))


def _files_of_pattern(pattern: str, key: str) -> dict[Path, bool]:
    if workspace_path(pattern).exists():
        paths = [workspace_path(pattern)]
    else:
        names = glob.glob(str(user_path(pattern)), root_dir=workspace_root(), recursive=True)  # noqa: PTH207
        paths = [workspace_root() / name for name in names if not _is_skipped_folder(Path(name).parts[0], pattern)]
    files = {path: False for path in paths if path.is_file()}
    folders = [path for path in paths if path.is_dir()]
    for folder in folders:
        if workspace_root().is_relative_to(folder.resolve()):
            raise UserError(f"{key} has '{pattern}', which holds the workspace itself. Name a folder of its own.")
        for name in glob.glob("**", root_dir=folder, recursive=True):  # noqa: PTH207
            if (folder / name).is_file():
                files[folder / name] = True
    if not files:
        raise UserError(f"{key} has '{pattern}', which matches no file. A relative path starts beside params.yaml.")
    return files


def _is_skipped_folder(folder: str, pattern: str) -> bool:
    """Return whether a top-level folder holds outputs or a virtual environment, and only a wildcard led to it."""
    is_generated = folder in OUTPUT_FOLDERS or (workspace_root() / folder / "pyvenv.cfg").exists()
    is_named_by_pattern = folder == Path(pattern).parts[0]
    return is_generated and not is_named_by_pattern


def fingerprint(files: Iterable[Path]) -> str:
    """Return a hash of the files' names and contents, which is the same in every clone of the workspace.

    The hash is cached until the size, the times or the inode of one of the files changes.
    """
    paths = list(files)
    if not paths:
        return ""
    stats = [path.stat() for path in paths]
    stat_hash = digest([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino) for stat in stats])
    cache_file = store_folder() / "fingerprints" / digest([str(path) for path in paths])
    with suppress(OSError, ValueError):
        cached_stat_hash, cached_content_hash = cache_file.read_text().split()
        if cached_stat_hash == stat_hash:
            return cached_content_hash
    content_hash = digest([(path.name, file_sha256(path)) for path in paths])
    write_text(cache_file, f"{stat_hash} {content_hash}")
    return content_hash
