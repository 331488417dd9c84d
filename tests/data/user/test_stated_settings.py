"""Every setting that a user states for a file either takes effect or is reported as unused."""

from pathlib import Path

import pytest

from pipeline.common.errors import UserError
from pipeline.data.user.inspection import inspect
from tests.saving import lines, save, zipped
from tests.seeds import run

HEADERLESS_TABLE = Path(__file__).parents[2] / "fixtures/faults/notes"


pytestmark = pytest.mark.usefixtures("in_empty_workspace")


@pytest.mark.parametrize("name", ["notes", "notes.txt", "notes.dat", "notes.zip"])
def test_a_stated_header_makes_a_table_of_any_file(tmp_path, name):
    content = (
        zipped({"notes.txt": HEADERLESS_TABLE.read_bytes()}) if name.endswith(".zip") else HEADERLESS_TABLE.read_bytes()
    )
    summary = run("inspect", save(tmp_path / name, content), "-S", "header=[label,text]")
    assert (summary["kind"], summary["examples"], summary["labels"]) == ("classification", 6, {"home": 3, "work": 3})


@pytest.mark.parametrize("name", ["texts", "texts/notes.txt"])
def test_a_stated_header_also_applies_to_a_corpus(tmp_path, name):
    save(tmp_path / "texts/notes.txt", HEADERLESS_TABLE.read_bytes())
    summary = inspect(tmp_path / name, ["header=[topic,text]"])
    assert (summary["kind"], summary["examples"]) == ("corpus", 6)
    assert summary["first"][1] == {"text": "Buy milk and eggs"}


@pytest.mark.parametrize("setting", ["delimiter=|", "quoted=false", "column=text"])
def test_any_table_setting_makes_a_table_of_a_text_file(tmp_path, setting):
    summary = inspect(save(tmp_path / "a.txt", "id|text\n1|one\n2|two\n"), [setting])
    assert summary["first"] == [{"text": "one"}, {"text": "two"}]


def test_text_files_beside_tables_stay_documents(tmp_path):
    save(tmp_path / "texts/a.tsv", HEADERLESS_TABLE.read_bytes())
    save(tmp_path / "texts/b.txt", "A letter,\nof two lines")
    summary = inspect(tmp_path / "texts", ["header=[topic,text]"])
    assert summary["examples"] == 7
    assert summary["notes"]["files to which `header` does not apply"] == 1


@pytest.mark.parametrize("setting", ["sheet=Data", "delimiter=tab", "header=[a,b]", "decimal=comma", "seed=1"])
def test_a_setting_that_has_no_effect_is_reported(tmp_path, setting):
    summary = inspect(save(tmp_path / "a.jsonl", lines([{"text": "a", "label": "b"}])), [setting])
    (note,) = summary["notes"]
    assert summary["examples"] == 1
    assert setting.partition("=")[0] in note


def test_a_tasks_setting_is_refused_for_a_corpus(tmp_path):
    with pytest.raises(UserError, match=r"--set columns does not apply.*`column`"):
        inspect(save(tmp_path / "a.csv", "text,body\na,b\n"), ["columns.text=body"], as_corpus=True)
