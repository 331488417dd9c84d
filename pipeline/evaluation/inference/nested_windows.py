"""Score a text in sliding windows of several lengths, with one pass for all the windows that start at the same token.

A causal model's state at a position depends only on the tokens up to it. So a long window holds the states of every
shorter window with the same start, unless the model counts its positions back from a window's end.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pipeline.config import registry
from pipeline.config.parts import plugin_parts
from pipeline.evaluation.inference.resuming import MapFunction, plain_map
from pipeline.evaluation.inference.token_losses import ScoringProtocol, token_losses, windows_at_once
from pipeline.models.attention_inputs import SegmentOptions
from pipeline.models.base import LanguageModel


def losses_by_protocol(
    model: LanguageModel,
    stream: np.ndarray,
    positions: np.ndarray,
    protocols: list[ScoringProtocol],
    map_batches: MapFunction = plain_map,
) -> Iterator[np.ndarray]:
    """Yield what `token_losses` gives for each protocol."""
    if not _are_worth_nesting(model, protocols):
        for protocol in protocols:
            yield token_losses(model, stream, positions, protocol, map_batches)
        return
    # Near either end of the stream the longest window does not fit, so those tokens are scored in the plain way.
    longest = max(protocol.length for protocol in protocols)
    is_inner = (positions > longest) & (positions < len(stream) - longest)
    of_inner = _nested_losses(model, stream, positions[is_inner], protocols, map_batches)
    for protocol, inner_losses in zip(protocols, of_inner, strict=True):
        losses = np.empty(len(positions), np.float32)
        losses[is_inner] = inner_losses
        losses[~is_inner] = token_losses(model, stream, positions[~is_inner], protocol, map_batches)
        yield losses


def _are_worth_nesting(model: LanguageModel, protocols: list[ScoringProtocol]) -> bool:
    """Nested windows need the last layer at every position, so they gain only if they spare half of the tokens."""
    if plugin_parts(model.config) or model.config.positions in registry.POSITIONS_FROM_THE_END:
        return False
    stride, clamp = protocols[0].segment, protocols[0].clamp
    lengths = [protocol.length for protocol in protocols]
    are_alike = all((other.method, other.segment, other.clamp) == ("window", stride, clamp) for other in protocols)
    return are_alike and all(length % stride == 0 for length in lengths) and sum(lengths) >= 2 * max(lengths)


@torch.no_grad()
def _nested_losses(
    model: LanguageModel,
    stream: np.ndarray,
    positions: np.ndarray,
    protocols: list[ScoringProtocol],
    map_batches: MapFunction,
) -> np.ndarray:
    """Return the losses [protocols, positions]. A window of each length scores its last `stride` tokens."""
    longest = max(protocols, key=lambda protocol: protocol.length)
    stride, options = longest.segment, SegmentOptions(clamp=longest.clamp)
    lengths = np.array([protocol.length for protocol in protocols])
    window_ends, place_in_stride = np.divmod(positions - 1, stride)
    window_starts = (window_ends + 1) * stride - lengths[:, None]  # [protocols, positions]
    starts = np.unique(window_starts)

    tokens = torch.as_tensor(stream, device=model.device)
    scored_columns = torch.as_tensor((lengths[:, None] + np.arange(-stride, 0)).ravel(), device=model.device)

    def score_windows(batch_starts: Tensor) -> list[float]:
        windows = tokens[batch_starts[:, None] + torch.arange(longest.length + 1, device=model.device)]
        states, _ = model.forward_segment(windows[:, :-1], [], options)
        losses = model.losses(states[:, scored_columns].flatten(0, 1), windows[:, scored_columns + 1].flatten())
        return losses.float().tolist()

    batch_size = windows_at_once(model, longest)
    batches = torch.as_tensor(starts, device=model.device).split(batch_size) if len(starts) else ()
    by_window = np.concatenate([[], *map_batches(score_windows, batches)]).reshape(len(starts), len(lengths), stride)
    return by_window[np.searchsorted(starts, window_starts), np.arange(len(lengths))[:, None], place_in_stride]
