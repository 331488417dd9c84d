"""The user's data files: which they are, and whether they have changed."""

import glob
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.common.files import user_path, write_text
from pipeline.common.hashing import digest, file_sha256
from pipeline.config.folders import anchor, store_folder


def own_path(name: str) -> Path:
    """A relative name starts at the workspace."""
    return anchor() / user_path(name)


def own_file(name: str, key: str) -> Path:
    if not own_path(name).is_file():
        raise UserError(f"{key} is '{name}', which is not a file. A relative path starts beside params.yaml.")
    return own_path(name)


def matching(patterns: str | list[str], key: str) -> dict[Path, bool]:
    """The files that these names, folders or globs stand for, and whether each was only found inside a folder."""
    found: dict[Path, bool] = {}
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if own_path(pattern).exists():
            paths = [own_path(pattern)]
        else:
            names = glob.glob(str(user_path(pattern)), root_dir=anchor(), recursive=True)  # noqa: PTH207
            paths = [anchor() / name for name in names if not _generated(Path(name).parts[0], pattern)]
        own = {path: False for path in paths if path.is_file()}
        for folder in (path for path in paths if path.is_dir()):
            if anchor().is_relative_to(folder.resolve()):
                raise UserError(f"{key} has '{pattern}', which holds the workspace itself. Name a folder of its own.")
            inside = (folder / name for name in glob.glob("**", root_dir=folder, recursive=True))  # noqa: PTH207
            own |= {path: True for path in inside if path.is_file()}
        if not own:
            raise UserError(f"{key} has '{pattern}', which matches no file. A relative path starts beside params.yaml.")
        found = own | found
    return dict(sorted(found.items()))


def _generated(folder: str, pattern: str) -> bool:
    """A wildcard never reaches the pipeline's own outputs, nor a virtual environment."""
    ours = folder in ("work", "reports", "mlruns", "dvc_plots") or (anchor() / folder / "pyvenv.cfg").exists()
    return ours and folder != Path(pattern).parts[0]


def fingerprint(files: Iterable[Path]) -> str:
    """Of their names and contents, so it is the same in every clone. It is kept until a file is touched."""
    paths = list(files)
    if not paths:
        return ""
    state = digest([(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in map(Path.stat, paths)])
    note = store_folder() / "fingerprints" / digest(list(map(str, paths)))
    with suppress(OSError, ValueError):
        earlier, found = note.read_text().split()
        if earlier == state:
            return found
    found = digest([(path.name, file_sha256(path)) for path in paths])
    write_text(note, f"{state} {found}")
    return found
