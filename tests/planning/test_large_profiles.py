"""The `gpu` and `paper` profiles, as far as they can be tried with no GPU."""

import math
import shutil
from contextlib import chdir
from itertools import pairwise

import pytest
import torch

from pipeline.config.optional_studies import add_studies
from pipeline.config.plans import PretrainPlan
from pipeline.config.sizes import DataSizes
from pipeline.config.window import NUM_SPECIAL_TOKENS
from pipeline.data.random_text import random_text
from pipeline.launch import throughput
from pipeline.launch.workload import shape_of
from pipeline.models.base import build_model
from pipeline.objectives.base import build_objective
from pipeline.planning.planner import make_plans
from pipeline.training.module import Pretraining
from pipeline.training.pretrain import fit
from tests.helpers import ROOT, edit_params

EXACT = {"gpt1-transformer": 116_534_784, "gpt2-small": 124_439_808, "gpt2-medium": 354_823_168}
EXACT |= {"gpt2-large": 774_030_080, "gpt2-xl": 1_557_611_200}
MILLIONS = {"txl": 128, "txl-large": 151, "txl-wikitext103": 151, "txl-wikitext103-large": 257, "txl-enwik8": 41}
MILLIONS |= {"txl-text8": 277}


def pretrained_runs(folder, profile_name):
    """Return the plan and the shape of every run that the profile pretrains, once all of its studies are added."""
    shutil.copy(ROOT / "params.yaml", folder)
    with chdir(folder):
        add_studies(folder / "params.yaml", [], profile_name)
        edit_params(folder, {"profile": profile_name})
        planned = make_plans()
    profile = planned.profile
    plans = [plan for plan in planned.graph.plans.values() if isinstance(plan, PretrainPlan) and not plan.released]
    plans = [plan for plan in plans if plan.enabled]
    return {plan.run: (plan, shape_of(plan, DataSizes(profile, profile.studies[plan.study]))) for plan in plans}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return {name: pretrained_runs(tmp_path_factory.mktemp(name), name) for name in ("gpu", "paper")}


def test_every_run_builds_on_the_meta_device_with_the_published_size(runs):
    counts = {}
    for profile_name, of_profile in runs.items():
        for run, (_, shape) in of_profile.items():
            counts[profile_name, run] = throughput.parameters(shape).total
    assert len(runs["paper"]) == 43
    assert min(count for (_, run), count in counts.items() if "planted" not in run) > 1e6
    assert {run: counts["paper", run] for run in EXACT} == EXACT
    assert {run: counts["paper", run] / 1e6 for run in MILLIONS} == pytest.approx(MILLIONS, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "run",
    ["gpt1-transformer", "gpt1-lstm", "gpt2-small", "txl", "txl-wikitext103", "xlnet-k6", "xlnet-dae", "xlnet-bert"],
)
def test_a_base_size_run_takes_a_real_step_at_batch_one(runs, run):
    plan, shape = runs["paper"][run]
    vocabulary = shape.vocabulary
    config = plan.pretrain.model_copy(update={"steps": 1, "batch": 1, "accumulate": 1, "bidirectional": False})
    model = build_model(plan.model, vocabulary, 1)
    before = {name: tensor.clone() for name, tensor in model.layers[0].state_dict().items()}
    special_tokens = NUM_SPECIAL_TOKENS if run.startswith("xlnet") else 0
    text = random_text(vocabulary - special_tokens, 10_000)
    module = Pretraining(model, build_objective(text, config, 1), config, 1)
    fit(module, torch.device("cpu"), [], None)
    cutoffs = plan.model.adaptive.cutoffs  # untrained, an adaptive softmax guesses a bin and then an id in it
    head, *tails = (end - first for first, end in pairwise([0, *cutoffs, vocabulary]))
    guessing = math.log(head + len(tails)) + sum(size / vocabulary * math.log(size) for size in tails)
    assert module.step_loss.item() == pytest.approx(guessing, abs=1)
    for name, tensor in model.layers[0].state_dict().items():
        if "weight" in name:
            assert not torch.equal(tensor, before[name])
