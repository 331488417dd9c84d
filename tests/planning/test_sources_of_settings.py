"""`lm-ablate plan --settings RUN`."""

import json
from pathlib import Path

import pytest

from pipeline.common.errors import UserError
from pipeline.common.files import flatten
from pipeline.config import registry
from pipeline.planning.planner import make_plans
from tests.helpers import edit_params, study, write_params
from tests.tiny import cli_output


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    in_profile = study(model={"layers": 3}, pretrain={"warmup": 0.4})
    write_params(tmp_path, in_profile, {"runs": {"gpt1-lstm": {"pretrain": {"clip": 2}}}}, studies=["gpt1", "txl"])


def settings_of(run):
    record = json.loads(cli_output("plan", "--settings", run, "--json"))
    assert record["run"] == run
    return {key: (setting["value"], setting["source"]) for key, setting in record["settings"].items()}


def test_each_value_is_traced_to_the_layer_that_states_it_last():
    expected = {
        "pretrain.epsilon": (1e-8, "the default"),
        "pretrain.length": (32, "params.yaml: studies.gpt1"),
        "pretrain.steps": (20, "the packaged profile smoke: studies.gpt1"),
        "pretrain.warmup": (0.4, "params.yaml, profiles.smoke: studies.gpt1"),
        "model.layers": (1, "params.yaml: runs.gpt1-lstm"),
        "model.inner": (24, "the packaged profile smoke: runs.gpt1-lstm"),
        "pretrain.clip": (2, "params.yaml, profiles.smoke: runs.gpt1-lstm"),
        "seeds": (2, "the packaged profile smoke"),
        "tokenizer.vocabulary": (400, "the packaged profile smoke: studies.gpt1"),
    }
    settings = settings_of("gpt1-lstm")
    assert {key: settings[key] for key in expected} == expected


@pytest.mark.parametrize("run", ["gpt1-lstm", "txl-shaw"])
def test_the_values_are_those_that_the_run_is_pretrained_with(run):
    planned = flatten(make_plans().graph.plans[f"pretrain@{run}"].model_dump(include={"model", "pretrain"}))
    settings = settings_of(run)
    own = registry.family(planned["model.family"])  # a family's own choices are given by name
    planned["model.activation"] = own.activation
    if planned["model.positions"] == "relative":
        planned["model.positions"] = own.positions
    assert {key: settings[key][0] for key in planned} == planned


def test_a_derived_value_and_a_rows_change_are_named_as_such():
    assert settings_of("txl")["model.context"] == (8 + 8, "the other settings")
    edit_params(Path(), {"profiles": {"smoke": study(rows={"no-aux-lm": {"finetune": {"epochs": 7}}})}})
    settings = settings_of("gpt1-transformer")
    assert settings["rows.no-aux-lm.finetune.lm_weight"] == (0, "params.yaml: studies.gpt1")
    assert settings["rows.no-aux-lm.finetune.epochs"] == (7, "params.yaml, profiles.smoke: studies.gpt1")
    assert not any(key.startswith("rows.no-aux-lm") for key in settings_of("gpt1-lstm"))


def test_the_table_has_a_line_for_each_setting_and_nothing_is_written():
    table = cli_output("plan", "--settings", "gpt1-lstm")
    assert "model.inner 24 the packaged profile smoke: runs.gpt1-lstm" in table
    assert all(f" {key} " in table for key in settings_of("gpt1-lstm"))
    assert not Path("work").exists()


def test_an_unknown_run_is_refused_with_the_nearest_name():
    with pytest.raises(UserError, match=r"--settings is 'gpt1-lsmt', which is not a run\. The nearest is 'gpt1-lstm'"):
        cli_output("plan", "--settings", "gpt1-lsmt")
