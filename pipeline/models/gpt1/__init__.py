"""GPT-1: a causal Transformer with learned positions and post-LayerNorm."""

from pipeline.config.family import ATTENTION_SETTINGS, BLOCK_SETTINGS, Family

FAMILIES = {
    "gpt1": Family(
        model="pipeline.models.gpt1.model:GPT1",
        settings=(*ATTENTION_SETTINGS, *BLOCK_SETTINGS, "positions", "context", "pre_norm"),
        positions="learned",
        activation="gelu",
        exports_as="openai-gpt",
    )
}
