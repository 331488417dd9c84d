"""Convert any of this project's tokenizers to the format of the `tokenizers` library, with the same ids."""

from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers, processors
from tokenizers import Tokenizer as HFTokenizer

from pipeline.data.tokenizers.byte_bpe import ByteLevelBPE
from pipeline.data.tokenizers.sentencepiece import SPACE_MARK, SentencePieceBPE
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.data.tokenizers.vocabularies import UNKNOWN, WORD, Symbols
from pipeline.hf.architectures import architecture_of

# An encoder's special tokens by their roles, in the order of their ids.
ENCODER_TOKENS = {"sep_token": "<sep>", "cls_token": "<cls>", "mask_token": "<mask>"}


def to_hf_tokenizer(tokenizer: Tokenizer, family: str) -> tuple[HFTokenizer, dict[str, str]]:
    """Return the converted tokenizer, and its special tokens by their roles, such as "eos_token"."""
    vocabulary = tokenizer.vocabulary
    if isinstance(vocabulary, ByteLevelBPE):
        hf_tokenizer = HFTokenizer.from_str(vocabulary.tokenizer.to_str())
    elif isinstance(vocabulary, SentencePieceBPE):
        hf_tokenizer = _from_sentencepiece(vocabulary)
    elif isinstance(vocabulary, Symbols):
        hf_tokenizer = _from_symbols(vocabulary)
    else:
        hf_tokenizer = _byte_tokenizer()

    special_tokens = {}
    # Where an ordinary token such as a line end stands for the end of a text, it must not become a special token.
    if isinstance(vocabulary, SentencePieceBPE) or tokenizer.end_of_text in hf_tokenizer.get_added_tokens_decoder():
        end_of_text = str(hf_tokenizer.id_to_token(tokenizer.end_of_text))
        special_tokens = {"eos_token": end_of_text, "pad_token": end_of_text}
    templates = architecture_of(family).templates
    if templates:
        encoder_tokens = _add_encoder_tokens(hf_tokenizer, templates)
        special_tokens = {"pad_token": encoder_tokens["sep_token"]} | special_tokens | encoder_tokens
    return hf_tokenizer, special_tokens


def _add_encoder_tokens(hf_tokenizer: HFTokenizer, templates: tuple[str, str]) -> dict[str, str]:
    """Add SEP, CLS and MASK and the templates that place them, and return the three tokens by their roles."""
    tokens = {}
    for role, spelling in ENCODER_TOKENS.items():
        is_a_word_of_the_corpus = hf_tokenizer.token_to_id(spelling) is not None
        tokens[role] = f"{spelling}_" if is_a_word_of_the_corpus else spelling
    hf_tokenizer.add_special_tokens([AddedToken(token, normalized=False) for token in tokens.values()])
    single, pair = (
        template.replace("<sep>", tokens["sep_token"]).replace("<cls>", tokens["cls_token"]) for template in templates
    )
    token_ids = [(token, hf_tokenizer.token_to_id(token)) for token in tokens.values()]
    hf_tokenizer.post_processor = processors.TemplateProcessing(single, pair, token_ids)
    return tokens


def _from_sentencepiece(vocabulary: SentencePieceBPE) -> HFTokenizer:
    """Convert a SentencePiece model, which stores pieces but no merges.

    SentencePiece joins the pair that makes the earliest piece, so each way to cut a piece in two becomes a merge.
    """
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    proto = ModelProto.FromString(vocabulary.pieces.serialized_model_proto())
    ids = {entry.piece.replace(SPACE_MARK, " "): index for index, entry in enumerate(proto.pieces)}
    normal_pieces = {piece for piece, index in ids.items() if proto.pieces[index].type == proto.SentencePiece.NORMAL}
    splits = ((piece[:cut], piece[cut:]) for piece in ids if piece in normal_pieces for cut in range(1, len(piece)))
    merges = [split for split in splits if normal_pieces.issuperset(split)]
    hf_tokenizer = HFTokenizer(models.BPE(ids, merges, byte_fallback=True))
    decoder_steps = [decoders.ByteFallback(), decoders.Fuse()]
    if not vocabulary.lossless:
        hf_tokenizer.normalizer = normalizers.Sequence(
            [
                normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap),
                normalizers.Replace(Regex(r"\A +| +\z|(?<= ) +"), ""),
                normalizers.Prepend(" "),
            ]
        )
        decoder_steps.append(decoders.Strip(" ", 1, 0))
    hf_tokenizer.decoder = decoders.Sequence(decoder_steps)
    return hf_tokenizer


def _from_symbols(vocabulary: Symbols) -> HFTokenizer:
    """Convert a vocabulary of whole words or of characters."""
    hf_tokenizer = HFTokenizer(models.WordLevel(vocabulary.ids, UNKNOWN))
    if vocabulary.kind == "word":
        # Python counts the four ASCII separator characters as white space, and the library does not.
        pattern = WORD.pattern.replace(r"\S", r"[^\s\x1c-\x1f]")
        hf_tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    else:
        hf_tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"[\s\S]"), "isolated")
        hf_tokenizer.decoder = decoders.Fuse()
    return hf_tokenizer


def _byte_tokenizer() -> HFTokenizer:
    hf_tokenizer = HFTokenizer(models.BPE({f"<0x{byte:02X}>": byte for byte in range(256)}, [], byte_fallback=True))
    hf_tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    return hf_tokenizer
