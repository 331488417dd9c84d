"""GPT-2's byte-level BPE, trained and run by the `tokenizers` library."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pipeline.common.errors import UserError

if TYPE_CHECKING:  # The library is imported only where it is used, so that other kinds of tokenizer run without it.
    from tokenizers import Encoding, Tokenizer

END_OF_TEXT = "<|endoftext|>"


class ByteLevelBPE:
    """A tokenizer in the format of the `tokenizers` library. That of a released model need not be BPE."""

    def __init__(
        self,
        description: str,
        end_of_text: int | None = None,
        size: int = 0,
        *,
        model_size: int | None = None,
        split_special_tokens: bool = True,
        other_ends: Sequence[int] = (),
    ) -> None:
        """Load the tokenizer from `description`, which is its JSON. The other arguments are for a released model.

        `size` counts the ids below an encoder's special tokens, and `model_size` those that the model has embeddings
        for. With `split_special_tokens`, a special token's name in a text is ordinary characters. Generation stops at
        `other_ends` as it does at `end_of_text`.
        """
        from tokenizers import Tokenizer

        self.model_size = model_size
        self.split_special_tokens = split_special_tokens
        self.other_ends = list(other_ends)
        self.tokenizer = Tokenizer.from_str(description)
        self.tokenizer.encode_special_tokens = split_special_tokens
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.size: int = size or self.tokenizer.get_vocab_size()
        if end_of_text is None:
            end_of_text = self.tokenizer.get_vocab().get(END_OF_TEXT, -1)
        self.end_of_text: int = end_of_text
        model = json.loads(description)["model"]
        if model.get("unk_token"):
            self._unknown_id = self.tokenizer.token_to_id(model["unk_token"])
        else:
            self._unknown_id = model.get("unk_id")

    def count_unknown(self, text: str) -> int:
        """Count the text's unknown tokens, except where the text itself spells the unknown token's name."""
        if self._unknown_id is None:
            return 0
        literal_count = text.split().count(str(self.tokenizer.id_to_token(self._unknown_id)))
        return max(0, self.encode(text).count(self._unknown_id) - literal_count)

    def encode(self, text: str) -> list[int]:
        return self._encode(self.tokenizer, text).ids

    def encode_without_prefix_space(self, text: str) -> list[int]:
        return self._encode(self._without_prefix_space, text).ids

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        encoding = self._encode(self.tokenizer, text)
        return encoding.ids, encoding.offsets

    def _encode(self, tokenizer: "Tokenizer", text: str) -> "Encoding":
        encoding = tokenizer.encode(text, add_special_tokens=False)
        if self.model_size is None:
            return encoding
        highest = max(encoding.ids, default=0)
        if highest >= self.model_size:
            raise UserError(
                f"The text has the token {tokenizer.id_to_token(highest)}, whose id is {highest}, but the model has "
                f"only {self.model_size} embeddings. Take it out of the text, or resize the model's embeddings."
            )
        return encoding

    @cached_property
    def _without_prefix_space(self) -> "Tokenizer":
        from tokenizers import Tokenizer

        description = json.loads(self.tokenizer.to_str())
        for stage in ("normalizer", "pre_tokenizer"):
            _switch_off_prefix_space(description[stage] or {})
        tokenizer = Tokenizer.from_str(json.dumps(description))
        tokenizer.encode_special_tokens = self.split_special_tokens
        return tokenizer

    def token_texts(self) -> list[str]:
        """Return the text of each token by id, without the bytes of incomplete characters."""
        texts = self.tokenizer.decode_batch([[token] for token in range(self.size)])
        return [text.replace("\N{REPLACEMENT CHARACTER}", "") for text in texts]

    def decode(self, ids: list[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=self.split_special_tokens)

    def spell(self, ids: list[int]) -> str:
        """Decode the ids without adding spaces. With no decoder, `decode` puts them even between subwords."""
        if self.tokenizer.decoder is None and type(self.tokenizer.model).__name__ in ("BPE", "Unigram"):
            return "".join(str(self.tokenizer.id_to_token(token)) for token in ids)
        return self.decode(ids)


def _switch_off_prefix_space(step: dict[str, Any]) -> None:
    """Edit the description of a normalizer or a pre-tokenizer, so that it puts no space before a text."""
    match step.get("type"):
        case "ByteLevel" if "add_prefix_space" in step:
            step["add_prefix_space"] = False
        case "Metaspace":
            step["prepend_scheme"] = "never"
        case "Prepend":
            step.update(type="Sequence", normalizers=[])
        case "Sequence":
            for inner in step.get("normalizers", []) + step.get("pretokenizers", []):
                _switch_off_prefix_space(inner)


def train_byte_bpe(lines: Iterable[str], size: int) -> str:
    """Train a byte-level BPE, and return its JSON.

    As in GPT-2, no merge crosses the chunks of its pre-tokenizer, and the end-of-text token has the last id.
    """
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size - 1, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(lines, trainer)
    tokenizer.add_special_tokens([END_OF_TEXT])
    return tokenizer.to_str()
