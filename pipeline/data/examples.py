"""The one form that every task is read into."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from pipeline.common.hashing import derive_seed, digest

NO_ANSWER = -1
Item = TypeVar("Item")


@dataclass(frozen=True)
class Example:
    first: str  # the text, premise or passage; in a Winograd schema, what precedes the pronoun
    label: float  # the index of the class or choice; a score; or the character at which the first answer starts
    second: str = ""  # the other sentence, hypothesis or question; what follows the pronoun
    choices: tuple[str, ...] = ()
    group: str = ""  # examples that are not independent share one
    subset: str = ""
    answers: tuple[str, ...] = ()  # to quote from the passage; any of them is right


def write_examples(examples: list[Example], path: Path) -> None:
    columns = {field.name: [getattr(example, field.name) for example in examples] for field in fields(Example)}
    pd.DataFrame(columns).astype({"label": float}).to_parquet(path, index=False)


def read_examples(path: Path) -> list[Example]:
    records = pd.read_parquet(path).to_dict("records")
    return [Example(**record | {name: tuple(record[name]) for name in ("choices", "answers")}) for record in records]


def sample(examples: list[Item], limit: int | None, seed: int) -> list[Item]:
    """At most `limit` examples, in their own order."""
    chosen = np.random.default_rng(derive_seed(seed, "sample")).permutation(len(examples))[:limit]
    return [examples[index] for index in np.sort(chosen)]


def hold_out(examples: list[Example], purpose: str, parts: int = 5) -> tuple[list[Example], list[Example]]:
    """The groups less one of `parts` equal parts, and that part, the same on every machine."""
    groups = sorted({example.group for example in examples}, key=lambda group: digest(purpose, group))
    held = set(groups[: max(2, len(groups) // parts)])
    return [e for e in examples if e.group not in held], [e for e in examples if e.group in held]
