"""The `gpu` and `paper` profiles, as far as they can be tried with no GPU."""

import math
import shutil
from itertools import pairwise

import pytest
import torch

from pipeline.config.planner import make_plans, resolve
from pipeline.config.plans import PretrainPlan
from pipeline.launch import pace
from pipeline.launch.loads import Loader
from pipeline.models.base import build_model
from pipeline.objectives.base import build_objective
from pipeline.training.module import Pretraining
from pipeline.training.pretrain import fit
from tests.helpers import ROOT, edit_params

EXACT = {"gpt1-transformer": 116_534_784, "gpt2-small": 124_439_808, "gpt2-medium": 354_823_168}
EXACT |= {"gpt2-large": 774_030_080, "gpt2-xl": 1_557_611_200}
MILLIONS = {"txl": 128, "txl-large": 151, "txl-wikitext103": 151, "txl-wikitext103-large": 257, "txl-enwik8": 41}
MILLIONS |= {"txl-text8": 277}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """By profile and run: its plan, and its model's vocabulary."""
    found = {}
    for name in ("gpu", "paper"):
        path = shutil.copy(ROOT / "params.yaml", folder := tmp_path_factory.mktemp(name))
        edit_params(folder, {"profile": name})
        profile, plans = resolve(folder / path)[1], make_plans(folder / path)[1].values()
        assert all(study.enabled for study in profile.studies.values())
        trained = [plan for plan in plans if isinstance(plan, PretrainPlan) and not plan.released]
        found[name] = {
            plan.run: (plan, Loader(profile, plan.study).pretraining(plan)[0][0].vocabulary) for plan in trained
        }
    return found


def test_every_run_builds_on_the_meta_device_with_the_published_size(runs):
    counts = {(name, run): pace.parameters(p.model, size)[0] for name in runs for run, (p, size) in runs[name].items()}
    assert len(runs["paper"]) == 42 and min(n for (_, run), n in counts.items() if "planted" not in run) > 1e6
    assert {run: counts["paper", run] for run in EXACT} == EXACT
    assert {run: counts["paper", run] / 1e6 for run in MILLIONS} == pytest.approx(MILLIONS, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "run",
    ["gpt1-transformer", "gpt1-lstm", "gpt2-small", "txl", "txl-wikitext103", "xlnet-k6", "xlnet-dae", "xlnet-bert"],
)
def test_a_base_size_run_takes_a_real_step_at_batch_one(runs, run):
    plan, vocabulary = runs["paper"][run]
    config = plan.pretrain.model_copy(update={"steps": 1, "batch": 1, "accumulate": 1, "bidirectional": False})
    model = build_model(plan.model, vocabulary, 1)
    before = {name: each.clone() for name, each in model.layers[0].state_dict().items()}
    text = pace.random_text(vocabulary - 3 * run.startswith("xlnet"), 10_000)
    fit(module := Pretraining(model, build_objective(text, config, 1), config, 1), torch.device("cpu"), [], None)
    cutoffs = plan.model.adaptive.cutoffs  # untrained, an adaptive softmax guesses a bin and then an id in it
    head, *tails = (end - first for first, end in pairwise([0, *cutoffs, vocabulary]))
    guessing = math.log(head + len(tails)) + sum(size / vocabulary * math.log(size) for size in tails)
    assert module.step_loss.item() == pytest.approx(guessing, abs=1)
    assert all(
        not torch.equal(each, before[name]) for name, each in model.layers[0].state_dict().items() if "weight" in name
    )
