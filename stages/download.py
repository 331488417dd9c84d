"""Fetch and check a study's sources, and split its corpus by document."""

from pathlib import Path

from pipeline.common.files import fresh_folder, write_json
from pipeline.config.plans import DownloadPlan
from pipeline.data.corpus import read_benchmark, shuffle_sentences, split_corpus
from pipeline.data.sources import describe, fetch
from stages._run import launch, read_plan


def main(path: Path) -> None:
    plan = read_plan(path, DownloadPlan)
    corpus, manifest = fresh_folder(plan.folders / "corpus"), {}
    if isinstance(plan, DownloadPlan):
        files = {name: fetch(source, plan.optional) for name, source in plan.sources.items()}
        texts = {name: file.path for name, file in files[plan.corpus.source].items()}
        if plan.reader == "documents":
            split_corpus(texts, plan.corpus.held_out, corpus)
        else:
            read_benchmark(texts, plan.reader, corpus)
        if plan.corpus.shuffle_sentences:
            shuffle_sentences(corpus)
        manifest = {name: describe(source, files[name]) for name, source in plan.sources.items()}
    write_json(plan.folders / "sources.json", manifest)


if __name__ == "__main__":
    launch(main)
