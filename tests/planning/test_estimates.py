"""What `lm-ablate plan` counts for the shipped profiles."""

import pytest

from pipeline.config.settings import PretrainConfig
from pipeline.data.tasks.examples import Example
from pipeline.evaluation.cloze.evaluator import READS_PER_PASSAGE
from pipeline.evaluation.cloze.job import GAP_LENGTHS, sample_gaps
from pipeline.launch import estimate
from pipeline.launch.workload import Shape, stage_workloads
from pipeline.planning.planner import make_plans
from pipeline.workspace import create
from tests.helpers import MODELS, edit_params, write_params


def slowdown_on_an_a100(family):
    """Return the seconds per token of training and of scoring, over those of a device with one speed, 312 TFLOP/s."""
    shape = Shape(MODELS[family].model_dump_json(), PretrainConfig(length=16).model_dump_json(), 40)
    a100 = estimate._assumed_pace(shape, estimate._peak_of("a100"), 1)
    uniform = estimate._assumed_pace(shape, estimate._peak_of("312"), 1)
    return a100.trained / uniform.trained, a100.scored / uniform.scored


def test_scoring_and_the_lstm_are_estimated_at_a_gpus_float32_speed():
    assert slowdown_on_an_a100("gpt2") == pytest.approx((1, 16))
    assert slowdown_on_an_a100("lstm") == pytest.approx((16, 16))


def test_training_that_is_stated_to_be_in_float32_is_estimated_at_that_speed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create(tmp_path)
    edit_params(tmp_path, {"compute": {"precision": "float32"}, "studies": {"intro": {"pretrain": {"steps": 10**6}}}})
    assert estimate.estimate(["intro"], "a100").seconds == estimate.estimate(["intro"], "19.5").seconds


def test_a_cloze_passage_counts_as_often_as_it_is_read():
    examples = [Example(str(n), 0, subset=subset) for n in range(1000) for subset in GAP_LENGTHS]
    reads = sum(len(gap) for example in examples for gap in sample_gaps(example, 50))
    assert reads / len(examples) == pytest.approx(READS_PER_PASSAGE, rel=0.02)


@pytest.mark.parametrize(("second_length", "jobs_per_seed"), [(32, 1), (64, 2)])
def test_two_rows_of_one_model_count_twice_only_if_their_attention_lengths_differ(
    tmp_path, monkeypatch, second_length, jobs_per_seed
):
    rows = {
        "shaw": {"perplexity": {"lengths": [32]}},
        "second": {"run": "txl-shuffled-shaw", "perplexity": {"lengths": [second_length]}},
    }
    monkeypatch.chdir(tmp_path)
    write_params(tmp_path, {"studies": {"txl-shuffled": {"rows": rows}}}, studies=["txl-shuffled"])
    planned, stage = make_plans(), "evaluate@txl-shuffled-shaw"
    workloads = stage_workloads(planned, [stage])[stage]
    assert len(workloads) == jobs_per_seed * planned.profile.seeds
    assert all(work.cost.scored > 0 for work in workloads)
