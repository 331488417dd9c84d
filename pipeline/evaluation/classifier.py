"""A language model with a task head, and the fine-tuning loss (GPT-1, equations 3 to 5)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.common.hashing import derive_seed
from pipeline.config.catalogue.entries import Task
from pipeline.evaluation.inputs import NEW_TOKENS, Encoded, pad
from pipeline.evaluation.trees import Tree, mean_losses, read_trees, reads_trees
from pipeline.models.base import LanguageModel, build_model
from pipeline.models.encoder import Encoder, Text
from pipeline.models.hardware import sent
from pipeline.models.span import pick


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


class Classifier(nn.Module):
    def __init__(self, model: LanguageModel, task: Task, dropout: float, seed: int, summary: str = "last") -> None:
        super().__init__()
        self.model, self.task, self.dropout, self.summary = model, task, dropout, summary
        self.head = nn.Linear(model.state_width, 1 if task.kind == "choice" else max(1, len(task.labels)))
        draw_head(self.head, model.config.init_std, seed, "head")

    def forward(self, batch: list[Encoded], with_lm: bool = False) -> tuple[Tensor, Tensor]:
        """Each example's outputs [B, classes or choices], and its language-model loss [B] if asked for."""
        if isinstance(self.model, Encoder):
            features, lm = self._read_both_ways(self.model, batch), None
        else:
            features, lm = self._read_forwards(batch, with_lm)
        features = features.reshape(len(batch), -1, features.size(-1))  # [B, S, D] for S sequences an example
        if self.task.kind == "similarity":
            features = features.sum(1, keepdim=True)  # of a causal model's two orders
        mask = F.dropout(torch.ones_like(features[:, :1]), self.dropout, self.training)  # one for all choices
        outputs = self.head(features * mask).flatten(1)
        return outputs, outputs.new_zeros(len(batch)) if lm is None else lm.view(len(batch), -1).mean(1)

    def _read_forwards(self, batch: list[Encoded], with_lm: bool) -> tuple[Tensor, Tensor | None]:
        """Each sequence's state at <e>. Choices share their passage where the model can, and so its dropout."""
        if self.task.kind == "choice" and reads_trees(self.model):
            trees = [Tree.of(example.sequences) for example in batch]
        else:
            trees = [Tree.of([sequence]) for example in batch for sequence in example.sequences]
        last = [[columns[-1] for columns in tree.columns] for tree in trees]
        if not with_lm:
            return read_trees(self.model, trees, last), None
        states = read_trees(self.model, trees)
        return pick(states, sent(last, states.device)), mean_losses(self.model, states, trees)

    def _read_both_ways(self, model: Encoder, batch: list[Encoded]) -> Tensor:
        """Each sequence's summary. Its last token is CLS."""
        tokens, lengths = pad([sequence for example in batch for sequence in example.sequences], model.device)
        text = Text(tokens, lengths)
        if self.summary == "last":
            return model.pooler(model.encode(text, content=lengths[:, None] - 1)[0][:, 0])
        return model.pooler((model.encode(text)[0] * text.real[..., None]).sum(1) / lengths[:, None])

    def loss(self, batch: list[Encoded], labels: Tensor, lm_weight: float) -> Tensor:
        """L_task + lm_weight * L_LM, summed over the examples."""
        outputs, lm = self(batch, with_lm=lm_weight > 0)
        if self.task.regression:
            task = F.mse_loss(outputs[:, 0], labels, reduction="sum")
        else:
            task = F.cross_entropy(outputs, labels.long(), reduction="sum")
        return task + lm_weight * lm.sum()
