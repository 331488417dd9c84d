"""Read compressed files and archives safely.

Content is unpacked into anonymous temporary files, so a member's name never becomes a path on the disk. A budget on the
unpacked size stops decompression bombs.
"""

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

MAX_UNPACK_RATIO = 100  # A file may unpack to this many times its size,
ALWAYS_ALLOWED_BYTES = 2**27  # or to this many bytes if that is more.
MAX_MEMBERS = 1_000_000
DAMAGED_FILE_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


def _open_zstandard(file: IO[bytes]) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(file, "zstd")


DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstandard,
}


class UnpackBudget:
    """The number of bytes that one file on disk may still unpack to, over all its layers and members."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.bytes_left = max(ALWAYS_ALLOWED_BYTES, MAX_UNPACK_RATIO * path.stat().st_size)

    def spend(self, size: int) -> None:
        self.bytes_left -= size
        if self.bytes_left < 0:
            raise UserError(
                f"{self.path} unpacks to over {MAX_UNPACK_RATIO} times its size, which is the limit. If that is "
                "right, unpack it yourself."
            )


@dataclass(frozen=True)
class UnpackedFile:
    """A file or a member of an archive, decompressed and open for reading."""

    name: str  # For messages. A member is named "archive: member".
    suffix: str  # In lower case and without the compression's suffix: a.CSV.gz has ".csv".
    stream: IO[bytes]
    budget: UnpackBudget  # Formats that are compressed inside, such as xlsx and Parquet, spend from it too.
    in_archive: bool = False


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, and decompress it if it was compressed to save space.

    A compressed tar archive is left as it is, because it is itself the published file, whose checksum is known.
    """
    with ExitStack() as stack:
        with _reporting_damage(str(path)):
            file: IO[bytes] = stack.enter_context(path.open("rb"))
        if not path.name.endswith((".tar.gz", ".tar.bz2", ".tar.xz")):
            file = stack.enter_context(_decompressed(file, str(path), UnpackBudget(path)))
        yield file


def unpacked_files(path: Path) -> Iterator[UnpackedFile]:
    """Yield the file itself, or each member of an archive that is not hidden. Taking the next closes the last."""
    require(path.is_file(), str(path), "is not a file.")
    budget = UnpackBudget(path)
    suffix = _content_suffix(path.name)
    with open_bytes(path) as file:
        if suffix not in (".zip", ".tar", ".tgz"):
            yield UnpackedFile(str(path), suffix, file, budget)
            return
        list_members = _zip_members if suffix == ".zip" else tar_members
        # The sizes that the archive declares count against a budget of their own, or each byte would count twice.
        for member_name, member in list_members(file, path, UnpackBudget(path)):
            if _is_hidden(member_name):
                continue
            name = f"{path}: {member_name}"
            with _temporary_copy(member, name, budget) as copy, _decompressed(copy, name, budget) as stream:
                yield UnpackedFile(name, _content_suffix(member_name), stream, budget, in_archive=True)


def tar_members(file: IO[bytes], path: Path, budget: UnpackBudget) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and content of each regular file in a tar archive. Links are not followed."""
    try:
        with tarfile.open(fileobj=file) as archive:
            for count, member in enumerate(archive, 1):
                _check_member_count(count, path)
                budget.spend(member.size)
                content = archive.extractfile(member) if member.isfile() else None
                if content:
                    yield member.name, content
    except DAMAGED_FILE_ERRORS:
        raise UserError(f"{path} is not a whole tar archive. Replace it with a whole copy.") from None


def _zip_members(file: IO[bytes], path: Path, budget: UnpackBudget) -> Iterator[tuple[str, IO[bytes]]]:
    try:
        with _reporting_damage(str(path)), zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            _check_member_count(len(members), path)
            budget.spend(sum(member.file_size for member in members))
            for member in members:
                with archive.open(member) as content:
                    yield member.filename, content
    except RuntimeError:
        raise UserError(f"{path} has a password, or an unknown compression. Unpack it yourself.") from None


def _check_member_count(count: int, path: Path) -> None:
    if count > MAX_MEMBERS:
        raise UserError(f"{path} holds over {MAX_MEMBERS:,} files, which is the limit.")


def _is_hidden(member_name: str) -> bool:
    """Return whether a member is a dot file, a lock file of Office, macOS metadata, or lies in such a folder."""
    parts = PurePosixPath(member_name).parts
    return any(part.startswith((".", "~$", "__MACOSX")) and part != ".." for part in parts)


def _content_suffix(name: str) -> str:
    path = PurePosixPath(name.lower())
    if path.suffix in DECOMPRESSORS:
        path = path.with_suffix("")
    return path.suffix


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    """Turn the errors that a damaged file causes into a message that names the file."""
    try:
        yield
    except DAMAGED_FILE_ERRORS as error:
        raise UserError(f"{name} cannot be read ({error}). Replace it with a whole copy.") from None


@contextmanager
def _decompressed(file: IO[bytes], name: str, budget: UnpackBudget) -> Iterator[IO[bytes]]:
    """Decompress the file if its name has the suffix of a compression format."""
    decompress = DECOMPRESSORS.get(PurePosixPath(name.lower()).suffix)
    if decompress is None:
        yield file
    else:
        with _temporary_copy(decompress(file), name, budget) as copy:
            yield copy


@contextmanager
def _temporary_copy(stream: IO[bytes], name: str, budget: UnpackBudget) -> Iterator[IO[bytes]]:
    """Copy a stream into a temporary file, in which readers can seek. A small copy stays in memory."""

    def read_block() -> bytes:
        with _reporting_damage(name):  # Only reads are guarded, because a failed write is the disk's fault.
            return stream.read(2**20)

    with SpooledTemporaryFile(2**24) as copy:
        for block in iter(read_block, b""):
            budget.spend(len(block))
            copy.write(block)
        copy.seek(0)
        yield copy
