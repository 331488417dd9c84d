"""SentencePiece BPE. It is lossless unless a study asks for normalisation."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import Any

from pipeline.common.errors import UserError
from pipeline.config.settings import TokenizerConfig

DEFAULT_VOCABULARY_SIZE = 2048
RESERVED_PIECES = 258  # There are 256 bytes, the unknown token and the end-of-text token.
CHARACTER_COVERAGE = 0.9995  # This is SentencePiece's default.
SPACE_MARK = "\u2581"  # SentencePiece writes a space as this character.
NORMALISATION_RULES = {"none": "identity", "nfkc": "nmt_nfkc", "nfkc-lowercase": "nmt_nfkc_cf"}
# SentencePiece silently skips lines of over 4,192 bytes, and a character takes up to four. So long lines are cut.
SHORT_LINE = re.compile(r"[^\n]{1,1000}(?= |$)|[^\n]{1,1000}", re.MULTILINE)


class SentencePieceBPE:
    def __init__(self, model: bytes, lossless: bool) -> None:
        import sentencepiece  # It is imported here, so that other kinds of tokenizer run without it.

        self.pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.lossless = lossless
        self.size: int = self.pieces.vocab_size()
        self.end_of_text: int = self.pieces.eos_id()
        self._space_mark_bytes = [self.pieces.piece_to_id(f"<0x{byte:02X}>") for byte in SPACE_MARK.encode()]

    def encode(self, text: str) -> list[int]:
        if not self.lossless:
            return self.pieces.encode(text)
        # A literal SPACE_MARK would be decoded as a space, so it is encoded as its bytes.
        first_part, *later_parts = text.split(SPACE_MARK)
        ids = self.pieces.encode(first_part)
        for part in later_parts:
            ids += self._space_mark_bytes + self.pieces.encode(part)
        return ids

    def encode_without_prefix_space(self, text: str) -> list[int]:
        """Encode a text without the space that a normalising tokenizer puts before every text."""
        return self.encode(text) if self.lossless else self._without_prefix_space.encode(text)

    @cached_property
    def _without_prefix_space(self) -> Any:
        from sentencepiece import SentencePieceProcessor
        from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

        model = ModelProto.FromString(self.pieces.serialized_model_proto())
        model.normalizer_spec.add_dummy_prefix = False
        return SentencePieceProcessor(model_proto=model.SerializeToString())

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """Return the text's tokens, and the characters [start, end) that each was made from."""
        if not self.lossless:
            return self._locate_normalised(text)
        ids: list[int] = []
        spans: list[tuple[int, int]] = []
        offset = 0
        for index, part in enumerate(text.split(SPACE_MARK)):
            if index > 0:
                ids += self._space_mark_bytes
                spans += [(offset - 1, offset)] * len(self._space_mark_bytes)
            encoding = self.pieces.encode(part, return_type="offset_mapping")
            ids += encoding["ids"]
            spans += [(offset + start, offset + end) for start, end in encoding["offsets"]]
            offset += len(part) + 1
        return ids, spans

    @cached_property
    def _encode_character(self) -> Callable[[str], list[int]]:
        return cache(self.pieces.encode)

    def _locate_normalised(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """Trim SentencePiece's spans, which include the white space and the deleted characters beside a token."""
        encoding = self.pieces.encode(text, return_type="offset_mapping")
        dropped_characters = "".join(character for character in set(text) if not self._encode_character(character))
        spans = []
        for start, end in encoding["offsets"]:
            trimmed_start = end - len(text[start:end].lstrip(dropped_characters))
            trimmed_end = trimmed_start + len(text[trimmed_start:end].rstrip(dropped_characters))
            spans.append((trimmed_start, trimmed_end))
        return encoding["ids"], spans

    def token_texts(self) -> list[str]:
        """Return the text of each token by id. A byte that is not ASCII has the empty text."""
        texts = []
        for token, piece in enumerate(self.pieces.id_to_piece(list(range(self.size)))):
            if self.pieces.is_byte(token):  # The piece has the form <0x0A>.
                texts.append(bytes.fromhex(piece[3:5]).decode("ascii", "ignore"))
            else:
                texts.append(piece.replace(SPACE_MARK, " "))
        return texts

    def decode(self, ids: list[int]) -> str:
        return self.pieces.decode(ids)


def train_sentencepiece(texts: Iterable[str], config: TokenizerConfig, share: float) -> bytes:
    """Train on an evenly spread `share` of the lines, and return the serialised model."""
    size = config.vocabulary or DEFAULT_VOCABULARY_SIZE
    lines = list(sample_lines(texts, share))
    return _train(_limit_alphabet(lines, size - RESERVED_PIECES), size, config)


def _limit_alphabet(lines: list[str], free_pieces: int) -> list[str]:
    """Cut the rarer characters out of the lines if the alphabet would take over three quarters of the vocabulary.

    That happens in Korean, for example. The commonest characters then get half of the vocabulary, and the others are
    encoded as bytes.
    """
    counts: Counter[str] = Counter()
    for line in lines:
        counts.update(line)
    ranked = counts.most_common()
    covered = sum(count for _, count in ranked[: 3 * free_pieces // 4])
    if covered >= CHARACTER_COVERAGE * counts.total():
        return lines
    rare_to_newline = {ord(character): "\n" for character, _ in ranked[free_pieces // 2 :]}
    return [part for line in lines for part in line.translate(rare_to_newline).split("\n") if part]


def _train(lines: list[str], size: int, config: TokenizerConfig) -> bytes:
    import sentencepiece

    normalised = config.normalise != "none"
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,  # A small text may give fewer pieces than `size`.
            byte_fallback=True,
            normalization_rule_name=NORMALISATION_RULES[config.normalise],
            remove_extra_whitespaces=normalised,
            add_dummy_prefix=normalised,
            allow_whitespace_only_pieces=not normalised,
            unk_id=0,
            eos_id=1,
            bos_id=-1,
            num_threads=1,  # The number is written into the model, where DVC would see it as a change.
            minloglevel=2,
        )
    except RuntimeError as error:
        needed = re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error))
        if needed:
            raise UserError(
                f"tokenizer.vocabulary is {size}, too few for the bytes and this corpus's "
                f"characters. The nearest valid value is {needed[1]}."
            ) from None
        raise
    return model.getvalue()


def sample_lines(texts: Iterable[str], share: float) -> Iterator[str]:
    """Return an evenly spread `share` of the texts' lines, with long lines cut into several."""
    lines = (match[0] for text in texts for match in SHORT_LINE.finditer(text))
    return (line for index, line in enumerate(lines) if (index * share) % 1 < share)
