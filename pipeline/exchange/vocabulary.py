"""Any of our tokenizers in the format of the `tokenizers` library, with the same ids."""

from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers, processors
from tokenizers import Tokenizer as Theirs

from pipeline.data.merges import Merges
from pipeline.data.pieces import SPACE_MARK, Pieces
from pipeline.data.tokenizer import Tokenizer
from pipeline.data.vocabularies import UNKNOWN, WORD, Symbols

SPECIAL = {"sep_token": "<sep>", "cls_token": "<cls>", "mask_token": "<mask>"}  # in the order of their ids
TEMPLATES = {
    "xlnet": ("$A <sep> <cls>:2", "$A <sep> $B:1 <sep>:1 <cls>:2"),
    "bert": ("<cls> $A <sep>", "<cls> $A <sep> $B:1 <sep>:1"),
}


def their_tokenizer(tokenizer: Tokenizer, family: str) -> tuple[Theirs, dict[str, str]]:
    """And its special tokens by their roles."""
    vocabulary, roles = tokenizer.vocabulary, {}
    if isinstance(vocabulary, Merges):
        theirs = Theirs.from_str(vocabulary.tokenizer.to_str())
    elif isinstance(vocabulary, Pieces):
        theirs = _of_pieces(vocabulary)
    else:
        theirs = _of_symbols(vocabulary) if isinstance(vocabulary, Symbols) else _of_bytes()
    if isinstance(vocabulary, Merges | Pieces):  # in the others a line's end stands for it, which decoding must keep
        roles["eos_token"] = roles["pad_token"] = str(theirs.id_to_token(tokenizer.end_of_text))
    if family in TEMPLATES:
        # A word of the corpus may be spelt like one of them.
        names = {name: name + "_" * (theirs.token_to_id(name) is not None) for name in SPECIAL.values()}
        theirs.add_special_tokens([AddedToken(name, normalized=False) for name in names.values()])
        single, pair = (t.replace("<sep>", names["<sep>"]).replace("<cls>", names["<cls>"]) for t in TEMPLATES[family])
        ids = [(name, theirs.token_to_id(name)) for name in names.values()]
        theirs.post_processor = processors.TemplateProcessing(single, pair, ids)
        roles = {"pad_token": names["<sep>"]} | roles | {role: names[name] for role, name in SPECIAL.items()}
    return theirs, roles


def _of_pieces(ours: Pieces) -> Theirs:
    """SentencePiece joins the pair that makes the earliest piece, so each way to cut a piece in two is a merge."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    model = ModelProto.FromString(ours.pieces.serialized_model_proto())
    ids = {each.piece.replace(SPACE_MARK, " "): n for n, each in enumerate(model.pieces)}
    plain = {piece for piece, n in ids.items() if model.pieces[n].type == model.SentencePiece.NORMAL}
    cuts = ((piece[:n], piece[n:]) for piece in ids if piece in plain for n in range(1, len(piece)))
    theirs = Theirs(models.BPE(ids, [cut for cut in cuts if plain.issuperset(cut)], byte_fallback=True))
    steps = [decoders.ByteFallback(), decoders.Fuse()]
    if not ours.lossless:
        theirs.normalizer = normalizers.Sequence(
            [
                normalizers.Precompiled(model.normalizer_spec.precompiled_charsmap),
                normalizers.Replace(Regex(r"\A +| +\z|(?<= ) +"), ""),
                normalizers.Prepend(" "),
            ]
        )
        steps.append(decoders.Strip(" ", 1, 0))
    theirs.decoder = decoders.Sequence(steps)
    return theirs


def _of_symbols(ours: Symbols) -> Theirs:
    theirs = Theirs(models.WordLevel(ours.ids, UNKNOWN))
    if ours.kind == "word":  # for Python, the four separators are white space too
        pattern = WORD.pattern.replace(r"\S", r"[^\s\x1c-\x1f]")
        theirs.pre_tokenizer = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    else:
        theirs.pre_tokenizer, theirs.decoder = pre_tokenizers.Split(Regex(r"[\s\S]"), "isolated"), decoders.Fuse()
    return theirs


def _of_bytes() -> Theirs:
    theirs = Theirs(models.BPE({f"<0x{n:02X}>": n for n in range(256)}, [], byte_fallback=True))
    theirs.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    return theirs
