"""The readers of GPT-2's tasks, and the de-tokenisers."""

import pandas as pd
import pytest

from pipeline.common.errors import UserError
from pipeline.config.catalogue import catalogue
from pipeline.data.corpora.held_out import excerpt
from pipeline.data.io.downloads import fetch
from pipeline.data.tasks.build import read_task
from pipeline.data.tasks.detokenisers import detokenise
from pipeline.hf.benchmark import Benchmark
from tests.helpers import REAL_DATA, archive, needs_data
from tests.samples import FILES, cbt_passage, winograd_schema, zero_shot_data


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Return a function that reads a task's test examples from the sample files, with any of them replaced."""
    monkeypatch.setenv("LM_ABLATE_DATA", str(tmp_path))

    def read(task, **changes):
        zero_shot_data(tmp_path, **changes)
        return Benchmark.read(task).splits["test"]

    return read


def test_a_cbt_passage_is_detokenised_and_cut_at_its_blank(read):
    first, second = read("cbt-ne")
    assert first.first.startswith('"The river doesn\'t pay dog," he said. "The')
    assert first.first.endswith("said. The ")
    assert (first.second, len(first.choices)) == ("'s law (old) hides.", 10)
    assert [example.choices[int(example.label)] for example in (first, second)] == ["dog", "law"]


def test_winograd_answers_fit_the_pronouns_place_and_twin_schemas_share_a_group(read):
    one, twin, other = read("wsc273")
    assert one.first == "The dog fears the army because "
    assert one.choices == ("the dog", "the army")
    assert one.second == " is small."
    assert other.choices == ("Ann's", "The child's")
    assert [example.label for example in (one, twin, other)] == [0, 1, 1]
    assert one.group == twin.group != other.group


def test_a_coqa_prompt_has_the_earlier_gold_answers_but_not_its_own(read):
    examples = read("coqa")
    assert examples[1].second == "\nQ: Who pays?\nA: the old dog\nQ: Why?\nA:"
    assert len(examples) == 4
    assert examples[1].answers == ("fear", *["it fears the law"] * 3)
    assert len({example.group for example in examples}) == 2


def test_wmt_is_read_from_sgml_and_cnn_from_json_lines_or_parquet(read, tmp_path):
    first, _ = read("wmt14-fr-en")
    assert (first.first, first.answers) == ("fr one & two.", ("en one & two.",))
    expected = read("cnn-dailymail")
    folder = tmp_path / "cnn_dailymail"
    pd.read_json(folder / "test.jsonl", lines=True).to_parquet(folder / "test-00000-of-00001.parquet")
    (folder / "test.jsonl").unlink()
    assert Benchmark.read("cnn-dailymail").splits["test"] == expected


def cbt_archive(text):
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
        ("wsc273", "wsc", f"<c>{winograd_schema('a', 'it', 'b', 'xy', 'C')}</c>", "schema 1 needs"),
        ("cbt-cn", "cbt", cbt_archive(cbt_passage("cat")), "line 21 should hold"),
        (
            "cbt-cn",
            "cbt",
            cbt_archive(cbt_passage("dog").replace("\n7 ", "\n")),
            "line 7 should open with the number 7",
        ),
        ("cbt-cn", "cbt", cbt_archive(cbt_passage("dog") + "1 a"), "ends without a question"),
        ("cbt-ne", "cbt", cbt_archive(""), "holds no cbtest_NE_valid"),
        ("wmt14-en-fr", "wmt", b"cut", "not a whole tar archive"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_faulty_file_is_refused_with_the_place_of_the_fault(read, task, name, content, message):
    file_name = next(file for file in FILES if file.startswith(name))
    with pytest.raises(UserError, match=message):
        read(task, **{file_name: content})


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
def test_a_detokeniser_joins_punctuation_and_keeps_every_word(rules, text, expected):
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
    benchmark = Benchmark.read(task)
    examples = benchmark.splits["test"]
    assert not benchmark.stand_in
    if benchmark.task.kind == "text":
        assert sum(excerpt(example.first, benchmark.task.layout.line_ends).words for example in examples) == count
    else:
        assert len(examples) == count


@needs_data
def test_the_minimal_pairs_have_the_grammatical_sentence_second_and_take_the_paradigms_in_turn(monkeypatch):
    monkeypatch.setenv("LM_ABLATE_DATA", REAL_DATA)
    known = catalogue()
    splits, about = read_task(known.tasks["zorro"], fetch(known.sources["zorro"]))
    assert about["rows"] == {"test": 46_000} and not about["differs"] and not about["unverified"]
    in_question = splits["test"][5::23]  # the sixth paradigm: subject and verb agree in a simple question
    assert {example.label for example in in_question} == {1}
    for ungrammatical, grammatical in (example.choices for example in in_question):
        assert grammatical[0].isupper() and grammatical.endswith("?") and " ?" not in grammatical
        assert len(set(grammatical.split()) - set(ungrammatical.split())) == 1
