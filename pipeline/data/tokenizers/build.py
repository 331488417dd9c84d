"""The work of the `tokenizer` stage."""

import sys
from pathlib import Path

from pipeline.config.plans import TokenizerPlan
from pipeline.data.corpora.splits import documents
from pipeline.data.tokenizers.tokenizer import Tokenizer, train_tokenizer


def build_tokenizer(plan: TokenizerPlan, corpus: Path, folder: Path) -> None:
    """Train a study's tokenizer on the training documents alone, and store it in `folder`."""
    num_characters = sum(len(document.text) for document in documents(corpus, "train"))
    sampled_share = plan.tokenizer.characters / num_characters
    texts = (document.text for document in documents(corpus, "train"))
    train_tokenizer(texts, plan.tokenizer, folder, sampled_share)
    _warn_if_vocabulary_is_smaller(plan, Tokenizer(folder).size)


def _warn_if_vocabulary_is_smaller(plan: TokenizerPlan, size: int) -> None:
    requested = plan.tokenizer.vocabulary
    if requested and size < requested and plan.tokenizer.kind in ("bpe", "byte-bpe"):
        print(
            f"warning: studies.{plan.study}.tokenizer.vocabulary is {requested:,}, but the corpus gives only {size:,} "
            "pieces, so the models have that many. Lower it, or add text.",
            file=sys.stderr,
        )
