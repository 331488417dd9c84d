"""Decode a user's file, in the encoding that the settings state or that its bytes suggest."""

import codecs
import io
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, TextIO

from pipeline.common.errors import UserError
from pipeline.data.io.archives import UnpackedFile
from pipeline.data.user.notes import Notes

MAX_RECORD_CHARACTERS = 2**25
BLOCK_BYTES = 2**12
SAMPLE_BYTES = 2**20
BYTE_ORDER_MARK = "\ufeff"
# chardet may choose only from these. Its rarer code pages win by chance on short files, and plain ASCII can pass for
# its 7-bit encodings that have no escape character, such as UTF-7.
CANDIDATE_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp874", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258"),
    *("cp932", "cp949", "gb18030", "big5hkscs", "euc_jis_2004", "iso2022_jp_2", "iso2022_kr"),
    *("iso8859-2", "iso8859-5", "iso8859-7", "koi8-r", "koi8-u", "mac-roman", "cp850", "cp866"),
]


def normalise_text(text: str) -> str:
    """Return the text in Unicode NFC, with a newline at the end of each line in place of CRLF or CR."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


@contextmanager
def open_text(file: UnpackedFile, stated: str, notes: Notes, newline: str | None = None) -> Iterator[TextIO]:
    """Open the file after any byte-order mark, in the stated encoding or else in the one that chardet infers."""
    encoding = stated or _infer_encoding(file, notes)
    file.stream.seek(0)
    try:
        text = io.TextIOWrapper(file.stream, encoding, newline=newline)
    except LookupError:
        raise UserError(f"`encoding` is '{stated}', which is none. Try cp1252, cp949 or utf-16-le.") from None
    notes.encodings.add(codecs.lookup(encoding).name)
    try:
        rewind(text)
        yield text
    except UnicodeError:
        raise UserError(
            f"{file.name}, line {_first_undecodable_line(text)}: this is not {encoding} text. Mend the line, save "
            "the file as UTF-8, or set `encoding` to the one that it has."
        ) from None
    finally:
        with suppress(ValueError):  # The underlying file may already be closed.
            text.detach()


def rewind(text: TextIO) -> None:
    """Go to the first character. Codecs such as utf-8 and utf-16-le leave a byte-order mark in the text."""
    text.seek(0)
    if text.read(1) != BYTE_ORDER_MARK:
        text.seek(0)


def _infer_encoding(file: UnpackedFile, notes: Notes) -> str:
    import chardet

    sample = _sample(file.stream)
    detected = chardet.detect(
        sample, max_bytes=len(sample) + 1, include_encodings=CANDIDATE_ENCODINGS, compat_names=False
    )
    encoding = detected["encoding"]
    if encoding is None or encoding == "ascii":  # chardet gives None for ASCII with some control characters.
        encoding = "utf-8"
    if b"\0" in sample and not encoding.startswith(("utf-16", "utf-32")):
        raise UserError(
            f"{file.name} holds NUL characters, so it is not text. If it is UTF-16, set `encoding: utf-16-le` or save "
            "it as UTF-8."
        )
    if not encoding.startswith("utf"):
        _refuse_damaged_utf8(file, sample)
        notes.add(f"files read as {encoding} (if that is wrong, set `encoding`)")
    return encoding


def _sample(stream: IO[bytes]) -> bytes:
    """Return a sample that starts at the first block that is not plain ASCII. A corpus may not fit in memory."""
    stream.seek(0)
    for block in iter(lambda: stream.read(BLOCK_BYTES), b""):
        if not block.isascii() or b"\0" in block or b"\x1b" in block:  # UTF-16 has NUL, and ISO 2022 has ESC.
            return block + stream.read(SAMPLE_BYTES)
    return b""


def _refuse_damaged_utf8(file: UnpackedFile, sample: bytes) -> None:
    """Refuse a file in which at least a quarter of the non-ASCII words are valid UTF-8.

    One stray byte makes chardet name a code page, in which the rest of a UTF-8 file would be garbled.
    """
    words = {word.decode(errors="replace") for word in sample.split() if not word.isascii()}
    valid_words = [word for word in words if _is_mostly_decoded(word)]
    if words and len(valid_words) >= len(words) / 4:
        text = io.TextIOWrapper(file.stream, "utf-8")
        line = _first_undecodable_line(text)
        text.detach()
        raise UserError(
            f"{file.name}, line {line}: this is not UTF-8, but other text in the file is. Mend it, and save the file "
            "as UTF-8; or if all of it has another encoding, set `encoding`."
        )


def _is_mostly_decoded(word: str) -> bool:
    """Allow a few replacement characters. Chinese has no spaces, so there a "word" is a whole paragraph."""
    non_ascii = sum(not character.isascii() for character in word)
    return 10 * word.count("\ufffd") < non_ascii


def _first_undecodable_line(text: io.TextIOWrapper) -> int:
    text.seek(0)
    text.reconfigure(errors="replace")
    with suppress(UnicodeError):  # The utf-16 codec reads nothing without a byte-order mark.
        for number, line in enumerate(text, 1):
            if "\ufffd" in line:
                return number
    return 1
