"""A language model with a task head, and the fine-tuning loss (GPT-1, equations 3 to 5).

Axes: B examples, S sequences of an example, D width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.common.hashing import derive_seed
from pipeline.config.catalogue.entries import Task
from pipeline.evaluation.finetuning.inputs import NUM_TASK_TOKENS, EncodedExample
from pipeline.evaluation.inference.batching import pad_sequences
from pipeline.evaluation.inference.shared_prefix import PackedRow, can_share_prefix, forward_packed, mean_lm_losses
from pipeline.models.attention_inputs import batched_gather
from pipeline.models.base import LanguageModel, build_model
from pipeline.models.encoder import Encoder, EncoderInput
from pipeline.models.kernels.devices import to_device
from pipeline.models.variants import apply_variant, variant_of


def transfer_weights(pretrained: LanguageModel, transfer: str | int, seed: int) -> LanguageModel:
    """Build a new model of the same shape, and copy pretrained weights into it.

    `transfer` is "all", "none", or the number of lowest layers that are copied together with the embeddings.
    A causal model's vocabulary grows by the start, delimiter and end tokens.
    """
    num_new_tokens = 0 if isinstance(pretrained, Encoder) else NUM_TASK_TOKENS
    model = build_model(pretrained.config, pretrained.vocabulary + num_new_tokens, seed)
    if transfer == "none":
        return model
    apply_variant(model, variant_of(pretrained))
    num_layers = len(model.layers) if transfer == "all" else int(transfer)
    weights = model.state_dict()
    for name, tensor in pretrained.state_dict().items():
        if not name.startswith("layers.") or int(name.split(".")[1]) < num_layers:
            weights[name][: len(tensor)] = tensor  # The rows of the new tokens keep their initial values.
    return model


def init_head(head: nn.Module, std: float, seed: int, name: str) -> None:
    """Initialise the linear layers of a task head, with random numbers that depend only on the seed and the name."""
    generator = torch.Generator().manual_seed(derive_seed(seed, name))
    for module in head.modules():
        if isinstance(module, nn.Linear):
            nn.init.normal_(module.weight, 0, std, generator)
            if module.bias is not None:
                nn.init.zeros_(module.bias)


class Classifier(nn.Module):
    """A language model with a linear head, for classification, regression or multiple choice."""

    def __init__(self, model: LanguageModel, task: Task, dropout: float, seed: int, summary: str = "last") -> None:
        super().__init__()
        self.model = model
        self.task = task
        self.dropout = dropout
        self.summary = summary
        num_outputs = 1 if task.kind == "choice" else max(1, len(task.labels))
        self.head = nn.Linear(model.state_width, num_outputs)
        init_head(self.head, model.config.init_std, seed, "head")

    def forward(self, batch: list[EncodedExample], with_lm: bool = False) -> tuple[Tensor, Tensor]:
        """Return the outputs [B, classes or choices], and the language-model losses [B], or zeros without `with_lm`."""
        if isinstance(self.model, Encoder):
            features = self._encoder_features(self.model, batch)
            lm_losses = None
        else:
            features, lm_losses = self._causal_features(batch, with_lm)
        features = features.reshape(len(batch), -1, features.size(-1))  # [B, S, D]
        if self.task.kind == "similarity":  # A causal model has read the two texts in both orders.
            features = features.sum(1, keepdim=True)
        # All the choices of an example get the same dropout mask.
        dropout_mask = F.dropout(torch.ones_like(features[:, :1]), self.dropout, self.training)
        outputs = self.head(features * dropout_mask).flatten(1)
        if lm_losses is None:
            return outputs, outputs.new_zeros(len(batch))
        return outputs, lm_losses.view(len(batch), -1).mean(1)

    def _causal_features(self, batch: list[EncodedExample], with_lm: bool) -> tuple[Tensor, Tensor | None]:
        """Return the hidden state at each sequence's end token, and each row's language-model loss if `with_lm`.

        Where the model allows it, the choices of an example share their passage, and so also its dropout.
        """
        if self.task.kind == "choice" and can_share_prefix(self.model):
            rows = [PackedRow.pack(example.sequences) for example in batch]
        else:
            rows = [PackedRow.pack([sequence]) for example in batch for sequence in example.sequences]
        end_columns = [[columns[-1] for columns in row.sequence_columns] for row in rows]
        if not with_lm:
            return forward_packed(self.model, rows, end_columns), None
        states = forward_packed(self.model, rows)
        features = batched_gather(states, to_device(end_columns, states.device))
        return features, mean_lm_losses(self.model, states, rows)

    def _encoder_features(self, model: Encoder, batch: list[EncodedExample]) -> Tensor:
        """Return each sequence's pooled state: that of CLS, which is its last token, or the mean over its tokens."""
        tokens, lengths = pad_sequences([sequence for example in batch for sequence in example.sequences], model.device)
        inputs = EncoderInput(tokens, lengths)
        if self.summary == "last":
            cls_states, _ = model.encode(inputs, content=lengths[:, None] - 1)
            return model.pooler(cls_states[:, 0])
        states, _ = model.encode(inputs)
        return model.pooler((states * inputs.attention_mask[..., None]).sum(1) / lengths[:, None])

    def loss(self, batch: list[EncodedExample], labels: Tensor, lm_weight: float) -> Tensor:
        """Return the task loss plus `lm_weight` times the language-model loss, summed over the examples."""
        outputs, lm_losses = self(batch, with_lm=lm_weight > 0)
        if self.task.regression:
            task_loss = F.mse_loss(outputs[:, 0], labels, reduction="sum")
        else:
            task_loss = F.cross_entropy(outputs, labels.long(), reduction="sum")
        return task_loss + lm_weight * lm_losses.sum()
