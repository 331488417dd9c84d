"""What is particular to each model family in transformers: its class, config keys, tensor names and tokenizer.

`ARCHITECTURES` has one record for each `model_type` of transformers. A family names its record by `Family.exports_as`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from torch import Tensor

from pipeline.common.errors import UserError
from pipeline.config import registry
from pipeline.config.settings import ModelConfig

Json = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Architecture:
    # The class in transformers that opens an export.
    model_class: str

    # The three fields below name every setting of `model` that an export can carry.
    # Export refuses any other setting that is not at its default, so a new setting is never dropped silently.
    # These settings are stored in config.json, under the given keys.
    config_keys: dict[str, str]
    # These reach the export in another way: through the weights, or through `extra_config`.
    other_carried_settings: tuple[str, ...]
    # The class derives these from other settings. Each function says whether a model agrees with the derived value.
    derived_settings: dict[str, Callable[[ModelConfig], bool]]

    # Returns the further entries of an export's config.json.
    extra_config: Callable[[ModelConfig], Json] = lambda config: {}
    # Maps other spellings of a config key to the usual one. If a config has both, transformers uses the other spelling.
    config_aliases: dict[str, str] = field(default_factory=dict)
    # The values that a config may have, with transformers' default first. Any other value changes the model's function.
    supported_config_values: dict[str, tuple[Any, ...]]
    # Returns whether a config asks for the exact GELU where this project's family has the tanh approximation.
    needs_exact_gelu: Callable[[Json], bool] = lambda hf_config: False
    # The sequence length of pretraining, for an architecture whose config does not state one.
    pretraining_length: int | None = None

    # Regular expressions and their replacements. Applied in order, they turn a parameter's name into transformers' key.
    tensor_renames: dict[str, str]
    # Takes a renamed parameter and the number of heads, and returns views of it in transformers' shapes.
    tensor_views: Callable[[str, Tensor, int], dict[str, Tensor]]
    # The key of the matrix that turns hidden states into logits.
    output_matrix_key: str
    # How the keys of the language-model head start. A checkpoint with a task head in its place lacks them.
    lm_head_prefix: str
    # The key of the output bias and that of its copy in the decoder layer, if checkpoints can have both.
    output_bias_keys: tuple[str, str] | None = None
    # Modules that a checkpoint may lack. They then keep their random initial weights.
    optional_modules: tuple[str, ...] = ()

    # The tokenizer class that AutoTokenizer uses if a folder names none.
    tokenizer_class: str
    padding_side: Literal["left", "right"] = "right"
    # Where an encoder's tokenizer puts SEP and CLS: the templates for a single text and for a pair of texts.
    templates: tuple[str, str] | None = None

    def can_carry(self, config: ModelConfig, setting: str) -> bool:
        """Return whether an export preserves the value that `config` has for this setting."""
        if setting in self.derived_settings:
            return self.derived_settings[setting](config)
        if setting in self.config_keys or setting in self.other_carried_settings:
            return True
        default = type(config).model_fields[setting].get_default(call_default_factory=True)
        return getattr(config, setting) == default


def architecture_of(family: str) -> Architecture:
    """Return the record of a family, or raise UserError if transformers has no such model."""
    model_type = registry.family(family).exports_as
    if model_type not in ARCHITECTURES:
        exportable = ", ".join(map(family_of, ARCHITECTURES))
        raise UserError(f"The family {family} has no counterpart in transformers. These have: {exportable}.")
    return ARCHITECTURES[model_type]


def family_of(model_type: str) -> str:
    """Return the name of the built-in family that runs a `model_type` of transformers."""
    return next(name for name in registry.built_in("FAMILIES") if registry.family(name).exports_as == model_type)


def _heads_divide_the_width(config: ModelConfig) -> bool:
    return config.head_width is None or config.head_width * config.heads == config.width


def _gpt_views(key: str, tensor: Tensor, heads: int) -> dict[str, Tensor]:
    """Transpose the weights of linear layers, because transformers' Conv1D stores them as [in, out]."""
    is_conv1d_weight = ".c_" in key and tensor.dim() == 2
    return {key: tensor.T if is_conv1d_weight else tensor}


def _bert_views(key: str, tensor: Tensor, heads: int) -> dict[str, Tensor]:
    """Split the fused attention projection into its query, key and value parts."""
    if "qkv" not in key:
        return {key: tensor}
    projections = zip(("query", "key", "value"), tensor.chunk(3), strict=True)
    return {key.replace("qkv", f"self.{name}"): projection for name, projection in projections}


def _xlnet_views(key: str, tensor: Tensor, heads: int) -> dict[str, Tensor]:
    """Give the attention tensors transformers' layout, in which a projection is [width, heads, head width]."""
    if key.startswith(("pooler", "next_sentence")):  # XLNetLMHeadModel has neither module.
        return {}
    module, _, parameter = key.rpartition(".")
    match parameter:
        case "qkv":
            projections = zip(("q", "k", "v"), tensor.chunk(3), strict=True)
            return {f"{module}.{name}": projection.T.unflatten(1, (heads, -1)) for name, projection in projections}
        case "r":
            return {key: tensor.T.unflatten(1, (heads, -1))}
        case "o":
            return {key: tensor.unflatten(1, (heads, -1))}
        case "seg_embed":
            return {key: tensor.permute(2, 0, 1)}
        case "r_w_bias" | "r_r_bias" | "r_s_bias":
            return {key: tensor[:, 0]}
    return {key: tensor}


# `family` becomes the model_type. `init_std` only shapes the initial weights, and the export holds the trained ones.
_ALWAYS_CARRIED = ("family", "init_std")
_COMMON_CONFIG_VALUES: dict[str, tuple[Any, ...]] = {
    "add_cross_attention": (False,),
    "quantization_config": (None,),
    "transformers_weights": (None,),
}
_GPT_CONFIG_KEYS = {
    "layers": "n_layer",
    "width": "n_embd",
    "heads": "n_head",
    "context": "n_positions",
    "dropout": "resid_pdrop",
    "attention_dropout": "attn_pdrop",
}
_GPT_CONFIG_ALIASES = {
    "num_attention_heads": "n_head",
    "num_hidden_layers": "n_layer",
    "hidden_size": "n_embd",
    "max_position_embeddings": "n_positions",
}
_GPT_BLOCK_RENAMES = {
    r"^layers": "h",
    r"attention\.qkv": "attn.c_attn",
    r"attention\.out": "attn.c_proj",
    r"attention_norm": "ln_1",
    r"\.up\.": ".mlp.c_fc.",
    r"\.down\.": ".mlp.c_proj.",
    r"feed_forward_norm": "ln_2",
}

GPT1 = Architecture(
    model_class="OpenAIGPTLMHeadModel",
    config_keys=_GPT_CONFIG_KEYS,
    other_carried_settings=_ALWAYS_CARRIED,
    derived_settings={"head_width": _heads_divide_the_width, "inner": lambda config: config.inner == 4 * config.width},
    extra_config=lambda config: {"embd_pdrop": config.dropout},
    config_aliases=_GPT_CONFIG_ALIASES,
    supported_config_values={**_COMMON_CONFIG_VALUES, "afn": ("gelu",), "layer_norm_epsilon": (1e-5,)},
    tensor_renames={
        r"^embedding": "tokens_embed",
        r"^positions": "positions_embed",
        **_GPT_BLOCK_RENAMES,
        r"^": "transformer.",
    },
    tensor_views=_gpt_views,
    output_matrix_key="lm_head.weight",
    lm_head_prefix="lm_head.",
    tokenizer_class="OpenAIGPTTokenizer",
)

GPT2 = Architecture(
    model_class="GPT2LMHeadModel",
    config_keys={**_GPT_CONFIG_KEYS, "inner": "n_inner"},
    other_carried_settings=(*_ALWAYS_CARRIED, "pre_norm"),  # GPT-2 has pre-LayerNorm whatever this setting says.
    derived_settings={"head_width": _heads_divide_the_width},
    extra_config=lambda config: {"embd_pdrop": config.dropout},
    config_aliases=_GPT_CONFIG_ALIASES,
    supported_config_values={
        **_COMMON_CONFIG_VALUES,
        "activation_function": ("gelu_new", "gelu_pytorch_tanh"),
        "layer_norm_epsilon": (1e-5,),
        "scale_attn_weights": (True,),
        "scale_attn_by_inverse_layer_idx": (False,),
        "is_causal": (True,),
    },
    tensor_renames={
        r"^embedding": "wte",
        r"^positions": "wpe",
        r"^final_norm": "ln_f",
        **_GPT_BLOCK_RENAMES,
        r"^": "transformer.",
    },
    tensor_views=_gpt_views,
    output_matrix_key="lm_head.weight",
    lm_head_prefix="lm_head.",
    tokenizer_class="GPT2Tokenizer",
)

XLNET = Architecture(
    model_class="XLNetLMHeadModel",
    config_keys={"layers": "n_layer", "width": "d_model", "heads": "n_head", "inner": "d_inner", "dropout": "dropout"},
    other_carried_settings=(*_ALWAYS_CARRIED, "memory"),
    derived_settings={
        "head_width": _heads_divide_the_width,
        "attention_dropout": lambda config: config.attention_dropout in (None, config.dropout),
    },
    extra_config=lambda config: {"ff_activation": "gelu_new", "mem_len": config.memory or None, "use_mems_eval": False},
    config_aliases={
        "num_attention_heads": "n_head",
        "num_hidden_layers": "n_layer",
        "hidden_size": "d_model",
        "n_token": "vocab_size",
    },
    supported_config_values={
        **_COMMON_CONFIG_VALUES,
        "ff_activation": ("gelu", "gelu_new"),
        "layer_norm_eps": (1e-12,),
        "attn_type": ("bi",),
        "clamp_len": (-1,),
        "same_length": (False,),
        "bi_data": (False,),
    },
    needs_exact_gelu=lambda hf_config: hf_config.get("ff_activation", "gelu") == "gelu",
    pretraining_length=512,  # This is the length in the XLNet paper.
    tensor_renames={
        r"^embedding": "transformer.word_embedding",
        r"^query": "transformer.mask_emb",
        r"^output_bias": "lm_loss.bias",
        r"^layers": "transformer.layer",
        r"attention\.qkv\.weight": "rel_attn.qkv",
        r"attention\.out\.weight": "rel_attn.o",
        r"attention\.positions\.w_r\.weight": "rel_attn.r",
        r"attention\.positions\.u": "rel_attn.r_w_bias",
        r"attention\.positions\.v": "rel_attn.r_r_bias",
        r"attention\.positions\.b": "rel_attn.r_s_bias",
        r"attention\.positions\.s": "rel_attn.seg_embed",
        r"attention_norm": "rel_attn.layer_norm",
        r"\.up\.": ".ff.layer_1.",
        r"\.down\.": ".ff.layer_2.",
        r"feed_forward_norm": "ff.layer_norm",
    },
    tensor_views=_xlnet_views,
    output_matrix_key="lm_loss.weight",
    lm_head_prefix="lm_loss.",
    tokenizer_class="XLNetTokenizer",
    padding_side="left",
    templates=("$A <sep> <cls>:2", "$A <sep> $B:1 <sep>:1 <cls>:2"),
)

BERT = Architecture(
    model_class="BertForPreTraining",
    config_keys={
        "layers": "num_hidden_layers",
        "width": "hidden_size",
        "heads": "num_attention_heads",
        "inner": "intermediate_size",
        "context": "max_position_embeddings",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
    },
    other_carried_settings=(*_ALWAYS_CARRIED, "init_waves"),  # It too only shapes the initial weights.
    derived_settings={"head_width": _heads_divide_the_width},
    supported_config_values={
        **_COMMON_CONFIG_VALUES,
        "hidden_act": ("gelu",),
        "layer_norm_eps": (1e-12,),
        "position_embedding_type": ("absolute",),
        "is_decoder": (False,),
        "is_causal": (False,),
        "type_vocab_size": (2,),
    },
    tensor_renames={
        r"^embedding": "bert.embeddings.word_embeddings",
        r"^positions": "bert.embeddings.position_embeddings",
        r"^types": "bert.embeddings.token_type_embeddings",
        r"^input_norm": "bert.embeddings.LayerNorm",
        r"^pooler\.0": "bert.pooler.dense",
        r"^next_sentence": "cls.seq_relationship",
        r"^transform\.0": "cls.predictions.transform.dense",
        r"^output_norm": "cls.predictions.transform.LayerNorm",
        r"^output_bias": "cls.predictions.bias",
        r"^layers": "bert.encoder.layer",
        r"attention\.out": "attention.output.dense",
        r"attention_norm": "attention.output.LayerNorm",
        r"\.up\.": ".intermediate.dense.",
        r"\.down\.": ".output.dense.",
        r"feed_forward_norm": "output.LayerNorm",
    },
    tensor_views=_bert_views,
    output_matrix_key="cls.predictions.decoder.weight",
    lm_head_prefix="cls.predictions.",
    output_bias_keys=("cls.predictions.bias", "cls.predictions.decoder.bias"),
    optional_modules=("pooler", "seq_relationship"),  # BertForMaskedLM has neither.
    tokenizer_class="BertTokenizer",
    templates=("<cls> $A <sep>", "<cls> $A <sep> $B:1 <sep>:1"),
)

ARCHITECTURES = {"openai-gpt": GPT1, "gpt2": GPT2, "xlnet": XLNET, "bert": BERT}
