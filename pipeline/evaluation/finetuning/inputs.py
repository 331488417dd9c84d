"""Turn an example into token sequences, with the input transformations of GPT-1 (its Figure 1) or of XLNet."""

import re
from dataclasses import dataclass

from pipeline.config.catalogue.entries import Kind
from pipeline.config.window import SpecialTokens
from pipeline.data.tasks.examples import Example
from pipeline.data.tokenizers.tokenizer import Tokenizer

# A causal model gains a start, a delimiter and an end token for fine-tuning. Their ids follow the vocabulary.
NUM_TASK_TOKENS = 3
# For an encoder, a question with its option keeps at most this many tokens, and at most half of the sequence.
MAX_OPTION_TOKENS = 128
BLANK = re.compile("_+")


@dataclass(frozen=True)
class EncodedExample:
    """The token sequences of one example: one for each choice, one for each order of a pair, or else a single one."""

    sequences: list[list[int]]
    truncated: bool

    @property
    def length(self) -> int:
        return max(map(len, self.sequences))


def task_tokens(tokenizer: Tokenizer) -> range:
    """Return the ids of a causal model's start, delimiter and end tokens."""
    return range(tokenizer.size, tokenizer.size + NUM_TASK_TOKENS)


def encode_for_causal_model(example: Example, kind: Kind, tokenizer: Tokenizer, length: int) -> EncodedExample:
    """Encode an example for a causal model.

    The parts are truncated before they are joined, so that the answer and the end token always survive.
    """
    start, delimiter, end = task_tokens(tokenizer)
    first = tokenizer.encode_words(example.first)
    second = tokenizer.encode_words(example.second)
    answers = [tokenizer.encode_words(choice) for choice in example.choices]
    lengths = [len(first), len(second), max(map(len, answers), default=0)]
    num_special_tokens = 2 if kind == "classification" else 3
    kept_lengths = truncate_longest_first(lengths, length - num_special_tokens)
    first_length, second_length, answer_length = kept_lengths
    first = first[:first_length]
    second = second[:second_length]
    match kind:
        case "classification":
            sequences = [[start, *first, end]]
        case "entailment":
            sequences = [[start, *first, delimiter, *second, end]]
        case "similarity":
            sequences = [[start, *first, delimiter, *second, end], [start, *second, delimiter, *first, end]]
        case "choice":
            sequences = [[start, *first, *second, delimiter, *answer[:answer_length], end] for answer in answers]
    return EncodedExample(sequences, truncated=kept_lengths != lengths)


def encode_for_encoder(example: Example, kind: Kind, tokenizer: Tokenizer, length: int) -> EncodedExample:
    """Encode an example for an encoder, as `A SEP CLS` or `A SEP B SEP CLS`."""
    sep, cls, _ = SpecialTokens.after(tokenizer.size)
    first = tokenizer.encode_words(example.first)
    if kind == "classification":
        budget = length - 2
        return EncodedExample([[*first[:budget], sep, cls]], truncated=len(first) > budget)

    budget = length - 3
    if kind == "choice":
        full_seconds = [tokenizer.encode_words(_insert_option(example.second, option)) for option in example.choices]
        seconds = [second[-min(MAX_OPTION_TOKENS, length // 2) :] for second in full_seconds]
    else:
        full_second = tokenizer.encode_words(example.second)
        _, second_length = truncate_longest_first([len(first), len(full_second)], budget)
        full_seconds = [full_second]
        seconds = [full_second[:second_length]]
    truncated = seconds != full_seconds or len(first) + max(map(len, seconds)) > budget
    return EncodedExample([[*first[: budget - len(second)], sep, *second, sep, cls] for second in seconds], truncated)


def _insert_option(question: str, option: str) -> str:
    """Put the option into the question's blank, or after the question if it has none."""
    if "_" in question:
        return BLANK.sub(lambda _: option, question)  # A function, so that backslashes in the option stay as they are.
    return f"{question.rstrip()} {option}"


def truncate_longest_first(lengths: list[int], budget: int) -> list[int]:
    """Return how many tokens each part keeps, of `budget` in all. The longest parts are cut to one common length."""
    for num_kept_whole, length in enumerate(sorted(lengths)):
        limit = budget // (len(lengths) - num_kept_whole)
        if length > limit:
            return [min(part_length, limit) for part_length in lengths]
        budget -= length
    return lengths
