"""BERT: an encoder with learned positions, pretrained to fill in masked tokens."""

from pipeline.common.errors import require
from pipeline.config.family import ATTENTION_SETTINGS, BLOCK_SETTINGS, Family, require_even_width
from pipeline.config.settings import Run


def check(run: Run, key: str) -> None:
    if run.model.init_waves:
        require_even_width(run, key)
    problem = "must be false: BERT cannot tell a reversed row."
    require(not run.pretrain.bidirectional, f"{key} pretrain.bidirectional", problem)


FAMILIES = {
    "bert": Family(
        model="pipeline.models.bert.model:BERT",
        causal=False,
        objectives=("masked",),
        settings=(*ATTENTION_SETTINGS, *BLOCK_SETTINGS, "context", "pre_norm", "init_waves"),
        positions="learned",
        activation="gelu",
        context_from_training=True,
        has_short_start=True,
        exports_as="bert",
        check=check,
    )
}
