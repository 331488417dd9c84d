"""The lean clipping and AdamW give the bits and the state of PyTorch's."""

import copy

import pytest
import torch

from pipeline.training.lean_updates import LeanAdamW, clip_gradients

SETTINGS = {"eps": 1e-6, "betas": (0.8, 0.95)}


def two_sets_of_weights():
    torch.manual_seed(0)
    weights = [torch.nn.Parameter(torch.randn(shape)) for shape in [(33, 17), (5,), (2, 1, 9), (7,)]]
    return weights, copy.deepcopy(weights)


def groups(weights):
    return [
        {"params": weights[:3], "lr": 0.1, "weight_decay": 0.2},
        {"params": weights[3:], "lr": 0.3, "weight_decay": 0},
    ]


def set_gradients(weights, step):
    """Some weights get their first gradient late, and one of those is alone in its group."""
    torch.manual_seed(step)
    for index, weight in enumerate(weights):
        weight.grad = torch.randn_like(weight) if index <= step else None


def assert_same_bits(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0, equal_nan=True)


@pytest.mark.parametrize("scale", [0.0, 1e-3, 1.0, torch.inf, torch.nan])
def test_clipping_is_pytorchs(scale):
    ours, theirs = two_sets_of_weights()
    for weights in (ours, theirs):
        set_gradients(weights, 2)
        torch._foreach_mul_([weight.grad for weight in weights[:3]], scale)
    clip_gradients(ours, 0.5)
    torch.nn.utils.clip_grad_norm_(theirs, 0.5)
    assert_same_bits([weight.grad for weight in ours], [weight.grad for weight in theirs])


def test_adamw_is_pytorchs_and_resumes_from_its_state():
    ours, theirs = two_sets_of_weights()
    lean, usual = LeanAdamW(groups(ours), **SETTINGS), torch.optim.AdamW(groups(theirs), fused=True, **SETTINGS)
    for step in range(6):
        if step == 2:
            lean = LeanAdamW(groups(ours), **SETTINGS)
            lean.load_state_dict(copy.deepcopy(usual.state_dict()))
        for weights, optimiser in ((ours, lean), (theirs, usual)):
            set_gradients(weights, step)
            optimiser.step()
        assert_same_bits(ours, theirs)
        assert_same_bits(lean.state_dict()["state"], usual.state_dict()["state"])
    assert lean.state_dict()["param_groups"] == usual.state_dict()["param_groups"]


def test_adamw_skips_a_step_whose_scaled_gradients_overflow():
    weights, before = two_sets_of_weights()
    optimiser, scaler = LeanAdamW(groups(weights), **SETTINGS), torch.amp.GradScaler("cpu")
    scaler.scale(weights[0].sum() * torch.inf).backward()
    scaler.step(optimiser)
    assert_same_bits(weights, before)
