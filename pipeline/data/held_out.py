"""The text that perplexity is measured on: `valid` to choose an attention length, and `test` to report."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from pipeline.common.errors import UserError
from pipeline.data.corpus import Document, documents

BEFORE_A_WORD = re.compile(r" (?=\S)")  # every kind of tokenizer starts a token here


@dataclass(frozen=True)
class Excerpt:
    text: str
    words: int  # counted on the original text, like `bytes`, whatever a tokenizer makes of it
    bytes: int
    before: str = ""  # read but not scored
    continues: bool = False


def excerpt(text: str, line_ends: bool = False, before: str = "", continues: bool = False) -> Excerpt:
    """With `line_ends`, each counts as a word, as in the word-level benchmarks."""
    return Excerpt(text, len(text.split()) + line_ends * text.count("\n"), len(text.encode()), before, continues)


def _from_the_middle(document: Document, characters: int | None, line_ends: bool) -> Excerpt:
    """About so many characters, after half as many of context. Openings would be mostly formulas."""
    text = document.text
    if not characters or len(text) <= characters:
        return excerpt(text, line_ends, continues=document.continues and not characters)

    def snap(place: int) -> int:
        space = BEFORE_A_WORD.search(text, place, place + characters // 2)
        return space.start() if space else place

    start = (len(text) - characters) // 2
    first, start, end = snap(max(0, start - characters // 2)), snap(start), snap(start + characters)
    return excerpt(text[start:end], line_ends, text[first:start])


def write_held_out(corpus: Path, characters: int | None, line_ends: bool, pilot: bool, folder: Path) -> str:
    """Says what is scored. A pilot never reads the test documents, but splits the validation documents in two."""
    valid = list(documents(corpus, "valid"))
    half = len(valid) // 2
    parts = (valid[:half], valid[half:]) if pilot else (valid, list(documents(corpus, "test")))
    for split, part in zip(("valid", "test"), parts, strict=True):
        if len(part) < 2:
            raise UserError(f"Perplexity needs two {split} documents or more. Add documents or raise corpus.held_out.")
        excerpts = [asdict(_from_the_middle(document, characters, line_ends)) for document in part]
        pd.DataFrame(excerpts).to_parquet(folder / f"{split}.parquet", index=False)
    scored = "half of the validation documents" if pilot else "the test documents"
    sample = f"up to about {characters:,} characters from the middle of each of " if characters else "all of "
    return sample + scored


def read_held_out(path: Path) -> list[Excerpt]:
    return [Excerpt(**record) for record in pd.read_parquet(path).to_dict("records")]
