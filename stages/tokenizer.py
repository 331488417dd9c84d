"""Train the study's tokenizer on the training split of its corpus."""

from pathlib import Path

from pipeline.config.folders import atomic_folder
from pipeline.config.plans import TokenizerPlan
from pipeline.launch.stage import launch, read_plan


def main(path: Path) -> None:
    plan = read_plan(path, TokenizerPlan)
    with atomic_folder(plan.folders.work / "tokenizer") as folder:
        if isinstance(plan, TokenizerPlan):
            from pipeline.data.tokenizers.build import build_tokenizer

            build_tokenizer(plan, plan.folders.work / "corpus", folder)


if __name__ == "__main__":
    launch(main)
