"""Load a Hugging Face folder into this project's model, so that it computes what transformers computes."""

import re
from dataclasses import replace
from pathlib import Path

import torch
from tokenizers import Tokenizer as HFTokenizer
from torch import Tensor

from pipeline.common.errors import UserError, require
from pipeline.common.files import read_json
from pipeline.config import registry
from pipeline.config.settings import ModelConfig
from pipeline.config.window import NUM_SPECIAL_TOKENS, SpecialTokens
from pipeline.data.tokenizers.byte_bpe import END_OF_TEXT, ByteLevelBPE
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.evaluation.inference.trained import TrainedModel
from pipeline.hf.architectures import Json, architecture_of
from pipeline.hf.auto_tokenizer import read_optional_json, read_tokenizer
from pipeline.hf.checkpoint import normalise_key, read_checkpoint
from pipeline.hf.layouts import from_hf_config, hf_tensor_views, resolve_aliases, swap_next_sentence_classes
from pipeline.models.base import LanguageModel, build_model
from pipeline.models.variants import Variant, apply_variant

GPT1_LINE_END = "\n</w>"
# Old checkpoints store these buffers, which hold no weights.
BUFFER_KEYS = re.compile(r"attn\.(masked_)?bias$|position_ids$")
# These parameters have a row for each token of the vocabulary.
PER_TOKEN_PARAMETERS = ("embedding.weight", "output_weight", "output_bias")
# A token with this output bias gets no probability.
SUPPRESSING_BIAS = -1e4


def import_model(folder: Path, model_name: str) -> TrainedModel:
    """Return the model and the tokenizer of a Hugging Face folder. `model_name` opens the error messages."""
    hf_config = resolve_aliases(read_json(folder / "config.json"))
    config = from_hf_config(hf_config, model_name)
    embedding_rows = hf_config["vocab_size"]
    tensors = read_checkpoint(folder, model_name)
    hf_tokenizer, options = read_tokenizer(folder, hf_config, model_name)
    # Added tokens are not counted. One that has no embedding is refused only in a text that contains it.
    num_tokens = hf_tokenizer.get_vocab_size(with_added_tokens=False)
    if num_tokens > embedding_rows:
        raise UserError(f"{model_name} has {num_tokens} tokens in tokenizer.json, but the model only {embedding_rows}.")

    # An encoder here has SEP, CLS and MASK as its last three ids. If they lie elsewhere, copies are appended.
    vocabulary_size = embedding_rows
    separator = None
    appended_ids = []
    if not registry.family(config.family).causal:
        special_ids = [
            _encoder_token_id(hf_tokenizer, options, role, embedding_rows, model_name) for role in SpecialTokens._fields
        ]
        separator = SpecialTokens(*special_ids).sep
        if special_ids == list(range(embedding_rows - NUM_SPECIAL_TOKENS, embedding_rows)):
            vocabulary_size -= NUM_SPECIAL_TOKENS
        else:
            appended_ids = special_ids
    network = _build_network(config, hf_config, tensors, appended_ids, model_name)

    config_eos_ids = _eos_ids(hf_config)
    stop_ids = _eos_ids(read_optional_json(folder / "generation_config.json")) or config_eos_ids
    end_of_text = _end_of_text_id(
        hf_tokenizer, options, [*config_eos_ids, *stop_ids], separator, embedding_rows, model_name
    )
    if end_of_text not in stop_ids:  # The ids may then be left over from another vocabulary.
        stop_ids = [token for token in stop_ids if token in _special_token_ids(hf_tokenizer)]
    vocabulary = ByteLevelBPE(
        hf_tokenizer.to_str(),
        end_of_text,
        vocabulary_size,
        model_size=embedding_rows,
        split_special_tokens=bool(options.get("split_special_tokens")),
        other_ends=[token for token in stop_ids if token != end_of_text],
    )

    length = architecture_of(config.family).pretraining_length or config.context
    if options.get("model_max_length"):  # An export states there how many of its positions were trained.
        length = int(min(length, options["model_max_length"]))
    return TrainedModel(network, Tokenizer(vocabulary), length, released=True)


def _eos_ids(hf_config: Json) -> list[int]:
    """Return `eos_token_id` as a list. A config may hold one id there, several, or none."""
    eos = hf_config.get("eos_token_id")
    if eos is None:
        return []
    return eos if isinstance(eos, list) else [eos]


def _special_token_ids(hf_tokenizer: HFTokenizer) -> set[int]:
    return {token_id for token_id, token in hf_tokenizer.get_added_tokens_decoder().items() if token.special}


def _end_of_text_id(
    hf_tokenizer: HFTokenizer,
    options: Json,
    config_eos_ids: list[int],
    separator: int | None,
    embedding_rows: int,
    model_name: str,
) -> int:
    """Return the id of the token that separates documents.

    The tokenizer is trusted before the config, whose eos_token_id is often a default from another vocabulary.
    """
    special_ids = _special_token_ids(hf_tokenizer)
    candidates = [
        hf_tokenizer.token_to_id(str(options["eos_token"])) if options.get("eos_token") else None,
        *(token for token in [*config_eos_ids, hf_tokenizer.token_to_id(END_OF_TEXT)] if token in special_ids),
        *(token for token in config_eos_ids if token in range(hf_tokenizer.get_vocab_size())),
        *map(hf_tokenizer.token_to_id, (END_OF_TEXT, GPT1_LINE_END, "[SEP]")),
        separator,
    ]
    for token in candidates:
        if token is not None and token < embedding_rows:
            return token
    raise UserError(
        f"{model_name}: its tokenizer's eos_token or its config's eos_token_id must be one of its tokens, "
        "since a document is read after it."
    )


def _encoder_token_id(hf_tokenizer: HFTokenizer, options: Json, role: str, embedding_rows: int, model_name: str) -> int:
    """Return the id of SEP, CLS or MASK: the token that the tokenizer names, or else one with a usual spelling."""
    named_token = options.get(f"{role}_token")
    spellings = [str(named_token)] if named_token else [f"<{role}>", f"[{role.upper()}]"]
    for token in map(hf_tokenizer.token_to_id, spellings):
        if token is not None and token < embedding_rows:
            return token
    raise UserError(f"{model_name} has no token {' or '.join(spellings)}, which an encoder needs as its {role}_token.")


def _build_network(
    config: ModelConfig, hf_config: Json, tensors: dict[str, Tensor], appended_ids: list[int], model_name: str
) -> LanguageModel:
    """Build the network and move `tensors` into it. Each of `appended_ids` gets a second id, after the vocabulary."""
    architecture = architecture_of(config.family)
    embedding_rows = hf_config["vocab_size"]
    config_says_tied = hf_config.get("tie_word_embeddings", True)
    tied = config_says_tied and _merge_tied_matrices(config, tensors)
    if architecture.output_bias_keys:
        _choose_output_bias(tensors, *architecture.output_bias_keys, config_says_tied)
    variant = Variant(untied=not tied, exact_gelu=architecture.needs_exact_gelu(hf_config))
    network = build_model(config, embedding_rows + len(appended_ids), seed=0).eval()
    apply_variant(network, variant)

    loaded_modules = set()
    missing_head_keys = []
    for name, parameter in network.named_parameters():
        target = parameter.data[:embedding_rows] if name in PER_TOKEN_PARAMETERS else parameter.data
        for key, view in hf_tensor_views(config, name, target).items():
            loaded_modules.add(_top_module(key))
            tensor = tensors.pop(normalise_key(key), None)
            is_optional = any(module in key for module in architecture.optional_modules)
            if tensor is None and key.startswith(architecture.lm_head_prefix):
                missing_head_keys.append(key)
            elif tensor is not None or not is_optional:
                _copy_tensor(tensor, view, key, model_name)
        if name == "output_bias":  # The softmax must count a token that has two ids only once.
            parameter.data[embedding_rows:] = SUPPRESSING_BIAS
        elif name in PER_TOKEN_PARAMETERS:
            parameter.data[embedding_rows:] = parameter.data[appended_ids]

    # Tensors of other modules belong to a task head, such as a classifier, and are ignored.
    for key in tensors:
        if _top_module(key) in loaded_modules and not BUFFER_KEYS.search(key):
            raise UserError(f"{model_name} has the tensor {key}, which its config.json does not imply.")

    missing_head = missing_head_keys[0] if missing_head_keys else ""
    if architecture.output_bias_keys and not config_says_tied:
        bias_key, decoder_bias_key = architecture.output_bias_keys
        if missing_head == bias_key:  # An untied model needs the decoder's copy, so the error message names that.
            missing_head = decoder_bias_key
    network.variant = replace(variant, missing_head=missing_head)  # type: ignore[assignment]
    return network


def _top_module(key: str) -> str:
    return normalise_key(key).partition(".")[0]


def _copy_tensor(tensor: Tensor | None, view: Tensor, key: str, model_name: str) -> None:
    if tensor is None or tensor.shape != view.shape:
        raise UserError(f"{model_name} has no {key} of the shape {list(view.shape)} that its config.json implies.")
    require(
        tensor.is_floating_point(), model_name, f"stores {key} as {tensor.dtype}. Quantised weights cannot be read."
    )
    view.copy_(swap_next_sentence_classes(key, tensor))


def _merge_tied_matrices(config: ModelConfig, tensors: dict[str, Tensor]) -> bool:
    """Keep a tied model's one matrix under the key of the embeddings, and return whether the model is really tied.

    As in transformers, a tied matrix may be stored under either key, and two stored matrices that differ are not tied.
    """
    (embedding_key,) = map(normalise_key, hf_tensor_views(config, "embedding.weight", torch.empty(0)))
    output_key = architecture_of(config.family).output_matrix_key
    if output_key not in tensors:
        return True
    embeddings = tensors.setdefault(embedding_key, tensors[output_key])
    if not torch.equal(embeddings.float(), tensors[output_key].float()):
        return False
    del tensors[output_key]
    return True


def _choose_output_bias(tensors: dict[str, Tensor], bias_key: str, decoder_bias_key: str, tied: bool) -> None:
    """Leave under `bias_key` the bias that transformers uses: the decoder's, or else the other if the model is tied."""
    if decoder_bias_key in tensors:
        tensors[bias_key] = tensors.pop(decoder_bias_key)
    elif not tied:
        tensors.pop(bias_key, None)
