"""A question and its passage as sliding windows, and the way back from a window's tokens to characters."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pipeline.config.window import Specials
from pipeline.data.examples import Example
from pipeline.data.tokenizer import Tokenizer
from pipeline.evaluation.inputs import NEW_TOKENS, Encoded

QUESTION_TOKENS = 64  # or a third of the window, if that is less
STRIDES = 4  # to a window's length: 128 of 512 in the paper


@dataclass(frozen=True)
class Window(Encoded):
    """One sequence. Its last token stands for "not here"."""

    first: int  # where its part of the passage starts
    characters: np.ndarray  # [start, end) in the passage, for each token of that part
    gold: tuple[int, int]  # the first and last token of the answer

    def quote(self, passage: str, start: int, end: int) -> str:
        return passage[self.characters[start - self.first, 0] : self.characters[end - self.first, 1]].strip()


_locate = lru_cache(maxsize=1)(Tokenizer.locate)  # a passage's questions come together


def windows_of(example: Example, tokenizer: Tokenizer, length: int, two_way: bool) -> list[Window]:
    """`passage SEP question SEP CLS`. A causal model has to read the question first."""
    (passage, characters), question = _locate(tokenizer, example.first), tokenizer.encode_words(example.second)
    asked = question[: min(QUESTION_TOKENS, length // 3)]
    if two_way:
        sep, cls, _ = Specials.after(tokenizer.size)
        before, after = [], [sep, *asked, sep, cls]
    else:
        start, delimiter, end = range(tokenizer.size, tokenizer.size + NEW_TOKENS)
        before, after = [start, *asked, delimiter], [end]
    room, stride, answer = length - len(before) - len(after), length // STRIDES, _answer_tokens(example, characters)
    windows = []
    for at in range(0, max(0, len(passage) - room) + stride, stride):
        tokens = [*before, *passage[at : at + room], *after]
        inside = len(answer) and at <= answer[0] and answer[-1] < at + room
        first, last = answer[[0, -1]] - at + len(before) if inside else [len(tokens) - 1] * 2
        part = characters[at : at + room]
        windows.append(Window([tokens], asked != question, len(before), part, (int(first), int(last))))
    return windows


def _answer_tokens(example: Example, characters: np.ndarray) -> np.ndarray:
    if not example.answers:
        return np.empty(0, int)
    text, at = example.answers[0], int(example.label)
    start, end = at + len(text) - len(text.lstrip()), at + len(text.rstrip())
    return np.flatnonzero((characters[:, 1] > start) & (characters[:, 0] < end))
