"""GPT-2's byte-level BPE, trained and run by the `tokenizers` library; and any other tokenizer in its format."""

import json
from collections.abc import Iterable

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

END_OF_TEXT = "<|endoftext|>"


class Merges:
    def __init__(self, description: str, end_of_text: int | None = None, size: int = 0) -> None:
        """`size` counts the ids below a model's special tokens, if those are not all of the tokenizer's."""
        self.tokenizer = Tokenizer.from_str(description)
        self.tokenizer.encode_special_tokens = True  # their names in a text are ordinary characters
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.size: int = size or self.tokenizer.get_vocab_size()
        self.end_of_text: int = self.tokenizer.get_vocab().get(END_OF_TEXT, -1) if end_of_text is None else end_of_text
        model = json.loads(description)["model"]
        self._unknown = (
            self.tokenizer.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
        )

    def unknown(self, text: str) -> int:
        """A text may also spell the unknown token's name."""
        if self._unknown is None:
            return 0
        spelt = text.split().count(str(self.tokenizer.id_to_token(self._unknown)))
        return max(0, self.encode(text).count(self._unknown) - spelt)

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def locate(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        found = self.tokenizer.encode(text, add_special_tokens=False)
        return found.ids, found.offsets

    def spellings(self) -> list[str]:
        return [text.replace("\ufffd", "") for text in self.tokenizer.decode_batch([[n] for n in range(self.size)])]

    def decode(self, ids: list[int]) -> str:
        return self.tokenizer.decode(ids)


def train_merges(lines: Iterable[str], size: int) -> str:
    """No merge crosses the chunks of GPT-2's splitting rules. The end of a text has the last id, as there."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size - 1, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(lines, trainer)
    tokenizer.add_special_tokens([END_OF_TEXT])
    return tokenizer.to_str()
