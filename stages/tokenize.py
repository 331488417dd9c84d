"""Write each split of the corpus as a token store."""

from pathlib import Path

from pipeline.config.folders import building
from pipeline.config.plans import Plan
from pipeline.data.corpus import SPLITS, documents
from pipeline.data.tokenizer import Tokenizer
from pipeline.data.tokens import write_tokens
from stages._run import launch


def main(path: Path) -> None:
    plan = Plan.read(path)
    with building(plan.folders / "tokens") as folder:
        if plan.enabled:
            tokenizer = Tokenizer(plan.folders / "tokenizer")
            for split in SPLITS:
                write_tokens(documents(plan.folders / "corpus", split), tokenizer, folder, split)


if __name__ == "__main__":
    launch(main)
