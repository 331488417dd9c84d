"""The label -1, which may be a class, a score, or the Hugging Face hub's mark for a row that has no label."""

import json
from pathlib import Path

import pytest

from pipeline.common.errors import UserError
from pipeline.config.settings import UserTask
from pipeline.data.user.notes import Notes
from pipeline.data.user.tasks import file_records, label_counts, parse_task
from tests.saving import FORMS, lines, save

PAIRS = Path(__file__).parents[2] / "fixtures/faults/pairs.jsonl"
REFUSAL = r"is -1.*`skip_labels: \[-1\]`"


def read(paths, **stated):
    task = UserTask(**stated)
    return parse_task([file_records(path, task, Notes()) for path in paths], task, "task", Notes())


def read_labels(path, **stated):
    (examples,) = read([path], **stated).examples_by_file
    return [example.label for example in examples]


def save_with_labels(path, labels, **columns):
    return save(path, lines({"text": f"text {index}", "label": label} | columns for index, label in enumerate(labels)))


@pytest.mark.parametrize("form", FORMS)
def test_the_hubs_mark_for_no_label_is_not_a_class(tmp_path, form):
    rows = [json.loads(line) for line in PAIRS.read_text().splitlines()]
    path = save(tmp_path / form, FORMS[form](rows))
    with pytest.raises(UserError, match=REFUSAL):
        read([path])
    assert label_counts(read([path], skip_labels=[-1])) == {"0": 60, "1": 57, "2": 60}
    assert label_counts(read([path], labels=[-1, 0, 1, 2])) == {"-1": 3, "0": 60, "1": 57, "2": 60}


@pytest.mark.parametrize(
    "labels",
    [
        [0, 1] * 30 + [-1],
        [0, 1] * 10 + [-1] * 40,
        [0, 1] * 40 + [-1] * 20,
        [0, 1, 2, -1] * 10,
        [0.0, 1.0, 2.0] * 10 + [-1.0],
        ["good", "bad"] * 10 + ["-1"],
        [0.2, 1.4, 2.0, 2.6, 3.4] * 10 + [-1.0],
    ],
)
def test_minus_one_outside_the_scale_is_refused_unless_it_is_skipped(tmp_path, labels):
    path = save_with_labels(tmp_path / "a.jsonl", labels)
    with pytest.raises(UserError, match=REFUSAL):
        read([path])
    assert len(read_labels(path, skip_labels=[-1])) == sum(label not in (-1, "-1") for label in labels)


@pytest.mark.parametrize("labels", [[-1, 0, 1] * 20, [-1, 1, 1, 1, 1, 1, 1] * 10, [-2, -1, 0, 1, 2] * 10])
def test_minus_one_on_a_scale_is_a_class(tmp_path, labels):
    assert read([save_with_labels(tmp_path / "a.jsonl", labels)]).classes == [
        str(label) for label in sorted(set(labels))
    ]


def test_minus_one_is_a_score_beside_other_negative_ones_or_if_it_is_listed(tmp_path):
    for scores, stated in (([-1, -0.5, 0.25, 1], {}), ([-1, 0.25, 0.5, 1], {"labels": [-1], "kind": "regression"})):
        assert read_labels(save_with_labels(tmp_path / "a.jsonl", scores), **stated) == scores


@pytest.mark.parametrize(
    ("train", "test"),
    [([0, 1] * 5, [0, 1, -1]), ([0, 1] * 5, [-1] * 5), ([-1, 0, 1] * 5, [-1] * 5), ([-0.5, 0.5, 1.5], [-1.0] * 5)],
)
def test_minus_one_in_a_test_file_is_refused(tmp_path, train, test):
    with pytest.raises(UserError, match=rf"test\.jsonl.*{REFUSAL}"):
        read([save_with_labels(tmp_path / "train.jsonl", train), save_with_labels(tmp_path / "test.jsonl", test)])


def test_minus_one_names_no_choice_unless_it_is_a_choices_text(tmp_path):
    path = save_with_labels(tmp_path / "a.jsonl", [0, 1, -1, 2], choices=["x", "y", "z"])
    with pytest.raises(UserError, match=rf"line 3.*{REFUSAL}"):
        read([path])
    assert read_labels(path, skip_labels=[-1]) == [0, 1, 2]
    numeric_choices = save_with_labels(tmp_path / "b.jsonl", [-1, 7], choices=["7", "-1"])
    assert read_labels(numeric_choices) == [1, 0]
