"""XLNet's head for SQuAD: the start, the end given the start, and whether there is an answer at all."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.evaluation.classifier import draw_head
from pipeline.evaluation.inputs import pad
from pipeline.evaluation.trees import Tree, mean_losses
from pipeline.evaluation.windows import Window
from pipeline.models.base import LanguageModel
from pipeline.models.encoder import Encoder, Text
from pipeline.models.hardware import sent
from pipeline.models.span import pick

BEAM = 5  # starts that are tried, and ends for each
ANSWER_TOKENS = 64


class Extractor(nn.Module):
    def __init__(self, model: LanguageModel, dropout: float, seed: int) -> None:
        super().__init__()
        self.model, D = model, model.state_width
        self.start = nn.Linear(D, 1)
        self.end = nn.Sequential(nn.Linear(2 * D, D), nn.Tanh(), nn.LayerNorm(D, eps=1e-12), nn.Linear(D, 1))
        self.no_answer = nn.Sequential(nn.Linear(2 * D, D), nn.Tanh(), nn.Dropout(dropout), nn.Linear(D, 1, bias=False))
        for name in ("start", "end", "no_answer"):
            draw_head(self.get_submodule(name), model.config.init_std, seed, name)

    def _read(self, batch: Sequence[Window]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The states, the candidates [B, T], the starts' log-probabilities [B, T], and the no-answer logit [B]."""
        tokens, lengths = pad([window.sequences[0] for window in batch], self.model.device)
        h = self.model.encode(Text(tokens, lengths))[0] if isinstance(self.model, Encoder) else self.model(tokens)
        first, count = sent([(window.first, len(window.characters)) for window in batch], h.device).T[..., None]
        place, cls = torch.arange(tokens.size(1), device=tokens.device), lengths[:, None] - 1
        candidates = ((place >= first) & (place < first + count)) | (place == cls)
        starts = _log_softmax(self.start(h)[..., 0], candidates)
        features = torch.cat([starts.exp().to(h.dtype)[:, None] @ h, pick(h, cls)], -1)
        return h, candidates, starts, self.no_answer(features).flatten().float()

    def _ends(self, h: Tensor, candidates: Tensor, starts: Tensor) -> Tensor:
        """Log-probabilities [B, N, T], for each of the starts [B, N]."""
        pairs = torch.cat(torch.broadcast_tensors(h[:, None], pick(h, starts)[:, :, None]), -1)
        return _log_softmax(self.end(pairs)[..., 0], candidates[:, None])

    def loss(self, batch: Sequence[Window], labels: Tensor, lm_weight: float) -> Tensor:
        """Summed over the windows. `labels` [B, 2] are their gold starts and ends."""
        h, candidates, starts, no_answer = self._read(batch)
        ends = self._ends(h, candidates, labels[:, :1])[:, 0]
        span = F.nll_loss(starts, labels[:, 0], reduction="sum") + F.nll_loss(ends, labels[:, 1], reduction="sum")
        absent = sent([window.gold[0] == window.length - 1 for window in batch], h.device).float()
        task = 0.5 * span + 0.5 * F.binary_cross_entropy_with_logits(no_answer, absent, reduction="sum")
        if not lm_weight:
            return task
        return task + lm_weight * mean_losses(self.model, h, [Tree.of(window.sequences) for window in batch]).sum()

    def forward(self, batch: Sequence[Window]) -> tuple[Tensor]:
        """[B, 4]: each window's best start and end, their log-probability (-inf if none is valid), and no-answer."""
        h, candidates, starts, no_answer = self._read(batch)
        start_scores, start = starts.topk(min(BEAM, h.size(1)))
        end_scores, end = self._ends(h, candidates, start).topk(start.size(1))  # [B, starts, ends]
        start, cls = start[..., None].expand_as(end), start.new_tensor([window.length - 1 for window in batch])
        valid = (start <= end) & (end - start < ANSWER_TOKENS) & (end != cls[:, None, None])
        score, best = (start_scores[..., None] + end_scores).masked_fill(~valid, -math.inf).flatten(1).max(1)
        start, end = (pick(each.flatten(1), best[:, None])[:, 0] for each in (start, end))
        return (torch.stack([start, end, score, no_answer], 1),)


def _log_softmax(logits: Tensor, candidates: Tensor) -> Tensor:
    return logits.float().masked_fill(~candidates, -math.inf).log_softmax(-1)
