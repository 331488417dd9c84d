"""Vocabularies of words, characters or bytes. In each, the end of a line also stands for the end of a text."""

import re
from collections import Counter
from collections.abc import Iterable

from pipeline.config.settings import TokenizerConfig

UNKNOWN = "<unk>"
LINE_END = "\n"
WORD = re.compile(r"\n|\S+")


def _split_symbols(text: str, kind: str) -> list[str]:
    return WORD.findall(text) if kind == "word" else list(text)


def rank_symbols(texts: Iterable[str], config: TokenizerConfig) -> list[str]:
    """Return the vocabulary's words or characters, most frequent first, which the adaptive softmax relies on.

    The symbols that are left out count towards the frequency of <unk>.
    """
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(_split_symbols(text, config.kind))
    special_counts = {symbol: counts.pop(symbol, 0) for symbol in (UNKNOWN, LINE_END)}
    limit = config.vocabulary - len(special_counts) if config.vocabulary else None
    kept_counts = {symbol: count for symbol, count in counts.most_common(limit) if count >= config.min_count}
    special_counts[UNKNOWN] += counts.total() - sum(kept_counts.values())
    return [symbol for symbol, _ in Counter(kept_counts | special_counts).most_common()]


class Symbols:
    """A vocabulary of characters, or of words between white space. A newline is a token, `<eos>` in the papers."""

    def __init__(self, symbols: list[str], kind: str) -> None:
        self.symbols = symbols
        self.kind = kind
        self.ids = {symbol: token for token, symbol in enumerate(symbols)}
        self.size = len(symbols)
        self.end_of_text = self.ids[LINE_END]

    def encode(self, text: str) -> list[int]:
        unknown = self.ids[UNKNOWN]
        return [self.ids.get(symbol, unknown) for symbol in _split_symbols(text, self.kind)]

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        pattern = WORD if self.kind == "word" else "(?s)."
        return self.encode(text), [match.span() for match in re.finditer(pattern, text)]

    def token_texts(self) -> list[str]:
        return self.symbols

    def decode(self, ids: list[int]) -> str:
        separator = " " if self.kind == "word" else ""
        return separator.join(self.symbols[token] for token in ids)

    def count_unknown(self, text: str) -> int:
        return sum(symbol not in self.ids for symbol in _split_symbols(text, self.kind))


class Bytes:
    """A vocabulary in which each byte of UTF-8 is a token."""

    size = 256
    end_of_text = ord(LINE_END)

    def encode(self, text: str) -> list[int]:
        return list(text.encode())

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        spans = [(position, position + 1) for position, character in enumerate(text) for _ in character.encode()]
        return self.encode(text), spans

    def token_texts(self) -> list[str]:
        return [bytes([byte]).decode("ascii", "ignore") for byte in range(self.size)]

    def decode(self, ids: list[int]) -> str:
        return bytes(ids).decode(errors="replace")
