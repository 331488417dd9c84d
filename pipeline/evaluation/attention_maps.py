"""Where each head of a pretrained encoder looks, on one pair of held-out passages."""

from pathlib import Path

import torch
from torch import Tensor

from pipeline.common.files import write_json
from pipeline.config.settings import Model
from pipeline.data.examples import Example, read_examples
from pipeline.data.tokenizer import Tokenizer
from pipeline.evaluation.inputs import join
from pipeline.models.base import LanguageModel
from pipeline.models.weights import load_model
from pipeline.training.devices import prepare_device
from pipeline.training.jobs import Context


def attention_maps(
    folder: Path, context: Context, *, model: Model, length: int, threads: int, pretrained: Path, data: Path
) -> None:
    device, tokenizer = prepare_device(context, threads), Tokenizer(pretrained / "tokenizer")
    one, other, *_ = read_examples(data / "test.parquet")
    (tokens,) = join(Example(one.first, 0, other.first), "entailment", tokenizer, length).sequences
    maps = maps_of(load_model(model, pretrained / "model.safetensors").to(device), tokens)
    write_json(
        folder / "attention.json", {"sep": tokens.index(tokenizer.size), "maps": maps.round(decimals=4).tolist()}
    )


@torch.no_grad()
def maps_of(model: LanguageModel, tokens: list[int]) -> Tensor:
    """[layers, H, T, T] of the content stream."""
    found: list[Tensor] = []
    hooks = [
        module.register_forward_pre_hook(lambda attention, inputs: found.append(attention.weights(*inputs[:3])))
        for module in (block.get_submodule("attention") for block in model.layers)
    ]
    model(torch.tensor([tokens], device=model.device))
    for hook in hooks:
        hook.remove()
    return torch.cat(found).cpu().double()
