import csv
import gzip
import json

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.common.errors import UserError
from pipeline.config.settings import OwnTask
from pipeline.data import packed
from pipeline.data.own import tables
from pipeline.data.own.encodings import Notes, clean
from pipeline.data.own.tasks import file_records, read_examples, settle, split
from tests.saving import FORMS, delimited, korean_reviews, lines, save, workbook, zipped
from tests.seeds import run

seeded = settings(
    max_examples=20, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
TEXTS = ['He said "no", twice; café', "NA", "null", "두 줄\n한국어", "1984", '"Quoted" start']
PASSAGE = "Zoë met Ann.\nThen Zoë left."
TASKS = {
    "classification": [{"id": n, "text": text, "label": ["neg", "pos"][n % 2]} for n, text in enumerate(TEXTS)],
    "pairs": [{"premise": text, "hypothesis": TEXTS[n - 1], "label": n % 3} for n, text in enumerate(TEXTS)],
    "regression": [{"sentence1": t, "sentence2": "b", "score": n * 1.25 - 1} for n, t in enumerate(TEXTS)],
    "choice": [{"question": t, "choices": ["x, y", "é", t], "answer": "ABC"[n % 3]} for n, t in enumerate(TEXTS)],
    "extraction": [
        {"context": PASSAGE, "question": "Who left?", "answer": "Zoë", "answer_start": 18},
        {"context": PASSAGE, "question": "Who was met?", "answer": "Ann", "answer_start": 8},
        {"context": "NA", "question": "Why?", "answer": "", "answer_start": -1},
    ],
}


def read(folder, name, content, notes=None, **stated):
    task, notes = OwnTask(**stated), Notes() if notes is None else notes
    return read_examples([file_records(save(folder / name, content), task, notes)], task, name, notes)


def pairs(found):
    return [(e.first, found.classes[int(e.label)] if found.classes else e.label) for e in found.parts[0]]


def test_each_kind_is_found_unaided_and_has_the_right_values(tmp_path):
    found = {kind: read(tmp_path, "a.jsonl", lines(rows)) for kind, rows in TASKS.items()}
    assert [each.kind for each in found.values()] == list(TASKS)
    assert pairs(found["classification"]) == [(row["text"], row["label"]) for row in TASKS["classification"]]
    assert [(e.second, e.label) for e in found["pairs"].parts[0]][:3] == [(TEXTS[-1], 0), (TEXTS[0], 1), ("NA", 2)]
    assert [e.label for e in found["regression"].parts[0]] == [-1, 0.25, 1.5, 2.75, 4, 5.25]
    assert [e.choices[e.label] for e in found["choice"].parts[0]][:3] == ["x, y", "é", "null"]
    assert [(e.label, e.answers) for e in found["extraction"].parts[0]] == [(18, ("Zoë",)), (8, ("Ann",)), (-1, ())]


@pytest.mark.parametrize("form", FORMS)
def test_every_saved_form_of_every_kind_reads_alike(tmp_path, form):
    for rows in TASKS.values():
        assert read(tmp_path, form, FORMS[form](rows)) == read(tmp_path, "clean.jsonl", lines(rows))
    assert {path.name for path in tmp_path.iterdir()} == {form, "clean.jsonl"} and not (
        tmp_path / "../../a.csv"
    ).exists()


words = st.text(st.sampled_from("ab ,;\t|\"'\n\\é한글0.") | st.characters(categories=["L", "N", "P"]), max_size=12)
texts = words.map(lambda text: clean(text).strip()).filter(lambda text: text and text[0] not in "=#")


@pytest.mark.parametrize("form", FORMS)
@seeded
@given(st.lists(texts, min_size=2, max_size=6))
def test_any_texts_come_back_from_any_form(tmp_path, form, found):
    rows = [{"text": text, "label": f"c{n % 2}"} for n, text in enumerate(found)]
    try:
        result = read(tmp_path, form, FORMS[form](rows))
    except UserError as error:
        assert "`quoted`" in str(error)
        result = read(tmp_path, form, FORMS[form](rows), quoted=True)
    assert pairs(result) == [(row["text"], row["label"]) for row in rows]


@settings(seeded, max_examples=300)
@given(st.lists(st.text('ab ,"', min_size=1, max_size=5).filter(str.strip), min_size=2, max_size=5))
def test_an_unquoted_tsv_never_loses_a_row(tmp_path, found):
    content = "text\tlabel\n" + "".join(f"{text}\t{n % 2}\n" for n, text in enumerate(found))
    assert [e.first for e in read(tmp_path, "a.tsv", content, quoted=False).parts[0]] == [t.strip() for t in found]
    try:
        assert len(read(tmp_path, "a.tsv", content).parts[0]) == len(found)
    except UserError as error:
        assert "`quoted" in str(error)


@pytest.mark.parametrize("form", FORMS)
@seeded
@given(st.data())
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path, form, data):
    content = save(tmp_path / form, FORMS[form](data.draw(st.sampled_from(list(TASKS.values()))))).read_bytes()
    at = int(data.draw(st.floats(0, 1)) * len(content))
    damaged = (
        content[:at] + data.draw(st.binary(max_size=3)) + content[at + data.draw(st.sampled_from([1, 9, 10**6])) :]
    )
    try:
        assert read(tmp_path, form, damaged).parts[0]
    except UserError as error:
        assert form in str(error)


@pytest.mark.parametrize(
    ("encoding", "rows", "inferred"),
    [
        ("cp1252", [{"text": "Un café “naïf” — £5", "label": "é"}, {"text": "don\u2019t", "label": "b"}], True),
        ("cp949", korean_reviews(6), True),
        ("cp1251", [{"text": "Очень хороший фильм", "label": "a"}], False),
        ("cp1250", [{"text": "Bardzo słaby film, żałuję", "label": "a"}], False),
        ("gbk", [{"text": "这部电影非常好看", "label": "a"}], False),
        ("shift_jis", [{"text": "この映画はとても面白い", "label": "a"}], False),
        ("utf-16-le", [{"text": "plain", "label": "a"}], False),
    ],
)
def test_an_old_encoding_is_inferred_aloud_or_asked_for(tmp_path, encoding, rows, inferred):
    expected, content = read(tmp_path, "a.csv", delimited(rows)), delimited(rows).encode(encoding)
    assert read(tmp_path, "a.csv", content, encoding=encoding) == expected
    if inferred:
        assert read(tmp_path, "a.csv", content, notes := Notes()) == expected and encoding in str(notes)
    else:
        with pytest.raises(UserError, match="set `encoding"):
            read(tmp_path, "a.csv", content)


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
def test_the_reading_that_the_file_shows_is_taken(tmp_path, content, expected):
    assert pairs(read(tmp_path, "a.txt", content)) == expected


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
def test_a_doubt_names_the_setting_that_settles_it(tmp_path, content, message, setting, expected):
    with pytest.raises(UserError, match=message):
        read(tmp_path, "a.csv", content)
    assert pairs(read(tmp_path, "a.csv", content, **setting)) == expected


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
def test_a_faulty_file_is_refused_with_its_place(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


def test_what_is_over_a_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "ALWAYS_ALLOWED", 1000)
    rows = [{"text": "a" * 30_000, "label": 1}] * 400
    bombs = {"a.csv.gz": gzip.compress(delimited(rows).encode()), "a.zip": zipped({"a.csv": delimited(rows)})}
    for name, content in (bombs | {"a.parquet": pd.DataFrame(rows).to_parquet(), "a.xlsx": workbook(rows)}).items():
        with pytest.raises(UserError, match="unpacks to over 100 times"):
            read(tmp_path, name, content)
    monkeypatch.setattr(tables, "MOST_CHARACTERS", 100)
    with pytest.raises(UserError, match="line 1 is over the limit of 100 characters"):
        read(tmp_path, "a.jsonl", lines(rows[:2]))


def test_squads_layout_the_hubs_and_what_pandas_prints_of_them_read_alike(tmp_path):
    rows = TASKS["extraction"]
    spans = [[{"text": r["answer"], "answer_start": r["answer_start"]}] * bool(r["answer"]) for r in rows]
    paragraphs = [
        {"context": r["context"], "qas": [{"question": r["question"], "answers": s}]}
        for r, s in zip(rows, spans, strict=True)
    ]
    hub = [
        {
            "context": r["context"],
            "question": r["question"],
            "answers": {k: [a[k] for a in s] for k in ("text", "answer_start")},
        }
        for r, s in zip(rows, spans, strict=True)
    ]
    expected = read(tmp_path, "a.jsonl", lines(rows)).parts
    assert read(tmp_path, "a.json", json.dumps({"data": [{"paragraphs": paragraphs}]})).parts == expected
    assert read(tmp_path, "a.parquet", pd.DataFrame(hub).to_parquet()).parts == expected
    assert read(tmp_path, "a.csv", pd.DataFrame(hub).to_csv(quoting=csv.QUOTE_ALL)).parts == expected
    assert read(tmp_path, "a.csv", pd.read_parquet(tmp_path / "a.parquet").to_csv()).parts == expected
    printed = 'question,options,answer\nq,"[\'a b\' \'c\' ""d\'s""]",c\n'  # NumPy's way
    with pytest.raises(UserError, match="choice's text"):
        read(tmp_path, "a.csv", printed)
    assert read(tmp_path, "a.csv", printed, labels=["a", "b", "c"]).parts[0][0].choices == ("a b", "c", "d's")


def test_one_file_is_split_by_its_seed_and_copies_stay_together(tmp_path):
    rows = [{"text": f"text {n % 50}", "label": n % 2} for n in range(100)]

    def scored(rows, **stated):
        parts = split(read(tmp_path, "a.jsonl", lines(rows)), OwnTask(**stated))
        train, test = ({e.first for e in parts[name]} for name in ("train", "test"))
        assert not train & test and len(parts["train"]) + len(parts["test"]) == 100
        return test

    assert scored(rows) == scored(rows[::-1]) != scored(rows, seed=1)
    assert (len(scored(rows)), len(scored(rows, held_out=0.5))) == (10, 25)
    with pytest.raises(UserError, match=r"tasks\.x\.metric is 'pearson'"):
        settle(read(tmp_path, "a.jsonl", lines(rows)), OwnTask(metric="pearson"), "x")


def test_a_pair_and_its_mirror_image_are_one_group(tmp_path):
    rows = [{"text1": a, "text2": b, "label": 1} for a, b in ("ab", "ac", "ba", "cd")]
    groups = [e.group for e in read(tmp_path, "a.jsonl", lines(rows)).parts[0]]
    assert groups[0] == groups[1] == groups[2] != groups[3]


def test_inspect_uses_params_yaml_and_then_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "a.csv", "Title\n\nZeile;Note\nä;Gut\nb;gut\nc;?\nd;schlecht\n")
    save(tmp_path / "params.yaml", "tasks: {x: {file: a.csv, columns: {text: Zeile, label: Note}}}")
    found = run("inspect", "a.csv", "-S", "skip_labels=['?']")
    assert (found["examples"], found["labels"]) == (3, {"gut": 2, "schlecht": 1})
    assert found["fields"] == {"text": ["zeile"], "label": "note"} and found["first"][0] == {
        "text": "ä",
        "label": "gut",
    }
    assert list(found["notes"].values()) == [1, 1, 1]  # a blank row, a title and a skipped row
    assert run("inspect", "a.csv", "--corpus", "-S", "column=zeile")["examples"] == 4
