"""Columns that lie inside a record's objects and lists, and the dotted paths that name them."""

import json
from pathlib import Path

import pandas as pd
import pytest

from pipeline.common.errors import UserError
from pipeline.data.user.inspection import inspect
from tests.saving import FORMS, lines, save

QUIZ = Path(__file__).parents[2] / "fixtures/faults/quiz.jsonl"
SCORED_PAIRS = [
    {"sentence1": "a", "sentence2": "b", "labels": {"label": 3.7, "real-label": 3.71, "binary-label": 1}},
    {"sentence1": "c", "sentence2": "d", "labels": {"label": 0.5, "real-label": 0.52, "binary-label": 0}},
]
NESTED_POSTS = [{"data": {"Post": {"body": text}, "tags": [tag, "x"]}} for text, tag in (("one", "a"), ("two", "b"))]


pytestmark = pytest.mark.usefixtures("in_empty_workspace")


def labels_of(summary):
    return [example["label"] for example in summary["first"]]


@pytest.mark.parametrize("form", ["lines.jsonl", "list.json", "table.parquet", "plain.csv", "book.xlsx"])
@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["kind=choice"],
        ["columns.text=question.stem"],
        ["columns.text=question.stem", "columns.choices=question.choices", "columns.label=answerKey"],
        ["columns.choices=question.choices.text"],
    ],
)
def test_arcs_layout_is_read_as_multiple_choice(tmp_path, form, settings):
    rows = [json.loads(line) for line in QUIZ.read_text().splitlines()]
    summary = inspect(save(tmp_path / form, FORMS[form](rows)), settings)
    assert (summary["kind"], summary["examples"]) == ("choice", 4)
    assert summary["first"][0] == {
        "text": "Which tool cuts wood?",
        "choices": ["saw", "sponge", "kettle"],
        "label": "saw",
    }
    assert labels_of(summary) == ["saw", "butter", "hen"]


@pytest.mark.parametrize(
    ("settings", "kind", "labels"),
    [
        ([], "regression", [3.7, 0.5]),
        (["columns.label=labels.label"], "regression", [3.7, 0.5]),
        (["columns.label=labels.real-label"], "regression", [3.71, 0.52]),
        (["columns.label=labels.binary-label"], "pairs", ["1", "0"]),
    ],
)
def test_a_dotted_path_names_a_nested_label(tmp_path, settings, kind, labels):
    summary = inspect(save(tmp_path / "a.jsonl", lines(SCORED_PAIRS)), settings)
    assert (summary["kind"], labels_of(summary)) == (kind, labels)


def test_a_dotted_path_also_names_a_flat_column_with_a_dot(tmp_path):
    path = save(tmp_path / "a.csv", pd.json_normalize(SCORED_PAIRS).to_csv(index=False))
    assert labels_of(inspect(path, ["columns.label=labels.label"])) == [3.7, 0.5]


def test_a_dotted_path_goes_through_objects_and_lists(tmp_path):
    path = save(tmp_path / "a.jsonl", lines(NESTED_POSTS))
    summary = inspect(path, ["columns.text=data.post.body", "columns.label=data.tags.0"])
    assert summary["first"] == [{"text": "one", "label": "a"}, {"text": "two", "label": "b"}]
    assert inspect(path, ["column=data.post.body"])["first"] == [{"text": "one"}, {"text": "two"}]


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (NESTED_POSTS, [], r"data\.post\.body"),
        (NESTED_POSTS, ["column=data.post.bodi"], r"The nearest is 'data\.post\.body'"),
        (NESTED_POSTS, ["column=data.post"], "keys body.*dotted path"),
        ([*NESTED_POSTS, {"data": None}], ["column=data.post.body"], r"line 3 has no 'data\.post\.body'"),
    ],
)
def test_a_path_that_leads_to_no_text_is_refused(tmp_path, rows, settings, message):
    with pytest.raises(UserError, match=message):
        inspect(save(tmp_path / "a.jsonl", lines(rows)), settings)
