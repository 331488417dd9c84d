"""The text that perplexity is measured on: `valid` to choose an attention length, and `test` to report."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from pipeline.common.errors import UserError
from pipeline.data.corpora.splits import Document, documents

SPACE_BEFORE_WORD = re.compile(r" (?=\S)")  # Every kind of tokenizer starts a token here.


@dataclass(frozen=True)
class Excerpt:
    """A text to score. Its words and bytes are counted in the original text, so they do not depend on a tokenizer."""

    text: str
    words: int
    bytes: int
    before: str = ""  # Context that the model reads first, and that is not scored.
    continues: bool = False  # Whether the text follows the previous excerpt with no end-of-text token between them.


def excerpt(text: str, line_ends: bool = False, before: str = "", continues: bool = False) -> Excerpt:
    """Make an excerpt. With `line_ends`, each newline counts as a word, as in the word-level benchmarks."""
    words = len(text.split())
    if line_ends:
        words += text.count("\n")
    return Excerpt(text, words, len(text.encode()), before, continues)


def write_held_out(corpus: Path, characters: int | None, line_ends: bool, pilot: bool, folder: Path) -> str:
    """Write valid.parquet and test.parquet, and return a description of the scored text for the report.

    A pilot never reads the test documents. It uses the second half of the validation documents in their place.
    """
    valid = list(documents(corpus, "valid"))
    if pilot:
        half = len(valid) // 2
        splits = {"valid": valid[:half], "test": valid[half:]}
    else:
        splits = {"valid": valid, "test": list(documents(corpus, "test"))}
    for split, members in splits.items():
        if len(members) < 2:
            raise UserError(f"Perplexity needs two {split} documents or more. Add documents or raise corpus.held_out.")
        excerpts = [asdict(_middle_excerpt(document, characters, line_ends)) for document in members]
        pd.DataFrame(excerpts).to_parquet(folder / f"{split}.parquet", index=False)
    scored = "half of the validation documents" if pilot else "the test documents"
    if characters:
        return f"up to about {characters:,} characters from the middle of each of {scored}"
    return f"all of {scored}"


def read_held_out(path: Path) -> list[Excerpt]:
    return [Excerpt(**record) for record in pd.read_parquet(path).to_dict("records")]


def _middle_excerpt(document: Document, characters: int | None, line_ends: bool) -> Excerpt:
    """Take about `characters` from the middle of a document, with half as many before them as context.

    The middle is used because the openings of documents are often formulaic. With no limit, take the whole document.
    """
    text = document.text
    if not characters:
        return excerpt(text, line_ends, continues=document.continues)
    if len(text) <= characters:
        return excerpt(text, line_ends)

    def next_word_boundary(position: int) -> int:
        space = SPACE_BEFORE_WORD.search(text, position, position + characters // 2)
        return space.start() if space else position

    rough_start = (len(text) - characters) // 2
    context_start = next_word_boundary(max(0, rough_start - characters // 2))
    start = next_word_boundary(rough_start)
    end = next_word_boundary(rough_start + characters)
    return excerpt(text[start:end], line_ends, before=text[context_start:start])
