"""Reading a user's task from every form in which it may be saved, and splitting it."""

import csv
import gzip
import json

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.common.errors import UserError
from pipeline.config.settings import UserTask
from pipeline.data.io import archives
from pipeline.data.user import tables
from pipeline.data.user.encodings import normalise_text
from pipeline.data.user.notes import Notes
from pipeline.data.user.tasks import catalogue_entry, file_records, parse_task, split_task
from tests.saving import FORMS, delimited, lines, save, workbook, zipped
from tests.seeds import run

seeded = settings(
    max_examples=20, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
TEXTS = ['He said "no", twice; café', "NA", "null", "두 줄\n한국어", "1984", '"Quoted" start']
PASSAGE = "Zoë met Ann.\nThen Zoë left."
TASKS = {
    "classification": [
        {"id": index, "text": text, "label": ["neg", "pos"][index % 2]} for index, text in enumerate(TEXTS)
    ],
    "pairs": [
        {"premise": text, "hypothesis": TEXTS[index - 1], "label": index % 3} for index, text in enumerate(TEXTS)
    ],
    "regression": [
        {"sentence1": text, "sentence2": "b", "score": index * 1.25 - 1} for index, text in enumerate(TEXTS)
    ],
    "choice": [
        {"question": text, "choices": ["x, y", "é", text], "answer": "ABC"[index % 3]}
        for index, text in enumerate(TEXTS)
    ],
    "extraction": [
        {"context": PASSAGE, "question": "Who left?", "answer": "Zoë", "answer_start": 18},
        {"context": PASSAGE, "question": "Who was met?", "answer": "Ann", "answer_start": 8},
        {"context": "NA", "question": "Why?", "answer": "", "answer_start": -1},
    ],
}


def read(folder, name, content, **stated):
    """Save the content as a file, and read it as a task with these settings."""
    task = UserTask(**stated)
    return parse_task([file_records(save(folder / name, content), task, Notes())], task, name, Notes())


def examples_of(parsed):
    (examples,) = parsed.examples_by_file
    return examples


def texts_and_labels(parsed):
    if parsed.classes:
        return [(example.first, parsed.classes[int(example.label)]) for example in examples_of(parsed)]
    return [(example.first, example.label) for example in examples_of(parsed)]


def test_each_kind_of_task_is_inferred_and_has_the_right_values(tmp_path):
    parsed = {kind: read(tmp_path, "a.jsonl", lines(rows)) for kind, rows in TASKS.items()}
    assert [task.kind for task in parsed.values()] == list(TASKS)
    expected = [(row["text"], row["label"]) for row in TASKS["classification"]]
    assert texts_and_labels(parsed["classification"]) == expected
    hypotheses = [(example.second, example.label) for example in examples_of(parsed["pairs"])]
    assert hypotheses[:3] == [(TEXTS[-1], 0), (TEXTS[0], 1), ("NA", 2)]
    scores = [example.label for example in examples_of(parsed["regression"])]
    assert scores == [-1, 0.25, 1.5, 2.75, 4, 5.25]
    right_choices = [example.choices[example.label] for example in examples_of(parsed["choice"])]
    assert right_choices[:3] == ["x, y", "é", "null"]
    spans = [(example.label, example.answers) for example in examples_of(parsed["extraction"])]
    assert spans == [(18, ("Zoë",)), (8, ("Ann",)), (-1, ())]


@pytest.mark.parametrize("form", FORMS)
def test_every_saved_form_of_every_kind_reads_alike(tmp_path, form):
    for rows in TASKS.values():
        assert read(tmp_path, form, FORMS[form](rows)) == read(tmp_path, "clean.jsonl", lines(rows))
    assert {path.name for path in tmp_path.iterdir()} == {form, "clean.jsonl"}
    assert not (tmp_path / "../../a.csv").exists()  # The zip file has a member of this name.


awkward_characters = st.sampled_from("ab ,;\t|\"'\n\\é한글0.") | st.characters(categories=["L", "N", "P"])
# In a spreadsheet, a cell that starts with = is a formula, and one that starts with # may be an error.
cell_texts = (
    st.text(awkward_characters, max_size=12)
    .map(lambda text: normalise_text(text).strip())
    .filter(lambda text: text and text[0] not in "=#")
)


@pytest.mark.parametrize("form", FORMS)
@seeded
@given(st.lists(cell_texts, min_size=2, max_size=6))
def test_any_texts_round_trip_through_any_form(tmp_path, form, texts):
    rows = [{"text": text, "label": f"c{index % 2}"} for index, text in enumerate(texts)]
    try:
        result = read(tmp_path, form, FORMS[form](rows))
    except UserError as error:
        assert "`quoted`" in str(error)
        result = read(tmp_path, form, FORMS[form](rows), quoted=True)
    assert texts_and_labels(result) == [(row["text"], row["label"]) for row in rows]


@settings(seeded, max_examples=300)
@given(st.lists(st.text('ab ,"', min_size=1, max_size=5).filter(str.strip), min_size=2, max_size=5))
def test_an_unquoted_tsv_never_loses_a_row(tmp_path, texts):
    content = "text\tlabel\n" + "".join(f"{text}\t{index % 2}\n" for index, text in enumerate(texts))
    examples = examples_of(read(tmp_path, "a.tsv", content, quoted=False))
    assert [example.first for example in examples] == [text.strip() for text in texts]
    try:
        assert len(examples_of(read(tmp_path, "a.tsv", content))) == len(texts)
    except UserError as error:
        assert "`quoted" in str(error)


@pytest.mark.parametrize("form", FORMS)
@seeded
@given(st.data())
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path, form, data):
    rows = data.draw(st.sampled_from(list(TASKS.values())))
    content = save(tmp_path / form, FORMS[form](rows)).read_bytes()
    position = int(data.draw(st.floats(0, 1)) * len(content))
    inserted = data.draw(st.binary(max_size=3))
    deleted_count = data.draw(st.sampled_from([1, 9, 10**6]))
    damaged = content[:position] + inserted + content[position + deleted_count :]
    try:
        assert examples_of(read(tmp_path, form, damaged))
    except UserError as error:
        assert form in str(error)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('text\tlabel\n"Second\t1\nthird" x\t0\nnull\t1\n', [('"Second', "1"), ('third" x', "0"), ("null", "1")]),
        ('text\tlabel\n"say ""hi"""\t1\n"a\nb"\t0\n', [('say "hi"', "1"), ("a\nb", "0")]),
        ('text\tlabel\n"a, b"\t1\nc\t0\n', [("a, b", "1"), ("c", "0")]),
        ('text\tlabel\n"All"\t1\na "b"\t0\n', [('"All"', "1"), ('a "b"', "0")]),
        ("text,label\na, Pos\nb,POS \nc,NA\nText,Label\n", [("a", "pos"), ("b", "pos"), ("c", "na")]),
        (",text,label,,\n0,a,1.0,,\n,,,,\n1,b,0,,\n", [("a", "1"), ("b", "0")]),
        ('text,label\n"Hi Bob,\nsee you",0\nplain,1\n', [("Hi Bob,\nsee you", "0"), ("plain", "1")]),
        ("text,label,a,b\nx,1.000000,comment,question\ny,0.0e+00,c,d\n", [("x", "1"), ("y", "0")]),
        (
            "Category,Films\n\ntext,label\na,01\nb,1\nc,--1\nd,--1\n",
            [("a", "01"), ("b", "1"), ("c", "--1"), ("d", "--1")],
        ),
        ("premise,choice1,choice2,question,label\np,x,y,cause,0\n", [("p", "1")]),
        ('question,choices,answer\nq,"[""us"", ""US""]",US\n', [("q", "2")]),
        ('question,options,answer\nq,"{""B"": ""no"", ""A"": ""yes""}",A\n', [("q", "2")]),
        ("text;score\na;1.234,5\nb;-0,5\n", [("a", 1234.5), ("b", -0.5)]),
        ("text,score\na,1.234\nb,2\n", [("a", 1.234), ("b", 2)]),
    ],
)
def test_quoting_header_and_number_format_are_inferred_from_the_file(tmp_path, content, expected):
    assert texts_and_labels(read(tmp_path, "a.txt", content)) == expected


@pytest.mark.parametrize(
    ("content", "message", "setting", "expected"),
    [
        ('text\tlabel\n"a\t1\nb"\t0\n', "line 2.*`quoted`", {"quoted": False}, [('"a', "1"), ('b"', "0")]),
        ('text,label\n"a,1\nb",0\n', "line 2.*`quoted`", {"quoted": True}, [("a,1\nb", "0")]),
        ('text\tlabel\n"a"\t1\n', "line 2.*`quoted`", {"quoted": True}, [("a", "1")]),
        ("text;score\na;1,234\n", "line 2.*`decimal`", {"decimal": "comma"}, [("a", 1.234)]),
        ("text;score\na;1.234\n", "line 2.*`decimal`", {"decimal": "point"}, [("a", 1.234)]),
        ("text,rating\na,1\nb,3\nc,5\n", "`kind`", {"kind": "regression"}, [("a", 1), ("b", 3), ("c", 5)]),
        ("text,label\na,1\nb,\n", "line 3.*`skip_labels", {"skip_labels": [""]}, [("a", "1")]),
        ("text,label\na,1\nb,NA\nc,0\n", "line 3.*`skip_labels", {"skip_labels": ["NA"]}, [("a", "1"), ("c", "0")]),
        ("a,1\nb,0\n", "`header`", {"header": ["text", "label"]}, [("a", "1"), ("b", "0")]),
        ("Zeile,Note\na,x\n", "`columns.text`", {"columns": {"text": "zeile", "label": "NOTE"}}, [("a", "x")]),
        (
            "review,comment,label\na,b,x\n",
            "`columns.text`",
            {"columns": {"text": ["review", "comment"]}},
            [("a b", "x")],
        ),
        ("question,a,b,c,answer\nq,x,y,z,1\n", "line 2.*`labels", {"labels": [1, 2, 3]}, [("q", "1")]),
        ("question,a,b,answer\nq,2,1,2\n", "line 2.*`labels", {"labels": [1, 2]}, [("q", "2")]),
    ],
)
def test_an_ambiguous_file_is_refused_until_the_named_setting_is_given(tmp_path, content, message, setting, expected):
    with pytest.raises(UserError, match=message):
        read(tmp_path, "a.csv", content)
    assert texts_and_labels(read(tmp_path, "a.csv", content, **setting)) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\na,1\nb, c,0\n", "line 3: 3 columns where 2"),
        ("a.csv", 'text,label\n"a, b,1\nc,0\n', "line 2: a quotation mark is not closed"),
        ("a.csv", "text,label,Label\na,1,0\n", "several columns 'label'"),
        ("a.csv", "text,label\n,1\n", "line 2 has no text"),
        ("a.csv", "text,label\n", "holds no examples"),
        ("a.csv", "text,label\ncafé,1\n".encode() + "café,0\n".encode("cp1252"), "line 3: this is not UTF-8, but"),
        ("a.csv", "context,question,answer\nabc,q,x\n", "line 2: the answer 'x' is not in its passage"),
        ("a.csv", "context,question,answer,answer_start\nabab,q,a,1\n", "not at character 1"),
        ("a.csv", "question,a,b,c,answer\nq,x,y,z,A\nr,x,y,,B\n", "line 3 has 2 choices"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": "b"}', "line 2 has no label"),
        ("a.jsonl", '{"text": "a", "label": 1, "label": 0}', "line 1 has an object with one key twice"),
        ("a.jsonl", '{"text": "a", "label": [1, 2]}', "line 1: expected text"),
        ("a.json", "[" * 60 + "]" * 60, "limit of 50 levels"),
        ("a.json", "[" * 100_000, "limit of 50 levels"),
        ("a.json", json.dumps({"train": [{"a": 1}], "test": [{"a": 1}]}), "several lists"),
        ("a.csv", 'text,label\n"Good,1\nbad,0\nis 12",1\n"a, b",0\n', "line 2: a cell seems to hold further rows"),
        ("a.csv", "text,text_pair,label\na,b,1\n,c,0\n", "line 3 has only one of its two texts"),
        ("a.xlsx", workbook([{"text": "=) yes", "label": 1}]), "cell A2 is a formula with no stored value"),
        ("a.xlsx", workbook([{"text": "a", "label": "#N/A"}]), "cell B2 holds the error"),
        (
            "a.xlsx",
            workbook([{"text": "a", "label": 1}] * 2 + [dict(enumerate("abc"))]),
            "row 4 has a cell to the right",
        ),
        ("a.csv", "text,label\na,\uff50os\nb,pos.\n", r"line 3: the label 'pos\.' is nearly 'pos'"),
        ("a.xls", "x", "Save it as .xlsx"),
        ("a.xlsx", workbook(TASKS["pairs"], sheets=["one", "two"]), "Name one in `sheet`"),
        ("a.zip", zipped(dict.fromkeys(["a.csv", "b.csv"], "text,label\na,1\n")), "several files"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_faulty_file_is_refused_with_the_place_of_the_fault(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


def test_a_file_that_unpacks_too_far_or_has_an_overlong_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 1000)
    rows = [{"text": "a" * 30_000, "label": 1}] * 400
    highly_compressed = {
        "a.csv.gz": gzip.compress(delimited(rows).encode()),
        "a.zip": zipped({"a.csv": delimited(rows)}),
        "a.parquet": pd.DataFrame(rows).to_parquet(),
        "a.xlsx": workbook(rows),
    }
    for name, content in highly_compressed.items():
        with pytest.raises(UserError, match="unpacks to over 100 times"):
            read(tmp_path, name, content)
    monkeypatch.setattr(tables, "MAX_RECORD_CHARACTERS", 100)
    with pytest.raises(UserError, match="line 1 is over the limit of 100 characters"):
        read(tmp_path, "a.jsonl", lines(rows[:2]))


def test_extraction_reads_alike_in_squads_layout_the_hubs_layout_and_pandas_csv(tmp_path):
    paragraphs = []
    hub_rows = []
    for row in TASKS["extraction"]:
        answers = [{"text": row["answer"], "answer_start": row["answer_start"]}] if row["answer"] else []
        paragraphs.append({"context": row["context"], "qas": [{"question": row["question"], "answers": answers}]})
        answer_columns = {key: [answer[key] for answer in answers] for key in ("text", "answer_start")}
        hub_rows.append({"context": row["context"], "question": row["question"], "answers": answer_columns})
    hub_table = pd.DataFrame(hub_rows)

    expected = examples_of(read(tmp_path, "a.jsonl", lines(TASKS["extraction"])))
    assert examples_of(read(tmp_path, "a.json", json.dumps({"data": [{"paragraphs": paragraphs}]}))) == expected
    assert examples_of(read(tmp_path, "a.parquet", hub_table.to_parquet())) == expected
    assert examples_of(read(tmp_path, "a.csv", hub_table.to_csv(quoting=csv.QUOTE_ALL))) == expected
    with_numpy_arrays = pd.read_parquet(tmp_path / "a.parquet")
    assert examples_of(read(tmp_path, "a.csv", with_numpy_arrays.to_csv())) == expected


def test_choices_are_read_from_a_list_as_numpy_prints_it(tmp_path):
    content = 'question,options,answer\nq,"[\'a b\' \'c\' ""d\'s""]",c\n'
    with pytest.raises(UserError, match="choice's text"):
        read(tmp_path, "a.csv", content)
    (example,) = examples_of(read(tmp_path, "a.csv", content, labels=["a", "b", "c"]))
    assert example.choices == ("a b", "c", "d's")


def test_one_file_is_split_by_its_seed_and_copies_stay_together(tmp_path):
    rows = [{"text": f"text {index % 50}", "label": index % 2} for index in range(100)]

    def scored_texts(rows, **stated):
        splits = split_task(read(tmp_path, "a.jsonl", lines(rows)), UserTask(**stated))
        train = {example.first for example in splits["train"]}
        test = {example.first for example in splits["test"]}
        assert not train & test
        assert len(splits["train"]) + len(splits["test"]) == 100
        return test

    assert scored_texts(rows) == scored_texts(rows[::-1]) != scored_texts(rows, seed=1)
    assert (len(scored_texts(rows)), len(scored_texts(rows, held_out=0.5))) == (10, 25)


def test_a_metric_that_does_not_suit_the_task_is_refused(tmp_path):
    rows = [{"text": f"text {index % 50}", "label": index % 2} for index in range(100)]
    with pytest.raises(UserError, match=r"tasks\.x\.metric is 'pearson'"):
        catalogue_entry(read(tmp_path, "a.jsonl", lines(rows)), UserTask(metric="pearson"), "x")


def test_a_pair_and_its_mirror_image_are_one_group(tmp_path):
    rows = [{"text1": first, "text2": second, "label": 1} for first, second in ("ab", "ac", "ba", "cd")]
    groups = [example.group for example in examples_of(read(tmp_path, "a.jsonl", lines(rows)))]
    assert groups[0] == groups[1] == groups[2] != groups[3]


def test_inspect_uses_params_yaml_and_then_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "a.csv", "Title\n\nZeile;Note\nä;Gut\nb;gut\nc;?\nd;schlecht\n")
    save(tmp_path / "params.yaml", "tasks: {x: {file: a.csv, columns: {text: Zeile, label: Note}}}")
    summary = run("inspect", "a.csv", "-S", "skip_labels=['?']")
    assert (summary["examples"], summary["labels"]) == (3, {"gut": 2, "schlecht": 1})
    assert summary["fields"] == {"text": ["zeile"], "label": "note"}
    assert summary["first"][0] == {"text": "ä", "label": "gut"}
    assert list(summary["notes"].values()) == [1, 1, 1]  # There is a blank row, a title and a skipped row.
    assert run("inspect", "a.csv", "--corpus", "-S", "column=zeile")["examples"] == 4
