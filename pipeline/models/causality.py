"""Check that a causal model does not read later tokens. One that did would get a wonderful loss that means nothing."""

import torch

from pipeline.common.errors import require
from pipeline.models.base import LanguageModel


@torch.no_grad()
def require_causal(model: LanguageModel, length: int) -> None:
    """Change the end of a text, at several places, and require that no state before that place changes."""
    was_training = model.training
    model.eval()
    generator = torch.Generator().manual_seed(0)
    tokens, others = torch.randint(model.vocabulary, (2, 2, length), generator=generator).to(model.device)
    states = model(tokens)
    for place in {1, length // 2, length - 1}:
        changed = model(torch.cat([tokens[:, :place], others[:, place:]], 1))
        require(
            torch.allclose(states[:, :place], changed[:, :place], atol=1e-4, rtol=1e-3, equal_nan=True),
            "The model's plugin",
            "lets a token see later ones, so its loss would be falsely low. Apply the mask, and mix no positions "
            "otherwise. A module must also draw no random numbers in evaluation mode.",
        )
    model.train(was_training)
