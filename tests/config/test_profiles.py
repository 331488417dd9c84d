"""How the papers' claims, params.yaml, a packaged profile and the file's profile lie over one another."""

import shutil
from pathlib import Path

import pytest

from pipeline.common.errors import UserError
from pipeline.config.layers import merge
from pipeline.config.params import parse
from pipeline.config.profiles import packaged_profile
from pipeline.planning.planner import make_plans, resolve
from tests.helpers import ROOT, save_params, study

PROFILES = ["smoke", "quick", "small", "gpu", "paper"]
SHIPPED = parse(ROOT / "params.yaml")
RELEASED = ROOT / "tests/fixtures/stored/params-format-1.yaml"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def resolved(params, *changes):
    for change in changes:
        params = merge(params, change)
    save_params(Path(), params)
    return resolve()[1]


def without(params, *dotted_keys):
    """Return a copy of the settings from which these keys have been removed."""
    for dotted_key in dotted_keys:
        key, _, rest = dotted_key.partition(".")
        assert key in params
        if rest:
            params = params | {key: without(params[key], rest)}
        else:
            params = {name: value for name, value in params.items() if name != key}
    return params


def only_study(params, name):
    """Return the settings of a user who has removed all the other studies, and the file's profiles."""
    runs = {key: run for key, run in params["runs"].items() if run["study"] == name}
    return params | {"studies": {name: params["studies"][name]}, "runs": runs, "sweeps": {}, "profiles": {}}


def test_the_shipped_file_is_short():
    lines = (ROOT / "params.yaml").read_text().splitlines()
    assert len(lines) <= 200
    assert max(map(len, lines)) <= 120


def test_quick_has_at_most_150_stages_and_under_a_fifth_are_disabled():
    shutil.copy(ROOT / "params.yaml", ".")
    planned = make_plans()
    plans = planned.graph.plans.values()
    stages = len(plans) + len(["plan", "summary"])
    assert planned.name == "quick"
    assert stages <= 150
    assert len([plan for plan in plans if not plan.enabled]) < stages / 5


def test_the_packaged_profile_overrides_the_file_and_the_files_profile_overrides_both():
    in_file = {"profile": "smoke", "seeds": 9} | study(pretrain={"steps": 900, "batch": 64, "lr": 0.9})
    in_files_profile = {"profiles": {"smoke": study(pretrain={"steps": 7})}}
    profile = resolved(SHIPPED, in_file, in_files_profile)
    pretrain = profile.runs["gpt1-transformer"].pretrain
    assert pretrain.lr == 0.9  # stated in the file alone
    assert (profile.seeds, pretrain.batch) == (2, 8)  # also in the packaged profile
    assert pretrain.steps == 7  # also in the file's profile


def test_a_run_overrides_its_study_under_every_profile_and_a_profile_overrides_the_run():
    runs = {"gpt1-lstm": {"model": {"width": 10, "inner": 11}}}
    in_files_profile = {"profiles": {"smoke": study(model={"width": 12, "inner": 13})}}
    params = merge(SHIPPED, {"profile": "smoke", "runs": runs} | in_files_profile)
    model = resolved(params).runs["gpt1-lstm"].model
    assert (model.width, model.inner) == (10, 24)  # the packaged profile states `inner` for this run
    on_top = {"profiles": {"smoke": {"runs": {"gpt1-lstm": {"model": {"inner": 14}}}}}}
    assert resolved(params, on_top).runs["gpt1-lstm"].model.inner == 14


def test_a_papers_claim_is_overridden_key_by_key():
    def claim(*changes):
        return resolved(SHIPPED, *changes).studies["gpt1"].claims["aux-lm-helps"]

    in_file = study(claims={"aux-lm-helps": {"column": "rotten-tomatoes", "remark": "mine"}})
    assert claim().column == "word-order"
    assert claim(in_file) == claim().model_copy(update={"column": "rotten-tomatoes", "remark": "mine"})
    assert claim(in_file, {"profile": "paper"}) == claim().model_copy(update={"column": "MNLI", "remark": "mine"})


def test_a_profile_in_a_format_1_file_replaces_the_packaged_one_whole():
    params = only_study(SHIPPED, "gpt1") | {"profile": "smoke", "profiles": {"smoke": study(pretrain={"steps": 7})}}
    in_format_1, in_format_2 = resolved(params, {"format": 1}), resolved(params, {"format": 2})
    assert (in_format_1.seeds, in_format_2.seeds) == (4, 2)
    for profile, batch in ((in_format_1, 32), (in_format_2, 8)):
        pretrain = profile.runs["gpt1-transformer"].pretrain
        assert (pretrain.steps, pretrain.batch) == (7, batch)
    assert resolved(without(params, "format")) == in_format_1


def test_a_format_1_file_gets_a_packaged_profile_that_it_lacks_but_no_papers_claims():
    profile = resolved(only_study(SHIPPED, "gpt1"), {"format": 1, "profile": "smoke"})
    assert profile.runs["gpt1-transformer"].pretrain.steps == 20
    assert profile.studies["gpt1"].claims == {}


@pytest.mark.parametrize("name", PROFILES)
def test_the_params_file_of_the_first_release_plans_under_each_of_its_profiles(name):
    released = parse(RELEASED)
    assert sorted(released["profiles"]) == sorted(PROFILES)
    save_params(Path(), released | {"profile": name})
    planned = make_plans()
    stated = merge(released, released["profiles"][name])
    assert (planned.name, planned.profile.seeds) == (name, stated["seeds"])
    for study_name, settings in stated["studies"].items():
        assert planned.graph.plans[f"report@{study_name}"].enabled == settings.get("enabled", True)


@pytest.mark.parametrize("name", PROFILES)
def test_removing_all_other_studies_changes_nothing_in_the_one_that_is_left(name):
    params = SHIPPED | {"profile": name, "profiles": {}}
    whole, alone = resolved(params), resolved(only_study(params, "xlnet"))
    assert alone.studies == {"xlnet": whole.studies["xlnet"]}
    assert alone.runs == {key: run for key, run in whole.runs.items() if run.study == "xlnet"}
    assert alone.sweeps == {}


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize(
    ("study_name", "row", "run"),
    [
        ("gpt1", "lstm", "gpt1-lstm"),
        ("gpt1", "no-pretraining", ""),
        ("gpt2", "released", "gpt2-released"),
        ("txl", "long-segment", "txl-long-segment"),
        ("xlnet", "no-memory", "xlnet-no-memory"),
    ],
)
def test_removing_a_row_and_its_run_removes_only_them_and_the_claims_about_them(name, study_name, row, run):
    params = only_study(SHIPPED, study_name) | {"profile": name}
    whole = resolved(params)
    removed = [f"studies.{study_name}.rows.{row}", f"runs.{run}"] if run else [f"studies.{study_name}.rows.{row}"]
    left = resolved(without(params, *removed))

    rows, claims = whole.studies[study_name].rows, whole.studies[study_name].claims
    assert left.runs == {key: value for key, value in whole.runs.items() if key != run}
    assert left.studies[study_name].rows == {key: value for key, value in rows.items() if key != row}
    other_claims = {key: claim for key, claim in claims.items() if row not in (claim.better, claim.worse)}
    assert left.studies[study_name].claims == other_claims


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize("row", ["lstm", "no-pretraining"])
def test_disabling_a_row_equals_removing_it(name, row):
    params = only_study(SHIPPED, "gpt1") | {"profile": name}
    disabled = resolved(params, study(rows={row: {"enabled": False}}))
    assert disabled == resolved(without(params, f"studies.gpt1.rows.{row}"))


def test_the_users_claim_about_a_missing_row_is_still_refused():
    claim = study(claims={"mine": {"better": "full", "worse": "lstm", "column": "word-order"}})
    with pytest.raises(UserError, match=r"claims\.mine\.worse is 'lstm', which is not an enabled row"):
        resolved(without(SHIPPED, "studies.gpt1.rows.lstm"), claim)


def test_a_packaged_profile_leaves_a_study_of_the_same_name_and_another_paper_alone():
    assert "gpt1" in packaged_profile("smoke")["studies"]
    params = without(only_study(SHIPPED, "gpt1"), "studies.gpt1.paper")
    smoke, quick = resolved(params, {"profile": "smoke"}), resolved(params)
    assert (smoke.studies, smoke.runs) == (quick.studies, quick.runs)
    assert smoke.studies["gpt1"].claims == {}
