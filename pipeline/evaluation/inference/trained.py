"""A model with its tokenizer, which scores and generates text. `api.load` returns one."""

import math
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any, overload

from pipeline.common.errors import UserError, require
from pipeline.config import registry
from pipeline.config.settings import ScoringConfig
from pipeline.data.corpora.held_out import excerpt
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.evaluation.inference.generation import batches_of_prompts, continue_prompts
from pipeline.evaluation.inference.resuming import MapFunction, plain_map
from pipeline.evaluation.inference.scoring import score_tokens
from pipeline.evaluation.inference.token_losses import ScoringProtocol, protocol_for, score_excerpts
from pipeline.models.base import LanguageModel

MAX_EXPONENT = 700  # math.exp overflows a little above this.


@dataclass(frozen=True)
class TextScore:
    nll: float  # The negative log-likelihood of the whole text, in nats.
    tokens: int
    words: int  # Words lie between white space. They and the bytes are counted before tokenising.
    bytes: int
    unknown: int  # The number of tokens that the vocabulary lacks, and that were scored as <unk>.
    lossless: bool  # If false, the tokenizer simplified the text, and the figures per word and per byte are too low.
    protocol: ScoringProtocol

    def perplexity(self, unit: str = "token") -> float:
        """Return the perplexity per token, word or byte, or infinity if it is too large for a float."""
        count = {"token": self.tokens, "word": self.words, "byte": self.bytes}[unit]
        return math.exp(self.nll / count) if self.nll < MAX_EXPONENT * count else math.inf

    def record(self) -> dict[str, Any]:
        """Return the fields, the perplexities and the bits per byte, as `lm-ablate score --json` prints them."""
        record = asdict(self)
        for unit in ("token", "word", "byte"):
            perplexity = self.perplexity(unit)
            record[f"perplexity_per_{unit}"] = perplexity if math.isfinite(perplexity) else None
        record["bits_per_byte"] = self.nll / self.bytes / math.log(2)
        return record


@dataclass(frozen=True)
class Generation:
    text: str
    log_probability: float  # The sum over all the sampled tokens, including the one that ended the text.
    truncated: bool  # Whether the prompt was cut to fit the window.


@dataclass(frozen=True)
class TrainedModel:
    network: LanguageModel
    tokenizer: Tokenizer
    length: int  # The most keys that a token saw in pretraining.
    released: bool = False  # Whether the model came from a Hugging Face folder.

    def score(self, text: str | Iterable[str], stride: int | None = None) -> TextScore:
        """Score one document or several. Each is read alone, after one end-of-text token.

        Every token is scored once. If the model has no memory, a window of the training length advances by `stride`
        tokens, which is half of the window by default.
        """
        self.require_causal()
        protocol = self.scoring_protocol(stride or self.length // 2)
        if stride is not None:
            require(protocol.method == "window", "The stride", "has no effect on a model with a memory. Leave it out.")
            require(1 <= stride <= self.length, "The stride", f"is {stride}, but must be from 1 to {self.length}.")
        nll = 0.0
        num_tokens = num_words = num_bytes = num_unknown = 0
        lossless = True
        for document_text in [text] if isinstance(text, str) else text:
            _require_unicode(document_text)
            document = excerpt(document_text)
            ids = self.tokenizer.encode(document_text)
            if ids:
                nll += score_excerpts(self.network, self.tokenizer, [document], protocol).loss.astype(float).sum()
            num_tokens += len(ids)
            num_words += document.words
            num_bytes += document.bytes
            num_unknown += self.tokenizer.count_unknown(document_text)
            if self.tokenizer.decode(ids) != document_text:
                lossless = False
        require(num_tokens > 0, "The text", "is empty, so there is nothing to score.")
        return TextScore(float(nll), num_tokens, num_words, num_bytes, num_unknown, lossless, protocol)

    def score_continuation(self, context: str, continuation: str) -> float:
        """Return the log-probability of `continuation` after `context`, computed in one window.

        Spaces that end the context are moved to the continuation, because a token includes the space before its word.
        """
        self.require_causal()
        _require_unicode(context)
        _require_unicode(continuation)
        stripped_context = context.rstrip(" ")
        continuation = context[len(stripped_context) :] + continuation
        if not self.tokenizer.can_continue(stripped_context, continuation):
            raise UserError(
                "The continuation starts inside a word, where this model's tokenizer cannot cut the text. "
                "Start it at a space."
            )
        tokens = self.tokenizer.encode_continuation(stripped_context, continuation)
        if len(tokens) > self.length:
            raise UserError(
                f"The continuation has {len(tokens)} tokens, and the model's window only {self.length}. "
                "`score` reads any length."
            )
        (score,) = score_tokens(self.network, [(self.encode_context(stripped_context), tokens)], self.length)
        return score.log_probability

    @overload
    def generate(self, prompt: str, tokens: int = 50, top_k: int = 1, seed: int = 0) -> str: ...

    @overload
    def generate(self, prompt: list[str], tokens: int = 50, top_k: int = 1, seed: int = 0) -> list[str]: ...

    def generate(self, prompt: str | list[str], tokens: int = 50, top_k: int = 1, seed: int = 0) -> str | list[str]:
        """Return the text that follows the prompt, or each of several: at most `tokens` tokens of the same document.

        A prompt is read as the start of a document. With `top_k` 1, decoding is greedy. Spaces that end a prompt
        are left for the model to generate, because a token includes the space before its word.
        """
        self.require_causal()
        require(tokens >= 1 and top_k >= 1, "The numbers of tokens and top_k", "must be 1 or more.")
        prompts = [prompt] if isinstance(prompt, str) else list(prompt)
        for given in prompts:
            _require_unicode(given)
        generations = self.generate_texts(
            [given.rstrip(" ") for given in prompts], tokens, top_k, [seed] * len(prompts)
        )
        texts = [
            generation.text.removeprefix(" ") if given.endswith(" ") else generation.text
            for given, generation in zip(prompts, generations, strict=True)
        ]
        return texts[0] if isinstance(prompt, str) else texts

    def generate_texts(
        self,
        prompts: list[str],
        max_tokens: int,
        top_k: int = 1,
        seeds: list[int] | None = None,
        stop_at_newline: bool = False,
        map_batches: MapFunction = plain_map,
    ) -> list[Generation]:
        """Continue each prompt exactly as it is given, and return the texts with their log-probabilities."""
        tokenizer = self.tokenizer
        prompt_ids = [tokenizer.encode(prompt) for prompt in prompts]
        contexts = [self._fit_to_window([tokenizer.end_of_text, *ids], max_tokens) for ids in prompt_ids]
        stop_tokens = set(tokenizer.other_ends)
        # Some vocabularies use the line end as their end-of-text token. There it does not end the text.
        if not tokenizer.decode([tokenizer.end_of_text]).endswith("\n"):
            stop_tokens.add(tokenizer.end_of_text)

        def is_last(token: int) -> bool:
            return token in stop_tokens or (stop_at_newline and "\n" in tokenizer.decode([token]))

        def continue_batch(indices: list[int]) -> list[tuple[int, list[int], float]]:
            batch = [contexts[index] for index in indices]
            batch_seeds = [seeds[index] if seeds else 0 for index in indices]
            results = continue_prompts(self.network, batch, batch_seeds, self.length, max_tokens, top_k, is_last)
            return [(index, new.tokens, new.log_probability) for index, new in zip(indices, results, strict=True)]

        batches = batches_of_prompts(self.network, [len(context) for context in contexts], max_tokens)
        generations = []
        for index, new_ids, log_probability in sorted(chain.from_iterable(map_batches(continue_batch, batches))):
            # The output is decoded together with the prompt, since a decoder may drop a space at the start of a text.
            ids = prompt_ids[index] + [token for token in new_ids if token not in stop_tokens]
            text = tokenizer.decode(ids)[len(tokenizer.decode(prompt_ids[index])) :]
            if stop_at_newline:
                text = text.partition("\n")[0].strip()
            generations.append(Generation(text, log_probability, len(contexts[index]) <= len(prompt_ids[index])))
        return generations

    def _fit_to_window(self, context: list[int], max_tokens: int) -> list[int]:
        """Without a memory, a long prompt loses its start, to leave up to half of the window for the output."""
        if self.network.config.memory or len(context) + max_tokens <= self.length + 1:
            return context
        max_context = self.length - min(max_tokens - 1, self.length // 2)
        return context[-max_context:]

    def encode_context(self, text: str) -> list[int]:
        """Return the tokens that precede a continuation. An empty context becomes the start of a document."""
        return self.tokenizer.encode(text) or [self.tokenizer.end_of_text]

    def scoring_protocol(self, stride: int) -> ScoringProtocol:
        """Return how to read a long text: with the model's memory, or else in a window of the training length."""
        protocol = protocol_for(self.network.config, self.length, ScoringConfig())
        return replace(protocol, segment=stride) if protocol.method == "window" else protocol

    def require_causal(self) -> None:
        family = self.network.config.family
        if not registry.family(family).causal:
            raise UserError(f"A model of the family {family} reads both ways, so it cannot score or write a text.")


def _require_unicode(text: str) -> None:
    has_surrogate = re.search("[\\ud800-\\udfff]", text)
    require(not has_surrogate, "The text", "is not valid Unicode. Give it as UTF-8.")
