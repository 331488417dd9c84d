"""Record the attention weights of every head of a pretrained encoder, on one pair of held-out passages."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pipeline.common.files import write_json
from pipeline.config.settings import ModelConfig
from pipeline.config.window import SpecialTokens
from pipeline.data.tasks.examples import Example, read_examples
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.evaluation.finetuning.inputs import encode_for_encoder
from pipeline.jobs.store import JobContext
from pipeline.models.base import LanguageModel
from pipeline.models.weights import load_model
from pipeline.training.devices import prepare_device


def attention_maps(
    folder: Path, context: JobContext, *, model: ModelConfig, length: int, threads: int, pretrained: Path, data: Path
) -> None:
    """Write attention.json, with the weights and the position of the SEP between the two passages."""
    device = prepare_device(context, threads)
    tokenizer = Tokenizer(pretrained / "tokenizer")
    first_passage, second_passage = (example.first for example in read_examples(data / "test.parquet")[:2])
    (tokens,) = encode_for_encoder(Example(first_passage, 0, second_passage), "entailment", tokenizer, length).sequences
    maps = attention_weights(load_model(model, pretrained / "model.safetensors").to(device), tokens)
    sep_position = tokens.index(SpecialTokens.after(tokenizer.size).sep)
    write_json(folder / "attention.json", {"sep": sep_position, "maps": maps.round(decimals=4).tolist()})


@torch.no_grad()
def attention_weights(model: LanguageModel, tokens: list[int]) -> Tensor:
    """Return the attention weights [layers, heads, queries, keys]. For XLNet they are those of the content stream."""
    layer_weights: list[Tensor] = []

    def record_weights(attention: Any, inputs: tuple[Any, ...]) -> None:
        layer_weights.append(attention.weights(*inputs[:3]))

    hooks = [block.get_submodule("attention").register_forward_pre_hook(record_weights) for block in model.layers]
    model(torch.tensor([tokens], device=model.device))
    for hook in hooks:
        hook.remove()
    return torch.cat(layer_weights).cpu().double()
