"""The cache of downloads. A file gets its name there only once it is complete and checked."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_dir

from pipeline.common.files import user_path
from pipeline.common.hashing import digest
from pipeline.config.catalogue.entries import Download, Source
from pipeline.data.io.hub_client import HUB_FILE, transfer_from_hub
from pipeline.data.io.integrity import BadDownload, check_download, is_intact
from pipeline.data.io.transfer import transfer


def cache_folder() -> Path:
    return user_path(os.environ.get("LM_ABLATE_CACHE") or user_cache_dir("lm-ablate"))


def cached_path(source: Source, name: str) -> Path:
    """Return the place of a source's file in the cache, where it has the name that it has at its address."""
    return cache_folder() / source.folder / (Path(source.upstream[name]).name if name in source.upstream else name)


@contextmanager
def locked(subfolder: str) -> Iterator[None]:
    """Hold a lock on one folder of the cache, because stages that run at once may need the same source."""
    lock_folder = cache_folder() / ".locks"
    with ExitStack() as stack:
        with suppress(OSError):  # A shared cache may be read-only.
            lock_folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(lock_folder / digest(subfolder)))
        yield


def retrieve(download: Download, target: Path) -> Path:
    """Download an address to `target`, unless an intact copy is there. Hold the lock on its folder.

    If the transfer fails, its part is kept for the next run to resume. That needs a checksum, since nothing else would
    show that the file on the server has changed in the meantime.
    """
    if is_intact(target, download):
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    part = target.with_name(f".{target.name}.{digest(download.url)}.part")
    resume = download.has_checksum
    if not os.access(part, os.W_OK):  # Another user of the cache may have left it.
        part.unlink(missing_ok=True)
    is_resumed = resume and part.exists()
    try:
        if HUB_FILE.fullmatch(download.url):
            transfer_from_hub(download.url, part)
        else:
            transfer(download.url, part, resume)
    except BaseException:
        if not resume:
            part.unlink(missing_ok=True)
        raise
    try:
        check_download(part, target.name, download)
    except BadDownload:
        part.unlink()
        if is_resumed:  # The fault may lie in what the earlier run left.
            return retrieve(download, target)
        raise
    return part.replace(target)


def clear_parts(folder: Path) -> None:
    """Remove what unfinished downloads have left in a folder. Hold its lock."""
    for path in folder.glob(".*.part"):
        with suppress(OSError):  # A shared cache may be read-only.
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
