"""Decode the text of published files, and split a text into words and sentences."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.data.io.archives import DAMAGED_FILE_ERRORS, UnpackBudget, open_bytes, tar_members

# A final mark of Latin, Chinese, Japanese, Devanagari or Arabic script, and any closing quotes or brackets after it.
SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f\u0964\u061f\u06d4][\"'\u201d\u2019)\]\u300d\u300f]*$")
CJK_LETTERS = "\u3041-\u30ff\u3400-\u9fff"  # Kana and Chinese characters, which are written without spaces.
CJK_PUNCTUATION = "\u3001-\u303f\uff01-\uff0f\uff1a-\uff1f"
WORD = re.compile(rf"[{CJK_LETTERS}][{CJK_PUNCTUATION}]*|[^\s{CJK_LETTERS}]+")
SPACE_BESIDE_CJK = re.compile(rf"(?<=[{CJK_LETTERS}{CJK_PUNCTUATION}]) | (?=[{CJK_LETTERS}])")
# A title or an initial. "I." is left out, because it usually does end a sentence.
ABBREVIATION = re.compile(r"\W*(Mr|Mrs|Ms|Messrs|Dr|St|No|Gen|Col|Capt|(\w\.)*[A-HJ-Z])\.$")


def decode(data: bytes, name: str) -> str:
    """Decode UTF-8, or UTF-16 that has a byte-order mark, and turn CRLF and CR into newlines."""
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        return re.sub(r"\r\n?", "\n", data.decode(encoding))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def read_text(path: Path) -> str:
    """Read the whole text of a file that may be compressed."""
    with open_bytes(path) as file:
        return decode(file.read(), str(path))


def archive_texts(path: Path, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    """Yield the name and text of each wanted file in a tar archive. Nothing is unpacked to disk."""
    with open_bytes(path) as file:
        for name, member in tar_members(file, path, UnpackBudget(path)):
            if is_wanted(name):
                try:
                    yield name, decode(member.read(), f"{path}: {name}")
                except DAMAGED_FILE_ERRORS:
                    raise UserError(f"{path} is not a whole tar archive. Replace it with a whole copy.") from None


def split_words(text: str) -> list[str]:
    """Split a text at white space. Chinese and Japanese have no spaces, so each of their characters is a word."""
    return text.split() if text.isascii() else WORD.findall(text)


def join_words(words: Iterable[str]) -> str:
    """Join words with spaces, except beside Chinese and Japanese characters."""
    return SPACE_BESIDE_CJK.sub("", " ".join(words))


def sentences(text: str) -> list[list[str]]:
    """Return each sentence as a list of words. Line breaks count as spaces, because many books are hard-wrapped."""
    words = split_words(text)
    result = []
    start = 0
    for end, word in enumerate(words, 1):
        if end == len(words) or (
            SENTENCE_END.search(word) and not words[end][0].islower() and not ABBREVIATION.match(word)
        ):
            result.append(words[start:end])
            start = end
    return result
