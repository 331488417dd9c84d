"""XLNet's head for SQuAD. It predicts the answer's start, its end given the start, and whether there is no answer.

Axes: B windows, T tokens, D width.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.evaluation.extraction.windows import Window
from pipeline.evaluation.finetuning.classifier import init_head
from pipeline.evaluation.inference.batching import pad_sequences
from pipeline.evaluation.inference.shared_prefix import PackedRow, mean_lm_losses
from pipeline.models.attention_inputs import batched_gather
from pipeline.models.base import LanguageModel
from pipeline.models.encoder import Encoder, EncoderInput
from pipeline.models.kernels.devices import to_device

BEAM_SIZE = 5  # Decoding tries this many starts, and this many ends for each start.
MAX_ANSWER_TOKENS = 64
# The last two columns of the outputs of `SpanExtractor.forward`. The first two are the span's start and end.
SPAN_SCORE_COLUMN = 2
NO_ANSWER_COLUMN = 3


class SpanExtractor(nn.Module):
    def __init__(self, model: LanguageModel, dropout: float, seed: int) -> None:
        super().__init__()
        self.model = model
        D = model.state_width
        self.start = nn.Linear(D, 1)
        self.end = nn.Sequential(nn.Linear(2 * D, D), nn.Tanh(), nn.LayerNorm(D, eps=1e-12), nn.Linear(D, 1))
        self.no_answer = nn.Sequential(nn.Linear(2 * D, D), nn.Tanh(), nn.Dropout(dropout), nn.Linear(D, 1, bias=False))
        for name in ("start", "end", "no_answer"):
            init_head(self.get_submodule(name), model.config.init_std, seed, name)

    def forward(self, batch: Sequence[Window]) -> tuple[Tensor]:
        """Return [B, 4]: each window's best start and end, that span's log-probability, and the no-answer logit.

        The log-probability is -inf if the beam holds no valid span. The result is a tuple, as `Classifier`'s is.
        """
        states, is_candidate, start_log_probs, no_answer_logits = self._predict_start(batch)
        beam_size = min(BEAM_SIZE, states.size(1))
        start_scores, starts = start_log_probs.topk(beam_size)  # [B, beam]
        end_scores, ends = self._predict_end(states, is_candidate, starts).topk(beam_size)  # [B, beam, beam]
        starts = starts[..., None].expand_as(ends)
        last_positions = starts.new_tensor([window.length - 1 for window in batch])
        is_valid = (starts <= ends) & (ends - starts < MAX_ANSWER_TOKENS) & (ends != last_positions[:, None, None])
        span_scores = (start_scores[..., None] + end_scores).masked_fill(~is_valid, -math.inf)
        best_scores, best_spans = span_scores.flatten(1).max(1)
        best_starts = batched_gather(starts.flatten(1), best_spans[:, None])[:, 0]
        best_ends = batched_gather(ends.flatten(1), best_spans[:, None])[:, 0]
        return (torch.stack([best_starts, best_ends, best_scores, no_answer_logits], 1),)

    def loss(self, batch: Sequence[Window], labels: Tensor, lm_weight: float) -> Tensor:
        """Return the loss, summed over the windows. `labels` [B, 2] holds their gold starts and ends."""
        states, is_candidate, start_log_probs, no_answer_logits = self._predict_start(batch)
        end_log_probs = self._predict_end(states, is_candidate, labels[:, :1])[:, 0]
        start_loss = F.nll_loss(start_log_probs, labels[:, 0], reduction="sum")
        end_loss = F.nll_loss(end_log_probs, labels[:, 1], reduction="sum")
        lacks_answer = to_device([not window.has_answer for window in batch], states.device).float()
        no_answer_loss = F.binary_cross_entropy_with_logits(no_answer_logits, lacks_answer, reduction="sum")
        task_loss = 0.5 * (start_loss + end_loss) + 0.5 * no_answer_loss
        if not lm_weight:
            return task_loss
        rows = [PackedRow.pack(window.sequences) for window in batch]
        return task_loss + lm_weight * mean_lm_losses(self.model, states, rows).sum()

    def _predict_start(self, batch: Sequence[Window]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the states [B, T, D], the candidate mask and start log-probabilities [B, T], and no-answer logits [B].

        The candidates for a start or an end are the tokens of the passage, and the last token for "no answer here".
        """
        tokens, lengths = pad_sequences([window.sequences[0] for window in batch], self.model.device)
        if isinstance(self.model, Encoder):
            states, _ = self.model.encode(EncoderInput(tokens, lengths))
        else:
            states = self.model(tokens)
        bounds = [(window.passage_start, window.passage_start + len(window.offsets)) for window in batch]
        passage_start, passage_end = to_device(bounds, states.device).T[..., None]  # Both are [B, 1].
        positions = torch.arange(tokens.size(1), device=tokens.device)
        last_positions = lengths[:, None] - 1
        is_candidate = ((positions >= passage_start) & (positions < passage_end)) | (positions == last_positions)
        start_log_probs = _masked_log_softmax(self.start(states)[..., 0], is_candidate)

        expected_start_state = start_log_probs.exp().to(states.dtype)[:, None] @ states
        no_answer_features = torch.cat([expected_start_state, batched_gather(states, last_positions)], -1)
        return states, is_candidate, start_log_probs, self.no_answer(no_answer_features).flatten().float()

    def _predict_end(self, states: Tensor, is_candidate: Tensor, starts: Tensor) -> Tensor:
        """Return the log-probabilities [B, N, T] of the end, given each of the start positions [B, N]."""
        # The first layer reads [end state; start state]. Its two halves are applied before the states are paired.
        first_layer, later_layers = self.end[0], self.end[1:]
        assert isinstance(first_layer, nn.Linear)
        end_weight, start_weight = first_layer.weight.chunk(2, 1)
        of_ends = F.linear(states, end_weight)
        of_starts = F.linear(batched_gather(states, starts), start_weight, first_layer.bias)
        pairs = of_ends[:, None] + of_starts[:, :, None]  # [B, N, T, D]
        return _masked_log_softmax(later_layers(pairs)[..., 0], is_candidate[:, None])


def _masked_log_softmax(logits: Tensor, is_candidate: Tensor) -> Tensor:
    return logits.float().masked_fill(~is_candidate, -math.inf).log_softmax(-1)
