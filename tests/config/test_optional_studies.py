"""`lm-ablate add`."""

import json
import re
from pathlib import Path

import pytest

from pipeline.common.errors import UserError
from pipeline.config.optional_studies import add_studies, complete_params, hint_of_more_studies, optional_studies
from pipeline.config.params import load_params, parse
from pipeline.planning.planner import make_plans, resolve, study_graph
from tests.helpers import ROOT, edit_params, with_optional_studies
from tests.tiny import cli_output

PARAMS = Path("params.yaml")
SHIPPED = (ROOT / "params.yaml").read_text()
NAME = "txl-wikitext103"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PARAMS.write_text(SHIPPED)


def assert_only_lines_were_added(before, after):
    remaining = iter(after.splitlines(keepends=True))
    assert [line for line in before.splitlines(keepends=True) if line not in remaining] == []


def test_every_optional_study_is_added_as_packaged_and_is_valid():
    names = list(optional_studies())
    assert add_studies(PARAMS, names, "") == names
    assert parse(PARAMS) == with_optional_studies(parse(ROOT / "params.yaml"), *names)
    profile = resolve()[1]
    assert all(profile.studies[name].enabled for name in names)
    assert profile.runs[NAME].model.context == 150 + 150


def test_the_command_keeps_every_other_line_and_comment_and_brings_the_studys_comments():
    assert cli_output("add", NAME).startswith(f"Added {NAME} to params.yaml.")
    assert_only_lines_were_added(SHIPPED, PARAMS.read_text())
    assert "  txl-wikitext103-large: # 16 layers give the published 257M" in PARAMS.read_text()


def with_four_spaces(text):
    return re.sub(r"(?m)^ +", lambda indent: 2 * indent[0], text)


@pytest.mark.parametrize(
    "text",
    [
        with_four_spaces(SHIPPED),
        SHIPPED.replace("\n", "\r\n"),
        "\ufeff" + SHIPPED.replace("\n", "\r\n"),
        SHIPPED.replace("\nruns:", "\n# My runs follow.\nruns:"),
    ],
    ids=["four-spaces", "windows-line-ends", "byte-order-mark", "comment-between-groups"],
)
def test_a_file_in_another_style_gets_the_same_settings_and_keeps_its_lines(text):
    PARAMS.write_bytes(text.encode())
    add_studies(PARAMS, [NAME], "")
    assert parse(PARAMS) == with_optional_studies(parse(ROOT / "params.yaml"), NAME)
    after = PARAMS.read_bytes().decode()
    assert_only_lines_were_added(text, after)
    assert set(re.findall("\r?\n", after)) == set(re.findall("\r?\n", text))


def test_a_file_that_ends_with_its_runs_and_no_line_end_can_be_added_to():
    PARAMS.write_text(SHIPPED[: SHIPPED.index("\n\nsweeps:")])
    expected = with_optional_studies(parse(PARAMS), NAME)
    add_studies(PARAMS, [NAME], "")
    assert parse(PARAMS) == expected


@pytest.mark.parametrize(
    ("names", "profile", "message"),
    [
        (["txl-ptb"], "", "studies.txl-ptb is in params.yaml already"),
        ([NAME, "txl-ptb"], "", "studies.txl-ptb is in params.yaml already"),
        (["txl-wikitext13"], "", "not a packaged study. The nearest is 'txl-wikitext103'"),
        ([], "", f"Name a study, or give --profile. These can be added: .*{NAME}"),
        ([], "papr", "not a packaged profile. The nearest is 'paper'"),
        (["txl-1bw"], "small", "not a study that the profile small can run"),
    ],
)
def test_a_second_add_or_an_unknown_name_is_refused_and_changes_nothing(names, profile, message):
    add_studies(PARAMS, ["txl-ptb"], "")
    before = PARAMS.read_bytes()
    with pytest.raises(UserError, match=message):
        add_studies(PARAMS, names, profile)
    assert PARAMS.read_bytes() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SHIPPED.replace("  txl-again:", "  txl-wikitext103-large:"), "has a run txl-wikitext103-large.*Rename yours"),
        ("format: 2\nstudies: {}\nruns: {}\n", "`studies` in params.yaml must be written with one entry below"),
    ],
    ids=["run-of-the-same-name", "braces"],
)
def test_a_file_that_cannot_take_the_study_is_left_as_it_was(text, message):
    PARAMS.write_text(text)
    with pytest.raises(UserError, match=message):
        add_studies(PARAMS, [NAME], "")
    assert PARAMS.read_text() == text


def test_studies_added_for_a_profile_run_under_that_profile_and_not_under_quick():
    added = json.loads(cli_output("add", "--profile", "small", "--json"))["studies"]
    assert added == list(optional_studies("small"))
    assert "txl-prose" in added
    after_first_add = PARAMS.read_bytes()
    assert cli_output("add", "--profile", "small") == "params.yaml has all the studies of that profile already."
    assert PARAMS.read_bytes() == after_first_add

    under_quick = resolve()[1].studies
    edit_params(Path(), {"profile": "small"})
    under_small = resolve()[1].studies
    assert not any(under_quick[name].enabled for name in added)
    assert all(under_small[name].enabled for name in added)


def test_the_hint_names_the_missing_studies_and_a_command_that_adds_them():
    def hint():
        return hint_of_more_studies(load_params(PARAMS))

    assert hint() == ""
    PARAMS.write_text(SHIPPED.replace("profile: quick", "profile: small"))
    assert hint().startswith(f"The profile small could also run {', '.join(optional_studies('small'))}.")
    add_studies(PARAMS, ["txl-prose"], "")
    assert "txl-prose" not in hint()
    cli_output(*re.search("`lm-ablate (.*)`", hint())[1].split())
    assert hint() == ""


def test_another_profile_is_planned_with_its_optional_studies_once_one_of_them_has_measurements():
    assert "report@txl-code" not in make_plans(profile="small").graph.plans
    Path("reports/small/measurements/txl-code").mkdir(parents=True)
    planned = make_plans(profile="small").graph.plans
    assert study_graph("small", "xlnet-code").plans["report@xlnet-code"] == planned["report@xlnet-code"]
    assert PARAMS.read_text() == SHIPPED
    cli_output("profile", "small")
    assert planned == make_plans().graph.plans


def test_there_is_no_hint_for_a_format_1_file_that_has_the_profile():
    edit_params(Path(), {"format": 1, "profile": "small", "profiles": {"small": {}}})
    assert hint_of_more_studies(load_params(PARAMS)) == ""


def test_a_file_with_no_profile_gets_that_line_and_keeps_the_rest(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_bytes(b"# mine\r\nstudies: {}\r\nruns: {}\r\n")
    for _ in range(2):
        complete_params(path)
    assert path.read_bytes() == b"# mine\r\nprofile: quick\r\nstudies: {}\r\nruns: {}\r\n"
