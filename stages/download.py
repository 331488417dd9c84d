"""Fetch and check a study's sources, and split its corpus by document."""

from pathlib import Path
from typing import Any

from pipeline.common.files import FORMAT, write_json
from pipeline.config.fingerprints import matching
from pipeline.config.folders import building
from pipeline.config.plans import OWN, DownloadPlan
from pipeline.data.corpus import read_benchmark, shuffle_sentences, split_corpus
from pipeline.data.own.corpus import split_own
from pipeline.data.own.encodings import Notes, say
from pipeline.data.own.hub import hub_files
from pipeline.data.planted import plant_corpus
from pipeline.data.sources import describe, fetch
from stages._run import launch, read_plan


def main(path: Path) -> None:
    plan, manifest = read_plan(path, DownloadPlan), {}
    with building(plan.folders / "corpus") as corpus:
        if isinstance(plan, DownloadPlan):
            files = {name: fetch(source, plan.optional) for name, source in plan.sources.items()}
            if plan.corpus.files or plan.corpus.dataset:
                manifest[OWN] = _own(plan, corpus)
            else:
                texts = {name: file.path for name, file in files[plan.corpus.source].items()}
                if plan.reader == "documents":
                    split_corpus(texts, plan.corpus.held_out, corpus)
                elif plan.reader == "planted":
                    plant_corpus(plan.corpus.held_out, corpus)
                else:
                    read_benchmark(texts, plan.reader, corpus)
            if plan.corpus.shuffle_sentences:
                shuffle_sentences(corpus)
            manifest |= {name: describe(source, files[name]) for name, source in plan.sources.items()}
    write_json(plan.folders / "sources.json", manifest)


def _own(plan: DownloadPlan, folder: Path) -> dict[str, Any]:
    stated, notes = plan.corpus, Notes()
    files, commit = hub_files(stated) if stated.dataset else (matching(stated.files, "corpus.files"), "")
    about = split_own(files, stated, folder, notes)
    say("The corpus", notes)
    return {"format": FORMAT, **about} | ({"dataset": stated.dataset, "commit": commit} if commit else {})


if __name__ == "__main__":
    launch(main)
