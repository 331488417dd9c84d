"""The readers of GPT-2's tasks, and the de-tokenisers."""

import pandas as pd
import pytest

from pipeline.common.errors import UserError
from pipeline.data.detokenisers import detokenise
from pipeline.data.held_out import excerpt
from pipeline.exchange.evaluating import Benchmark
from tests.helpers import REAL_DATA, archive, needs_data
from tests.samples import FILES, cbt, schema, zero_shot_data


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("LM_ABLATE_DATA", str(tmp_path))

    def read(task, **changes):
        zero_shot_data(tmp_path, **changes)
        return Benchmark.read(task).splits["test"]

    return read


def test_a_cbt_passage_is_detokenised_and_cut_at_its_blank(read):
    first, second = read("cbt-ne")
    assert first.first.startswith('"The river doesn\'t pay dog," he said. "The') and first.first.endswith("said. The ")
    assert (first.second, len(first.choices)) == ("'s law (old) hides.", 10)
    assert [e.choices[int(e.label)] for e in (first, second)] == ["dog", "law"]


def test_winograd_answers_are_fitted_to_their_place_and_twins_are_one_unit(read):
    one, twin, other = read("wsc273")
    assert (one.first, one.choices, one.second) == (
        "The dog fears the army because ",
        ("the dog", "the army"),
        " is small.",
    )
    assert other.choices == ("Ann's", "The child's") and [e.label for e in (one, twin, other)] == [0, 1, 1]
    assert one.group == twin.group != other.group


def test_a_coqa_turn_follows_the_right_answers_and_never_its_own(read):
    examples = read("coqa")
    assert examples[1].second == "\nQ: Who pays?\nA: the old dog\nQ: Why?\nA:" and len(examples) == 4
    assert examples[1].answers == ("fear", *["it fears the law"] * 3) and len({e.group for e in examples}) == 2


def test_each_published_form_of_a_set_is_read(read, tmp_path):
    first, _ = read("wmt14-fr-en")
    assert (first.first, first.answers) == ("fr one & two.", ("en one & two.",))
    expected = read("cnn-dailymail")
    folder = tmp_path / "cnn_dailymail"
    pd.read_json(folder / "test.jsonl", lines=True).to_parquet(folder / "test-00000-of-00001.parquet")
    (folder / "test.jsonl").unlink()
    assert Benchmark.read("cnn-dailymail").splits["test"] == expected


def in_cbt(text):
    return archive({"CBTest/data/cbtest_CN_valid_2000ex.txt": text})


@pytest.mark.parametrize(
    ("task", "name", "content", "message"),
    [
        ("lambada", "lambada", '{"text": "a b"}\n{"text": "one"}', "passage 2 has no word before"),
        ("lambada", "lambada", '{"text": "a b"}\n\n{"text": ', "line 3: this is not JSON"),
        ("lambada", "lambada", "", "holds no test examples"),
        ("natural-questions", "nq_open", '{"question": "a", "answer": "b"}', "line 1, at answer"),
        ("cnn-dailymail", "cnn", '{"article": " ", "highlights": "b"}', "it is blank"),
        ("coqa", "coqa", '{"data": [{"story": "a", "questions": [], "answers": [{"input_text": "b"}]}]}', "story 1"),
        ("wsc273", "wsc", "<collection><schema>", "is not XML"),
        ("wsc273", "wsc", f"<c>{schema('a', 'it', 'b', 'xy', 'C')}</c>", "schema 1 needs"),
        ("cbt-cn", "cbt", in_cbt(cbt("cat")), "line 21 should hold"),
        ("cbt-cn", "cbt", in_cbt(cbt("dog").replace("\n7 ", "\n")), "line 7 should open with the number 7"),
        ("cbt-cn", "cbt", in_cbt(cbt("dog") + "1 a"), "ends without a question"),
        ("cbt-ne", "cbt", in_cbt(""), "holds no cbtest_NE_valid"),
        ("wmt14-en-fr", "wmt", b"cut", "not a whole tar archive"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_faulty_file_is_named_with_its_place(read, task, name, content, message):
    with pytest.raises(UserError, match=message):
        read(task, **{next(file for file in FILES if file.startswith(name)): content})


@pytest.mark.parametrize(
    ("rules", "text", "expected"),
    [
        ("wikitext", " = = A = = \n", " == A ==\n"),
        (
            "wikitext",
            'Al \'s 1 @,@ 000 ( " well @-@ made " ) ships , 5 ° C . \n',
            'Al\'s 1,000 ("well-made") ships, 5°C.\n',
        ),
        ("treebank", " it is n't the banks ' $ N <unk> \n it 's \n", " it isn't the banks' $1 <unk>\nit's\n"),
        ("moses", 'He said , " don \'t pay $ 5 ( or 6 % ) . "\n', 'He said, "don\'t pay $5 (or 6%)."\n'),
    ],
)
def test_a_detokeniser_closes_up_signs_and_loses_no_word(rules, text, expected):
    assert detokenise(text, rules) == expected


@needs_data
@pytest.mark.parametrize(
    ("task", "count"),
    [
        ("lambada", 5153),
        ("wsc273", 273),
        ("natural-questions", 3610),
        ("wikitext-2", 245_569),
        ("wikitext-103", 245_569),
        ("wikitext-raw", 241_211),
        ("ptb", 82_430),
    ],
)
def test_the_published_sets_have_their_known_sizes(monkeypatch, task, count):
    monkeypatch.setenv("LM_ABLATE_DATA", REAL_DATA)
    found = Benchmark.read(task)
    words = sum(excerpt(e.first, found.task.layout.line_ends).words for e in found.splits["test"])
    assert (words if found.task.kind == "text" else len(found.splits["test"]), found.stand_in) == (count, False)
