"""An example becomes one or more token sequences: GPT-1's input transformations (its Figure 1), and XLNet's."""

import re
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pipeline.config.catalogue.entries import Kind
from pipeline.config.window import Specials
from pipeline.data.examples import Example
from pipeline.data.tokenizer import Tokenizer
from pipeline.models.hardware import sent

NEW_TOKENS = 3  # start, delimiter and end; their ids follow the vocabulary
OPTION_TOKENS = 128  # of a question with its option; or half the length, if that is less
BLANK = re.compile("_+")


@dataclass(frozen=True)
class Encoded:
    sequences: list[list[int]]
    truncated: bool

    @property
    def length(self) -> int:
        return max(map(len, self.sequences))


def transform(example: Example, kind: Kind, tokenizer: Tokenizer, length: int) -> Encoded:
    """Parts are cut before they are joined, so the answer and the end token always survive."""
    start, delimiter, end = range(tokenizer.size, tokenizer.size + NEW_TOKENS)
    a, b = tokenizer.encode_words(example.first), tokenizer.encode_words(example.second)
    answers = [tokenizer.encode_words(choice) for choice in example.choices]
    sizes = [len(a), len(b), max(map(len, answers), default=0)]
    kept = share_out(sizes, length - (2 if kind == "classification" else 3))
    a, b = a[: kept[0]], b[: kept[1]]
    match kind:
        case "classification":
            sequences = [[start, *a, end]]
        case "entailment":
            sequences = [[start, *a, delimiter, *b, end]]
        case "similarity":
            sequences = [[start, *a, delimiter, *b, end], [start, *b, delimiter, *a, end]]
        case "choice":
            sequences = [[start, *a, *b, delimiter, *answer[: kept[2]], end] for answer in answers]
    return Encoded(sequences, kept != sizes)


def join(example: Example, kind: Kind, tokenizer: Tokenizer, length: int) -> Encoded:
    """`A SEP [B SEP] CLS`, for an encoder."""
    sep, cls, _ = Specials.after(tokenizer.size)
    a = tokenizer.encode_words(example.first)
    if kind == "classification":
        return Encoded([[*a[: length - 2], sep, cls]], len(a) > length - 2)
    if kind == "choice":
        whole = [tokenizer.encode_words(_with_option(example.second, option)) for option in example.choices]
        seconds = [b[-min(OPTION_TOKENS, length // 2) :] for b in whole]
    else:
        whole = [tokenizer.encode_words(example.second)]
        seconds = [whole[0][: share_out([len(a), len(whole[0])], length - 3)[1]]]
    cut = seconds != whole or len(a) + max(map(len, seconds)) > length - 3
    return Encoded([[*a[: length - 3 - len(b)], sep, *b, sep, cls] for b in seconds], cut)


def _with_option(question: str, option: str) -> str:
    return BLANK.sub(lambda _: option, question) if "_" in question else f"{question.rstrip()} {option}"


def share_out(sizes: list[int], room: int) -> list[int]:
    """How many tokens each part keeps: the longest parts are cut first, to one common length."""
    for done, size in enumerate(sorted(sizes)):
        limit = room // (len(sizes) - done)
        if size > limit:
            return [min(each, limit) for each in sizes]
        room -= size
    return sizes


def pad(sequences: list[list[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """Tokens [N, T], padded on the right, and their lengths [N]."""
    tokens = np.zeros((len(sequences), max(map(len, sequences))), np.int64)
    for row, sequence in zip(tokens, sequences, strict=True):
        row[: len(sequence)] = sequence
    return sent(tokens, device), sent(list(map(len, sequences)), device)
