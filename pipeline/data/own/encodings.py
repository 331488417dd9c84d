"""From a user's bytes to text."""

import codecs
import io
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO, TextIO

from pipeline.common.errors import UserError, require
from pipeline.data.packed import Saved

Notes = Counter[str]  # what was passed over or had to be inferred, and how often
MOST_CHARACTERS = 2**25  # of one record
MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF32_BE: "utf-32", codecs.BOM_UTF8: "utf-8-sig"}
MARKS |= {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
# Other code pages, read as Windows-1252, give rare letters, long runs of accents, or signs inside words.
NOT_WESTERN = re.compile("[a-z][À-ÖØ-ÞŒ]|[šžŠŽŸðþýÐÞÝ¤¦¨¬¯¸ƒˆ˜]|[À-ÿ]{4}|[A-Za-z][¡-¬®-³µ-¿×÷][A-Za-z]")  # noqa: RUF001


def say(name: str, notes: Notes) -> None:
    for note, count in (+notes).items():
        print(f"{name}: {note}: {count:,}", file=sys.stderr)


def clean(text: str) -> str:
    """Composed, with bare line ends."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


@contextmanager
def open_text(saved: Saved, stated: str, notes: Notes, newline: str | None = None) -> Iterator[TextIO]:
    encoding = _encoding(saved, stated, notes)
    saved.file.seek(0)
    text = io.TextIOWrapper(saved.file, encoding, newline=newline)
    try:
        yield text
    except UnicodeError:
        raise UserError(f"{saved.name} is not {encoding} throughout. Check `encoding`, or save it as UTF-8.") from None
    finally:
        with suppress(ValueError):  # its file may have been closed first
            text.detach()


def _encoding(saved: Saved, stated: str, notes: Notes) -> str:
    saved.file.seek(0)
    start = saved.file.read(4)
    if marked := next((name for mark, name in MARKS.items() if start.startswith(mark)), ""):
        return marked
    try:
        "".encode(stated or "utf-8")
    except LookupError:
        raise UserError(f"`encoding` is '{stated}', which is none. Try cp1252, cp949 or utf-16-le.") from None
    if stated and codecs.lookup(stated).name.startswith(("utf-16", "utf-32", "iso2022")):  # these may pass for UTF-8
        return stated
    fault = _fault(saved.file)
    if not fault or stated:
        return stated if fault else "utf-8"
    problem = "holds NUL characters, so it is not text. If it is UTF-16, set `encoding: utf-16-le` or save it as UTF-8."
    require(fault != "NUL", saved.name, problem)
    saved.file.seek(0)
    lines = enumerate(iter(lambda: saved.file.readline(MOST_CHARACTERS), b""), 1)
    sample = dict(islice(((n, line) for n, line in lines if not line.isascii()), 2000))
    bad = [n for n, line in sample.items() if line.decode(errors="ignore").encode() != line]
    where = saved.name + (f", line {bad[0]}" if bad else "")
    if len(bad) < 0.9 * len(sample) or re.search("[가-힣]{4}", b"".join(sample.values()).decode(errors="ignore")):
        raise UserError(f"{where}: this is not UTF-8, but other text in the file is. Mend it, and save it as UTF-8.")
    likely = [name for name in ("cp1252", "cp949") if _plausible(b"".join(sample.values()), name)]
    if len(likely) != 1:
        raise UserError(
            f"{where}: this is not UTF-8, and its encoding cannot be told. Save the file as UTF-8, or set `encoding`, "
            "such as cp1252 (Western), cp949 (Korean), cp1251, gbk or shift_jis."
        )
    notes[f"files read as {likely[0]} (if that is wrong, set `encoding`)"] += 1
    return likely[0]


def _fault(file: IO[bytes]) -> str:
    """Why this is no UTF-8 text."""
    file.seek(0)
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        while chunk := file.read(2**20):
            if b"\0" in chunk:
                return "NUL"
            decoder.decode(chunk)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return "bytes"
    return ""


def _plausible(data: bytes, encoding: str) -> bool:
    """General detectors rank these two level with Chinese and Central European pages, so each is tested by itself."""
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        return False
    if encoding == "cp1252":
        return not NOT_WESTERN.search(text) and len(re.findall("[^\0-\x7f]", text)) < len(re.findall("[ -~]", text))
    letters = [sign for sign in text if sign.isalpha() and not sign.isascii()]
    common = [sign for sign in letters if re.match("[가-힣ㄱ-ㅣ]", sign) and len(sign.encode("euc_kr", "ignore")) == 2]
    return len(common) >= max(2, 0.9 * len(letters))
