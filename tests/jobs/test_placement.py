"""The number of workers, and which jobs share a GPU. No worker's process is started."""

import pytest

from pipeline.config.settings import ComputeConfig, ModelConfig, PretrainConfig, SpeedConfig
from pipeline.jobs import placement
from pipeline.jobs.gpus import GPUs
from pipeline.jobs.placement import Layout, Placement, is_small, worker_layout
from pipeline.jobs.store import Job

TINY = ModelConfig(family="gpt2", layers=2, width=64, heads=4, inner=256)
BASE = ModelConfig(family="gpt2", layers=12, width=768, heads=12, inner=3072)


def pretraining(model, batch=16, length=64):
    return Job("", "module:function", {"model": model, "config": PretrainConfig(batch=batch, length=length)}, {})


def take_if_free(places, job):
    return places.take(job, is_cancelled=lambda: True)


@pytest.mark.parametrize(
    ("gigabytes", "settings", "layout"),
    [
        ([], {}, Layout(8)),
        ([80], {}, Layout(1, 4)),
        ([8], {}, Layout(1, 2)),
        ([2], {}, Layout(1, 1)),
        ([80] * 4, {}, Layout(4, 2)),  # as many as there are cores for
        ([80], {"device": "cpu"}, Layout(8)),
        ([80], {"workers": 6}, Layout(6)),
    ],
)
def test_the_default_number_of_workers_follows_the_gpus_and_the_cores(monkeypatch, gigabytes, settings, layout):
    monkeypatch.setattr(placement, "find_gpus", lambda: GPUs([size * 10**9 for size in gigabytes]))
    monkeypatch.setattr(placement, "cpu_count", lambda: 16)
    assert worker_layout(ComputeConfig(**settings), threads=2) == layout


def test_a_job_is_small_only_if_its_weights_and_its_activations_are():
    assert is_small(pretraining(TINY))
    assert not is_small(pretraining(BASE, batch=1, length=8))
    assert not is_small(pretraining(TINY, batch=256, length=1024))
    assert not is_small(Job("", "module:function", {}, {}))


def test_neither_a_timing_nor_a_gpu_in_exclusive_mode_is_shared(monkeypatch):
    assert not is_small(Job("", "module:function", {"model": TINY, "config": SpeedConfig()}, {}))
    monkeypatch.setattr(placement, "find_gpus", lambda: GPUs([80 * 10**9], are_exclusive=True))
    monkeypatch.setattr(placement, "cpu_count", lambda: 16)
    assert worker_layout(ComputeConfig(), threads=1).workers == 1


def test_small_jobs_spread_over_the_gpus_and_then_share_them():
    places = Placement(ComputeConfig(), Layout(places=2, workers_per_place=2))
    assert [take_if_free(places, pretraining(TINY)).slot % 2 for _ in range(4)] == [0, 1, 0, 1]
    assert take_if_free(places, pretraining(TINY)) is None


def test_a_large_job_has_its_gpu_to_itself():
    places = Placement(ComputeConfig(), Layout(places=1, workers_per_place=3))
    small = take_if_free(places, pretraining(TINY))
    assert take_if_free(places, pretraining(BASE)) is None
    places.give_back(small)
    large = take_if_free(places, pretraining(BASE))
    assert take_if_free(places, pretraining(TINY)) is None
    places.give_back(large)
    assert take_if_free(places, pretraining(TINY))


@pytest.mark.parametrize(("gigabytes", "is_shared"), [(16, False), (80, True)])
def test_a_larger_gpu_is_shared_by_larger_jobs(monkeypatch, gigabytes, is_shared):
    monkeypatch.setattr(placement, "find_gpus", lambda: GPUs([gigabytes * 10**9]))
    places, job = Placement(ComputeConfig(), Layout(1, 4)), pretraining(TINY, batch=256, length=128)
    assert take_if_free(places, job)
    assert bool(take_if_free(places, job)) == is_shared
