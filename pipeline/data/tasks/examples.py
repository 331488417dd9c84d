"""`Example`, the one form that every task is read into, and how examples are stored, sampled and held out."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from pipeline.common.hashing import derive_seed, digest

NO_ANSWER = -1  # The label of an extraction question that has no answer.
Item = TypeVar("Item")


@dataclass(frozen=True)
class Example:
    """One example of any task. A task leaves the fields that it does not need empty."""

    first: str  # The text, premise or passage. In a Winograd schema, the text before the pronoun.
    label: float  # The index of the class or choice, a score, or the character at which the first answer starts.
    second: str = ""  # The other sentence, hypothesis or question. In a Winograd schema, the text after the pronoun.
    choices: tuple[str, ...] = ()
    group: str = ""  # Examples that are not independent, such as questions on one passage, share a group.
    subset: str = ""  # A part of the task that is scored separately, such as MNLI's "matched".
    answers: tuple[str, ...] = ()  # The gold answers. Any of them counts as right.


def write_examples(examples: list[Example], path: Path) -> None:
    columns = {field.name: [getattr(example, field.name) for example in examples] for field in fields(Example)}
    pd.DataFrame(columns).astype({"label": float}).to_parquet(path, index=False)


def read_examples(path: Path) -> list[Example]:
    examples = []
    for record in pd.read_parquet(path).to_dict("records"):
        record["choices"] = tuple(record["choices"])
        record["answers"] = tuple(record["answers"])
        examples.append(Example(**record))
    return examples


def sample(examples: list[Item], limit: int | None, seed: int) -> list[Item]:
    """Return a random sample of at most `limit` examples, in their original order."""
    chosen = np.random.default_rng(derive_seed(seed, "sample")).permutation(len(examples))[:limit]
    return [examples[index] for index in np.sort(chosen)]


def hold_out(examples: list[Example], purpose: str, parts: int = 5) -> tuple[list[Example], list[Example]]:
    """Hold out one in every `parts` groups, and at least two. Return the remaining and the held-out examples.

    The choice depends only on `purpose` and the groups' names, so it is the same on every machine.
    """
    groups = sorted({example.group for example in examples}, key=lambda group: digest(purpose, group))
    held_out_groups = set(groups[: max(2, len(groups) // parts)])
    remaining = [example for example in examples if example.group not in held_out_groups]
    held_out = [example for example in examples if example.group in held_out_groups]
    return remaining, held_out
