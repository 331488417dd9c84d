"""What a user adds is built as they wrote it, and scored like everything else."""

import re

import pytest
import torch

from pipeline.models.attention_inputs import AttentionMask, SegmentOptions
from pipeline.models.base import build_model
from pipeline.models.positions.base import sinusoid
from tests.helpers import MODELS, ROOT, randomise
from tests.saving import save
from tests.tiny import unload_plugins_on_exit, write_workspace

SCHEMES = """
import torch
from torch import nn

from pipeline.models.positions.base import Positions
from pipeline.models.positions.relative import Relative

class Slopes(Positions):
    def __init__(self, config):
        super().__init__(config)
        self.slopes = nn.Parameter(torch.tensor([0.5, 0.25]))
        self.noise = nn.Parameter(torch.rand(3))
        self.unset = nn.Parameter(torch.empty(100, 100))
        self.gate = nn.Linear(2, 2)
        nn.init.zeros_(self.gate.weight)

class Same(Relative):
    pass

POSITIONS = {"slopes": Slopes, "same": Same}
"""


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.chdir(write_workspace(tmp_path, {"plugins": ["schemes", "rotary"]}))
    save(tmp_path / "schemes.py", SCHEMES)
    save(
        tmp_path / "rotary.py", re.search(r"```python\n(.*?)```", (ROOT / "docs/own-ablation.md").read_text(), re.S)[1]
    )
    with unload_plugins_on_exit("schemes", "rotary"):
        yield lambda positions, seed=1: build_model(MODELS["txl"].model_copy(update={"positions": positions}), 50, seed)


def test_a_plugins_initial_values_are_kept_and_what_it_leaves_empty_is_drawn(build):
    scheme, again, other = (build("slopes", seed).schemes[0] for seed in (1, 1, 2))
    assert scheme.slopes.tolist() == [0.5, 0.25] and not scheme.gate.weight.any()
    assert torch.equal(scheme.noise, again.noise) and not torch.equal(scheme.noise, other.noise)
    assert scheme.unset.std().item() == pytest.approx(MODELS["txl"].init_std, rel=0.05)


def test_a_plugin_that_extends_the_papers_scheme_starts_from_the_same_weights(build):
    torch.testing.assert_close(build("same").state_dict(), build("relative").state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("queries", [12, 4])
def test_the_how_tos_rotary_scheme_is_clamped_like_the_papers(build, queries):
    """Against rotary attention written out pair by pair, with no distance above 3."""
    attention = randomise(build("rotary")).eval().layers[0].attention
    context = 5 * torch.randn(2, 12, 16)
    mask = AttentionMask.causal(queries, 12, SegmentOptions(clamp=3), context.device)
    q, k, _ = (each.unflatten(-1, (2, 8)).transpose(1, 2) for each in attention.qkv(context).chunk(3, -1))
    scores = torch.full([2, 2, 12, 12], -torch.inf)
    for i in range(12):
        for j in range(i + 1):
            sin, cos = sinusoid(torch.tensor([min(i - j, 3)]), 8)[0].chunk(2)
            a, b = q[:, :, i].chunk(2, -1)
            scores[:, :, i, j] = (torch.cat([a * cos - b * sin, a * sin + b * cos], -1) * k[:, :, j]).sum(-1)
    expected = (scores / 8**0.5).softmax(-1)[:, :, -queries:]
    torch.testing.assert_close(attention.weights(context[:, -queries:], context, mask), expected, atol=1e-5, rtol=0)


FAMILY = """
import torch
from torch import nn

from pipeline.config.family import Family
from pipeline.models.base import LanguageModel

class Mine(LanguageModel):
    def __init__(self, config, vocabulary):
        super().__init__(config, vocabulary)
        self.embedding = nn.Embedding(vocabulary, 64, padding_idx=0)
        self.layers = nn.ModuleList([nn.Linear(64, 64) for _ in range(4)])
        nn.init.eye_(self.layers[0].weight)
        self.layers[1].weight.data.fill_(3)
        self.layers[2].weight = nn.Parameter(torch.ones(64, 64))

FAMILIES = {"mine": Family(model="family:Mine")}
"""


def test_a_familys_own_values_in_pytorchs_layers_are_kept_and_the_defaults_are_drawn_again(tmp_path, monkeypatch):
    monkeypatch.chdir(write_workspace(tmp_path, {"plugins": ["family"]}))
    save(tmp_path / "family.py", FAMILY)
    with unload_plugins_on_exit("family"):
        model = build_model(MODELS["gpt2"].model_copy(update={"family": "mine", "init_std": 0.5}), 50, seed=1)
    identity, threes, ones, untouched = (layer.weight for layer in model.layers)
    assert torch.equal(identity, torch.eye(64))
    assert (threes == 3).all() and (ones == 1).all()
    assert untouched.std().item() == pytest.approx(0.5, rel=0.05)
    assert model.embedding.weight.std().item() == pytest.approx(0.5, rel=0.05)
