"""Fetch and check a study's sources, and split its corpus by document."""

from pathlib import Path

from pipeline.common.files import write_json
from pipeline.config.folders import atomic_folder
from pipeline.config.plans import DownloadPlan
from pipeline.launch.stage import launch, read_plan


def main(path: Path) -> None:
    plan = read_plan(path, DownloadPlan)
    with atomic_folder(plan.folders.work / "corpus") as folder:
        sources = {}
        if isinstance(plan, DownloadPlan):
            from pipeline.data.corpora.build import build_corpus

            sources = build_corpus(plan, folder)
    write_json(plan.folders.work / "sources.json", sources)


if __name__ == "__main__":
    launch(main)
