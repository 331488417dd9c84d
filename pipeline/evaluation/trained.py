"""A model with its tokenizer, ready to score and to write text."""

import math
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any

from pipeline.common.errors import require
from pipeline.config.registry import ENCODERS
from pipeline.config.settings import Scoring
from pipeline.data.held_out import excerpt
from pipeline.data.tokenizer import Tokenizer
from pipeline.evaluation.generation import continuation
from pipeline.evaluation.perplexity import score_excerpts
from pipeline.evaluation.scoring import score_tokens
from pipeline.evaluation.token_losses import Protocol, protocol_for
from pipeline.models.base import LanguageModel


@dataclass(frozen=True)
class TextScore:
    nll: float  # nats, in all
    tokens: int
    words: int  # between white space; counted on the text as given, like `bytes`
    bytes: int
    unknown: int  # tokens that the vocabulary lacks, and that were scored as <unk>
    lossless: bool  # if not, a simpler text was scored, and the figures per word and byte are too low
    protocol: Protocol

    def perplexity(self, unit: str = "token") -> float:
        """Per token, word or byte. Without spaces, one per word may be too large for a float."""
        count = {"token": self.tokens, "word": self.words, "byte": self.bytes}[unit]
        return math.exp(self.nll / count) if self.nll < 700 * count else math.inf

    def record(self) -> dict[str, Any]:
        each = {f"perplexity_per_{unit}": self.perplexity(unit) for unit in ("token", "word", "byte")}
        finite = {name: value if math.isfinite(value) else None for name, value in each.items()}
        return asdict(self) | finite | {"bits_per_byte": self.nll / self.bytes / math.log(2)}


@dataclass(frozen=True)
class Written:
    text: str
    log_probability: float  # of all that was drawn, the token that ended it included
    truncated: bool  # the prompt was


def _valid(text: str) -> str:
    require(not re.search("[\\ud800-\\udfff]", text), "The text", "is not valid Unicode. Give it as UTF-8.")
    return text


@dataclass(frozen=True)
class Trained:
    network: LanguageModel
    tokenizer: Tokenizer
    length: int  # the most keys that a token saw in pretraining
    released: bool = False  # read from a Hugging Face folder

    def score(self, text: str | Iterable[str], stride: int | None = None) -> TextScore:
        """Each document is read alone after one end-of-text token, and each of its tokens is scored once.

        With no memory, a window of the training length advances by `stride`: by default half of it.
        """
        self.require_causal()
        protocol = self.protocol(stride or self.length // 2)
        if stride is not None:
            require(protocol.method == "window", "The stride", "has no effect on a model with a memory. Leave it out.")
            require(1 <= stride <= self.length, "The stride", f"is {stride}, but must be from 1 to {self.length}.")
        nll, tokens, words, size, unknown, lossless = 0.0, 0, 0, 0, 0, True
        for document in map(excerpt, map(_valid, [text] if isinstance(text, str) else text)):
            ids = self.tokenizer.encode(document.text)
            if ids:
                nll += score_excerpts(self.network, self.tokenizer, [document], protocol).loss.astype(float).sum()
            tokens, words, size = tokens + len(ids), words + document.words, size + document.bytes
            unknown += self.tokenizer.unknown(document.text)
            lossless &= self.tokenizer.decode(ids) == document.text
        require(tokens, "The text", "is empty, so there is nothing to score.")
        return TextScore(float(nll), tokens, words, size, unknown, lossless, protocol)

    def score_continuation(self, context: str, continuation: str) -> float:
        """The log-probability of a text after another, in one window. A word's space belongs to the continuation."""
        self.require_causal()
        kept = _valid(context).rstrip(" ")
        after = self.tokenizer.encode(context[len(kept) :] + _valid(continuation))
        problem = f"has {len(after)} tokens, and the model's window only {self.length}. `score` reads any length."
        require(len(after) <= self.length, "The continuation", problem)
        return score_tokens(self.network, [(self.context(kept), after)], self.length)[0].log_probability

    def generate(self, prompt: str, tokens: int = 50, top_k: int = 1, seed: int = 0) -> str:
        """What follows the prompt, read as the start of a document: at most so many tokens, up to its end.

        With `top_k` 1 it is greedy. Spaces that end the prompt are left to the model, since they open the next token.
        """
        self.require_causal()
        require(tokens >= 1 and top_k >= 1, "The numbers of tokens and top_k", "must be 1 or more.")
        text = self.write(_valid(prompt).rstrip(" "), tokens, top_k, seed).text
        return text.removeprefix(" ") if prompt.endswith(" ") else text

    def write(self, prompt: str, tokens: int, top_k: int = 1, seed: int = 0, line: bool = False) -> Written:
        """A long prompt loses its start, to leave the output room: up to half of the window. `line` ends at one."""
        end, decode = self.tokenizer.end_of_text, self.tokenizer.decode
        whole = [end, *self.tokenizer.encode(prompt)]
        slides = self.network.config.memory or len(whole) + tokens <= self.length + 1
        ids = whole if slides else whole[min(tokens - 1, self.length // 2) - self.length :]
        stop = None if decode([end]).endswith("\n") else end  # where it also ends a line, write on
        drawn, total, opening = whole[1:], 0.0, len(decode(whole[1:]))
        for token, log_probability in islice(continuation(self.network, ids, self.length, top_k, seed), tokens):
            total += log_probability
            drawn += [token] * (token != stop)
            if token == stop or (line and "\n" in decode([token])):
                break
        text = decode(drawn)[opening:]
        return Written(text.partition("\n")[0].strip() if line else text, total, len(ids) < len(whole))

    def context(self, text: str) -> list[int]:
        """The tokens before a continuation: the text as it is, or with none the start of a document."""
        return self.tokenizer.encode(text) or [self.tokenizer.end_of_text]

    def protocol(self, stride: int) -> Protocol:
        """By memory if the model has one, and else by a window of the training length."""
        protocol = protocol_for(self.network.config, self.length, Scoring())
        return replace(protocol, segment=stride) if protocol.method == "window" else protocol

    def require_causal(self) -> None:
        family = self.network.config.family
        problem = "reads both ways, so it cannot score or write a text."
        require(family not in ENCODERS, f"A model of the family {family}", problem)
