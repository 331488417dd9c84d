"""A user's corpus, dealt into splits by the documents' own text: so the form that it was saved in changes nothing."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from pipeline.common.errors import require
from pipeline.common.hashing import digest
from pipeline.config.settings import Corpus
from pipeline.data.corpus import Document, deal, write_corpus
from pipeline.data.own.documents import PART, Parts, cut, read_documents
from pipeline.data.own.encodings import Notes, clean

FEW, SECTIONS, SHORTEST = 20, 200, 1000  # fewer documents are cut into about so many sections, of so many characters
Places = dict[str, tuple[int, int]]  # by a document's digest: where its parts start in the spool, and how many they are


def cleaned(parts: Parts) -> Iterator[str]:
    """Composed, with bare line ends, and with no white space at either end."""
    waiting, started = "", False
    for part in map(clean, parts):
        if body := part.rstrip():
            yield waiting + body if started else body.lstrip()
            waiting, started = "", True
        waiting += part[len(body) :]


def own_documents(files: dict[Path, bool], corpus: Corpus, notes: Notes) -> Iterator[Parts]:
    return (cleaned(parts) for path, found in files.items() for parts in read_documents(path, corpus, notes, found))


def spool_documents(documents: Iterable[Parts], file: IO[bytes], notes: Notes) -> tuple[Places, int]:
    """Also the number of characters that are kept."""
    places: Places = {}
    total = 0
    for parts in documents:
        start, words, count, size = file.tell(), hashlib.sha256(), 0, 0
        for part in filter(None, cut(parts, PART)):
            file.write(json.dumps(part, ensure_ascii=False).encode() + b"\n")
            words.update("".join(part.split()).encode())
            count, size = count + 1, size + len(part)
        if not count or (name := words.hexdigest()[:20]) in places:
            notes["copies of a document left out" if count else "empty documents left out"] += 1
        else:
            places[name], total = (start, count), total + size
    return places, total


def spooled_parts(file: IO[bytes], start: int, count: int) -> Iterator[str]:
    file.seek(start)
    return (json.loads(file.readline()) for _ in range(count))


def split_own(files: dict[Path, bool], corpus: Corpus, folder: Path, notes: Notes) -> dict[str, Any]:
    """Returns what a report needs to know of it. Memory holds a line for each document, but none of the text."""
    with TemporaryFile(dir=folder) as whole, TemporaryFile(dir=folder) as sections:
        spool, (places, total) = whole, spool_documents(own_documents(files, corpus, notes), whole, notes)
        require(places, "corpus.files", f"holds no text, in {', '.join(map(str, list(files)[:3]))}.")
        documents = len(places)
        if documents < FEW:
            size = min(PART, max(SHORTEST, total // SECTIONS))
            parts = chain.from_iterable(cut(spooled_parts(whole, *place), size) for _, place in sorted(places.items()))
            spool, (places, _) = sections, spool_documents((cleaned([part]) for part in parts), sections, notes)
        write_corpus(
            (
                (split, Document(name, text, continues=n > 0))
                for split, name in deal(sorted(places), corpus.held_out)
                for n, text in enumerate(spooled_parts(spool, *places[name]))
            ),
            folder,
        )
    about = {"differs": False, "files": len(files), "digest": digest(sorted(places)), "documents": documents}
    return about | {"sections": len(places) * (documents < FEW), "notes": dict(+notes)}
