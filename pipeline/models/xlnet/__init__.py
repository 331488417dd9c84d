"""XLNet: Transformer-XL as an encoder, with two-stream attention for the permutation objective."""

from pipeline.config.family import ATTENTION_SETTINGS, BLOCK_SETTINGS, Family, require_even_width

FAMILIES = {
    "xlnet": Family(
        model="pipeline.models.xlnet.model:XLNet",
        causal=False,
        objectives=("permutation", "masked"),
        settings=(*ATTENTION_SETTINGS, *BLOCK_SETTINGS, "pre_norm", "memory"),
        activation="gelu",
        memory="hidden states",
        exports_as="xlnet",
        check=require_even_width,
    )
}
