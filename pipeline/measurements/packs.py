"""Store many measurements in one archive, which takes about a quarter of the space of their own files.

A pack is a tar.xz of the measurements' zip files, under their own names, so `tar -xf` undoes the packing. Inside the
pack nothing is compressed. That lets xz find what the measurements share, such as their labels and their provenance.
"""

import io
import lzma
import tarfile
import zipfile
import zlib
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.common.errors import require
from pipeline.common.files import replacing
from pipeline.common.hashing import digest

PACKS = "packed-*.tar.xz"


def read_pack(path: Path) -> dict[str, bytes] | None:
    """Return each measurement's zip file by its name, or None if the pack is damaged."""
    try:
        # tarfile would stop reading before the checksum at the end.
        with tarfile.open(fileobj=io.BytesIO(lzma.decompress(path.read_bytes())), mode="r:") as pack:
            return {Path(member.name).name: file.read() for member in pack if (file := pack.extractfile(member))}
    except (lzma.LZMAError, tarfile.TarError):
        return None


def replace_by_pack(measurements: list[Path]) -> Path:
    """Pack these files of one folder. They are deleted only once the pack has been read back."""
    members = {path.name: _uncompressed_zip(path) for path in sorted(measurements)}
    path = measurements[0].with_name(PACKS.replace("*", digest(list(members))[:8]))
    with replacing(path) as temporary, tarfile.open(temporary, "w:xz", preset=9) as pack:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            pack.addfile(member, io.BytesIO(content))
    require(read_pack(path) == members, str(path), "cannot be read back, so its measurements keep their own files.")
    for measurement in measurements:
        measurement.unlink()
    return path


def is_copy_of(packed: bytes, path: Path) -> bool:
    """Return whether this file holds just what a member of a pack holds."""
    try:
        return path.read_bytes() == packed or _uncompressed_zip(path) == packed
    except (FileNotFoundError, zipfile.BadZipFile, zlib.error, EOFError):
        return False


def _uncompressed_zip(path: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith(".parquet"):
                content = _uncompressed_table(content)
            target.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def _uncompressed_table(parquet: bytes) -> bytes:
    """Floats are split into streams of bytes, since their exponents compress well and their last digits do not."""
    table, buffer = pq.read_table(io.BytesIO(parquet)), io.BytesIO()
    floats = [field.name for field in table.schema if pa.types.is_floating(field.type)]
    pq.write_table(table, buffer, compression="none", use_dictionary=False, use_byte_stream_split=floats)
    is_same = pd.read_parquet(buffer).equals(pd.read_parquet(io.BytesIO(parquet)))
    return buffer.getvalue() if is_same else parquet
