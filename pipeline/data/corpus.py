"""A corpus as three sets of whole documents: `train` to pretrain on, `valid` and `test` held out."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.common.hashing import digest
from pipeline.data.text import read_text

SPLITS = ("train", "valid", "test")


@dataclass(frozen=True)
class Document:
    name: str
    text: str


def split_corpus(files: dict[str, Path], held_out: float, folder: Path) -> None:
    """Deal the documents out in the order of their names' digests. Copies of one text are kept once."""
    unique: dict[str, str] = {}
    for name, path in files.items():
        if words := read_text(path).split():
            unique.setdefault(digest(" ".join(words)), name)
    names = sorted(unique.values(), key=digest)
    n = max(1, round(held_out * len(names)))
    if len(names) <= 2 * n:
        raise UserError(
            f"The corpus has {len(names)} different documents, and corpus.held_out takes {n} each for "
            "validation and test, which leaves none to train on. Add documents or lower corpus.held_out."
        )
    for split, members in zip(SPLITS, (names[2 * n :], names[n : 2 * n], names[:n]), strict=True):
        with (folder / f"{split}.jsonl").open("w", encoding="utf-8", newline="\n") as file:
            for name in members:
                document = Document(name, read_text(files[name]))
                print(json.dumps(asdict(document), ensure_ascii=False), file=file)


def documents(folder: Path, split: str) -> Iterator[Document]:
    with (folder / f"{split}.jsonl").open(encoding="utf-8", newline="\n") as file:
        for line in file:
            yield Document(**json.loads(line))
