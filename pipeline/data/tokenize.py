"""The work of the `tokenize` stage: the study's tokens, and those of runs with their own text or tokenizer."""

import shutil
import sys
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.common.errors import require
from pipeline.common.files import fresh_folder
from pipeline.config.folders import OWN_DATA
from pipeline.config.plans import DownloadPlan, OwnData, TokenizePlan, TokenizerPlan
from pipeline.data.corpora.build import build_corpus
from pipeline.data.corpora.own_text import HeldOutFilter
from pipeline.data.corpora.splits import SPLITS, documents, shuffle_sentences, write_corpus
from pipeline.data.tokenizers.build import build_tokenizer
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.data.tokens import write_tokens


def tokenize(plan: TokenizePlan, folder: Path) -> None:
    tokenizer = Tokenizer(plan.folders.work / "tokenizer")
    for split in SPLITS:
        write_tokens(documents(plan.folders.work / "corpus", split), tokenizer, folder, split)
    for name, own in plan.own_data.items():
        with TemporaryDirectory(dir=folder) as scratch:
            _tokenize_own_data(plan, own, Path(scratch), fresh_folder(folder / OWN_DATA / name))


def _tokenize_own_data(plan: TokenizePlan, own: OwnData, scratch: Path, folder: Path) -> None:
    """Write tokenizer/ and tokens/. The validation text is the study's, whatever the training text is."""
    of_study = plan.folders.work / "corpus"
    training_text, words_cut = of_study, 0
    if own.corpus:
        training_text = fresh_folder(scratch / "filtered")
        words_cut = _write_training_text(own.corpus, of_study, fresh_folder(scratch / "read"), training_text)
    if own.tokenizer:
        tokenizer_plan = TokenizerPlan(profile=plan.profile, study=plan.study, tokenizer=own.tokenizer)
        build_tokenizer(tokenizer_plan, training_text, fresh_folder(folder / "tokenizer"))
    else:
        shutil.copytree(plan.folders.work / "tokenizer", folder / "tokenizer", copy_function=shutil.copyfile)
    tokenizer, tokens = Tokenizer(folder / "tokenizer"), fresh_folder(folder / "tokens")
    write_tokens(documents(training_text, "train"), tokenizer, tokens, "train", words_cut)
    write_tokens(documents(of_study, "valid"), tokenizer, tokens, "valid")


def _write_training_text(plan: DownloadPlan, of_study: Path, scratch: Path, folder: Path) -> int:
    """Write all of a corpus as a training split, and return how many words were cut from it.

    A benchmark keeps its own validation and test text out.
    """
    unshuffled = plan.corpus.model_copy(update={"shuffle_sentences": False})
    build_corpus(plan.model_copy(update={"corpus": unshuffled}), scratch)
    splits = SPLITS if plan.reader in ("documents", "wheels", "planted") else ("train",)
    held_out = HeldOutFilter(of_study)
    kept = held_out.apply(chain.from_iterable(documents(scratch, split) for split in splits))
    counts = write_corpus((("train", document) for document in kept), folder)
    require(counts["train"], "A run's own corpus", "holds nothing but the study's held-out text. Give it other text.")
    if plan.corpus.shuffle_sentences:
        shuffle_sentences(folder)
    if held_out.words_cut:
        message = f"A run's own corpus: {held_out.words_cut:,} words are cut, because the held-out text has them too."
        print(message, file=sys.stderr)
    return held_out.words_cut
