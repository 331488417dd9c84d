"""A corpus as three sets of whole documents: `train` to pretrain on, `valid` and `test` held out."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random

from pipeline.common.errors import UserError
from pipeline.common.files import write_record
from pipeline.common.hashing import derive_seed, digest
from pipeline.data.benchmarks import BENCHMARKS
from pipeline.data.text import join_words, read_text, sentences

SPLITS = ("train", "valid", "test")


@dataclass(frozen=True)
class Document:
    name: str
    text: str
    continues: bool = False  # the one before it, with no end-of-text token between them


def split_corpus(files: dict[str, Path], held_out: float, folder: Path) -> None:
    """Deal the documents out in the order of their names' digests. Copies of one text are kept once."""
    unique: dict[str, str] = {}
    for name, path in files.items():
        if words := read_text(path).split():
            unique.setdefault(digest(" ".join(words)), name)
    dealt = deal(sorted(unique.values(), key=digest), held_out)
    write_corpus(((split, Document(name, read_text(files[name]))) for split, name in dealt), folder)


def deal(names: list[str], held_out: float) -> Iterator[tuple[str, str]]:
    """Each document's split and name."""
    n = max(1, round(held_out * len(names)))
    if len(names) <= 2 * n:
        raise UserError(
            f"The corpus has {len(names)} different documents, and corpus.held_out takes {n} each for "
            "validation and test, which leaves none to train on. Add documents or lower corpus.held_out."
        )
    dealt = zip(SPLITS, (names[2 * n :], names[n : 2 * n], names[:n]), strict=True)
    return ((split, name) for split, members in dealt for name in members)


def read_benchmark(files: dict[str, Path], reader: str, folder: Path) -> None:
    counts: Counter[str] = Counter()
    write_corpus(_running(BENCHMARKS[reader](files), counts, joined=reader != "web-pages"), folder)
    if empty := [split for split in SPLITS if not counts[split]]:
        raise UserError(f"{', '.join(map(str, files.values()))}: there is no {empty[0]} text. Use a whole copy.")


def shuffle_sentences(folder: Path) -> None:
    """Within each split, as One Billion Word is: a sentence a line, in as many parts as there were documents."""
    texts: list[tuple[str, str]] = []
    for split in SPLITS:
        each = [[join_words(words) + "\n" for words in sentences(doc.text)] for doc in documents(folder, split)]
        lines = [line for document in each for line in document]
        Random(derive_seed("sentences", split)).shuffle(lines)
        texts += [(split, "".join(lines[n :: len(each)])) for n in range(len(each))]
    write_corpus(_running(texts, Counter()), folder)


def _running(
    texts: Iterable[tuple[str, str]], counts: Counter[str], joined: bool = True
) -> Iterator[tuple[str, Document]]:
    for split, text in texts:
        yield split, Document(f"{split} {counts[split]}", text, continues=joined and counts[split] > 0)
        counts[split] += 1


def write_corpus(corpus: Iterable[tuple[str, Document]], folder: Path) -> None:
    with ExitStack() as stack:
        files = {
            s: stack.enter_context((folder / f"{s}.jsonl").open("w", encoding="utf-8", newline="\n")) for s in SPLITS
        }
        for split, document in corpus:
            print(json.dumps(asdict(document), ensure_ascii=False), file=files[split])
    write_record(folder / "about.json", {})


def documents(folder: Path, split: str) -> Iterator[Document]:
    with (folder / f"{split}.jsonl").open(encoding="utf-8", newline="\n") as file:
        for line in file:
            yield Document(**json.loads(line))
