"""A user's file of text, read as a stream: one document, or in JSON Lines one on each line."""

import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from pipeline.common.errors import UserError, require
from pipeline.data.sources import open_bytes
from pipeline.data.text import encoding_of

PART = 2**20  # characters
LAST_WORD = re.compile(r"(?<!\S)\S*\Z")


def read_documents(path: Path) -> Iterator[Iterable[str]]:
    """Each document as parts that end between words. Use one up before taking the next."""
    require(path.is_file(), str(path), "is not a file.")
    with open_bytes(path) as file:
        encoding = encoding_of(file.read(2))
        file.seek(0)
        text = io.TextIOWrapper(file, encoding)  # type: ignore[type-var]
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        problem = "is unclear. Name it .jsonl if it has a document on each line, or .txt to read it as it is."
        require(suffix != ".json", str(path), problem)
        if suffix in (".jsonl", ".ndjson"):
            lines = _guarded(text, path)
            yield from ([_text_of(line, f"{path}, line {n}")] for n, line in enumerate(lines, 1) if line.strip())
        else:
            yield _guarded(_parts(text), path)


def _guarded(parts: Iterable[str], path: Path) -> Iterator[str]:
    try:
        for part in parts:
            require("\0" not in part, str(path), "holds NUL characters, so it is not text. Save it as UTF-8.")
            yield part
    except UnicodeError:
        with open_bytes(path) as file:
            line = next((n for n, raw in enumerate(file, 1) if raw.decode(errors="ignore").encode() != raw), 1)
        raise UserError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} cannot be read ({error}). Replace it with a whole copy.") from None


def _parts(text: TextIO) -> Iterator[str]:
    rest = ""
    while part := text.read(PART):
        part = rest + part
        cut = next(LAST_WORD.finditer(part)).start()
        yield part[:cut]
        rest = part[cut:]
    yield rest


def _text_of(line: str, where: str) -> str:
    try:
        text = json.loads(line)["text"]
        text.encode()  # it may be no string, or hold half of a surrogate pair
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise UserError(f'{where}: expected a JSON object such as {{"text": "A document."}}.') from None
    return text
