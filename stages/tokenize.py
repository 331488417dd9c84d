"""Tokenize each split of the study's corpus, and any training text that a run has of its own."""

from pathlib import Path

from pipeline.config.folders import atomic_folder
from pipeline.config.plans import TokenizePlan
from pipeline.launch.stage import launch, read_plan


def main(path: Path) -> None:
    plan = read_plan(path, TokenizePlan)
    with atomic_folder(plan.folders.work / "tokens") as folder:
        if isinstance(plan, TokenizePlan):
            from pipeline.data.tokenize import tokenize

            tokenize(plan, folder)


if __name__ == "__main__":
    launch(main)
