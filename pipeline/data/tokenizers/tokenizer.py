"""`Tokenizer`, the one interface to every kind of vocabulary, and how a tokenizer is trained and stored in a folder."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pipeline.common.errors import UserError
from pipeline.common.files import read_json, write_json, write_record, write_text
from pipeline.config.settings import TokenizerConfig
from pipeline.data.text import SENTENCE_END
from pipeline.data.tokenizers.byte_bpe import ByteLevelBPE, train_byte_bpe
from pipeline.data.tokenizers.sentencepiece import (
    DEFAULT_VOCABULARY_SIZE,
    SentencePieceBPE,
    sample_lines,
    train_sentencepiece,
)
from pipeline.data.tokenizers.vocabularies import WORD, Bytes, Symbols, rank_symbols

OPENS_WORD = re.compile(r"\s|\W$")  # It matches a token that starts with white space or is a single punctuation mark.


def _load_vocabulary(folder: Path) -> SentencePieceBPE | ByteLevelBPE | Symbols | Bytes:
    if (folder / "released.json").exists():
        about = read_json(folder / "released.json")
        description = (folder / "merges.json").read_text(encoding="utf-8")
        return ByteLevelBPE(description, about["end_of_text"], about["size"], **about.get("options", {}))
    config = TokenizerConfig.model_validate(read_json(folder / "tokenizer.json"), extra="ignore")
    if config.kind == "bpe":
        return SentencePieceBPE((folder / "pieces.model").read_bytes(), lossless=config.normalise == "none")
    if config.kind == "byte-bpe":
        return ByteLevelBPE((folder / "merges.json").read_text(encoding="utf-8"))
    if config.kind == "byte":
        return Bytes()
    return Symbols(read_json(folder / "symbols.json"), config.kind)


class Tokenizer:
    """A stored tokenizer, loaded from its folder, or a wrapper around a released model's vocabulary."""

    def __init__(self, source: Path | ByteLevelBPE) -> None:
        self.vocabulary = _load_vocabulary(source) if isinstance(source, Path) else source
        self.size: int = self.vocabulary.size
        self.end_of_text: int = self.vocabulary.end_of_text
        self.other_ends = self.vocabulary.other_ends if isinstance(self.vocabulary, ByteLevelBPE) else []

    def encode(self, text: str) -> list[int]:
        return self.vocabulary.encode(text)

    def encode_words(self, text: str) -> list[int]:
        """Encode a phrase as it would be tokenized in running text, that is, after one space."""
        ids = self.encode(f" {text.strip()}") if text.strip() else []
        self._refuse_special_tokens(ids)
        return ids

    def encode_continuation(self, context: str, continuation: str) -> list[int]:
        """Return the tokens that follow the context's tokens, with no space added between the two texts.

        Where the vocabulary has no such tokens (see `can_continue`), the continuation starts a new word.
        """
        ids = self._find_continuation(context, continuation)
        return self.encode(continuation) if ids is None else ids

    def can_continue(self, context: str, continuation: str) -> bool:
        """Return whether tokens exist that append `continuation` to the context's tokens.

        A vocabulary of whole words, for example, cannot continue in the middle of a word.
        """
        return self._find_continuation(context, continuation) is not None

    def _find_continuation(self, context: str, continuation: str) -> list[int] | None:
        """Find tokens that, after the context's, spell what the tokens of the joined text spell."""
        standalone_ids = self.encode(continuation)
        if not context or not standalone_ids:
            return standalone_ids
        last_word = context[max(0, context.rstrip().rfind(" ")) :]
        last_word_ids = self.encode(last_word)
        joined_ids = self.encode(last_word + continuation)
        spell = self.vocabulary.spell if isinstance(self.vocabulary, ByteLevelBPE) else self.decode
        joined_text = spell(joined_ids)
        if spell(last_word_ids + standalone_ids) == joined_text:
            return standalone_ids

        candidates = []
        if isinstance(self.vocabulary, SentencePieceBPE | ByteLevelBPE):
            encode_without_space = self.vocabulary.encode_without_prefix_space
            candidates.append(encode_without_space(continuation))
            # XLNet's tokenizer drops all spaces and puts one before each word, so the later words need their spaces.
            rest_of_word = re.split(r"\s", continuation, maxsplit=1)[0]
            later_words = continuation.removeprefix(rest_of_word)
            candidates.append(encode_without_space(rest_of_word) + self.encode(later_words))
        if not self.count_unknown(last_word):  # An unknown token would swallow the rest of its word.
            # WordPiece uses other tokens inside a word than at its start.
            candidates.append(joined_ids[len(last_word_ids) :])
        for ids in candidates:
            if ids and spell(last_word_ids + ids) == joined_text:
                return ids
        return None

    def _refuse_special_tokens(self, ids: list[int]) -> None:
        """Refuse the ids from `size` on. They are SEP, CLS and MASK, which structure an encoder's input."""
        if ids and max(ids) >= self.size:
            token = self.decode([max(ids)])
            raise UserError(f"A task's text has {token}, which this encoder reserves. Take it out of the text.")

    def encode_with_offsets(self, text: str) -> tuple[list[int], np.ndarray]:
        """Return the tokens of a text that follows one space, and the characters [start, end) of each token.

        If several tokens make up one character, as its bytes do, the span of each is the whole character.
        """
        ids, spans = self.vocabulary.encode_with_offsets(f" {text}")
        self._refuse_special_tokens(ids)
        for index in reversed(range(len(spans) - 1)):
            start, end = spans[index]
            if start == end:
                spans[index] = spans[index + 1]
        spans_without_space = (np.array(spans, int).reshape(-1, 2) - 1).clip(0)
        return ids, spans_without_space

    def marks(self) -> np.ndarray:
        """Return a [2, size] array of whether each token opens a word, and whether it can end a sentence."""
        texts = self.vocabulary.token_texts()
        tokens_are_words = isinstance(self.vocabulary, Symbols) and self.vocabulary.kind == "word"
        opens_word = [tokens_are_words or bool(OPENS_WORD.match(text)) for text in texts]
        ends_sentence = [bool(SENTENCE_END.search(text)) for text in texts]
        marks = np.array([opens_word, ends_sentence], order="F")  # The order is part of the stored file, marks.npy.
        marks[:, self.end_of_text] = True
        return marks

    def decode(self, ids: list[int]) -> str:
        return self.vocabulary.decode(ids)

    def count_unknown(self, text: str) -> int:
        """Count the text's tokens that are not in the vocabulary."""
        return self.vocabulary.count_unknown(text) if isinstance(self.vocabulary, Symbols | ByteLevelBPE) else 0

    def is_lossy_on(self, text: str) -> bool:
        """Return whether encoding and decoding the text changes its words or its line breaks."""
        return WORD.findall(self.decode(self.encode(text))) != WORD.findall(text)


def save_released(vocabulary: ByteLevelBPE, folder: Path) -> None:
    """Store a released model's vocabulary in a folder that `Tokenizer` can load."""
    write_text(folder / "merges.json", vocabulary.tokenizer.to_str())
    options = {
        "model_size": vocabulary.model_size,
        "split_special_tokens": vocabulary.split_special_tokens,
        "other_ends": vocabulary.other_ends,
    }
    about = {"end_of_text": vocabulary.end_of_text, "size": vocabulary.size, "options": options}
    write_record(folder / "released.json", about)


def train_tokenizer(texts: Iterable[str], config: TokenizerConfig, folder: Path, share: float = 1) -> None:
    """Train a tokenizer and store it in `folder`.

    BPE learns from an evenly spread `share` of the lines. Words and characters are counted in all of them.
    """
    if config.kind == "bpe":
        (folder / "pieces.model").write_bytes(train_sentencepiece(texts, config, share))
    elif config.kind == "byte-bpe":
        lines = (f"{line}\n" for line in sample_lines(texts, share))
        write_text(folder / "merges.json", train_byte_bpe(lines, config.vocabulary or DEFAULT_VOCABULARY_SIZE))
    elif config.kind != "byte":
        write_json(folder / "symbols.json", rank_symbols(texts, config))
    write_record(folder / "tokenizer.json", config.model_dump())
