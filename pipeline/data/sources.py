"""Find a source's files: in the user's data folder, in a package, or by download."""

import hashlib
import os
import shutil
import sys
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

import pooch
import requests

from pipeline.common.errors import UserError
from pipeline.common.files import FORMAT, replacing, user_path
from pipeline.common.hashing import digest
from pipeline.config.catalogue.entries import Download, Source
from pipeline.config.folders import DATA_VARIABLE, data_folder, own_files, package_files
from pipeline.data.packed import open_bytes

RETRIES = 3
Status = Literal["published", "differs", "unverified"]


@dataclass(frozen=True)
class File:
    path: Path
    sha256: str
    status: Status


def fetch(source: Source, optional: Collection[str] = ()) -> dict[str, File]:
    """The source's files by name. `optional` ones may be missing beside the user's own."""
    found = _verify(source, own_files(source) or package_files(source))
    missing = [name for name in source.files if not any(fnmatchcase(have, name) for have in found)]
    if all(file.status == "published" for file in found.values()):
        for name in missing:
            path = _download(source, name)
            found[name] = File(
                path, _sha256(path), "unverified" if source.url and not source.files[name] else "published"
            )
    # Published files never join the user's own: a set that was split anew may train on the published test set.
    elif needed := [name for name in missing if name not in optional]:
        folder = next(iter(found.values())).path.parent
        raise UserError(
            f"{folder / needed[0]} is missing. The files beside it are not known to be the published ones, so "
            f"it was not downloaded to join them. Add it (from {address(source, needed[0])}), or move them away."
        )
    return dict(sorted(found.items()))


def describe(source: Source, files: dict[str, File]) -> dict[str, Any]:
    """What a report needs to know of a source. It holds no paths, so it is the same on every machine."""
    return {
        "format": FORMAT,
        "credit": source.credit,
        "licence": source.licence,
        "differs": any(file.status == "differs" for file in files.values()),
        "files": len(files),
        "digest": digest({name: file.sha256 for name, file in files.items()}),
    }


def address(source: Source, name: str) -> str:
    if source.archive:
        return f"{source.archive.url}, at {source.inside}{name}"
    if source.mrpc:
        return f"{source.mrpc[0].url}, split by {source.mrpc[1].url}"
    if source.package:
        return f"the package {source.package}, which comes with lm-ablate's extra [quick]"
    return source.manual or source.url + source.upstream.get(name, name)


def _sha256(path: Path) -> str:
    with open_bytes(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def _verify(source: Source, paths: dict[str, Path]) -> dict[str, File]:
    files: dict[str, File] = {}
    for pattern, published in source.files.items():
        sums = {name: _sha256(path) for name, path in paths.items() if fnmatchcase(name, pattern)}
        joint = "".join(sums.values())
        actual = hashlib.sha256(joint.encode()).hexdigest() if "*" in pattern else joint
        known = published and not (
            pattern in paths and paths[pattern].name.removesuffix(".gz") == source.instead.get(pattern)
        )
        same = actual in (published, source.editions.get(pattern))
        status: Status = "unverified" if not known else "published" if same else "differs"
        files |= {name: File(paths[name], sha256, status) for name, sha256 in sums.items()}
    return files


def cache_folder() -> Path:
    return user_path(os.environ.get("LM_ABLATE_CACHE") or pooch.os_cache("lm-ablate"))


def _download(source: Source, name: str) -> Path:
    folder = cache_folder() / source.folder
    try:
        if source.url:
            url = source.url + source.upstream.get(name, name)
            return _retrieve(Download(url=url, sha256=source.files[name] or ""), folder)
        if source.archive:
            _extract(_retrieve(source.archive, folder), source.inside + name, folder / name)
            return folder / name
        if source.mrpc:
            pairs, dev_ids = (_retrieve(download, folder) for download in source.mrpc)
            _split_mrpc(pairs, dev_ids, folder / name)
            return folder / name
        problem = "cannot be downloaded"
    except requests.HTTPError as error:
        problem = f"its download failed ({error})"
    except requests.RequestException as error:
        problem = f"its download failed ({type(error).__name__})"
    except ValueError:  # how pooch reports a wrong checksum
        problem = "its download did not have the published checksum"
    except (OSError, KeyError) as error:
        problem = f"its download could not be stored in {folder} ({error})"
    own = data_folder()
    place = own / source.folder / name if own else f"DIR/{source.folder}/{name}, and set {DATA_VARIABLE}=DIR"
    raise UserError(
        f"{source.folder}/{name} is not in {DATA_VARIABLE}, and {problem}. "
        f"Get it from {address(source, name)} and put it at {place}."
    )


def _retrieve(download: Download, folder: Path) -> Path:
    base, _, name = download.url.rpartition("/")
    registry = {name: f"md5:{download.md5}" if download.md5 else download.sha256 or None}
    cache = pooch.create(folder, base_url=f"{base}/", registry=registry, retry_if_failed=RETRIES)
    return Path(cache.fetch(name, progressbar=sys.stderr.isatty()))


def _extract(archive: Path, member: str, target: Path) -> None:
    """Every time, from the archive that was just checked: so a damaged cache mends itself."""
    with (
        zipfile.ZipFile(archive) as zipped,
        zipped.open(member) as source,
        replacing(target) as temporary,
        temporary.open("wb") as file,
    ):
        shutil.copyfileobj(source, file)


def _split_mrpc(pairs: Path, dev_ids: Path, target: Path) -> None:
    """GLUE may not redistribute MRPC, so it publishes only the ids of its development pairs."""
    dev = {tuple(line.split()) for line in dev_ids.read_bytes().splitlines()}
    header, *lines = pairs.read_bytes().splitlines(keepends=True)
    kept = [line for line in lines if (tuple(line.split(b"\t")[1:3]) in dev) == (target.stem == "dev")]
    with replacing(target) as temporary:
        temporary.write_bytes(b"".join([header, *kept]))
