"""Split a user's corpus into train, valid and test.

A document's split depends only on its text, so the form in which the corpus was saved changes nothing.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from pipeline.common.errors import require
from pipeline.common.hashing import digest
from pipeline.config.settings import CorpusConfig
from pipeline.data.corpora.splits import Document, assign_splits, write_corpus
from pipeline.data.user.documents import CHUNK_CHARACTERS, Chunks, corpus_documents, rechunk
from pipeline.data.user.encodings import normalise_text
from pipeline.data.user.notes import Notes

MIN_DOCUMENTS = 20  # A corpus of fewer documents is cut into sections, and those are held out instead.
TARGET_SECTIONS = 200
MIN_SECTION_CHARACTERS = 1000


class DocumentSpool:
    """Distinct documents in a temporary file, so that memory holds an index entry for each but none of the text.

    A document is named by a hash of its text without white space. Empty documents and copies are left out.
    """

    def __init__(self, file: IO[bytes], documents: Iterable[Chunks], notes: Notes) -> None:
        self.characters = 0
        self._file = file
        self._index: dict[str, tuple[int, int]] = {}  # Each document's offset in the file, and its number of chunks.
        for chunks in documents:
            self._add(chunks, notes)

    @property
    def names(self) -> list[str]:
        """The documents' names, in the order in which they were read."""
        return list(self._index)

    def chunks(self, name: str) -> Iterator[str]:
        """Yield one document's chunks. Consume them before reading another document."""
        offset, chunk_count = self._index[name]
        self._file.seek(offset)
        for _ in range(chunk_count):
            yield json.loads(self._file.readline())

    def _add(self, chunks: Chunks, notes: Notes) -> None:
        offset = self._file.tell()
        text_hash = hashlib.sha256()
        chunk_count = 0
        characters = 0
        for chunk in rechunk(_normalise_and_strip(chunks), CHUNK_CHARACTERS):
            if chunk:
                self._file.write(json.dumps(chunk, ensure_ascii=False).encode() + b"\n")
                text_hash.update("".join(chunk.split()).encode())
                chunk_count += 1
                characters += len(chunk)
        name = text_hash.hexdigest()[:20]
        if not chunk_count:
            notes.add("empty documents left out")
        elif name in self._index:
            notes.add("copies of a document left out")
        else:
            self._index[name] = (offset, chunk_count)
            self.characters += characters


def _normalise_and_strip(chunks: Chunks) -> Iterator[str]:
    """Normalise a document, and strip the white space at its two ends."""
    pending_space = ""  # White space is held back until more text follows it.
    started = False
    for chunk in map(normalise_text, chunks):
        text = chunk.rstrip()
        if text:
            yield pending_space + text if started else text.lstrip()
            pending_space = ""
            started = True
        pending_space += chunk[len(text) :]


def split_user_corpus(files: dict[Path, bool], corpus: CorpusConfig, folder: Path, notes: Notes) -> dict[str, Any]:
    """Write the corpus's splits to `folder`, and return its entry for sources.json."""
    with TemporaryFile(dir=folder) as document_file, TemporaryFile(dir=folder) as section_file:
        spool = DocumentSpool(document_file, corpus_documents(files, corpus, notes), notes)
        require(spool.names, "corpus.files", f"holds no text, in {', '.join(map(str, list(files)[:3]))}.")
        document_count = len(spool.names)
        section_count = 0
        if document_count < MIN_DOCUMENTS:
            spool = DocumentSpool(section_file, _sections(spool), notes)
            section_count = len(spool.names)
        write_corpus(_documents_with_splits(spool, corpus.held_out), folder)
    return {
        "differs": False,
        "files": len(files),
        "digest": digest(sorted(spool.names)),
        "documents": document_count,
        "sections": section_count,
        "notes": notes.counts(),
    }


def _sections(spool: DocumentSpool) -> Iterator[Chunks]:
    """Cut the documents into sections, each of which is then treated as a document."""
    size = min(CHUNK_CHARACTERS, max(MIN_SECTION_CHARACTERS, spool.characters // TARGET_SECTIONS))
    for name in sorted(spool.names):
        for section in rechunk(spool.chunks(name), size):
            yield [section]


def _documents_with_splits(spool: DocumentSpool, held_out: float) -> Iterator[tuple[str, Document]]:
    for split, name in assign_splits(sorted(spool.names), held_out):
        for index, text in enumerate(spool.chunks(name)):
            yield split, Document(name, text, continues=index > 0)
