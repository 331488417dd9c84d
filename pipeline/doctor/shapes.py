"""The size of a model that is timed, by the doctor or by the benchmarks, and each family's way of pretraining."""

from typing import Any, NamedTuple

from pipeline.config.settings import ModelConfig, PretrainConfig

OBJECTIVES_BY_FAMILY: dict[str, dict[str, Any]] = {
    "xlnet": {"objective": "permutation"},
    "txl": {"objective": "segments"},
    "gpt2": {"objective": "causal"},
    "bert": {"objective": "masked", "k": 6.67, "span": 1, "bidirectional": False},
}


class Shape(NamedTuple):
    """The size of a model and of its batches."""

    layers: int = 4
    width: int = 128
    heads: int = 4
    dropout: float = 0.0
    length: int = 128
    vocabulary: int = 4096
    batch: int = 16
    inner: int | None = None  # by default four times the width
    peer_gelu: str = "gelu_new"  # the activation of the released GPT-2

    def model_config(self, family: str) -> ModelConfig:
        memory_by_family = {"txl": self.length, "xlnet": 3 * self.length // 4}
        return ModelConfig(
            family=family,
            layers=self.layers,
            width=self.width,
            heads=self.heads,
            inner=self.inner or 4 * self.width,
            dropout=self.dropout,
            context=self.length,
            memory=memory_by_family.get(family, 0),
        )

    def pretrain_config(self, family: str, steps: int) -> PretrainConfig:
        sizes: dict[str, Any] = {"steps": steps, "batch": self.batch, "length": self.length}
        return PretrainConfig(**sizes, lr=2.5e-4, snapshots=1, valid_batches=1, **OBJECTIVES_BY_FAMILY[family])
