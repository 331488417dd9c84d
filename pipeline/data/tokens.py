"""The token store: each split of a corpus as one memory-mapped array of token ids.

The files of a split are:

    <split>.bin          the token ids
    <split>.spans.npy    [documents, 2], where each document starts and ends
    <split>.counts.npy   [vocabulary], how often each token occurs
    <split>.json         the type of the ids, and the numbers of tokens and documents, and of words cut if any were

The splits share marks.npy, which holds `Tokenizer.marks`.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pipeline.common.files import read_json, write_record
from pipeline.data.corpora.splits import Document
from pipeline.data.tokenizers.tokenizer import Tokenizer


def write_tokens(
    documents: Iterable[Document], tokenizer: Tokenizer, folder: Path, split: str, words_cut: int = 0
) -> None:
    """Write one split. An end-of-text token precedes each document that does not continue the previous one."""
    dtype = "<u2" if tokenizer.size <= 2**16 else "<u4"
    document_count = 0
    token_count = 0
    counts = np.zeros(tokenizer.size, np.int64)
    with (folder / f"{split}.bin").open("wb") as token_file, (folder / f"{split}.spans.npy").open("wb") as span_file:
        _write_span_header(span_file, document_count=0)
        for document in documents:
            separator = [] if document.continues else [tokenizer.end_of_text]
            ids = np.array(separator + tokenizer.encode(document.text), dtype)
            token_file.write(ids.tobytes())
            span = [token_count + len(separator), token_count + len(ids)]
            span_file.write(np.array(span, "<i8").tobytes())
            np.add.at(counts, ids, 1)
            token_count += len(ids)
            document_count += 1
        _write_span_header(span_file, document_count)
    np.save(folder / f"{split}.counts.npy", counts)
    np.save(folder / "marks.npy", tokenizer.marks())
    about = {"dtype": dtype, "tokens": token_count, "documents": document_count}
    write_record(folder / f"{split}.json", about | {"words_cut": words_cut} if words_cut else about)


def _write_span_header(file: BinaryIO, document_count: int) -> None:
    """Write the .npy header. NumPy pads it to a fixed size, so it can be overwritten once the count is known."""
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, {"descr": "<i8", "fortran_order": False, "shape": (document_count, 2)})


class TokenStore:
    """One split of a tokenized corpus, opened for reading."""

    def __init__(self, folder: Path, split: str) -> None:
        self.split = split
        about = read_json(folder / f"{split}.json")
        self.words_cut: int = about.get("words_cut", 0)
        self.tokens = np.memmap(folder / f"{split}.bin", about["dtype"], "r")
        self.spans = np.load(folder / f"{split}.spans.npy", mmap_mode="r")
        self.counts = np.load(folder / f"{split}.counts.npy")
        self.opens_word, self.ends_sentence = np.load(folder / "marks.npy")  # Each is indexed by token id.

    def take_wrapped(self, places: np.ndarray) -> np.ndarray:
        """Return the tokens at these positions. Positions past either end of the text wrap around."""
        return np.asarray(self.tokens).take(places, mode="wrap").astype(np.int64)

    def document(self, index: int) -> np.ndarray:
        """Return a document's tokens, without the end-of-text token before it."""
        start, end = self.spans[index]
        return self.tokens[start:end]

    def unigram_loss(self, targets: np.ndarray) -> float:
        """Return the loss in nats per token of this split's unigram model, with add-one smoothing."""
        return float(-np.log((self.counts[targets] + 1) / (self.counts + 1).sum()).mean())
