"""A study's tokenizer, of any kind, as a folder."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pipeline.common.files import read_json, write_json, write_record, write_text
from pipeline.config import settings
from pipeline.data.merges import Merges, train_merges
from pipeline.data.pieces import PIECES, Pieces, sample_lines, train_pieces
from pipeline.data.text import SENTENCE_END
from pipeline.data.vocabularies import WORD, Bytes, Symbols, count_symbols

OPENS_WORD = re.compile(r"\s|\W$")


def _open(folder: Path) -> Pieces | Merges | Symbols | Bytes:
    if (folder / "released.json").exists():
        about = read_json(folder / "released.json")
        return Merges((folder / "merges.json").read_text(encoding="utf-8"), about["end_of_text"], about["size"])
    config = settings.Tokenizer.model_validate(read_json(folder / "tokenizer.json"), extra="ignore")
    if config.kind == "bpe":
        return Pieces((folder / "pieces.model").read_bytes(), lossless=config.normalise == "none")
    if config.kind == "byte-bpe":
        return Merges((folder / "merges.json").read_text(encoding="utf-8"))
    return Bytes() if config.kind == "byte" else Symbols(read_json(folder / "symbols.json"), config.kind)


class Tokenizer:
    def __init__(self, source: Path | Merges) -> None:
        self.vocabulary = _open(source) if isinstance(source, Path) else source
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
        return self.vocabulary.unknown(text) if isinstance(self.vocabulary, Symbols | Merges) else 0

    def simplifies(self, text: str) -> bool:
        """Whether the tokens spell other words or lines than the text's."""
        return WORD.findall(self.decode(self.encode(text))) != WORD.findall(text)


def save_released(vocabulary: Merges, folder: Path) -> None:
    write_text(folder / "merges.json", vocabulary.tokenizer.to_str())
    write_record(folder / "released.json", {"end_of_text": vocabulary.end_of_text, "size": vocabulary.size})


def train_tokenizer(texts: Iterable[str], config: settings.Tokenizer, folder: Path, share: float = 1) -> None:
    """BPE learns from an evenly spread `share` of the lines. Words and characters are counted in all of them."""
    if config.kind == "bpe":
        (folder / "pieces.model").write_bytes(train_pieces(texts, config, share))
    elif config.kind == "byte-bpe":
        lines = (f"{line}\n" for line in sample_lines(texts, share))
        write_text(folder / "merges.json", train_merges(lines, config.vocabulary or PIECES))
    elif config.kind != "byte":
        write_json(folder / "symbols.json", count_symbols(texts, config))
    write_record(folder / "tokenizer.json", config.model_dump())
