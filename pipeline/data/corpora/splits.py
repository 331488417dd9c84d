"""Store a corpus as three sets of whole documents: `train` to pretrain on, and `valid` and `test` held out."""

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
from pipeline.data.corpora.benchmarks import BENCHMARK_READERS
from pipeline.data.text import join_words, read_text, sentences

SPLITS = ("train", "valid", "test")


@dataclass(frozen=True)
class Document:
    name: str
    text: str
    continues: bool = False  # Whether the text follows the previous document with no end-of-text token between them.


def write_corpus(corpus: Iterable[tuple[str, Document]], folder: Path) -> Counter[str]:
    """Write pairs of a split and a document to one JSON Lines file for each split. Return the splits' sizes."""
    counts: Counter[str] = Counter()
    with ExitStack() as stack:
        files = {}
        for split in SPLITS:
            files[split] = stack.enter_context((folder / f"{split}.jsonl").open("w", encoding="utf-8", newline="\n"))
        for split, document in corpus:
            print(json.dumps(asdict(document), ensure_ascii=False), file=files[split])
            counts[split] += 1
    write_record(folder / "about.json", {})
    return counts


def documents(folder: Path, split: str) -> Iterator[Document]:
    """Stream the documents of one split of a stored corpus."""
    with (folder / f"{split}.jsonl").open(encoding="utf-8", newline="\n") as file:
        for line in file:
            yield Document(**json.loads(line))


def assign_splits(names: list[str], held_out: float) -> Iterator[tuple[str, str]]:
    """Pair each document's name with a split. The first share `held_out` goes to `test`, and the next to `valid`."""
    count = max(1, round(held_out * len(names)))
    if len(names) <= 2 * count:
        raise UserError(
            f"The corpus has {len(names)} different documents, and corpus.held_out takes {count} each for "
            "validation and test, which leaves none to train on. Add documents or lower corpus.held_out."
        )
    names_by_split = {"train": names[2 * count :], "valid": names[count : 2 * count], "test": names[:count]}
    return ((split, name) for split, members in names_by_split.items() for name in members)


def split_corpus(files: dict[str, Path], held_out: float, folder: Path) -> None:
    """Write a corpus that has one document in each file. Copies of a text are kept once.

    The documents are assigned to splits in the order of their names' digests, which is the same on every machine.
    """
    name_by_content: dict[str, str] = {}
    for name, path in files.items():
        words = read_text(path).split()
        if words:
            name_by_content.setdefault(digest(" ".join(words)), name)
    assigned = assign_splits(sorted(name_by_content.values(), key=digest), held_out)
    write_corpus(((split, Document(name, read_text(files[name]))) for split, name in assigned), folder)


def write_benchmark_corpus(files: dict[str, Path], reader: str, folder: Path) -> None:
    """Write a corpus whose splits are decided by one of the benchmark readers."""
    texts = BENCHMARK_READERS[reader](files)
    counts = write_corpus(_numbered_documents(texts, running_text=reader != "web-pages"), folder)
    for split in SPLITS:
        if not counts[split]:
            raise UserError(f"{', '.join(map(str, files.values()))}: there is no {split} text. Use a whole copy.")


def shuffle_sentences(folder: Path) -> None:
    """Rewrite a stored corpus with the sentences of each split shuffled, one on each line, as in One Billion Word.

    Each split keeps its number of documents.
    """
    texts = []
    for split in SPLITS:
        lines = []
        document_count = 0
        for document in documents(folder, split):
            lines += [join_words(words) + "\n" for words in sentences(document.text)]
            document_count += 1
        Random(derive_seed("sentences", split)).shuffle(lines)
        texts += [(split, "".join(lines[index::document_count])) for index in range(document_count)]
    write_corpus(_numbered_documents(texts, running_text=True), folder)


def _numbered_documents(texts: Iterable[tuple[str, str]], running_text: bool) -> Iterator[tuple[str, Document]]:
    """Name each text by its split and position. In a running text, each document continues the previous one."""
    counts: Counter[str] = Counter()
    for split, text in texts:
        yield split, Document(f"{split} {counts[split]}", text, continues=running_text and counts[split] > 0)
        counts[split] += 1
