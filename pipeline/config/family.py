"""What planning and reports know of a model family. It needs no torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from pipeline.common.errors import require
from pipeline.config.settings import ModelConfig, Run

# Every family uses these keys of `model`.
COMMON_SETTINGS = ("family", "layers", "width", "inner", "dropout", "init_std", "options")
ATTENTION_SETTINGS = ("heads", "head_width", "attention_dropout")
BLOCK_SETTINGS = ("norm", "activation", "feed_forward", "attention", "block")  # those that `build_block` reads


@dataclass(frozen=True, kw_only=True)
class Family:
    # The subclass of LanguageModel, as "module:Class". It is named by text, so that it is imported only to be built.
    model: str
    # A causal model sees only earlier tokens. The others are encoders, which read in both directions.
    causal: bool = True
    # The objectives that can pretrain it. A released model is taken to have had the first.
    objectives: tuple[str, ...] = ("causal", "segments")
    # The keys of `model` that it uses besides COMMON_SETTINGS. A change to any other key is refused.
    settings: tuple[str, ...] = ()
    # Keys that it ignores without complaint, because a study often states them for its other runs.
    tolerated_settings: tuple[str, ...] = ()
    # Keys whose value is part of the family's definition.
    fixed_settings: dict[str, Any] = field(default_factory=dict)
    # What `model.memory` carries between segments: earlier hidden states to attend to, or a recurrent state.
    memory: Literal["none", "hidden states", "recurrent state"] = "none"
    # Its position encoding and its activation, unless a run chooses others. "learned" means one table of
    # `model.context` positions, so that it can read no longer input.
    positions: str = "relative"
    activation: str = ""
    # Whether `model.context`, unless it is stated, is the most keys that a token sees in pretraining.
    context_from_training: bool = False
    # Whether it can start pretraining with local attention, as `pretrain.short_start` asks.
    has_short_start: bool = False
    # Its `model_type` in transformers, or "" if it cannot be exported or loaded as a released model.
    exports_as: str = ""
    # Raises UserError for a run that this family cannot train. The second argument opens the message.
    check: Callable[[Run, str], None] | None = None

    def uses(self, setting: str) -> bool:
        return setting in COMMON_SETTINGS or setting in self.settings

    @property
    def refused_settings(self) -> list[str]:
        return [key for key in ModelConfig.model_fields if not self.uses(key) and key not in self.tolerated_settings]


def require_even_width(run: Run, key: str) -> None:
    """Sinusoids come in pairs of a sine and a cosine."""
    width = run.model.width
    require(width % 2 == 0, f"{key} model.width", f"is odd. The nearest valid value is {width + 1}.")
