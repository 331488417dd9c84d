"""The shapes of the models that are timed, and the training text."""

from pathlib import Path

from pipeline.config import settings
from pipeline.config.catalogue import catalogue
from pipeline.data.corpora.splits import Document
from pipeline.data.io.downloads import fetch
from pipeline.data.text import read_text
from pipeline.data.tokenizers.tokenizer import Tokenizer, train_tokenizer
from pipeline.data.tokens import write_tokens
from pipeline.doctor.shapes import Shape

BASE = Shape(layers=12, width=768, heads=12, dropout=0.1, length=512, vocabulary=32000)  # the papers' size, for a GPU

# Every family is timed at these shapes. A benchmark's name is the family followed by the suffix.
SHAPES_BY_SUFFIX = {
    "": Shape(),
    "-dropout": Shape(dropout=0.1),
    "-narrow": Shape(layers=2, width=64, length=32, vocabulary=1024, batch=32),  # about the size of `quick`
    "-wide": Shape(layers=6, width=512, heads=8),
    "-base": BASE,
}

# These shapes belong to one family, and replace any of the same name above.
SHAPES_BY_NAME = {
    "txl-base": BASE._replace(layers=16, width=410, heads=10, inner=2100, length=150, batch=60),
    "gpt2-base": BASE._replace(length=1024, vocabulary=50257),
    "gpt2-fused-gelu": Shape(peer_gelu="gelu_pytorch_tanh"),  # the peer computes GELU in one kernel
}


def prepare_corpus(scratch: Path, vocabulary: int) -> Path:
    """Return a folder with a `tokenizer` and `tokens` for the State of the Union addresses. It is built only once."""
    folder = scratch / f"vocabulary-{vocabulary}"
    if folder.exists():
        return folder
    texts = [read_text(file.path) for file in fetch(catalogue().sources["sotu"]).values()]
    for name in ("tokenizer", "tokens"):
        (folder / name).mkdir(parents=True)
    train_tokenizer(texts, settings.TokenizerConfig(vocabulary=vocabulary), folder / "tokenizer")
    for split, split_texts in (("train", texts[-40:]), ("valid", texts[:20])):
        documents = (Document("", text) for text in split_texts)
        write_tokens(documents, Tokenizer(folder / "tokenizer"), folder / "tokens", split)
    return folder
