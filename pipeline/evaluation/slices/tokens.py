"""Find the tokens of a slice, and sum their losses by excerpt."""

import numpy as np
import pandas as pd

from pipeline.common.errors import Diverged, UserError
from pipeline.config.settings import Bounds, Slice
from pipeline.evaluation.baselines import BIGRAM
from pipeline.evaluation.inference.text_stream import TextStream


def distances_to_last_copy(tokens: np.ndarray) -> np.ndarray:
    """Return for each token how far back it last occurred, or infinity if it is new."""
    positions = pd.Series(np.arange(len(tokens)))
    return positions.groupby(tokens).diff().fillna(np.inf).to_numpy()


def is_rare(tokens: np.ndarray, valid: TextStream, common: int) -> np.ndarray:
    """Return whether each token is outside the validation text's `common` commonest. All rows share that text."""
    ids, counts = np.unique(valid.tokens, return_counts=True)
    return ~np.isin(tokens, ids[np.argsort(-counts, kind="stable")[:common]])


def is_within(values: np.ndarray, bounds: Bounds) -> np.ndarray:
    least, most = bounds
    return (values >= (least or 1)) & (values <= (most or np.inf))


def slice_totals(
    chosen: Slice, groups: np.ndarray, losses: np.ndarray, of_bigram: np.ndarray, excerpts: int
) -> pd.DataFrame:
    """Sum the losses of a slice's tokens. An excerpt that has none is kept, so that any two slices can be paired."""
    if not np.isfinite(losses).all():
        raise Diverged("a loss on held-out text is not a number. Lower pretrain.lr.")
    if len(set(groups)) < 2:
        raise UserError(
            f"the slice {chosen.model_dump(exclude_defaults=True)} has tokens in fewer than two held-out documents. "
            "Widen it, lower its `common`, or raise perplexity.characters."
        )
    return pd.DataFrame(
        {
            "group": np.arange(excerpts),
            "nll": np.bincount(groups, losses, excerpts),
            "units": np.bincount(groups, minlength=excerpts),
            BIGRAM: np.bincount(groups, of_bigram, excerpts),
        }
    )
