"""GPT-2: GPT-1 with pre-LayerNorm and a final LayerNorm."""

from pipeline.config.family import ATTENTION_SETTINGS, BLOCK_SETTINGS, Family

FAMILIES = {
    "gpt2": Family(
        model="pipeline.models.gpt2.model:GPT2",
        settings=(*ATTENTION_SETTINGS, *BLOCK_SETTINGS, "positions", "context"),
        fixed_settings={"pre_norm": True},
        positions="learned",
        activation="gelu",
        exports_as="gpt2",
    )
}
