"""The language-modelling corpora, their vocabularies, and the order in which they are read."""

import io
import tarfile
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from pipeline.common.errors import UserError
from pipeline.config import settings
from pipeline.config.catalogue import catalogue
from pipeline.data import benchmarks
from pipeline.data.corpus import SPLITS, Document, documents, read_benchmark, shuffle_sentences, split_corpus
from pipeline.data.held_out import read_held_out, write_held_out
from pipeline.data.packed import open_bytes
from pipeline.data.sources import fetch
from pipeline.data.streams import Streams
from pipeline.data.text import sentences
from pipeline.data.tokenizer import Tokenizer, train_tokenizer
from pipeline.data.tokens import TokenStore, write_tokens
from tests.helpers import REAL_DATA, archive, needs_data, own_corpus


def read(folder, reader, contents):
    for name, content in contents.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    read_benchmark({name: folder / name for name in contents}, reader, folder)
    return {split: [document.text for document in documents(folder, split)] for split in SPLITS}


def trained(folder, text, **config):
    train_tokenizer([text], settings.Tokenizer(**config), folder)
    return Tokenizer(folder)


def test_words_are_numbered_by_falling_frequency_and_each_line_has_an_end(tmp_path):
    tokenizer = trained(tmp_path, " b a a \n \na a b c d b b a\n", kind="word", min_count=2)
    assert tokenizer.vocabulary.symbols == ["a", "b", "\n", "<unk>"]
    assert tokenizer.encode(" a  c <unk>\n \nb") == [0, 3, 3, 2, 2, 1] and tokenizer.end_of_text == 2
    assert tokenizer.unknown("a c <unk>") == 1
    assert trained(tmp_path, " ".join(map(str, range(999))), kind="word", vocabulary=300).size == 300


def test_characters_and_bytes(tmp_path):
    characters = trained(tmp_path, "é éa", kind="character")
    assert characters.encode("é")[0] == 0 and characters.decode(characters.encode("aé x")) == "aé <unk>"
    data = trained(tmp_path, "", kind="byte")
    assert data.encode("é\r\n") == [195, 169, 13, 10] and data.decode([195, 169]) == "é" and data.size == 256


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_wikitext_is_cut_at_articles_alone_and_stays_one_running_text(tmp_path, encoding, newline):
    articles = [" \n = One = \n \n a b \n = x = \n c \n \n = = Part = = \n \n d \n", " \n = Two = \n \n e \n"]
    content = "".join(articles).replace("\n", newline).encode(encoding)
    assert read(tmp_path, "wikitext", {f"wiki.{split}.tokens": content for split in SPLITS})["test"] == articles
    tokenizer = trained(tmp_path, "".join(articles), kind="word")
    write_tokens(documents(tmp_path, "test"), tokenizer, tmp_path, "test")
    store = TokenStore(tmp_path, "test")
    assert store.tokens.tolist() == [tokenizer.end_of_text, *tokenizer.encode("".join(articles))]
    assert store.document(1).tolist() == tokenizer.encode(articles[1])


def test_bytes_are_split_in_order_and_none_is_changed(tmp_path):
    data = b"a\r\n" * 599 + b"bb" + "é".encode() + b"c" * 99 + b"d" * 100
    texts = {split: "".join(parts).encode() for split, parts in read(tmp_path, "bytes", {"enwik8": data}).items()}
    assert b"".join(texts.values()) == data and list(map(len, texts.values())) == [1799, 101, 100]
    with pytest.raises(UserError, match="byte 3: this is not UTF-8"):
        read(tmp_path, "bytes", {"enwik8": b"abc\xff" + data})


def packed(members, mode):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as tar:
        for name, content in members.items():
            (info := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return file.getvalue()


def test_the_two_large_corpora_are_read_from_their_archives(tmp_path, monkeypatch):
    monkeypatch.setattr(benchmarks, "BOOK_LINES", 2)
    monkeypatch.setattr(benchmarks, "HELD_OUT", {"books": 1, "web-pages": 1})
    books = {"books_large_p1.txt": b"a .\nb .\nc .\n", "books_large_p2.txt": b"d .\ne .\nf ."}
    inner = [packed({"1.txt": b"One\n\npage\n", "2.txt": b" "}, "w:xz"), packed({n: n.encode() for n in "xyz"}, "w:xz")]
    pages = {f"openwebtext/urlsf_subset00-{n}_data.xz": each for n, each in enumerate(inner)}
    for source, members, expected in (
        ("bookcorpus", books, [[("d . e . ", False), ("f . ", True)], [("c . ", False)], [("a . b . ", False)]]),
        ("openwebtext", pages, [[("y", False), ("z", False)], [("x", False)], [("One\n\npage", False)]]),
    ):
        (name,) = catalogue().sources[source].files
        (path := tmp_path / name).write_bytes(packed(members, f"w:{name.rpartition('.')[2]}"))
        read_benchmark({name: path}, catalogue().corpora[source].reader, tmp_path)
        assert [[(d.text, d.continues) for d in documents(tmp_path, split)] for split in SPLITS] == expected
        with open_bytes(path) as file:
            assert file.read() == path.read_bytes()  # the published checksum is the archive's


def test_one_billion_word_is_read_from_its_archive(tmp_path):
    members = {
        "top/training-monolingual.tokenized.shuffled/news.en-00001-of-00100": "a b\nc\n",
        "top/training-monolingual.tokenized.shuffled/news.en-00002-of-00100": "d\n",
        "top/heldout-monolingual.tokenized.shuffled/news.en-00000-of-00100": "all of the held-out text\n",
        **{f"top/heldout-monolingual.tokenized.shuffled/news.en.heldout-0000{n}-of-00050": f"{n}\n" for n in range(3)},
    }
    texts = read(tmp_path, "billion-words", {"words.tar.gz": archive(members)})
    assert {split: "".join(parts) for split, parts in texts.items()} == {
        "train": "a b\nc\nd\n",
        "valid": "1\n",
        "test": "0\n",
    }
    for content, message in ((archive({"other": "x"}), "no train text"), (archive(members)[:150], "whole")):
        with pytest.raises(UserError, match=message):
            read(tmp_path, "billion-words", {"words.tar.gz": content})


@needs_data
@pytest.mark.parametrize(
    ("name", "parts", "tokens"),
    [("wikitext-2", [600, 60, 60], [2_088_628, 217_646, 245_569]), ("ptb", [50] * 3, [929_589, 73_760, 82_430])],
)
def test_real_files_have_the_published_numbers_of_tokens(tmp_path, monkeypatch, name, parts, tokens):
    monkeypatch.setenv("LM_ABLATE_DATA", REAL_DATA)
    files = {key: file.path for key, file in fetch(catalogue().sources[name]).items()}
    read_benchmark(files, catalogue().corpora[name].reader, tmp_path)
    texts = [[document.text for document in documents(tmp_path, split)] for split in SPLITS]
    tokenizer = trained(tmp_path, "".join(texts[0]), kind="word")
    assert list(map(len, texts)) == parts and tokenizer.size == {"wikitext-2": 33_278, "ptb": 10_000}[name]
    assert [len(tokenizer.encode("".join(each))) for each in texts] == tokens


@pytest.fixture
def corpus(tmp_path):
    split_corpus({path.name: path for path in sorted(own_corpus(tmp_path).glob("sotu/*"))}, 0.2, tmp_path)
    return tmp_path


def test_shuffling_keeps_each_sentence_in_its_split_and_parts_its_neighbours(corpus):
    before = {s: [" ".join(words) for d in documents(corpus, s) for words in sentences(d.text)] for s in SPLITS}
    shuffle_sentences(corpus)
    for split, old in before.items():
        new = "".join(document.text for document in documents(corpus, split)).splitlines()
        assert Counter(new) == Counter(old) and len(set(pairwise(new)) & set(pairwise(old))) < 10


@pytest.mark.parametrize("pilot", [False, True])
def test_excerpts_come_from_their_own_documents_and_cut_no_token(corpus, tokenizer, pilot):
    write_held_out(corpus, 200, False, pilot, corpus)
    valid, test = (list(documents(corpus, split)) for split in ("valid", "test"))
    for split, wanted in zip(("valid", "test"), (valid[:2], valid[2:]) if pilot else (valid, test), strict=True):
        for each, document in zip(read_held_out(corpus / f"{split}.parquet"), wanted, strict=True):
            assert each.before + each.text in document.text and 190 <= each.bytes == len(each.text) <= 210
            assert tokenizer.encode(each.before) + tokenizer.encode(each.text) == tokenizer.encode(
                each.before + each.text
            )


def test_each_row_continues_itself_until_the_epoch_ends(tmp_path):
    text = " ".join(map(str, range(403)))
    tokenizer = trained(tmp_path, text, kind="word")
    write_tokens([Document("", text, continues=True)], tokenizer, tmp_path, "train")
    streams = Streams(TokenStore(tmp_path, "train"), rows=4, length=5, seed=1)
    epoch = np.concatenate([streams.take(step)[:, :-1] for step in range(20)], 1)
    assert (np.diff(epoch) % 403 == 1).all() and len(np.unique(epoch)) == 400
    assert [step for step in range(45) if not streams.continues(step)] == [0, 20, 40]
    assert (streams.take(20) != streams.take(0)).all()
    assert (Streams(TokenStore(tmp_path, "train"), 4, 5, seed=2).take(0) != streams.take(0)).all()
    with pytest.raises(UserError, match=r"pretrain\.batch"):
        Streams(TokenStore(tmp_path, "train"), rows=50, length=5, seed=1)
