"""A corpus of Python source code, with a document for each handwritten module of some wheels."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pipeline.common.errors import UserError
from pipeline.common.hashing import digest
from pipeline.data.corpora.splits import Document, assign_splits, write_corpus
from pipeline.data.overlap import build_ngram_filter, overlap
from pipeline.data.text import decode

# These folders hold tests, other projects' code, or files that a tool has written.
LEFT_OUT_FOLDERS = re.compile(r"tests?|testing|test_\w+|benchmarks?|_?vendor(ed)?|externals?|migrations|locale|_antlr")
TEST_FILE = re.compile(r"(.*_)?tests?(_.*)?|conftest|testing|testutils?")
GENERATED_NOTICE = re.compile(
    r"(auto-?|automatically |(file|module|code) (is|was) )generated|do not edit", re.IGNORECASE
)
NOTICE_CHARACTERS = 1000  # A notice counts only this near to the start of a file.
LEAST_CHARACTERS = 2000
LEAST_LETTERS = 0.4  # A smaller share of letters among the characters that are not spaces marks a table of data.
MOST_OVERLAP = 0.1  # A held-out module is dropped if a larger share of its 8-grams is in the training text.


def write_source_code_corpus(wheels: dict[str, Path], held_out: float, folder: Path) -> None:
    """Split the modules in the order of their names' digests. Copies are kept once, and near copies not held out."""
    by_content: dict[str, Document] = {}
    for path in wheels.values():
        for module in handwritten_modules(path):
            by_content.setdefault(digest(module.text.split()), module)
    modules = {module.name: module for module in by_content.values()}
    corpus = [(split, modules[name]) for split, name in assign_splits(sorted(modules, key=digest), held_out)]
    training_ngrams = build_ngram_filter(lambda: ([module.text] for split, module in corpus if split == "train"))

    def is_near_copy(module: Document) -> bool:
        shared = overlap(training_ngrams, [[module.text]])
        return shared.found > MOST_OVERLAP * shared.ngrams

    write_corpus(((split, module) for split, module in corpus if split == "train" or not is_near_copy(module)), folder)


def handwritten_modules(wheel: Path) -> Iterator[Document]:
    """The wheel is only read. Nothing of it is installed or run."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            for name in sorted(filter(_is_library_code, archive.namelist())):
                text = decode(archive.read(name), f"{wheel}: {name}")
                if _is_handwritten(text):
                    yield Document(name, text)
    except zipfile.BadZipFile:
        raise UserError(f"{wheel} is not a whole wheel. Replace it with a whole copy.") from None


def _is_library_code(name: str) -> bool:
    path = PurePosixPath(name)
    is_left_out = any(map(LEFT_OUT_FOLDERS.fullmatch, path.parent.parts)) or TEST_FILE.fullmatch(path.stem)
    return path.suffix == ".py" and not is_left_out


def _is_handwritten(text: str) -> bool:
    if len(text) < LEAST_CHARACTERS or GENERATED_NOTICE.search(text, 0, NOTICE_CHARACTERS):
        return False
    characters = "".join(text.split())
    return sum(map(str.isalpha, characters)) >= LEAST_LETTERS * len(characters)
