"""A study's tokenizer, of any kind, as a folder."""

from collections.abc import Iterable
from pathlib import Path

from pipeline.common.files import read_json, write_json
from pipeline.config import settings
from pipeline.data.pieces import Pieces, train_pieces
from pipeline.data.vocabularies import Bytes, Symbols, count_symbols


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
