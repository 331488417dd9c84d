"""A plugin's norm, feed-forward layer, attention, block, optimiser, family and metric, with settings of their own."""

import pandas as pd
import pytest
import torch

from pipeline.common.errors import UserError
from pipeline.config.catalogue.entries import Column
from pipeline.config.settings import PretrainConfig
from pipeline.config.used_settings import model_settings
from pipeline.evaluation.metrics import score
from pipeline.models.attention_inputs import KVCache
from pipeline.models.base import build_model
from pipeline.models.causality import require_causal
from pipeline.planning.planner import make_plans, resolve
from pipeline.planning.sweeps import point_of
from pipeline.training.optimiser import pretraining_optimiser
from pipeline.training.taped_loss import can_be_taped
from tests.helpers import MODELS, edit_params, randomise
from tests.saving import save
from tests.tiny import mine, unload_plugins_on_exit, write_workspace

PARTS = """
import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import nn

from pipeline.config.family import ATTENTION_SETTINGS, Family
from pipeline.evaluation.metrics import Metric
from pipeline.models.block import Block
from pipeline.models.gpt2.model import GPT2
from pipeline.models.plain_attention import PlainAttention

class Norm(nn.Module):
    def __init__(self, config, eps: PositiveFloat = 1e-5):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(config.width)), nn.Parameter(torch.zeros(config.width))
        self.eps = eps

    def forward(self, x):
        return F.layer_norm(x, x.shape[-1:], self.weight, self.bias, self.eps)

class FeedForward(nn.Module):
    def __init__(self, config, shift: int = 0):
        super().__init__()
        self.up, self.down = nn.Linear(config.width, config.inner), nn.Linear(config.inner, config.width)
        self.shift = shift

    def forward(self, x):
        return self.down(F.gelu(self.up(F.pad(x, (0, 0, self.shift, -self.shift))), approximate="tanh"))

class Tempered(PlainAttention):
    def __init__(self, config, positions, bias, temperature=1.0):
        super().__init__(config, positions, bias)
        self.temperature = temperature

    def mix(self, q, k, v, bias):
        return super().mix(q / self.temperature, k, v, bias)

class Scaled(Block):
    def __init__(self, config, attention, activation, epsilon, gain: float = 1.0):
        super().__init__(config, attention, activation, epsilon)
        self.gain = gain

    def sublayers(self, x, context, mask, cache):
        return self.gain * super().sublayers(x, context, mask, cache)

class Cooled(GPT2):
    def __init__(self, config, vocabulary, factor: float = 1.0):
        super().__init__(config, vocabulary)
        self.factor = factor

    def forward(self, *arguments, **more):
        return self.factor * super().forward(*arguments, **more)

def adamax(parameters, lr, decays: tuple[float, float] = (0.9, 0.999)):
    return torch.optim.Adamax(parameters, lr, betas=decays)

Adam = torch.optim.NAdam

def penalised(predictions, penalty: float = 0.0):
    return (predictions.prediction == predictions.label).to_numpy() * (1 + penalty) - penalty

NORMS = {"mine": Norm}
FEED_FORWARDS = {"mine": FeedForward}
ATTENTIONS = {"mine": Tempered}
BLOCKS = {"mine": Scaled}
OPTIMIZERS = {"adamax": adamax, "nadam": Adam}
FAMILIES = {"cooled": Family(model="parts:Cooled", settings=(*ATTENTION_SETTINGS, "context"), positions="learned")}
METRICS = {"penalised": Metric(unit="points", higher_is_better=True, values=penalised, suits=lambda task: True)}
"""


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(write_workspace(tmp_path, {"plugins": ["parts"]}))
    save(tmp_path / "parts.py", PARTS)
    with unload_plugins_on_exit("parts", "installed_layers", "installed_layers.parts"):
        yield tmp_path


def build(of="gpt2", **changes):
    return build_model(MODELS[of].model_copy(update=changes), 30, 1).eval()


def with_run(workspace, **run):
    edit_params(workspace, {"runs": {"other": {"study": "mine", **run}}} | mine(rows={"other": {"run": "other"}}))


@pytest.mark.parametrize(
    ("part", "options"),
    [
        ({"norm": "mine"}, {"eps": 0.5}),
        ({"feed_forward": "mine"}, {"shift": 1}),
        ({"attention": "mine"}, {"temperature": 0.1}),
        ({"block": "mine"}, {"gain": 0.001}),
        ({"family": "cooled"}, {"factor": 2}),
    ],
    ids=str,
)
@torch.no_grad()
def test_a_plugin_that_does_as_usual_gives_the_usual_model_until_its_setting_is_changed(part, options):
    tokens = torch.randint(30, (2, 12))
    usual = build()(tokens)
    torch.testing.assert_close(build(**part)(tokens), usual, atol=1e-5, rtol=0)
    assert not torch.allclose(build(**part, options=options)(tokens), usual, atol=1e-3)


@pytest.mark.parametrize("positions", ["relative", "alibi"])
@torch.no_grad()
def test_plain_attention_gets_the_position_bias(positions):
    tokens = torch.randint(30, (2, 9))
    ours, plain = (randomise(build("txl", positions=positions, attention=name)) for name in ("", "mine"))
    torch.testing.assert_close(plain(tokens), ours(tokens), atol=1e-5, rtol=0)


@pytest.mark.parametrize("family", ["gpt2", "txl"])
@torch.no_grad()
def test_a_layer_that_mixes_positions_is_given_whole_sequences_in_generation(family):
    model, tokens, cache = (
        build(family, feed_forward="mine", options={"shift": 1}),
        torch.randint(30, (2, 9)),
        KVCache(),
    )
    for end in range(2, 9):
        torch.testing.assert_close(model.next_state(tokens[:, :end], cache, 9), model(tokens[:, :end])[:, -1])


def test_a_layer_that_reads_later_tokens_is_refused():
    require_causal(build(feed_forward="mine", options={"shift": 1}), 16)
    with pytest.raises(UserError, match="lets a token see later ones"):
        require_causal(build(feed_forward="mine", options={"shift": -1}), 16)


def test_an_optimiser_gets_the_learning_rate_and_its_own_settings():
    config = PretrainConfig(optimizer="adamax", lr=0.5, warmup=0, options={"decays": [0.5, 0.6]})
    optimiser, _ = pretraining_optimiser(build(), config)
    assert isinstance(optimiser, torch.optim.Adamax)
    groups = [(group["lr"], group["betas"], group["weight_decay"]) for group in optimiser.param_groups]
    assert groups == [(0.5, (0.5, 0.6), 0.01), (0.5, (0.5, 0.6), 0)]


def test_a_plugins_optimiser_gets_gradients_that_no_tape_overwrites():
    assert can_be_taped(build(), PretrainConfig(), torch.float32)
    assert not can_be_taped(build(), PretrainConfig(optimizer="adamax"), torch.float32)


def test_the_studys_betas_reach_a_plugins_optimiser_that_has_them(workspace):
    edit_params(workspace, mine(pretrain={"betas": [0.5, 0.6]}))
    with_run(workspace, pretrain={"optimizer": "nadam"})
    optimiser, _ = pretraining_optimiser(build(), resolve()[1].runs["other"].pretrain)
    assert {group["betas"] for group in optimiser.param_groups} == {(0.5, 0.6)}


def test_a_metrics_setting_changes_its_score_and_can_be_swept(workspace):
    sweep = {"study": "mine", "run": "tiny", "column": "reviews"}
    grid = {"tasks": {"reviews": {"options": {"penalty": [0, 1]}}}}
    edit_params(workspace, {"tasks": {"reviews": {"metric": "penalised"}}, "sweeps": {"p": sweep | {"grid": grid}}})
    plan, predictions = make_plans().graph.plans["sweep@p"], pd.DataFrame({"prediction": [0, 1], "label": [0, 0]})
    columns = [point_of(plan, changes).evaluation.tasks["reviews"].columns["reviews"] for changes in plan.points]
    assert [score(predictions, column) for column in columns] == [0.5, 0]
    assert score(predictions, Column(metric="penalised")) == 0.5


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ({"model": {"norm": "mine", "options": {"eps": -1}}}, "model.options.eps should be greater than 0, not -1"),
        ({"model": {"feed_forward": "mine", "options": {"shift": "1"}}}, "shift should be a valid integer, not '1'"),
        ({"model": {"attention": "mine", "options": {"temperature": "hot"}}}, "temperature should be a valid number"),
        ({"model": {"block": "mine", "options": {"gian": 2}}}, "'gian'.*The nearest is 'gain'"),
        ({"model": {"options": {"gain": 2}}}, "not a setting of a plugin that it uses"),
        ({"model": {"block": "min"}}, "model.block is 'min'.*nearest is 'mine'"),
        ({"model": {"norm": "rms"}}, "nearest is 'rmsnorm'"),
        ({"model": {"feed_forward": "mine", "activation": "relu"}}, "activation has no effect on the feed-forward"),
        ({"model": {"family": "lstm", "norm": "rmsnorm"}}, "norm has no effect on the family lstm"),
        ({"pretrain": {"optimizer": "adamax", "betas": [0.5, 0.5]}}, "betas has no effect on the optimiser adamax"),
        ({"pretrain": {"cooldown": 0.5}}, "cooldown has no effect"),
        ({"model": {"positions": "rope", "head_width": 3}}, "each head is 3 wide"),
    ],
)
def test_a_wrong_setting_is_refused_before_any_work(workspace, run, message):
    with_run(workspace, **run)
    with pytest.raises(UserError, match=message):
        resolve()


def test_a_run_drops_what_its_study_states_for_other_runs_and_spells_its_defaults_one_way(workspace):
    edit_params(workspace, mine(model={"block": "mine", "options": {"gain": 2}}, pretrain={"betas": [0.5, 0.5]}))
    usual = {"block": "", "positions": "learned", "activation": "gelu", "norm": "mine", "options": {"eps": 1e-5}}
    with_run(workspace, model=usual, pretrain={"optimizer": "adamax"})
    runs = resolve()[1].runs
    assert runs["tiny"].model.options == {"gain": 2}
    other = runs["other"]
    assert other.model.model_dump() == runs["tiny"].model.model_dump() | {"block": "", "norm": "mine", "options": {}}
    assert other.pretrain.betas == PretrainConfig().betas
    assert model_settings(other.model)["model.options.eps"] == 1e-5


def test_a_gpt_that_asks_for_relative_positions_gets_them(workspace):
    with_run(workspace, model={"positions": "relative"})
    runs = resolve()[1].runs
    assert [model_settings(run.model)["model.positions"] for run in runs.values()] == ["learned", "relative"]
    assert "layers.0.attention.positions.w_r.weight" in build_model(runs["other"].model, 30, 1).state_dict()


def test_an_edit_to_an_installed_plugin_retrains_only_the_runs_that_use_it(workspace, tmp_path_factory, monkeypatch):
    site = tmp_path_factory.mktemp("site-packages")
    save(site / "installed_layers/__init__.py", "")
    save(site / "installed_layers/parts.py", PARTS.partition("FAMILIES")[0])
    monkeypatch.syspath_prepend(site)
    edit_params(workspace, {"plugins": ["installed_layers.parts"]})
    with_run(workspace, model={"feed_forward": "mine", "options": {"shift": 1}})
    assert build(feed_forward="mine").layers[0].feed_forward.__module__ == "installed_layers.parts"
    before = make_plans().graph.plans
    save(site / "installed_layers/parts.py", PARTS.partition("FAMILIES")[0].replace("F.gelu", "F.elu"))
    after = make_plans().graph.plans
    assert {stage for stage in before if before[stage] != after[stage]} == {
        "pretrain@other",
        "evaluate@other",
        "report@mine",
    }


def test_a_plugin_with_the_name_of_a_newer_position_scheme_is_still_used(workspace):
    scheme = "from pipeline.models.positions.base import Positions\nclass Mine(Positions): pass\n"
    save(workspace / "parts.py", scheme + 'POSITIONS = {"alibi": Mine}')
    with_run(workspace, model={"family": "txl", "positions": "alibi"})
    assert type(build_model(resolve()[1].runs["other"].model, 30, 1).schemes[0]).__name__ == "Mine"
