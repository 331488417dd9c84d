"""The files of a data set on the Hugging Face hub, at a revision."""

import os
from pathlib import Path

from pipeline.common.errors import UserError, require
from pipeline.config.settings import Corpus
from pipeline.data.own.documents import TEXTS
from pipeline.data.own.tables import TABLES

DATA = [f"*{suffix}{packed}" for suffix in (*TABLES, *TEXTS[1:3]) for packed in ("", ".gz", ".bz2", ".xz", ".zst")]


def hub_files(corpus: Corpus) -> tuple[dict[Path, bool], str]:
    """The files as `matching` gives them, and the commit. No script of the data set is fetched or run."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import filter_repo_objects

    name = f"{corpus.dataset} at {corpus.revision}"
    try:
        folder = Path(
            snapshot_download(
                corpus.dataset,
                repo_type="dataset",
                revision=corpus.revision,
                allow_patterns=corpus.files or DATA,
                endpoint=os.environ.get("HF_ENDPOINT"),
            )
        )
    except Exception as error:  # the hub's client raises its own errors, and those of its HTTP library
        raise UserError(
            f"The Hugging Face hub did not give {name} ({type(error).__name__}). Check corpus.dataset, "
            "corpus.revision and the network; for a gated set, run `hf auth login`."
        ) from None
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    wanted = list(filter_repo_objects(names, allow_patterns=corpus.files or DATA))  # the cache may hold more
    require(wanted, name, "has no file of text that matches. Name its files in corpus.files.")
    return {folder / name: not corpus.files for name in wanted}, folder.name
