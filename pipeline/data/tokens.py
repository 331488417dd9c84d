"""The token store: one memory-mapped stream for each split, and where its documents start and end."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pipeline.common.files import read_json, write_record
from pipeline.data.corpus import Document
from pipeline.data.tokenizer import Tokenizer


def write_tokens(documents: Iterable[Document], tokenizer: Tokenizer, folder: Path, split: str) -> None:
    """Each document follows one end-of-text token, unless it continues the one before."""
    dtype = "<u2" if tokenizer.size <= 2**16 else "<u4"
    count, total, counts = 0, 0, np.zeros(tokenizer.size, np.int64)
    with (folder / f"{split}.bin").open("wb") as file, (folder / f"{split}.spans.npy").open("wb") as spans:
        _span_header(spans, 0)
        for document in documents:
            ids = np.array([tokenizer.end_of_text] * (not document.continues) + tokenizer.encode(document.text), dtype)
            file.write(ids.tobytes())
            spans.write(np.array([total + (not document.continues), total := total + len(ids)], "<i8").tobytes())
            np.add.at(counts, ids, 1)
            count += 1
        _span_header(spans, count)
    np.save(folder / f"{split}.counts.npy", counts)
    np.save(folder / "marks.npy", tokenizer.marks())
    write_record(folder / f"{split}.json", {"dtype": dtype, "tokens": total, "documents": count})


def _span_header(file: BinaryIO, count: int) -> None:
    """NumPy pads it, so that it can be rewritten once the count is known."""
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, {"descr": "<i8", "fortran_order": False, "shape": (count, 2)})


class TokenStore:
    def __init__(self, folder: Path, split: str) -> None:
        self.split = split
        self.tokens = np.memmap(folder / f"{split}.bin", read_json(folder / f"{split}.json")["dtype"], "r")
        self.spans = np.load(folder / f"{split}.spans.npy", mmap_mode="r")
        self.counts = np.load(folder / f"{split}.counts.npy")
        self.opens_word, self.ends_sentence = np.load(folder / "marks.npy")  # by id

    def around(self, places: np.ndarray) -> np.ndarray:
        """The tokens at these places of the text, whose end is joined to its start."""
        return np.asarray(self.tokens).take(places, mode="wrap").astype(np.int64)

    def document(self, index: int) -> np.ndarray:
        return self.tokens[slice(*self.spans[index])]

    def unigram_loss(self, targets: np.ndarray) -> float:
        """Nats a token of a model that knows only this split's token counts (each plus one)."""
        return float(-np.log((self.counts[targets] + 1) / (self.counts + 1).sum()).mean())
