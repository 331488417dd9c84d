"""The warning that an upgrade has changed a packaged profile."""

from pathlib import Path

import pytest

from pipeline.config.layers import merge
from pipeline.config.profiles import packaged_profile
from pipeline.planning import upgrades
from tests.helpers import edit_params, run_stages, study, write_params


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_params(tmp_path)


@pytest.fixture
def upgrade(monkeypatch):
    """A function that changes every packaged profile, as a new release might."""

    def change_profiles(changes):
        monkeypatch.setattr(upgrades, "packaged_profile", lambda name: merge(packaged_profile(name), changes))

    return change_profiles


@pytest.fixture
def plan_stage(capsys):
    """A function that runs the `plan` stage, and returns its warnings."""

    def warnings_of_plan_stage():
        run_stages(Path(), [])
        return capsys.readouterr().err

    return warnings_of_plan_stage


def test_the_plan_stage_names_a_changed_setting_once(upgrade, plan_stage):
    assert plan_stage() == ""
    upgrade(study(pretrain={"steps": 30, "lr": 0.5}))
    warning = plan_stage()
    assert warning.startswith("warning: the packaged profile smoke has changed: ")
    assert "studies.gpt1.pretrain.steps was 20 and is 30" in warning
    assert "studies.gpt1.pretrain.lr was not set and is 0.5" in warning
    assert "state the old values under profiles.smoke" in warning
    assert plan_stage() == ""


def test_an_estimate_warns_without_using_up_the_plan_stages_warning(upgrade, plan_stage, capsys):
    plan_stage()
    upgrade({"seeds": 3})
    upgrades.warn_of_changed_profile()
    warning = capsys.readouterr().err
    assert "seeds was 2 and is 3" in warning
    assert plan_stage() == warning


def test_many_changes_are_counted(upgrade, plan_stage):
    plan_stage()
    upgrade(study(pretrain=dict.fromkeys(["steps", "batch", "length", "snapshots", "valid_batches", "clip"], 99)))
    warning = plan_stage()
    assert warning.count(" and is 99") == 4
    assert "and 2 more" in warning


def test_a_change_to_a_study_that_the_file_lacks_gives_no_warning(upgrade, plan_stage):
    plan_stage()
    upgrade({"studies": {"xlnet": {"pretrain": {"steps": 30}}}, "runs": {"txl-lstm": {"model": {"inner": 8}}}})
    assert plan_stage() == ""


def test_a_format_1_file_that_has_the_profile_gets_no_warning(upgrade, plan_stage):
    plan_stage()
    edit_params(Path(), {"format": 1, "profiles": {"smoke": {"seeds": 2}}})
    upgrade(study(pretrain={"steps": 30}))
    assert plan_stage() == ""
