"""SentencePiece BPE, set up to lose nothing unless a study asks for normalisation."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import sentencepiece

from pipeline.common.errors import UserError
from pipeline.config import settings

PIECES = 2048
SPACE_MARK = "\u2581"
RULES = {"none": "identity", "nfkc": "nmt_nfkc", "nfkc-lowercase": "nmt_nfkc_cf"}
# SentencePiece silently skips lines of over 4,192 bytes; a character takes at most four.
SHORT_LINE = re.compile(r"[^\n]{1,1000}(?= |$)|[^\n]{1,1000}", re.MULTILINE)


class Pieces:
    def __init__(self, model: bytes, lossless: bool) -> None:
        self.pieces, self.lossless = sentencepiece.SentencePieceProcessor(model_proto=model), lossless
        self.size: int = self.pieces.vocab_size()
        self.end_of_text: int = self.pieces.eos_id()
        self._mark = [self.pieces.piece_to_id(f"<0x{byte:02X}>") for byte in SPACE_MARK.encode()]

    def encode(self, text: str) -> list[int]:
        if not self.lossless:
            return self.pieces.encode(text)
        # SentencePiece's own sign for a space would come back as a space, so it goes in as its bytes.
        first, *others = text.split(SPACE_MARK)
        ids = self.pieces.encode(first)
        for part in others:
            ids += self._mark + self.pieces.encode(part)
        return ids

    def locate(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        if not self.lossless:  # SentencePiece counts white space and deleted characters to a token beside them
            found = self.pieces.encode(text, return_type="offset_mapping")
            lost = "".join(character for character in set(text) if not self.pieces.encode(character))
            starts = ((end - len(text[start:end].lstrip(lost)), end) for start, end in found["offsets"])
            return found["ids"], [(start, start + len(text[start:end].rstrip(lost))) for start, end in starts]
        ids, spans, at = [], [], 0
        for n, part in enumerate(text.split(SPACE_MARK)):
            found = self.pieces.encode(part, return_type="offset_mapping")
            mark = self._mark * (n > 0)
            ids += mark + found["ids"]
            spans += [(at - 1, at)] * len(mark) + [(at + start, at + end) for start, end in found["offsets"]]
            at += len(part) + 1
        return ids, spans

    def spellings(self) -> list[str]:
        pieces = self.pieces.id_to_piece(list(range(self.size)))
        return [
            bytes.fromhex(piece[3:5]).decode("ascii", "ignore")
            if self.pieces.is_byte(n)
            else piece.replace(SPACE_MARK, " ")
            for n, piece in enumerate(pieces)
        ]

    def decode(self, ids: list[int]) -> str:
        return self.pieces.decode(ids)


def train_pieces(texts: Iterable[str], config: settings.Tokenizer, share: float) -> bytes:
    """Learn the pieces from an evenly spread `share` of the lines.

    Where the characters are too many, as in Korean, the commonest get half of the room and the rest go in as bytes.
    """
    lines, size = list(sample_lines(texts, share)), config.vocabulary or PIECES  # 256 of them are bytes
    counts: Counter[str] = Counter()
    for line in lines:
        counts.update(line)
    room, ranked = size - 258, counts.most_common()
    if sum(count for _, count in ranked[: 3 * room // 4]) < 0.9995 * counts.total():  # SentencePiece's own coverage
        rare = dict.fromkeys((ord(character) for character, _ in ranked[room // 2 :]), "\n")
        lines = [part for line in lines for part in line.translate(rare).split("\n") if part]
    return _train(lines, size, config)


def _train(lines: list[str], size: int, config: settings.Tokenizer) -> bytes:
    normalised, model = config.normalise != "none", io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,  # a small text may not have that many pieces; `size` is the true count
            byte_fallback=True,
            normalization_rule_name=RULES[config.normalise],
            remove_extra_whitespaces=normalised,
            add_dummy_prefix=normalised,
            allow_whitespace_only_pieces=not normalised,
            unk_id=0,
            eos_id=1,
            bos_id=-1,
            num_threads=1,  # it is written into the model, where DVC would see a change
            minloglevel=2,
        )
    except RuntimeError as error:
        if needed := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
            raise UserError(
                f"tokenizer.vocabulary is {size}, too few for the bytes and this corpus's "
                f"characters. The nearest valid value is {needed[1]}."
            ) from None
        raise
    return model.getvalue()


def sample_lines(texts: Iterable[str], share: float) -> Iterator[str]:
    lines = (match[0] for text in texts for match in SHORT_LINE.finditer(text))
    return (line for n, line in enumerate(lines) if n * share % 1 < share)
