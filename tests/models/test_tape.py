"""A tape of a few kernels gives what its code gives. `tests/training/test_taped_loss.py` tests whole models."""

import pytest
import torch

from pipeline.models.kernels.tape import recording
from pipeline.models.kernels.tape.playing import make_tapes
from pipeline.models.kernels.tape.recording import CannotReplay, Recording


def taped(function, x):
    with Recording() as recorded:
        result = function(x)
    (tape,) = make_tapes([recorded.calls], inputs=x, outputs=result)
    return tape, result


def accumulates_in_a_constant(x):
    total = torch.ones(4, 4)
    before = total * x
    total += x
    return before + total


def changes_a_constant_after_reading_it(x):
    constant = torch.arange(4.0)
    product = x * constant
    return product + constant.add_(1)


def reads_a_view_long_after_its_base(x):
    row = (x + 1)[0]
    for _ in range(3):
        x = x.sin()
    return x + row


def transposes_in_place(x):
    y = x + 1
    doubled = 2 * y
    return doubled - y.t_()


def passes_more_than_tensors(x):
    y = torch.add(x, x.T, alpha=3).add_(2, alpha=0.5).mul_(2)
    y = torch.addmm(x, y, x, beta=2, alpha=3) - torch.addcmul(x, x, y, value=2).sub(1, alpha=2)
    return torch.cat([y, y.sum(1, keepdim=True, dtype=torch.float64).float(), y.gather(1, x.argsort(1))], 1)


def draws_at_random(x):
    return x + torch.rand(4, 4)


@pytest.mark.parametrize(
    "function",
    [
        accumulates_in_a_constant,
        changes_a_constant_after_reading_it,
        reads_a_view_long_after_its_base,
        transposes_in_place,
        passes_more_than_tensors,
        draws_at_random,
    ],
)
def test_a_tape_gives_what_its_code_gives_for_new_inputs(function):
    x = torch.zeros(4, 4)
    tape, result = taped(function, x)
    for seed in range(3):
        x.normal_(generator=torch.Generator().manual_seed(seed))
        torch.manual_seed(seed)
        tape.play()
        torch.manual_seed(seed)
        assert torch.equal(result, function(x))


def test_what_depends_on_no_input_is_not_played():
    tape, _ = taped(lambda x: x.T[1:] + torch.arange(4.0).sin().cos(), torch.zeros(4, 4))
    assert len(tape.steps) == 1


@pytest.mark.parametrize(
    "function",
    [lambda x: x if x.sum() > 0 else -x, lambda x: x[x > 0], lambda x: x.nonzero()],
    ids=["branch", "mask as index", "nonzero"],
)
def test_code_that_depends_on_values_is_refused(function):
    with pytest.raises(CannotReplay):
        taped(function, torch.ones(4, 4))


def test_a_large_pass_is_given_up_before_its_end(monkeypatch):
    monkeypatch.setattr(recording, "MAX_RECORDED_BYTES", 100)
    with pytest.raises(CannotReplay), Recording() as recorded:
        torch.ones(4, 4).sin().cos().exp()
    assert len(recorded.calls) == 2
