"""Decoding text, and cutting it into sentences."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.data.packed import BROKEN, Allowance, open_bytes, tar_members

SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f\u0964\u061f\u06d4][\"'\u201d\u2019)\]\u300d\u300f]*$")
UNSPACED, WIDE_MARKS = "\u3041-\u30ff\u3400-\u9fff", "\u3001-\u303f\uff01-\uff0f\uff1a-\uff1f"
WORD = re.compile(rf"[{UNSPACED}][{WIDE_MARKS}]*|[^\s{UNSPACED}]+")
NEEDLESS_SPACE = re.compile(rf"(?<=[{UNSPACED}{WIDE_MARKS}]) | (?=[{UNSPACED}])")
ABBREVIATION = re.compile(r"\W*(Mr|Mrs|Ms|Messrs|Dr|St|No|Gen|Col|Capt|(\w\.)*[A-HJ-Z])\.$")


def encoding_of(data: bytes) -> str:
    return "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def decode(data: bytes, name: object) -> str:
    """UTF-8, or UTF-16 with its byte-order mark; every line then ends in a bare newline."""
    try:
        return re.sub(r"\r\n?", "\n", data.decode(encoding_of(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def read_text(path: Path) -> str:
    with open_bytes(path) as file:
        return decode(file.read(), path)


def archive_texts(path: Path, wanted: Callable[[str], object]) -> Iterator[tuple[str, str]]:
    """The name and text of each wanted file of a tar archive. Nothing is unpacked to disk."""
    with open_bytes(path) as file:
        for name, content in tar_members(file, path, Allowance(path)):
            if wanted(name):
                try:
                    yield name, decode(content.read(), f"{path}: {name}")
                except BROKEN:
                    raise UserError(f"{path} is not a whole tar archive. Replace it with a whole copy.") from None


def split_words(text: str) -> list[str]:
    """Chinese and Japanese have no spaces, so each of their characters counts as a word."""
    return text.split() if text.isascii() else WORD.findall(text)


def join_words(words: Iterable[str]) -> str:
    return NEEDLESS_SPACE.sub("", " ".join(words))


def sentences(text: str) -> list[list[str]]:
    """Each sentence as its words. Line breaks count as spaces, since many books are hard-wrapped."""
    words = split_words(text)
    found, start = [], 0
    for end, (word, following) in enumerate(zip(words, [*words[1:], ""], strict=False), 1):
        closes = SENTENCE_END.search(word) and not following[:1].islower() and not ABBREVIATION.match(word)
        if closes or end == len(words):
            found.append(words[start:end])
            start = end
    return found
