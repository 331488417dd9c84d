"""The doctor passes on a sound machine, needs little, and finds a fault that is planted in a fast path."""

import json
import subprocess
import sys

import pytest
import torch

from pipeline.doctor import checks, pretraining, report, speed
from pipeline.doctor.cases import CASES, Case
from pipeline.doctor.shapes import Shape
from pipeline.evaluation.extraction import head
from pipeline.evaluation.finetuning import classifier
from pipeline.evaluation.inference import nested_windows
from pipeline.models import encoder_attention
from pipeline.models.kernels import cross_entropy, dropout, kv_cache, sdpa
from pipeline.models.positions import segments
from pipeline.training.lean_updates import LeanAdamW
from tests.helpers import ROOT, environment

CPU = torch.device("cpu")
ON_A_BARE_MACHINE = """
import runpy, sys
sys.modules.update(dict.fromkeys("dvc mlflow optuna ruamel typer submitit pooch chardet".split()))
runpy.run_module("pipeline.doctor", run_name="__main__")
"""


def failed_checks(*words):
    chosen = [check for check in checks.checks_for(CPU, "float32") if all(word in check.name for word in words)]
    assert chosen
    return [check.name for check in chosen if not check.measure() <= check.tolerance]


def test_it_passes_on_the_cpu_without_the_libraries_of_the_pipeline(tmp_path):
    command = [sys.executable, "-c", ON_A_BARE_MACHINE, "--device", "cpu", "--json", "--no-speed"]
    (tmp_path / "params.yaml").write_text("plugins: [missing]")  # the workspace is not the doctor's concern
    variables = environment() | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    record = json.loads(result.stdout)
    assert (record["device"], record["ok"]) == ("cpu", True)
    names = {check["name"] for check in record["checks"] if check["ok"]}
    assert {"loss and gradients of xlnet in float16", "resumed fine-tuning", "scoring with lstm"} <= names
    assert [path.name for path in tmp_path.iterdir()] == ["params.yaml"]


def test_it_finds_a_wrong_scale_in_attention(monkeypatch):
    right = sdpa.cpu_attention
    monkeypatch.setattr(sdpa, "cpu_attention", lambda *arguments: right(*arguments[:-1], arguments[-1] * 1.01))
    assert failed_checks("txl in float32") == ["loss and gradients of txl in float32"]
    assert failed_checks("dropout in attention")


def test_it_finds_a_wrong_gradient_under_a_right_loss(monkeypatch):
    right = cross_entropy._loss_and_gradient

    def wrong(logits, targets):
        losses, numerator, denominator = right(logits, targets)
        return losses, numerator, denominator * 1.01

    monkeypatch.setattr(cross_entropy, "_loss_and_gradient", wrong)
    assert failed_checks("gradients of gpt2 in float32")


@pytest.mark.parametrize(
    "fault",
    [
        lambda bias: bias._replace(query_features=-bias.query_features),
        lambda bias: bias._replace(direction=1 - bias.direction),
    ],
)
def test_it_finds_a_fault_in_xlnets_factored_positions(monkeypatch, fault):
    right = segments.relative_segment_bias
    monkeypatch.setattr(segments, "relative_segment_bias", lambda *arguments: fault(right(*arguments)))
    pretraining._right_loss_and_gradients.cache_clear()
    assert failed_checks("gradients of xlnet in float32")


def test_it_finds_a_fault_in_absorbed_attention(monkeypatch):
    right = encoder_attention.absorbed_attention
    monkeypatch.setattr(encoder_attention, "absorbed_attention", lambda q, *others: right(1.05 * q, *others))
    assert failed_checks("gradients of xlnet-few-targets in float32")
    assert failed_checks("filling gaps") == ["filling gaps with xlnet", "filling gaps with bert"]


def test_it_finds_nested_windows_that_swap_their_lengths(monkeypatch):
    right = nested_windows._nested_losses
    monkeypatch.setattr(nested_windows, "_nested_losses", lambda *arguments: right(*arguments)[::-1])
    assert failed_checks("nested windows")


@pytest.mark.parametrize("wrong", [{"maximize": True}, {"weight_decay": 0.0}, {"beta2": 0.999}, {"eps": 1e-8}], ids=str)
def test_it_finds_a_wrong_setting_in_the_lean_adamw(monkeypatch, wrong):
    right = torch._fused_adamw_
    monkeypatch.setattr(torch, "_fused_adamw_", lambda *tensors, **settings: right(*tensors, **settings | wrong))
    assert failed_checks("AdamW")


@pytest.mark.parametrize(("owner", "name"), [(torch, "_foreach_mul_"), (LeanAdamW, "zero_grad")])
def test_it_finds_gradients_that_are_not_clipped_or_not_cleared(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_: None)
    assert failed_checks("AdamW")


def test_it_finds_a_wrong_weight_of_the_auxiliary_loss(monkeypatch):
    right = classifier.mean_lm_losses
    monkeypatch.setattr(classifier, "mean_lm_losses", lambda *arguments: 1.01 * right(*arguments))
    assert failed_checks("the head for") == ["the head for multiple choice on gpt1"]


def test_it_finds_an_encoders_choices_in_the_wrong_order(monkeypatch):
    right = classifier.Classifier._encoder_features
    monkeypatch.setattr(classifier.Classifier, "_encoder_features", lambda *arguments: right(*arguments).flip(0))
    assert failed_checks("the head for") == [f"the head for multiple choice on {name}" for name in ("xlnet", "bert")]


def test_it_finds_a_span_head_that_pairs_the_ends_with_another_start(monkeypatch):
    right = head.SpanExtractor._predict_end
    monkeypatch.setattr(head.SpanExtractor, "_predict_end", lambda *arguments: right(*arguments[:3], arguments[3] - 1))
    assert failed_checks("the head for") == ["the head for spans on xlnet"]


def test_a_weight_that_gets_no_gradient_is_an_error_of_nearly_all_of_it(monkeypatch):
    pretraining._right_loss_and_gradients("gpt2")
    model = CASES["gpt2"].model()
    model.layers[0].up.weight.requires_grad_(False)
    monkeypatch.setattr(Case, "model", lambda _: model)
    assert pretraining.gradient_error("gpt2", CPU, "float32") == pytest.approx(1, abs=0.1)


def test_it_finds_dropout_that_does_not_keep_the_mean(monkeypatch):
    right = dropout.Dropout.forward
    monkeypatch.setattr(dropout.Dropout, "forward", lambda self, x: 0.9 * right(self, x))
    assert failed_checks("dropout") == ["dropout"]


def test_it_finds_a_cache_that_mixes_up_its_values(monkeypatch):
    right = kv_cache.PreallocatedKVCache.extend
    monkeypatch.setattr(kv_cache.PreallocatedKVCache, "extend", lambda self, layer, k, v: right(self, layer, k, -v))
    assert failed_checks("generating") == ["generating with gpt2"]


def test_a_check_that_raises_fails_the_doctor_but_stops_no_other(monkeypatch, capsys):
    def raises():
        raise RuntimeError("no kernel image\nand more")

    planned = [checks.Check("first", raises, 1.0), checks.Check("second", lambda: 0.5, 1.0)]
    monkeypatch.setattr(report, "checks_for", lambda *_: planned)
    assert report.examine_and_print("cpu", as_json=True, with_speed=False) == 1
    record = json.loads(capsys.readouterr().out)
    assert not record["ok"]
    assert [(check["ok"], check["problem"]) for check in record["checks"]] == [
        (False, "RuntimeError: no kernel image"),
        (True, ""),
    ]


@pytest.mark.skipif(torch.cuda.is_available(), reason="the doctor would take the real GPU")
def test_a_gpu_that_cannot_be_used_fails_the_doctor_although_the_cpu_is_sound(monkeypatch, capsys):
    monkeypatch.setattr(report, "checks_for", lambda *_: [])
    monkeypatch.setattr(report, "why_unusable", lambda index: "the driver is too old")
    assert report.examine_and_print("auto", as_json=False, with_speed=False) == 1
    assert "the driver is too old" in capsys.readouterr().out
    assert report.examine_and_print("cpu", as_json=False, with_speed=False) == 0


@pytest.mark.parametrize("family", ["xlnet", "txl", "gpt2", "bert"])
def test_both_sides_of_the_timing_run(monkeypatch, family):
    monkeypatch.setattr(speed, "CPU_SHAPE", Shape(layers=1, width=16, heads=2, length=32, vocabulary=64, batch=2))
    assert min(speed.measure_speed(family, CPU)) > 0
