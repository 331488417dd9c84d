"""Inferring the encoding of a user's file, and refusing what cannot be decoded."""

import json

import pytest

from pipeline.common.errors import UserError
from pipeline.data.user.documents import read_documents
from pipeline.data.user.inspection import in_words, inspect
from tests.saving import delimited, korean_text, save

LONG_ASCII = "plain words\n" * 300_000


pytestmark = pytest.mark.usefixtures("in_empty_workspace")


def table(texts):
    return delimited([{"text": text, "label": f"c{index}"} for index, text in enumerate(texts)])


def texts_of(summary):
    return [example["text"] for example in summary["first"]]


def whole_text(path):
    return "".join(chunk for chunks in read_documents(path) for chunk in chunks)


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1252", ["Un café très “naïf” — à 5 €", "don\u2019t"]),
        ("cp1252", ["don\u2019t", "plain"]),
        ("cp1252", ["niño", "plain"]),
        ("cp1250", ["Bardzo słaby film, żałuję", "Świetna muzyka"]),
        ("cp1251", ["Очень хороший фильм", "Больше не пойду"]),
        ("cp1254", ["Çok güzel bir filmdi, bayıldım", "Müzikleri değişik"]),  # noqa: RUF001
        ("cp949", ["영화가 정말 좋다", "너무 지루했다"]),
        ("gb18030", ["这部电影非常好看", "音乐很一般"]),
        ("cp932", ["この映画はとても面白い", "音楽が好きです"]),
        ("iso2022-jp", ["この映画はとても面白い", "音楽が好きです"]),
        ("mac-roman", ["Un café très naïf, à côté de l\u2019école", "Déjà vu"]),
        ("utf-16-le", ["plain", "words"]),
        ("utf-16", ["café", "words"]),
        ("utf-8-sig", ["café", "words"]),
        ("utf-8", ["é", "words"]),
        ("utf-8", ["plain", "words"]),
    ],
)
def test_the_encoding_is_inferred_and_shown(tmp_path, encoding, texts):
    summary = inspect(save(tmp_path / "a.csv", table(texts).encode(encoding)), [])
    assert texts_of(summary) == texts
    assert table(texts).encode(encoding).decode(summary["encoding"]) == table(texts)
    assert f"Encoding: {summary['encoding']}" in in_words(summary)


@pytest.mark.parametrize(
    "text",
    [
        "é",
        "a +AGEAYgBj- b",
        "~{<:Ky2;S{#,NpJ)l6HK!#~}",
        "\x1b[31mred\x1b[0m",
        "GIF89a is a format",
        '<meta charset="koi8-r"> café',
        LONG_ASCII + "café",
        "a" * (2**12 - 1) + "é",
        "a" + "한" * 2**19,
    ],
    ids=range(9),
)
def test_clean_utf8_is_never_misread(tmp_path, text):
    assert whole_text(save(tmp_path / "a.txt", text)) == text


def test_a_code_page_is_inferred_from_letters_late_in_the_file(tmp_path):
    text = LONG_ASCII + "Очень хороший фильм, мне понравилась музыка\n" * 20
    assert whole_text(save(tmp_path / "a.txt", text.encode("cp1251"))) == text


@pytest.mark.parametrize(
    ("encoding", "text"), [("iso8859-15", "5 €"), ("cp1252", "Ã© is é in UTF-8"), ("cp1252", "Ã©")]
)
def test_a_stated_encoding_overrides_the_inferred_one(tmp_path, encoding, text):
    summary = inspect(save(tmp_path / "a.csv", table([text]).encode(encoding)), [f"encoding={encoding}"])
    assert (texts_of(summary), summary["encoding"]) == ([text], encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_byte_order_mark_is_skipped_under_a_stated_encoding(tmp_path, encoding):
    for name, content in {"a.txt": "café", "a.json": json.dumps([{"text": "café"}], indent=1)}.items():
        path = save(tmp_path / name, f"\ufeff{content}".encode(encoding))
        assert texts_of(inspect(path, [f"encoding={encoding}"])) == ["café"]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (korean_text(0, 20).encode() + b"caf\xe9 au lait\n", [], "line 11: this is not UTF-8, but"),
        ("这部电影非常好看".encode() * 3 + b"\xe9a", [], "line 1: this is not UTF-8, but"),
        ("one\n한국어".encode()[:-1], [], "line 2: this is not"),
        ("café\n".encode() * 300_000 + b"caf\xe9\n", [], "line 300001: this is not utf-8"),
        ("one\ncafé au lait".encode("cp1252"), ["encoding=utf-8"], "line 2: this is not utf-8"),
        (b"plain words", ["encoding=utf-16"], "line 1: this is not utf-16"),
        (b"words" + bytes(100), [], "NUL"),
        (b"words", ["encoding=klingon"], "`encoding` is 'klingon'"),
        (b"words", ["encoding=base64"], "`encoding` is 'base64'"),
    ],
    ids=range(9),
)
def test_an_undecodable_file_is_refused_with_its_line(tmp_path, content, settings, message):
    with pytest.raises(UserError, match=message):
        inspect(save(tmp_path / "a.txt", content), settings)


def test_a_command_that_reads_one_file_names_the_inferred_code_page_and_takes_a_stated_one(tmp_path, capsys):
    text = "A sailor paid £5 for a naïve blue kite."
    path = tmp_path / "kite.txt"
    path.write_bytes(text.encode("cp1252"))
    for chunks in read_documents(path):
        list(chunks)
    assert "kite.txt: files read as cp" in capsys.readouterr().err
    assert ["".join(chunks) for chunks in read_documents(path, "cp1252")] == [text]
