"""A language model with a task head, and the fine-tuning loss (GPT-1, equations 3 to 5)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.common.hashing import derive_seed
from pipeline.config.catalogue.entries import Task
from pipeline.evaluation.inputs import NEW_TOKENS, Encoded, pad
from pipeline.models.base import LanguageModel, build_model
from pipeline.models.encoder import Encoder, Text, pick


def transferred(pretrained: LanguageModel, transfer: str | int, seed: int) -> LanguageModel:
    """A fresh network of the same depth, into which some weights are copied. A causal one gains special tokens."""
    added = 0 if isinstance(pretrained, Encoder) else NEW_TOKENS
    model = build_model(pretrained.config, pretrained.vocabulary + added, seed)
    if transfer == "none":
        return model
    layers = len(model.layers) if transfer == "all" else int(transfer)
    weights = model.state_dict()
    for name, tensor in pretrained.state_dict().items():
        if not name.startswith("layers.") or int(name.split(".")[1]) < layers:
            weights[name][: len(tensor)] = tensor
    return model


def draw_head(head: nn.Module, std: float, *purpose: int | str) -> None:
    generator = torch.Generator().manual_seed(derive_seed(*purpose))
    for layer in (module for module in head.modules() if isinstance(module, nn.Linear)):
        nn.init.normal_(layer.weight, 0, std, generator)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)


def lm_losses(model: LanguageModel, states: Tensor, tokens: Tensor, lengths: Tensor) -> Tensor:
    """Each sequence's mean over its real tokens after <s>. Wrong choices count too, as the authors' do."""
    real = torch.arange(1, tokens.size(1), device=tokens.device) < lengths[:, None]
    losses = model.losses(states[:, :-1][real], tokens[:, 1:][real])
    return losses.new_zeros(real.shape).masked_scatter(real, losses).sum(1) / (lengths - 1)


class Classifier(nn.Module):
    def __init__(self, model: LanguageModel, task: Task, dropout: float, seed: int, summary: str = "last") -> None:
        super().__init__()
        self.model, self.task, self.dropout, self.summary = model, task, dropout, summary
        self.head = nn.Linear(model.state_width, 1 if task.kind == "choice" else max(1, len(task.labels)))
        draw_head(self.head, model.config.init_std, seed, "head")

    def forward(self, batch: list[Encoded], with_lm: bool = False) -> tuple[Tensor, Tensor]:
        """Each example's outputs [B, classes or choices], and its language-model loss [B] if asked for."""
        tokens, lengths = pad([s for example in batch for s in example.sequences], self.head.weight.device)
        states, features = self._read(Text(tokens, lengths), lengths)  # B * S rows for S sequences an example
        features = features.unflatten(0, (len(batch), -1))
        if self.task.kind == "similarity":
            features = features.sum(1, keepdim=True)  # of a causal model's two orders
        mask = F.dropout(torch.ones_like(features[:, :1]), self.dropout, self.training)  # one for all choices
        outputs = self.head(features * mask).flatten(1)
        if not with_lm:
            return outputs, outputs.new_zeros(len(batch))
        return outputs, lm_losses(self.model, states, tokens, lengths).view(len(batch), -1).mean(1)

    def _read(self, text: Text, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The states, and each sequence's summary. Its last token is <e>, or an encoder's CLS."""
        last = lengths[:, None] - 1
        if not isinstance(self.model, Encoder):
            states = self.model(text.tokens)
            return states, pick(states, last)[:, 0]
        states = self.model.encode(text, content=last if self.summary == "last" else None)[0]
        summary = states[:, 0] if self.summary == "last" else (states * text.real[..., None]).sum(1) / lengths[:, None]
        return states, self.model.pooler(summary)

    def loss(self, batch: list[Encoded], labels: Tensor, lm_weight: float) -> Tensor:
        """L_task + lm_weight * L_LM, summed over the examples."""
        outputs, lm = self(batch, with_lm=lm_weight > 0)
        if self.task.regression:
            task = F.mse_loss(outputs[:, 0], labels, reduction="sum")
        else:
            task = F.cross_entropy(outputs, labels.long(), reduction="sum")
        return task + lm_weight * lm.sum()
