import gzip
import json
import re
import unicodedata
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pipeline.cli import app
from pipeline.common.errors import UserError
from pipeline.data.own import documents
from tests.helpers import REAL_DATA, made_up_text, needs_data


def overlap(train, test):
    return json.loads(
        CliRunner().invoke(app, ["overlap", str(train), str(test), "--json"], catch_exceptions=False).stdout
    )


def write(path, content):
    data = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


@pytest.mark.parametrize("part", [3, 50, 2**20])
def test_the_filter_finds_what_an_exact_set_does_wherever_the_stream_is_cut(tmp_path, monkeypatch, part):
    monkeypatch.setattr(documents, "PART", part)
    texts = [made_up_text(0, 300), made_up_text(1, 20) + "\n" + made_up_text(0, 9).upper().replace(" ", ",\n")]
    train, test = (
        [tuple(w[n : n + 8]) for n in range(len(w) - 7)] for w in (re.findall("[a-z]+", t.lower()) for t in texts)
    )
    found = sum(map(set(train).__contains__, test))
    expected = {"ngrams": len(test), "found": found, "percent": pytest.approx(100 * found / len(test))}
    assert found > 100 and overlap(write(tmp_path / "a.txt.gz", texts[0]), write(tmp_path / "b", texts[1])) == expected


def test_no_8_gram_crosses_documents_and_the_form_of_a_file_changes_nothing(tmp_path):
    words = ["één", "2", "drie", "한국", "five", "six_seven", "eight", "nine"]
    lines = "\n".join(json.dumps({"text": " ".join(part)}) for part in (words[:4], words[4:]))
    clean = write(tmp_path / "clean.txt", " ".join(words))
    assert overlap(write(tmp_path / "two.JSONL", lines + "\n\n"), clean) == {"ngrams": 2, "found": 0, "percent": 0}
    for encoding in ("utf-8-sig", "utf-16"):
        other = write(tmp_path / "other.txt", unicodedata.normalize("NFD", "\r\n".join(words)).encode(encoding))
        assert overlap(other, clean)["percent"] == 100


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "too short", "no document of eight words"),
        ("a.txt", "Очень хороший".encode("cp1251"), "line 1: this is not UTF-8"),
        ("a.txt", b"a\nb\n\x81", "line 3"),
        pytest.param("a.jsonl", "[" * 9999, "nested", id="nested"),
        ("a.txt", "a b c d e f g h i".encode("utf-16-le"), "NUL characters"),
        ("a.jsonl", '{"text": "a"}\n{"body": "b"}', "line 2 has no 'text'"),
        ("a.jsonl", '{"text": "\\ud800"}', "line 1"),
        ("a.jsonl", "[1]", "expected a JSON object"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        overlap(write(tmp_path / "train.txt", made_up_text(0)), write(tmp_path / name, content))


def test_a_missing_or_cut_off_file_is_named(tmp_path):
    whole = write(tmp_path / "whole.txt.gz", made_up_text(0, 2000))
    (tmp_path / "cut.txt.gz").write_bytes(whole.read_bytes()[:-200])
    write(tmp_path / "empty", "\n")
    for name, message in (("cut.txt.gz", "cannot be read"), ("none.txt", "is not a file"), ("empty", "holds no text")):
        with pytest.raises(UserError, match=message):
            overlap(tmp_path / name, whole)


@needs_data
@pytest.mark.parametrize(("name", "percent"), [("ptb/ptb.{}.txt*", 2.06), ("wikitext-2/wiki.{}.tokens*", 0.16)])
def test_the_benchmarks_overlap_their_own_training_sets_as_an_exact_count_has_it(name, percent):
    files = [path for split in ("train", "test") for path in Path(REAL_DATA).glob(name.format(split))]
    if len(files) != 2:
        pytest.skip(f"LM_ABLATE_DATA has no {name}")
    assert overlap(*files)["percent"] == pytest.approx(percent, abs=0.005)
