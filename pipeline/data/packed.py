"""Compressed files and archives. Each is unpacked to a nameless temporary file, so no name in one reaches the disk."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from pipeline.common.errors import UserError, require

RATIO, ALWAYS_ALLOWED = 100, 2**27  # a file may unpack to so many times its size, or to so many bytes
MOST_MEMBERS = 1_000_000
BROKEN = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


def _zstandard(file: IO[bytes]) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(file, "zstd")


OPENERS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": _zstandard}


class Allowance:
    """What one file on disk may unpack to, all of its layers and members together."""

    def __init__(self, path: Path) -> None:
        self.path, self.left = path, max(ALWAYS_ALLOWED, RATIO * path.stat().st_size)

    def spend(self, size: int) -> None:
        self.left -= size
        problem = f"unpacks to over {RATIO} times its size, which is the limit. If that is right, unpack it yourself."
        require(self.left >= 0, str(self.path), problem)


@dataclass(frozen=True)
class Saved:
    """A file, or a member of an archive, unpacked."""

    name: str
    suffix: str  # in lower case, without that of the compression
    file: IO[bytes]
    allowance: Allowance
    member: bool = False


def suffix_of(name: str) -> str:
    path = PurePosixPath(name.lower())
    return (path.with_suffix("") if path.suffix in OPENERS else path).suffix


@contextmanager
def _whole(name: object) -> Iterator[None]:
    try:
        yield
    except BROKEN as error:
        raise UserError(f"{name} cannot be read ({error}). Replace it with a whole copy.") from None


@contextmanager
def _spooled(stream: IO[bytes], name: object, allowance: Allowance) -> Iterator[IO[bytes]]:
    def read() -> bytes:
        with _whole(name):  # a failed write is the disk's fault, not the file's
            return stream.read(2**20)

    with SpooledTemporaryFile(2**24) as copy:
        for chunk in iter(read, b""):
            allowance.spend(len(chunk))
            copy.write(chunk)
        copy.seek(0)
        yield copy


@contextmanager
def _unpacked(file: IO[bytes], name: str, allowance: Allowance) -> Iterator[IO[bytes]]:
    if opener := OPENERS.get(PurePosixPath(name.lower()).suffix):
        with _spooled(opener(file), name, allowance) as plain:
            yield plain
    else:
        yield file


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Read a file that may be compressed to save room. A tar archive is itself the published file, and stays packed."""
    with ExitStack() as stack:
        with _whole(path):
            file = stack.enter_context(path.open("rb"))
        archive = path.name.endswith((".tar.gz", ".tar.bz2", ".tar.xz"))
        yield file if archive else stack.enter_context(_unpacked(file, str(path), Allowance(path)))


def tar_members(file: IO[bytes], path: Path, allowance: Allowance) -> Iterator[tuple[str, IO[bytes]]]:
    """Plain files alone: no link is followed."""
    try:
        with tarfile.open(fileobj=file) as archive:
            for count, member in enumerate(archive):
                require(count < MOST_MEMBERS, str(path), f"holds over {MOST_MEMBERS:,} files, which is the limit.")
                allowance.spend(member.size)
                if member.isfile() and (content := archive.extractfile(member)):
                    yield member.name, content
    except BROKEN:
        raise UserError(f"{path} is not a whole tar archive. Replace it with a whole copy.") from None


def _zip_members(file: IO[bytes], path: Path, allowance: Allowance) -> Iterator[tuple[str, IO[bytes]]]:
    try:
        with _whole(path), zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            require(len(members) <= MOST_MEMBERS, str(path), f"holds over {MOST_MEMBERS:,} files, which is the limit.")
            allowance.spend(sum(member.file_size for member in members))
            for member in members:
                with archive.open(member) as content:
                    yield member.filename, content
    except RuntimeError:
        raise UserError(f"{path} has a password, or an unknown compression. Unpack it yourself.") from None


def saved_files(path: Path) -> Iterator[Saved]:
    """The file, or each of its members that is not hidden. Use one up before taking the next."""
    require(path.is_file(), str(path), "is not a file.")
    allowance, suffix = Allowance(path), suffix_of(path.name)
    with open_bytes(path) as file:
        if suffix not in (".zip", ".tar", ".tgz"):
            yield Saved(str(path), suffix, file, allowance)
            return
        for name, content in (_zip_members if suffix == ".zip" else tar_members)(file, path, Allowance(path)):
            if not any(part.startswith((".", "~$", "__MACOSX")) and part != ".." for part in PurePosixPath(name).parts):
                label = f"{path}: {name}"
                with _spooled(content, label, allowance) as packed, _unpacked(packed, label, allowance) as plain:
                    yield Saved(label, suffix_of(name), plain, allowance, member=True)
