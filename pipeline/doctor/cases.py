"""The small models that the doctor checks, one of each family, with random weights and random text.

Their sizes are awkward on purpose: a GPU must pad the heads and the vocabulary, and a CPU must take attention and the
loss in several pieces.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from pipeline.config import registry
from pipeline.config.settings import AdaptiveConfig, ModelConfig, PretrainConfig
from pipeline.config.window import NUM_SPECIAL_TOKENS
from pipeline.data.random_text import random_text
from pipeline.evaluation.finetuning.inputs import EncodedExample
from pipeline.models.base import LanguageModel, build_model
from pipeline.objectives.base import Objective, build_objective

VOCABULARY = 2501
LENGTH = 64


class Case(NamedTuple):
    model_settings: dict[str, Any]
    pretrain_settings: dict[str, Any]

    def model(self, dropout: float = 0.0) -> LanguageModel:
        """The weights are large enough, biases included, for a fault in any term to show."""
        settings = {"layers": 2, "width": 48, "heads": 4, "inner": 96, "context": LENGTH, "dropout": dropout}
        model = build_model(ModelConfig.model_validate(settings | self.model_settings), VOCABULARY, seed=0)
        generator = torch.Generator().manual_seed(0)
        for name, parameter in model.named_parameters():
            parameter.data.normal_(1.0 if "norm.weight" in name else 0.0, model.config.width**-0.5, generator=generator)
        return model

    @property
    def config(self) -> PretrainConfig:
        # Adam's epsilon is large, since it would otherwise amplify the rounding errors of gradients that should be 0.
        settings = {"steps": 4, "batch": 6, "length": LENGTH, "epsilon": 1e-3}
        return PretrainConfig.model_validate(settings | self.pretrain_settings)

    @property
    def is_causal(self) -> bool:
        return registry.family(self.model_settings["family"]).causal

    def objective(self) -> Objective:
        words = VOCABULARY if self.is_causal else VOCABULARY - NUM_SPECIAL_TOKENS
        return build_objective(random_text(words, 10_000), self.config, seed=0)


CASES = {
    "gpt1": Case({"family": "gpt1"}, {}),
    "gpt2": Case({"family": "gpt2"}, {}),
    # From this width on, a CPU recomputes the activation.
    "gpt2-wide": Case({"family": "gpt2", "layers": 1, "width": 512}, {"batch": 1, "length": 16}),
    "txl": Case(
        {"family": "txl", "memory": LENGTH, "adaptive": AdaptiveConfig(cutoffs=[1500, 2000], shrink=2)},
        {"objective": "segments"},
    ),
    # Only without an adaptive softmax is its pass captured and replayed.
    "txl-one-softmax": Case({"family": "txl", "memory": LENGTH}, {"objective": "segments"}),
    "lstm": Case({"family": "lstm", "memory": 1}, {"objective": "segments", "length": 16}),
    "xlnet": Case({"family": "xlnet", "memory": 48}, {"objective": "permutation", "next_sentence": True}),
    # With so few targets, a CPU absorbs the keys and values of the last layer.
    "xlnet-few-targets": Case({"family": "xlnet", "memory": 48}, {"objective": "permutation", "k": 12}),
    "bert": Case({"family": "bert"}, {"objective": "masked", "bidirectional": False, "next_sentence": True}),
}


def random_tokens(*lengths: int) -> list[list[int]]:
    rng = np.random.default_rng(lengths)
    return [rng.integers(2000, size=length).tolist() for length in lengths]


def choice_examples() -> list[EncodedExample]:
    """Return passages of several lengths, each followed by three choices."""
    examples = []
    for length in range(5, 13):
        passage, *choices = random_tokens(length, 1, 2, 4)
        examples.append(EncodedExample([passage + choice for choice in choices], truncated=False))
    return examples
