"""The optimisers and the schedules, and that a run with any option resumes bit for bit."""

import copy

import pytest
import torch

from pipeline.config.parts import STATED_RELATIVE
from pipeline.config.settings import ComputeConfig, PretrainConfig
from pipeline.jobs.store import JobContext
from pipeline.models.base import build_model
from pipeline.training.optimiser import pretraining_optimiser
from pipeline.training.pretrain import pretrain
from tests.helpers import MODELS
from tests.training.test_pretrain import output_files, sigterm_at

MODEL_OPTIONS = [
    {"norm": "rmsnorm"},
    *({"activation": name} for name in ("relu", "swiglu")),
    *({"positions": name} for name in ("rope", "alibi", "none", STATED_RELATIVE, "shaw", "vaswani", "al-rfou")),
    {"family": "txl", "positions": "learned", "activation": "gelu"},
]
PRETRAIN_OPTIONS = [
    {"optimizer": "sgd"},
    {"optimizer": "muon"},
    {"betas": [0.8, 0.95]},
    *({"schedule": name} for name in ("linear", "constant", "wsd")),
]


def train(prepared, folder, model, config, send=lambda update: None):
    pretrain(
        folder,
        JobContext(ComputeConfig(device="cpu"), send=send),
        model=MODELS["gpt2"].model_copy(update={"dropout": 0.1} | model),
        config=PretrainConfig(steps=10, batch=4, length=16, lr=1e-2, valid_batches=1, snapshots=1, **config),
        seed=1,
        threads=1,
        tokenizer=prepared / "tokenizer",
        tokens=prepared / "tokens",
    )
    return output_files(folder)


@pytest.fixture(scope="module")
def usual_weights(prepared, tmp_path_factory):
    return train(prepared, tmp_path_factory.mktemp("usual"), {}, {})["model.safetensors"]


@pytest.mark.parametrize(
    ("model", "config"), [*((model, {}) for model in MODEL_OPTIONS), *(({}, c) for c in PRETRAIN_OPTIONS)], ids=str
)
def test_each_option_changes_the_weights_and_resumes_bit_for_bit(prepared, tmp_path, usual_weights, model, config):
    unbroken = train(prepared, tmp_path / "unbroken", model, config)
    with pytest.raises(SystemExit):
        train(prepared, tmp_path / "resumed", model, config, sigterm_at(4))
    assert train(prepared, tmp_path / "resumed", model, config) == unbroken
    assert unbroken["model.safetensors"] != usual_weights


@pytest.mark.parametrize(
    ("schedule", "after_warmup"),
    [("constant", [1] * 8), ("linear", [n / 8 for n in range(8, 0, -1)]), ("wsd", [1, 1, 1, 1, 1, 0.75, 0.5, 0.25])],
)
def test_the_schedules(schedule, after_warmup):
    config = PretrainConfig(steps=10, lr=1, warmup=0.2, schedule=schedule, cooldown=0.4)
    optimiser, scheduler = pretraining_optimiser(torch.nn.Linear(2, 2), config)
    rates = []
    for _ in range(10):
        rates.append(optimiser.param_groups[0]["lr"])
        optimiser.step()
        scheduler.step()
    assert rates == pytest.approx([0.5, 1, *after_warmup])


def test_muon_is_pytorchs_on_the_hidden_matrices_and_adamw_on_the_rest():
    config = PretrainConfig(optimizer="muon", lr=0.01, warmup=0, schedule="constant", weight_decay=0, betas=[0.8, 0.9])
    model = build_model(MODELS["gpt2"], 30, 1)
    reference = copy.deepcopy(model)
    hidden = [m.weight for m in reference.layers.modules() if isinstance(m, torch.nn.Linear)]
    rest = [parameter for parameter in reference.parameters() if all(parameter is not matrix for matrix in hidden)]
    separate = [
        torch.optim.Muon(hidden, 0.01, weight_decay=0, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, 0.01, betas=(0.8, 0.9), weight_decay=0, fused=True),
    ]
    tokens = torch.randint(30, (4, 8))
    for network, optimisers in ((model, pretraining_optimiser(model, config)[:1]), (reference, separate)):
        for _ in range(3):
            network.zero_grad()
            network.losses(network(tokens).flatten(0, 1), tokens.flatten()).mean().backward()
            for optimiser in optimisers:
                optimiser.step()
    torch.testing.assert_close(model.state_dict(), reference.state_dict(), atol=0, rtol=0)
