"""Transformer-XL: a causal Transformer with a memory of earlier segments, and a choice of position schemes."""

from pipeline.common.errors import require
from pipeline.config.family import ATTENTION_SETTINGS, BLOCK_SETTINGS, Family, require_even_width
from pipeline.config.settings import Run


def check(run: Run, key: str) -> None:
    model, adaptive = run.model, run.model.adaptive
    ascending = sorted(set(adaptive.cutoffs))
    require(adaptive.cutoffs == ascending, f"{key} model.adaptive.cutoffs", f"must ascend, as in {ascending}.")
    narrowest = (adaptive.width or model.width) // adaptive.shrink ** len(adaptive.cutoffs)
    require(narrowest, f"{key} model.adaptive.shrink", "leaves the last bin no width. Lower it, or use fewer cutoffs.")
    require_even_width(run, key)


FAMILIES = {
    "txl": Family(
        model="pipeline.models.txl.model:TransformerXL",
        settings=(*ATTENTION_SETTINGS, *BLOCK_SETTINGS, "context", "pre_norm", "positions", "memory", "adaptive"),
        activation="relu",
        memory="hidden states",
        context_from_training=True,
        check=check,
    )
}
