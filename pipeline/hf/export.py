"""Write a model and its tokenizer as a Hugging Face folder."""

import tempfile
from pathlib import Path

from torch import Tensor

from pipeline.common.errors import UserError, require
from pipeline.common.files import user_path, write_json
from pipeline.config import registry
from pipeline.data.tokenizers.byte_bpe import ByteLevelBPE
from pipeline.evaluation.inference.trained import TrainedModel
from pipeline.hf.architectures import Json, architecture_of
from pipeline.hf.checkpoint import WEIGHTS_FILE
from pipeline.hf.export_tokenizer import to_hf_tokenizer
from pipeline.hf.layouts import hf_tensor_views, swap_next_sentence_classes, to_hf_config
from pipeline.models.base import LanguageModel
from pipeline.models.variants import require_head, variant_of
from pipeline.models.weights import write_tensors


def export(model: TrainedModel, folder: Path) -> None:
    """Write the model into a new or empty folder. The folder appears complete or not at all."""
    folder = user_path(folder).resolve()
    family = model.network.config.family
    hf_config = _model_config(model)
    require_head(model.network)
    if model.released and not registry.family(family).causal:
        raise UserError(
            f"This {family} came from a Hugging Face folder, with special tokens of its own. Use that folder."
        )
    is_new_or_empty = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    require(is_new_or_empty, str(folder), "exists already. Name a new or empty folder.")

    hf_tokenizer, special_tokens = to_hf_tokenizer(model.tokenizer, family)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as temporary:
            staging = Path(temporary, "model")
            staging.mkdir()
            write_json(staging / "config.json", hf_config)
            write_json(staging / "tokenizer_config.json", _tokenizer_config(model) | special_tokens)
            hf_tokenizer.save(str(staging / "tokenizer.json"))
            write_tensors(_weights(model.network), staging / WEIGHTS_FILE, {"format": "pt"})
            staging.replace(folder)
    except OSError as error:
        raise UserError(f"{folder} cannot be written ({error}).") from None


def _model_config(model: TrainedModel) -> Json:
    """Return the content of config.json."""
    end_of_text = model.tokenizer.end_of_text
    hf_config = to_hf_config(model.network.config, model.network.vocabulary, end_of_text)
    if variant_of(model.network).untied:
        hf_config["tie_word_embeddings"] = False
    if model.tokenizer.other_ends:
        hf_config["eos_token_id"] = [end_of_text, *model.tokenizer.other_ends]
    return hf_config


def _tokenizer_config(model: TrainedModel) -> Json:
    """Return the content of tokenizer_config.json, apart from the special tokens."""
    config = model.network.config
    if registry.family(config.family).causal:
        input_names = ["input_ids", "attention_mask"]
        split_special_tokens = True
    else:
        input_names = ["input_ids", "token_type_ids", "attention_mask"]
        split_special_tokens = False  # The user of an encoder writes <mask> into a text.
    if model.released and isinstance(model.tokenizer.vocabulary, ByteLevelBPE):
        split_special_tokens = model.tokenizer.vocabulary.split_special_tokens
    return {
        # The family's tokenizer class would replace the steps in tokenizer.json with its own.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": model.length - config.memory,
        "model_input_names": input_names,
        "padding_side": architecture_of(config.family).padding_side,
        "split_special_tokens": split_special_tokens,
        "clean_up_tokenization_spaces": False,
    }


def _weights(network: LanguageModel) -> dict[str, Tensor]:
    """Return the weights by transformers' keys. They are copies, since safetensors cannot store views."""
    weights = {}
    for name, tensor in network.state_dict().items():
        for key, view in hf_tensor_views(network.config, name, tensor).items():
            weights[key] = swap_next_sentence_classes(key, view).contiguous().clone()
    return weights
