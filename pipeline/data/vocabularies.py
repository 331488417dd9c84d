"""Vocabularies of words, characters or bytes. In each, the end of a line also stands for the end of a text."""

import re
from collections import Counter
from collections.abc import Iterable

from pipeline.config import settings

UNKNOWN, LINE_END = "<unk>", "\n"
WORD = re.compile(r"\n|\S+")


def symbols_of(text: str, kind: str) -> list[str]:
    return WORD.findall(text) if kind == "word" else list(text)


def count_symbols(texts: Iterable[str], config: settings.Tokenizer) -> list[str]:
    """By falling frequency, as the adaptive softmax needs them. All that is left out counts for <unk>."""
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(symbols_of(text, config.kind))
    special = Counter({symbol: counts.pop(symbol, 0) for symbol in (UNKNOWN, LINE_END)})
    limit = config.vocabulary and config.vocabulary - len(special)
    kept = {symbol: count for symbol, count in counts.most_common(limit) if count >= config.min_count}
    special[UNKNOWN] += counts.total() - sum(kept.values())
    return [symbol for symbol, _ in Counter(kept | special).most_common()]


class Symbols:
    """Words between white space with one token for each line's end (`<eos>` in the papers), or characters."""

    def __init__(self, symbols: list[str], kind: str) -> None:
        self.symbols, self.kind = symbols, kind
        self.ids = {symbol: n for n, symbol in enumerate(symbols)}
        self.size, self.end_of_text = len(symbols), self.ids[LINE_END]

    def encode(self, text: str) -> list[int]:
        unknown = self.ids[UNKNOWN]
        return [self.ids.get(symbol, unknown) for symbol in symbols_of(text, self.kind)]

    def locate(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        pattern = WORD if self.kind == "word" else "(?s)."
        return self.encode(text), [match.span() for match in re.finditer(pattern, text)]

    def spellings(self) -> list[str]:
        return self.symbols

    def decode(self, ids: list[int]) -> str:
        return (" " if self.kind == "word" else "").join(self.symbols[n] for n in ids)

    def unknown(self, text: str) -> int:
        return sum(symbol not in self.ids for symbol in symbols_of(text, self.kind))


class Bytes:
    size, end_of_text = 256, ord(LINE_END)

    def encode(self, text: str) -> list[int]:
        return list(text.encode())

    def locate(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        return self.encode(text), [(n, n + 1) for n, character in enumerate(text) for _ in character.encode()]

    def spellings(self) -> list[str]:
        return [bytes([n]).decode("ascii", "ignore") for n in range(self.size)]

    def decode(self, ids: list[int]) -> str:
        return bytes(ids).decode(errors="replace")
