"""The tokenizer classes that transformers has for GPT-1, GPT-2, BERT and XLNet.

Each class takes only the vocabulary from tokenizer.json, and builds its other steps from tokenizer_config.json.
"""

import base64
from collections.abc import Callable
from dataclasses import dataclass

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from pipeline.hf.architectures import Json


@dataclass(frozen=True)
class TokenizerClass:
    algorithm: str  # The type of model that tokenizer.json must hold, such as "BPE".
    build: Callable[[Json, Json], Tokenizer]  # Builds the tokenizer from tokenizer.json and the options.
    default_tokens: Json  # The special tokens by their roles, where the folder names no others.


def _merges(tokenizer_json: Json) -> list[tuple[str, str]]:
    """Return the BPE merges as pairs. Older files write a merge as one string with a space in it."""
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in tokenizer_json["model"]["merges"])
    return [(first, second) for first, second in pairs]


def _build_gpt2(tokenizer_json: Json, options: Json) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(tokenizer_json["model"]["vocab"], _merges(tokenizer_json)))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=bool(options.get("add_prefix_space")))
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _build_gpt1(tokenizer_json: Json, options: Json) -> Tokenizer:
    unk_token = str(options["unk_token"])
    tokenizer = Tokenizer(
        models.BPE(
            tokenizer_json["model"]["vocab"], _merges(tokenizer_json), end_of_word_suffix="</w>", unk_token=unk_token
        )
    )
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.BPEDecoder(suffix="</w>")
    return tokenizer


def _build_bert(tokenizer_json: Json, options: Json) -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(tokenizer_json["model"]["vocab"], unk_token=str(options["unk_token"])))
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=options.get("tokenize_chinese_chars", True),
        strip_accents=options.get("strip_accents"),
        lowercase=options.get("do_lower_case", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def _build_xlnet(tokenizer_json: Json, options: Json) -> Tokenizer:
    vocabulary = [(piece, score) for piece, score in tokenizer_json["model"]["vocab"]]
    tokenizer = Tokenizer(models.Unigram(vocabulary, unk_id=options.get("unk_id", 0), byte_fallback=False))
    steps = [
        normalizers.Replace("``", '"'),
        normalizers.Replace("''", '"'),
        normalizers.NFKD(),
        normalizers.StripAccents(),  # transformers ignores the option keep_accents.
    ]
    if options.get("do_lower_case"):
        steps.append(normalizers.Lowercase())
    saved_normalizer = tokenizer_json.get("normalizer") or {}
    for step in saved_normalizer.get("normalizers", [saved_normalizer]):
        if step.get("type") == "Precompiled":  # This step is SentencePiece's normalisation.
            steps.append(normalizers.Precompiled(base64.b64decode(step["precompiled_charsmap"])))
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    tokenizer.decoder = decoders.Metaspace()
    return tokenizer


GPT2_TOKENS = {f"{role}_token": "<|endoftext|>" for role in ("bos", "eos", "unk")}
BERT_TOKENS = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}
XLNET_TOKENS = {
    "bos_token": "<s>",
    "eos_token": "</s>",
    **{f"{role}_token": f"<{role}>" for role in ("unk", "sep", "pad", "cls", "mask")},
    "additional_special_tokens": ["<eop>", "<eod>"],
}
TOKENIZER_CLASSES = {
    "GPT2Tokenizer": TokenizerClass("BPE", _build_gpt2, GPT2_TOKENS),
    "OpenAIGPTTokenizer": TokenizerClass("BPE", _build_gpt1, {"unk_token": "<unk>"}),
    "BertTokenizer": TokenizerClass("WordPiece", _build_bert, BERT_TOKENS),
    "XLNetTokenizer": TokenizerClass("Unigram", _build_xlnet, XLNET_TOKENS),
}
# These classes use tokenizer.json as it is.
GENERIC_CLASSES = ("TokenizersBackend", "PreTrainedTokenizer")
