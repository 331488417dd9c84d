"""`lm-ablate overlap`, which counts the 8-grams that two texts share."""

import gzip
import json
import re
import unicodedata
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pipeline.cli import app
from pipeline.common.errors import UserError
from pipeline.data.user import documents
from tests.helpers import REAL_DATA, made_up_text, needs_data


def overlap(train, test):
    result = CliRunner().invoke(app, ["overlap", str(train), str(test), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def write(path, content):
    data = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def exact_8_grams(text):
    words = re.findall("[a-z]+", text.lower())
    return [tuple(words[start : start + 8]) for start in range(len(words) - 7)]


@pytest.mark.parametrize("chunk_size", [3, 50, 2**20])
def test_the_bloom_filter_agrees_with_an_exact_set_at_any_chunk_size(tmp_path, monkeypatch, chunk_size):
    monkeypatch.setattr(documents, "CHUNK_CHARACTERS", chunk_size)
    train_text = made_up_text(0, 300)
    test_text = made_up_text(1, 20) + "\n" + made_up_text(0, 9).upper().replace(" ", ",\n")
    train_ngrams = set(exact_8_grams(train_text))
    test_ngrams = exact_8_grams(test_text)
    shared = sum(ngram in train_ngrams for ngram in test_ngrams)
    assert shared > 100
    expected = {"ngrams": len(test_ngrams), "found": shared, "percent": pytest.approx(100 * shared / len(test_ngrams))}
    assert overlap(write(tmp_path / "a.txt.gz", train_text), write(tmp_path / "b", test_text)) == expected


def test_8_grams_do_not_cross_documents_or_depend_on_the_encoding(tmp_path):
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
        ("a.txt", "café\nb\n".encode() + b"\x81", "line 3: this is not UTF-8"),
        pytest.param("a.jsonl", "[" * 9999, "nested", id="nested"),
        ("a.txt", b"a b c d e f g h i" + bytes(20), "NUL characters"),
        ("a.jsonl", '{"text": "a"}\n{"body": "b"}', "line 2 has no 'text'"),
        ("a.jsonl", '{"text": "\\ud800"}', "line 1"),
        ("a.jsonl", "[1]", "expected a JSON object"),
    ],
)
def test_a_faulty_file_is_refused_with_the_reason(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        overlap(write(tmp_path / "train.txt", made_up_text(0)), write(tmp_path / name, content))


def test_a_missing_truncated_or_empty_file_is_refused(tmp_path):
    whole = write(tmp_path / "whole.txt.gz", made_up_text(0, 2000))
    (tmp_path / "cut.txt.gz").write_bytes(whole.read_bytes()[:-200])
    write(tmp_path / "empty", "\n")
    for name, message in (("cut.txt.gz", "cannot be read"), ("none.txt", "is not a file"), ("empty", "holds no text")):
        with pytest.raises(UserError, match=message):
            overlap(tmp_path / name, whole)


@needs_data
@pytest.mark.parametrize(("name", "percent"), [("ptb/ptb.{}.txt*", 2.06), ("wikitext-2/wiki.{}.tokens*", 0.16)])
def test_a_benchmarks_overlap_with_its_training_set_matches_an_exact_count(name, percent):
    files = [path for split in ("train", "test") for path in Path(REAL_DATA).glob(name.format(split))]
    if len(files) != 2:
        pytest.skip(f"LM_ABLATE_DATA has no {name}")
    assert overlap(*files)["percent"] == pytest.approx(percent, abs=0.005)
