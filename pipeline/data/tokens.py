"""The token store: one memory-mapped stream for each split, and where its documents start."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pipeline.common.files import read_json, write_json
from pipeline.data.tokenizer import Tokenizer


def write_tokens(texts: Iterable[str], tokenizer: Tokenizer, folder: Path, split: str) -> None:
    """Each document follows one end-of-text token."""
    dtype = "<u2" if tokenizer.size <= 2**16 else "<u4"
    starts, counts = [0], np.zeros(tokenizer.size, np.int64)
    with (folder / f"{split}.bin").open("wb") as file:
        for text in texts:
            ids = np.array([tokenizer.end_of_text, *tokenizer.encode(text)], dtype)
            file.write(ids.tobytes())
            starts.append(starts[-1] + len(ids))
            np.add.at(counts, ids, 1)
    np.save(folder / f"{split}.starts.npy", np.array(starts, np.int64))
    np.save(folder / f"{split}.counts.npy", counts)
    write_json(folder / f"{split}.json", {"dtype": dtype, "tokens": starts[-1], "documents": len(starts) - 1})


class TokenStore:
    def __init__(self, folder: Path, split: str) -> None:
        self.split = split
        self.tokens = np.memmap(folder / f"{split}.bin", read_json(folder / f"{split}.json")["dtype"], "r")
        self.starts = np.load(folder / f"{split}.starts.npy", mmap_mode="r")
        self.counts = np.load(folder / f"{split}.counts.npy")

    def document(self, index: int) -> np.ndarray:
        return self.tokens[self.starts[index] + 1 : self.starts[index + 1]]

    def unigram_loss(self, targets: np.ndarray) -> float:
        """Nats a token of a model that knows only this split's token counts (each plus one)."""
        return float(-np.log((self.counts[targets] + 1) / (self.counts + 1).sum()).mean())
