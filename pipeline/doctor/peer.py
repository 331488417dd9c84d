"""The peer that our pretraining is timed against: Hugging Face transformers in a bare loop, with fused AdamW."""

from typing import Any

import torch
import torch.nn.functional as F
import transformers

from pipeline.config import registry
from pipeline.config.settings import ComputeConfig, ModelConfig, PretrainConfig
from pipeline.config.window import NUM_SPECIAL_TOKENS, SpecialTokens, reuse_length
from pipeline.doctor.shapes import Shape
from pipeline.objectives.base import Batch
from pipeline.training.devices import loss_scaler, mixed_precision, training_dtype

PEER_CLASSES = {
    "xlnet": "XLNetLMHeadModel",
    "txl": "XLNetLMHeadModel",
    "gpt2": "GPT2LMHeadModel",
    "bert": "BertForMaskedLM",
}


def peer_config(model: ModelConfig, vocabulary: int, gelu: str = "gelu_new") -> Any:
    """Return the transformers config of the family's released model, with the sizes of `model`.

    transformers has no Transformer-XL, so XLNet with unidirectional attention stands in for it.
    """
    token_settings: dict[str, Any] = {"vocab_size": vocabulary, "bos_token_id": 1, "eos_token_id": 1, "pad_token_id": 0}
    if model.family == "gpt2":
        return transformers.GPT2Config(
            n_layer=model.layers,
            n_embd=model.width,
            n_head=model.heads,
            n_positions=model.context,
            activation_function=gelu,
            resid_pdrop=model.dropout,
            embd_pdrop=model.dropout,
            attn_pdrop=model.dropout,
            use_cache=False,
            **token_settings,
        )
    if model.family == "bert":
        return transformers.BertConfig(
            num_hidden_layers=model.layers,
            hidden_size=model.width,
            num_attention_heads=model.heads,
            intermediate_size=model.inner,
            max_position_embeddings=model.context,
            hidden_dropout_prob=model.dropout,
            attention_probs_dropout_prob=model.dropout,
            **token_settings,
        )
    txl_settings: dict[str, Any] = {"attn_type": "uni", "ff_activation": "relu"} if model.family == "txl" else {}
    return transformers.XLNetConfig(
        n_layer=model.layers,
        d_model=model.width,
        n_head=model.heads,
        d_inner=model.inner,
        dropout=model.dropout,
        mem_len=model.memory or None,
        **txl_settings,
        **token_settings,
    )


def _peer_inputs(family: str, batch: Batch, specials: SpecialTokens) -> Batch:
    """Convert one of our batches to the arguments of the peer's forward pass."""
    tokens = batch["tokens"].contiguous()
    targets = batch["targets"].contiguous()
    if family == "gpt2":
        return {"input_ids": tokens, "labels": tokens}  # GPT-2's class shifts the labels itself
    if family == "txl":
        return {"input_ids": tokens, "labels": targets}
    is_sep = tokens == specials.sep
    inputs = {"input_ids": tokens, "token_type_ids": (is_sep.cumsum(1) > is_sep).long()}
    if family == "bert":
        return inputs | {"labels": torch.full_like(tokens, -100).scatter(1, batch["places"], targets)}
    target_mapping = F.one_hot(batch["places"], tokens.size(1)).float()
    key_comes_later = batch["order"][:, None] > batch["order"][..., None]
    key_is_own_target = torch.diag_embed(target_mapping.sum(1)).bool()
    perm_mask = (key_comes_later | key_is_own_target).float()
    return inputs | {"labels": targets, "target_mapping": target_mapping, "perm_mask": perm_mask}


class Peer:
    """`words` is the size of the vocabulary, without an encoder's special tokens."""

    def __init__(self, family: str, shape: Shape, config: PretrainConfig, words: int, device: torch.device) -> None:
        transformers.logging.set_verbosity_error()
        self.family, self.clip, self.device = family, config.clip, device
        self.specials = SpecialTokens.after(words)
        vocabulary = words if registry.family(family).causal else words + NUM_SPECIAL_TOKENS
        model_config = peer_config(shape.model_config(family), vocabulary, shape.peer_gelu)
        if family == "xlnet":
            model_config.reuse_len = reuse_length(config)
            model_config.bi_data = True
        self.model = getattr(transformers, PEER_CLASSES[family])(model_config).to(device).train()
        self.optimiser = torch.optim.AdamW(self.model.parameters(), config.lr, fused=True)
        self.scaler = loss_scaler(device, training_dtype(device, ComputeConfig()))
        self.memory_arguments: dict[str, Any] = {}
        if family in ("xlnet", "txl"):  # the memory has its full length from the first step
            zeros = torch.zeros(model_config.mem_len, config.batch, shape.width, device=device)
            self.memory_arguments = {"use_mems": True, "mems": [zeros] * shape.layers}

    def inputs(self, batch: Batch) -> Batch:
        return {
            name: tensor.to(self.device) for name, tensor in _peer_inputs(self.family, batch, self.specials).items()
        }

    def step(self, inputs: Batch) -> None:
        self.optimiser.zero_grad()
        with mixed_precision(self.device, ComputeConfig()):
            output = self.model(**inputs, **self.memory_arguments)
        self.scaler.scale(output.loss).backward()
        self.scaler.unscale_(self.optimiser)
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.clip)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        if self.memory_arguments:
            self.memory_arguments["mems"] = output.mems
