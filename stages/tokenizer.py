"""Learn the study's pieces from the training documents alone."""

from pathlib import Path

from pipeline.config.folders import building
from pipeline.config.plans import TokenizerPlan
from pipeline.data.corpus import documents
from pipeline.data.tokenizer import train_tokenizer
from stages._run import launch, read_plan


def main(path: Path) -> None:
    plan = read_plan(path, TokenizerPlan)
    corpus = plan.folders / "corpus"
    with building(plan.folders / "tokenizer") as folder:
        if isinstance(plan, TokenizerPlan):
            share = plan.tokenizer.characters / sum(len(document.text) for document in documents(corpus, "train"))
            train_tokenizer((document.text for document in documents(corpus, "train")), plan.tokenizer, folder, share)


if __name__ == "__main__":
    launch(main)
