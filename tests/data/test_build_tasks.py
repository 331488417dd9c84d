"""What `build_tasks` records about a task in its about.json."""

import pytest

from pipeline.common.files import read_json
from pipeline.config.catalogue import catalogue
from pipeline.config.catalogue.entries import Task
from pipeline.config.plans import HELD_OUT, TasksPlan
from pipeline.config.settings import ProbesConfig, UserTask
from pipeline.data.corpora.planted import write_planted_corpus
from pipeline.data.tasks.build import build_tasks
from tests.saving import delimited, save

REVIEWS = [{"sentence": f"review {number}", "label": number % 2} for number in range(60)]


def build(folder, pilot=False):
    """Build SST-2, a user's task and the held-out text, and return the about.json of each."""
    source_name = catalogue().tasks["sst2"].source
    source = catalogue().sources[source_name]
    for name in ("train.tsv", "dev.tsv"):
        save(folder / "data" / source.folder / name, delimited(REVIEWS, "\t"))
    rows = [{"id": number} | row for number, row in enumerate(REVIEWS)]
    rows += [{"id": 60, "sentence": "two\nlines", "label": 0}, {"id": 61, "sentence": "unsure", "label": "?"}]
    user_file = save(folder / "mine.csv", delimited(rows, above=[["A title"]], blank=True))
    user_entry = Task.model_validate({"own": True, "kind": "classification", "columns": {}})
    plan = TasksPlan(
        profile="smoke",
        study="mine",
        tasks={"sst2": catalogue().tasks["sst2"], "mine": user_entry},
        sources={source_name: source},
        optional=[],
        own={"mine": UserTask(file=str(user_file), skip_labels=["?"])},
        plugins={},
        fingerprint="",
        probes=ProbesConfig(),
        held_out=True,
        characters=None,
        line_ends=False,
        pilot=pilot,
    )
    write_planted_corpus(0.1, folder)
    build_tasks(plan, folder, folder / "tasks")
    return {name: read_json(folder / "tasks" / name / "about.json") for name in ("sst2", "mine", HELD_OUT)}


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LM_ABLATE_DATA", str(tmp_path / "data"))


def test_only_a_task_that_is_scored_on_its_development_set_is_marked_as_such(tmp_path):
    marks = {name: about["development"] for name, about in build(tmp_path).items()}
    assert marks == {"sst2": True, "mine": False, HELD_OUT: False}


def test_a_pilot_is_never_scored_on_a_development_set(tmp_path):
    assert not any(about["development"] for about in build(tmp_path, pilot=True).values())


def test_routine_notes_are_printed_but_only_those_that_bear_on_the_score_are_stored(tmp_path, capsys):
    assert build(tmp_path)["mine"]["notes"] == {"rows left out by `skip_labels`": 1}
    printed = capsys.readouterr().err
    for note in ("blank rows", "rows above the header", "cells that span lines", "columns passed over", "left out"):
        assert note in printed
