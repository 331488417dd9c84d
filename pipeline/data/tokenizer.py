"""A study's tokenizer, of any kind, as a folder."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pipeline.common.files import read_json, write_json
from pipeline.config import settings
from pipeline.data.pieces import Pieces, train_pieces
from pipeline.data.text import SENTENCE_END
from pipeline.data.vocabularies import Bytes, Symbols, count_symbols

OPENS_WORD = re.compile(r"\s|\W$")


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        config = settings.Tokenizer.model_validate(read_json(folder / "tokenizer.json"))
        self.lossless = config.kind in ("bpe", "byte") and config.normalise == "none"
        self.vocabulary: Pieces | Symbols | Bytes
        if config.kind == "bpe":
            self.vocabulary = Pieces((folder / "pieces.model").read_bytes(), self.lossless)
        elif config.kind == "byte":
            self.vocabulary = Bytes()
        else:
            self.vocabulary = Symbols(read_json(folder / "symbols.json"), config.kind)
        self.size: int = self.vocabulary.size
        self.end_of_text: int = self.vocabulary.end_of_text

    def encode(self, text: str) -> list[int]:
        return self.vocabulary.encode(text)

    def encode_words(self, text: str) -> list[int]:
        """A phrase as it would be cut in running text: after one space."""
        return self.encode(f" {text.strip()}") if text.strip() else []

    def locate(self, text: str) -> tuple[list[int], np.ndarray]:
        """The tokens of a text read after one space, and the characters [start, end) that each was made from.

        Tokens that share a character, as its bytes do, each stand for all of it.
        """
        ids, spans = self.vocabulary.locate(f" {text}")
        for n in reversed(range(len(spans) - 1)):
            if spans[n][0] == spans[n][1]:
                spans[n] = spans[n + 1]
        return ids, (np.array(spans, int).reshape(-1, 2) - 1).clip(0)

    def marks(self) -> np.ndarray:
        """[2, size]: does each token open a word, and can it end a sentence? A lone sign counts as a word."""
        texts = self.vocabulary.spellings()
        whole = isinstance(self.vocabulary, Symbols) and self.vocabulary.kind == "word"
        marks = np.array([(whole or bool(OPENS_WORD.match(t)), bool(SENTENCE_END.search(t))) for t in texts]).T
        marks[:, self.end_of_text] = True
        return marks

    def decode(self, ids: list[int]) -> str:
        return self.vocabulary.decode(ids)

    def unknown(self, text: str) -> int:
        """How many of the text's tokens the vocabulary lacks."""
        return self.vocabulary.unknown(text) if isinstance(self.vocabulary, Symbols) else 0


def train_tokenizer(texts: Iterable[str], config: settings.Tokenizer, folder: Path, share: float = 1) -> None:
    """BPE learns from an evenly spread `share` of the lines. Words and characters are counted in all of them."""
    if config.kind == "bpe":
        (folder / "pieces.model").write_bytes(train_pieces(texts, config, share))
    elif config.kind != "byte":
        write_json(folder / "symbols.json", count_symbols(texts, config))
    write_json(folder / "tokenizer.json", config.model_dump())
