"""Fetch a study's sources and build its corpus. This is the work of the `download` stage."""

from pathlib import Path
from typing import Any

from pipeline.common.files import FORMAT
from pipeline.config.fingerprints import matching_files
from pipeline.config.plans import OWN, DownloadPlan
from pipeline.config.settings import CorpusConfig
from pipeline.data.corpora.planted import write_planted_corpus
from pipeline.data.corpora.source_code import write_source_code_corpus
from pipeline.data.corpora.splits import shuffle_sentences, split_corpus, write_benchmark_corpus
from pipeline.data.io.downloads import SourceFile, describe_source, fetch
from pipeline.data.user.corpus import split_user_corpus
from pipeline.data.user.hub import hub_files
from pipeline.data.user.notes import Notes


def build_corpus(plan: DownloadPlan, folder: Path) -> dict[str, dict[str, Any]]:
    """Write the corpus's splits to `folder`, and return the description of each source for sources.json.

    The sources of the study's tasks are fetched too, so that a missing file is reported before any training.
    """
    files = {name: fetch(source, plan.optional) for name, source in plan.sources.items()}
    descriptions = {}
    if plan.corpus.files or plan.corpus.dataset:
        descriptions[OWN] = _build_user_corpus(plan.corpus, folder)
    else:
        _build_catalogue_corpus(plan, files[plan.corpus.source], folder)
    if plan.corpus.shuffle_sentences:
        shuffle_sentences(folder)
    for name, source in plan.sources.items():
        descriptions[name] = describe_source(source, files[name])
    return descriptions


def _build_catalogue_corpus(plan: DownloadPlan, files: dict[str, SourceFile], folder: Path) -> None:
    paths = {name: file.path for name, file in files.items()}
    if plan.reader == "documents":
        split_corpus(paths, plan.corpus.held_out, folder)
    elif plan.reader == "wheels":
        write_source_code_corpus(paths, plan.corpus.held_out, folder)
    elif plan.reader == "planted":
        write_planted_corpus(plan.corpus.held_out, folder)
    else:
        write_benchmark_corpus(paths, plan.reader, folder)


def _build_user_corpus(corpus: CorpusConfig, folder: Path) -> dict[str, Any]:
    if corpus.dataset:
        files, commit = hub_files(corpus)
        origin = {"dataset": corpus.dataset, "commit": commit}
    else:
        files = matching_files(corpus.files, "corpus.files")
        origin = {}
    notes = Notes()
    description = split_user_corpus(files, corpus, folder, notes)
    notes.print("The corpus")
    return {"format": FORMAT, **description, **origin}
