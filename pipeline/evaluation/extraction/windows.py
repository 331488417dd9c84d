"""Cut a question's passage into sliding windows, and map a window's tokens back to the passage's characters."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pipeline.config.window import SpecialTokens
from pipeline.data.tasks.examples import Example
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.evaluation.finetuning.inputs import EncodedExample, task_tokens

# A question keeps at most this many tokens, and at most a third of the window.
MAX_QUESTION_TOKENS = 64
# The window advances by a quarter of its length, as by 128 of 512 tokens in the XLNet paper.
STRIDES_PER_WINDOW = 4

# The questions about one passage come one after another, so the last passage is cached.
_tokenize_with_offsets = lru_cache(maxsize=1)(Tokenizer.encode_with_offsets)


@dataclass(frozen=True)
class Window(EncodedExample):
    """One sequence that holds the question and a part of the passage. Its last token stands for "no answer here"."""

    passage_start: int  # The position in the sequence at which the part of the passage starts.
    offsets: np.ndarray  # For each token of that part, its characters [start, end) in the passage.
    gold: tuple[int, int]  # The positions of the answer's first and last token.

    @property
    def has_answer(self) -> bool:
        return self.gold[0] != self.length - 1

    def first_character(self, position: int) -> int:
        """Return where in the passage the token at this position of the sequence starts."""
        return self.offsets[position - self.passage_start, 0]

    def span_text(self, passage: str, start: int, end: int) -> str:
        """Return the passage's text from the token at `start` up to and including the token at `end`."""
        return passage[self.first_character(start) : self.offsets[end - self.passage_start, 1]].strip()


def sliding_windows(example: Example, tokenizer: Tokenizer, length: int, for_encoder: bool) -> list[Window]:
    """Return windows that together cover the passage.

    An encoder reads `passage SEP question SEP CLS`. A causal model reads the question first, so that the passage's
    states can depend on it.
    """
    passage, offsets = _tokenize_with_offsets(tokenizer, example.first)
    full_question = tokenizer.encode_words(example.second)
    question = full_question[: min(MAX_QUESTION_TOKENS, length // 3)]
    if for_encoder:
        sep, cls, _ = SpecialTokens.after(tokenizer.size)
        prefix = []
        suffix = [sep, *question, sep, cls]
    else:
        start, delimiter, end = task_tokens(tokenizer)
        prefix = [start, *question, delimiter]
        suffix = [end]
    part_length = length - len(prefix) - len(suffix)
    stride = length // STRIDES_PER_WINDOW
    answer = _answer_positions(example, offsets)

    windows = []
    for part_start in range(0, max(0, len(passage) - part_length) + stride, stride):
        part_end = part_start + part_length
        tokens = [*prefix, *passage[part_start:part_end], *suffix]
        if len(answer) > 0 and part_start <= answer[0] and answer[-1] < part_end:
            shift = len(prefix) - part_start
            gold = (int(answer[0]) + shift, int(answer[-1]) + shift)
        else:
            gold = (len(tokens) - 1, len(tokens) - 1)
        windows.append(Window([tokens], question != full_question, len(prefix), offsets[part_start:part_end], gold))
    return windows


def _answer_positions(example: Example, offsets: np.ndarray) -> np.ndarray:
    """Return the positions of the passage's tokens that overlap the first answer, without the spaces around it."""
    if not example.answers:
        return np.empty(0, int)
    answer = example.answers[0]
    answer_offset = int(example.label)
    start = answer_offset + len(answer) - len(answer.lstrip())
    end = answer_offset + len(answer.rstrip())
    return np.flatnonzero((offsets[:, 1] > start) & (offsets[:, 0] < end))
