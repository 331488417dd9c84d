"""Find a source's files: in the user's data folder, in a package, or by download."""

import hashlib
import sys
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from pipeline.common.errors import UserError
from pipeline.common.files import FORMAT
from pipeline.common.hashing import digest, file_sha256
from pipeline.config.catalogue.entries import Shards, Source
from pipeline.config.data_folder import DATA_VARIABLE, data_folder, files_in_data_folder, package_files, shards_in
from pipeline.data.io.archives import open_bytes
from pipeline.data.io.cache import cache_folder, cached_path, clear_parts, locked
from pipeline.data.io.hub_client import list_hub_folder
from pipeline.data.io.integrity import BadDownload, file_md5
from pipeline.data.io.routes import PACKAGE_INDEX, Route, routes_to
from pipeline.data.io.transfer import RUN_AGAIN_LATER, TemporaryFailure

# A file has the published checksum, has another one, or has no known checksum to compare with.
Status = Literal["published", "differs", "unverified"]


@dataclass(frozen=True)
class SourceFile:
    """One file of a source, on this machine."""

    path: Path
    sha256: str
    status: Status


class Unavailable(UserError):
    """None of a file's addresses gave it, and none is expected to give it soon."""


def fetch(source: Source, optional: Collection[str] = ()) -> dict[str, SourceFile]:
    """Return the source's files by name, and download those that are missing.

    A source that has shards falls back on them if its own files cannot be downloaded. It then stays with them, so that
    the corpus does not change between runs.
    """
    if source.shards and _shards_at_hand(source):
        return _fetch_shards(source, source.shards)
    try:
        return _fetch_files(source, optional)
    except Unavailable as error:
        if not source.shards:
            raise
        print(
            f"warning: {error} The edition at {source.shards.url} is tried instead, whose held-out text may differ.",
            file=sys.stderr,
        )
    return _fetch_shards(source, source.shards)


def _shards_at_hand(source: Source) -> dict[str, Path]:
    """Return the shards in the data folder or else in the cache, unless the source's own files are found first."""
    if not source.shards:
        return {}
    paths = files_in_data_folder(source)
    if not paths and not any(cached_path(source, name).is_file() for name in source.files):
        paths = shards_in(cache_folder() / source.folder)
    return {} if paths.keys() & source.files.keys() else paths


def _fetch_shards(source: Source, shards: Shards) -> dict[str, SourceFile]:
    paths = files_in_data_folder(source)
    if paths:
        _check_shard_count(shards, len(paths), str(next(iter(paths.values())).parent))
        return _unverified(paths)
    names = list(_shards_at_hand(source))
    if len(names) != shards.count:
        try:
            names = [name for name in list_hub_folder(shards.url) if name.endswith(".parquet")]
        except BadDownload as error:
            raise UserError(f"{shards.url} cannot be listed: its download {error}. {RUN_AGAIN_LATER}") from None
        _check_shard_count(shards, len(names), shards.url)
    files: dict[str, str | None] = dict.fromkeys(names)
    edition = Source(folder=source.folder, files=files, licence=source.licence, credit=source.credit, url=shards.url)
    return _download(edition, names)


def _check_shard_count(shards: Shards, count: int, place: str) -> None:
    if count != shards.count:
        raise UserError(f"The corpus has {shards.count} Parquet files, but {place} holds {count}.")


def _unverified(paths: dict[str, Path]) -> dict[str, SourceFile]:
    return {name: SourceFile(path, _content_sha256(path), "unverified") for name, path in paths.items()}


def _fetch_files(source: Source, optional: Collection[str]) -> dict[str, SourceFile]:
    """Join the local files with downloads of the others.

    Nothing is downloaded beside local files that are not the published ones, because a data set that was split anew
    may have the published test examples in its training file. Only the `optional` files may then be missing.
    """
    files = _verify(source, files_in_data_folder(source) or package_files(source))
    missing = [pattern for pattern in source.files if not any(fnmatchcase(name, pattern) for name in files)]
    if all(file.status == "published" for file in files.values()):
        if missing:
            files |= _download(source, missing)
    else:
        folder = next(iter(files.values())).path.parent
        for name in missing:
            if name not in optional:
                raise UserError(
                    f"{folder / name} is missing. The files beside it are not known to be the published ones, so it "
                    f"was not downloaded to join them. Add it (from {_where_to_get(source, name)}), or move them away."
                )
    return dict(sorted(files.items()))


def has_local_copy(source: Source) -> bool:
    """Cached shards count as a local copy, since another machine may get the source's own files."""
    return bool(files_in_data_folder(source) or package_files(source) or _shards_at_hand(source))


def verify_local_copy(source: Source) -> dict[str, SourceFile]:
    """Return the files of the source's local copy, with their checksums."""
    return _unverified(_shards_at_hand(source)) or _verify(
        source, files_in_data_folder(source) or package_files(source)
    )


def describe_source(source: Source, files: dict[str, SourceFile]) -> dict[str, Any]:
    """Return the source's entry for sources.json. It holds no paths, so it is the same on every machine."""
    is_sharded = bool(source.shards) and files.keys() != source.files.keys()
    is_as_downloaded = all(
        file.status == "published" or file.path.is_relative_to(cache_folder()) for file in files.values()
    )
    return {
        "format": FORMAT,
        "credit": source.credit,
        "licence": source.licence,
        "differs": any(file.status == "differs" for file in files.values()),
        "as_downloaded": is_as_downloaded and not is_sharded,
        "files": len(files),
        "digest": digest({name: file.sha256 for name, file in files.items()}),
    }


def _where_to_get(source: Source, name: str) -> str:
    if source.archive:
        return f"{source.archive.url}, at {source.inside}{name}"
    if source.mrpc:
        return f"{source.mrpc[0].url}, split by {source.mrpc[1].url}"
    if source.wheels:
        return PACKAGE_INDEX
    if source.package:
        return f"the package {source.package}, which comes with lm-ablate's extra [quick]"
    return source.manual or source.url + source.upstream.get(name, name)


def _content_sha256(path: Path) -> str:
    """Hash a file after decompressing it, so that a copy that was compressed to save space still matches."""
    with open_bytes(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def _verify(source: Source, paths: dict[str, Path]) -> dict[str, SourceFile]:
    """Compare local files with the catalogue's checksums. The files that match one glob share one joint checksum."""
    files = {}
    for pattern, published_checksum in source.files.items():
        checksums = {name: _content_sha256(path) for name, path in paths.items() if fnmatchcase(name, pattern)}
        checksum = "".join(checksums.values())
        if "*" in pattern:
            checksum = hashlib.sha256(checksum.encode()).hexdigest()
        # The catalogue may accept another form of a file, such as CSV for Parquet, whose checksum it does not know.
        is_other_form = pattern in paths and paths[pattern].name.removesuffix(".gz") == source.instead.get(pattern)
        status: Status
        if pattern in source.md5 and pattern in paths and paths[pattern].name == pattern:
            status = "published" if file_md5(paths[pattern]) == source.md5[pattern] else "differs"
        elif not published_checksum or is_other_form:
            status = "unverified"
        elif checksum in (published_checksum, source.editions.get(pattern)):
            status = "published"
        else:
            status = "differs"
        for name, sha256 in checksums.items():
            files[name] = SourceFile(paths[name], sha256, status)
    return files


def _download(source: Source, names: list[str]) -> dict[str, SourceFile]:
    """Bring these files into the cache, unless they are there."""
    folder = cache_folder() / source.folder
    files = {}
    failed_addresses: set[str] = set()
    with locked(source.folder):
        for name in names:
            path, sha256 = cached_path(source, name), source.files[name]
            is_checked = bool(sha256)
            try:
                if not (sha256 and path.is_file() and file_sha256(path) == sha256):
                    # A file that comes out of an archive is checked with it, even if it has no checksum itself.
                    is_checked |= _try_routes(source, name, failed_addresses).has_checksums
            except OSError as error:
                raise UserError(_advice(source, name, f"could not be stored in {folder} ({error}).")) from None
            files[name] = SourceFile(path, sha256 or _content_sha256(path), "published" if is_checked else "unverified")
        clear_parts(folder)
    return files


def _try_routes(source: Source, name: str, failed_addresses: set[str]) -> Route:
    """Return the first route that gives the file. Cached ones come first, and those that failed another file last."""
    errors = {}
    routes = routes_to(source, name)
    for route in sorted(routes, key=lambda route: (not route.is_cached, route.address in failed_addresses)):
        try:
            route.write()
            return route
        except BadDownload as error:
            failed_addresses.add(route.address)
            errors[route.address] = error
    sentences = ["cannot be downloaded."]
    sentences += [f"Its download from {address} {error}." for address, error in errors.items()]
    if any(isinstance(error, TemporaryFailure) for error in errors.values()):
        raise UserError(_advice(source, name, " ".join([*sentences, RUN_AGAIN_LATER])))
    raise Unavailable(_advice(source, name, " ".join(sentences)))


def _advice(source: Source, name: str, problem: str) -> str:
    """Return a message that says what went wrong, where to get the file, and where to put it."""
    user_folder = data_folder()
    if user_folder:
        destination = str(user_folder / source.folder / name)
    else:
        destination = f"DIR/{source.folder}/{name}, and set {DATA_VARIABLE}=DIR"
    return (
        f"{source.folder}/{name} is not in {DATA_VARIABLE}, and {problem} "
        f"You can get it from {_where_to_get(source, name)} and put it at {destination}."
    )
