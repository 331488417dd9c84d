"""Download the files of a data set from the Hugging Face hub, at a given revision."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.common.errors import UserError, require
from pipeline.common.files import read_json, write_record
from pipeline.common.hashing import digest
from pipeline.config.settings import CorpusConfig
from pipeline.data.io.archives import DECOMPRESSORS
from pipeline.data.io.cache import cache_folder
from pipeline.data.io.hub_client import client_options, hub_errors
from pipeline.data.io.integrity import BadDownload
from pipeline.data.io.transfer import RUN_AGAIN_LATER, TemporaryFailure
from pipeline.data.user.tables import TABLE_SUFFIXES

DEFAULT_PATTERNS = [
    f"*{suffix}{compression}" for suffix in (*TABLE_SUFFIXES, ".txt", ".text") for compression in ("", *DECOMPRESSORS)
]
# If a data set's card does not name its splits, the hub tells them by these words in a file's path.
SPLIT_WORDS = {
    "train": {"train", "training"},
    "validation": {"validation", "valid", "val", "dev"},
    "test": {"test", "testing", "eval", "evaluation"},
}
MAX_LISTED_SUBSETS = 20


def hub_files(corpus: CorpusConfig) -> tuple[dict[Path, bool], str]:
    """Return the data set's files, in the form that `matching_files` gives, and the commit that they come from.

    No script of the data set is downloaded or run.
    """
    name = f"{corpus.dataset} at {corpus.revision}"
    try:
        return _download(corpus, name)
    except BadDownload as error:
        advice = "Check corpus.dataset, corpus.revision and the network; for a gated set, run `hf auth login`."
        if isinstance(error, TemporaryFailure):
            advice = RUN_AGAIN_LATER
        raise UserError(f"The Hugging Face hub did not give {name}: its download {error}. {advice}") from None


def _download(corpus: CorpusConfig, name: str) -> tuple[dict[Path, bool], str]:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import filter_repo_objects

    listing, is_online = _listing(corpus)
    patterns = corpus.files or DEFAULT_PATTERNS
    wanted_files = sorted(filter_repo_objects(listing["files"], allow_patterns=patterns))
    require(wanted_files, name, "has no file of text that matches. Name its files in corpus.files.")
    if not corpus.files:
        _refuse_several_subsets(name, listing["subsets"])
        _refuse_several_subsets(name, _splits_by_file_name(wanted_files))
    with hub_errors():
        snapshot = snapshot_download(
            corpus.dataset,
            repo_type="dataset",
            revision=listing["commit"],
            allow_patterns=patterns,
            local_files_only=not is_online,
            **client_options(),
        )
    # If the hub cannot be reached, the client may return a cache that holds only some of the files.
    missing = [file for file in wanted_files if not Path(snapshot, file).is_file()]
    if missing:
        raise BadDownload(f"lacks {len(missing)} of {len(wanted_files)} files, such as {missing[0]}")
    found_in_folder = not corpus.files
    return {Path(snapshot, file): found_in_folder for file in wanted_files}, listing["commit"]


def _listing(corpus: CorpusConfig) -> tuple[dict[str, Any], bool]:
    """Return the revision's commit, files and subsets, and whether the hub gave them just now.

    The listing is saved, so that a complete cache can be recognised and used without the hub.
    """
    from huggingface_hub import HfApi
    from huggingface_hub.errors import RevisionNotFoundError

    saved = cache_folder() / ".hub" / f"{digest(corpus.dataset, corpus.revision)}.json"
    api = HfApi(**client_options())
    try:
        with hub_errors():
            info = api.dataset_info(corpus.dataset, revision=corpus.revision, timeout=30)
            files = api.list_repo_files(corpus.dataset, repo_type="dataset", revision=info.sha)
    except BadDownload as error:
        if not saved.exists() or isinstance(error.__cause__, RevisionNotFoundError):
            raise
        return read_json(saved), False
    configurations = info.card_data.get("configs") if info.card_data else None
    listing = {"commit": info.sha, "files": files, "subsets": _subsets_on_card(configurations or [])}
    with suppress(OSError):  # A shared cache may be read-only.
        write_record(saved, listing)
    return listing, True


def _subsets_on_card(configurations: list[dict[str, Any]]) -> dict[str, str]:
    """Return the patterns of the files of each configuration and split that a data set's card declares."""
    subsets: dict[str, list[str]] = {}
    for configuration in configurations:
        name = str(configuration.get("config_name", "default"))
        folder = f"{configuration['data_dir']}/" if configuration.get("data_dir") else ""
        for entry in _as_list(configuration.get("data_files") or "*"):
            subset, paths = (f"{name} {entry['split']}", entry["path"]) if isinstance(entry, dict) else (name, entry)
            subsets.setdefault(subset, []).extend(folder + path for path in _as_list(paths))
    return {subset: ", ".join(patterns) for subset, patterns in subsets.items()}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _splits_by_file_name(files: list[str]) -> dict[str, str]:
    """Return one file of each split that the files' paths name."""
    splits: dict[str, str] = {}
    for file in files:
        words = set(re.findall("[a-z]+", file.lower()))
        named = [split for split, split_words in SPLIT_WORDS.items() if words & split_words]
        if named:
            splits.setdefault(named[-1], f"such as {file}")
    return splits


def _refuse_several_subsets(name: str, subsets: dict[str, str]) -> None:
    """Pooling them would put test sets, or several editions of one text, into the training text."""
    if len(subsets) > 1:
        listed = [f"{subset} ({files})" for subset, files in subsets.items()]
        if len(listed) > MAX_LISTED_SUBSETS:
            listed[MAX_LISTED_SUBSETS:] = [f"and {len(listed) - MAX_LISTED_SUBSETS} more"]
        raise UserError(
            f"{name} has several configurations or splits: {'; '.join(listed)}. Name the files to read in corpus.files."
        )
