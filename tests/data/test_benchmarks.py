"""The language-modelling corpora, their vocabularies, and the order in which they are read."""

import io
import tarfile
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from pipeline.common.errors import UserError
from pipeline.config import settings
from pipeline.config.catalogue import catalogue
from pipeline.data.corpora import benchmarks
from pipeline.data.corpora.held_out import read_held_out, write_held_out
from pipeline.data.corpora.splits import (
    SPLITS,
    Document,
    documents,
    shuffle_sentences,
    split_corpus,
    write_benchmark_corpus,
)
from pipeline.data.io.archives import open_bytes
from pipeline.data.io.downloads import fetch
from pipeline.data.streams import Streams
from pipeline.data.text import sentences
from pipeline.data.tokenizers.tokenizer import Tokenizer, train_tokenizer
from pipeline.data.tokens import TokenStore, write_tokens
from tests.helpers import REAL_DATA, archive, needs_data, write_made_up_corpus
from tests.saving import save


def read_corpus(folder, reader, contents):
    """Save the files, build a corpus from them with this reader, and return each split's texts."""
    files = {name: save(folder / name, content) for name, content in contents.items()}
    write_benchmark_corpus(files, reader, folder)
    return {split: [document.text for document in documents(folder, split)] for split in SPLITS}


def train_on(folder, text, **config):
    train_tokenizer([text], settings.TokenizerConfig(**config), folder)
    return Tokenizer(folder)


def test_a_word_vocabulary_ranks_by_frequency_and_has_a_newline_token(tmp_path):
    tokenizer = train_on(tmp_path, " b a a \n \na a b c d b b a\n", kind="word", min_count=2)
    assert tokenizer.vocabulary.symbols == ["a", "b", "\n", "<unk>"]
    assert tokenizer.encode(" a  c <unk>\n \nb") == [0, 3, 3, 2, 2, 1]
    assert tokenizer.end_of_text == 2
    assert tokenizer.count_unknown("a c <unk>") == 1
    assert train_on(tmp_path, " ".join(map(str, range(999))), kind="word", vocabulary=300).size == 300


def test_a_character_vocabulary_ranks_by_frequency_and_marks_unknown_characters(tmp_path):
    characters = train_on(tmp_path, "é éa", kind="character")
    assert characters.encode("é")[0] == 0
    assert characters.decode(characters.encode("aé x")) == "aé <unk>"


def test_a_byte_vocabulary_encodes_utf8_unchanged(tmp_path):
    tokenizer = train_on(tmp_path, "", kind="byte")
    assert tokenizer.encode("é\r\n") == [195, 169, 13, 10]
    assert tokenizer.decode([195, 169]) == "é"
    assert tokenizer.size == 256


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_wikitext_is_cut_only_at_articles_and_stays_one_running_text(tmp_path, encoding, newline):
    articles = [" \n = One = \n \n a b \n = x = \n c \n \n = = Part = = \n \n d \n", " \n = Two = \n \n e \n"]
    content = "".join(articles).replace("\n", newline).encode(encoding)
    assert read_corpus(tmp_path, "wikitext", {f"wiki.{split}.tokens": content for split in SPLITS})["test"] == articles
    tokenizer = train_on(tmp_path, "".join(articles), kind="word")
    write_tokens(documents(tmp_path, "test"), tokenizer, tmp_path, "test")
    store = TokenStore(tmp_path, "test")
    assert store.tokens.tolist() == [tokenizer.end_of_text, *tokenizer.encode("".join(articles))]
    assert store.document(1).tolist() == tokenizer.encode(articles[1])


def test_enwik8_is_split_in_order_with_no_byte_changed(tmp_path):
    data = b"a\r\n" * 599 + b"bb" + "é".encode() + b"c" * 99 + b"d" * 100
    texts = {
        split: "".join(parts).encode() for split, parts in read_corpus(tmp_path, "bytes", {"enwik8": data}).items()
    }
    assert b"".join(texts.values()) == data
    assert list(map(len, texts.values())) == [1799, 101, 100]
    with pytest.raises(UserError, match="byte 3: this is not UTF-8"):
        read_corpus(tmp_path, "bytes", {"enwik8": b"abc\xff" + data})


def tar_archive(members, compression):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=f"w:{compression}") as tar:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return content.getvalue()


def read_published_archive(folder, source, members):
    """Save the members as the source's archive, and return each split's pairs of a text and its `continues`."""
    (name,) = catalogue().sources[source].files
    path = save(folder / name, tar_archive(members, compression=name.rpartition(".")[2]))
    write_benchmark_corpus({name: path}, catalogue().corpora[source].reader, folder)
    with open_bytes(path) as file:
        assert file.read() == path.read_bytes()  # The published checksum is that of the compressed archive.
    return {split: [(document.text, document.continues) for document in documents(folder, split)] for split in SPLITS}


def test_bookcorpus_is_read_from_its_archive_as_one_running_text(tmp_path, monkeypatch):
    monkeypatch.setattr(benchmarks, "LINES_PER_BOOK_SECTION", 2)
    monkeypatch.setattr(benchmarks, "HELD_OUT_BOOK_SECTIONS", 1)
    members = {"books_large_p1.txt": b"a .\nb .\nc .\n", "books_large_p2.txt": b"d .\ne .\nf ."}
    assert read_published_archive(tmp_path, "bookcorpus", members) == {
        "train": [("d . e . ", False), ("f . ", True)],
        "valid": [("c . ", False)],
        "test": [("a . b . ", False)],
    }


def test_openwebtext_is_read_from_its_nested_archives_as_separate_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(benchmarks, "HELD_OUT_WEB_PAGES", 1)
    members = {
        "openwebtext/urlsf_subset00-0_data.xz": tar_archive({"1.txt": b"One\n\npage\n", "2.txt": b" "}, "xz"),
        "openwebtext/urlsf_subset00-1_data.xz": tar_archive({"x": b"x", "y": b"y", "z": b"z"}, "xz"),
    }
    assert read_published_archive(tmp_path, "openwebtext", members) == {
        "train": [("y", False), ("z", False)],
        "valid": [("x", False)],
        "test": [("One\n\npage", False)],
    }


def test_openwebtext_is_read_from_the_hubs_tables_in_the_order_of_their_names(tmp_path, monkeypatch):
    monkeypatch.setattr(benchmarks, "HELD_OUT_WEB_PAGES", 1)
    pages = {"1.parquet": ["x", "y", "z"], "0.parquet": ["One\n\npage\n", " ", None]}
    tables = {name: pd.DataFrame({"text": texts}).to_parquet() for name, texts in pages.items()}
    assert read_corpus(tmp_path, "web-pages", tables) == {"train": ["y", "z"], "valid": ["x"], "test": ["One\n\npage"]}
    faults = {"not a whole Parquet": tables["1.parquet"][:-9], "named 'text'": pd.DataFrame({"a": ["x"]}).to_parquet()}
    for message, content in faults.items():
        with pytest.raises(UserError, match=message):
            read_corpus(tmp_path, "web-pages", tables | {"1.parquet": content})


def test_one_billion_word_is_read_from_its_archive(tmp_path):
    members = {
        "top/training-monolingual.tokenized.shuffled/news.en-00001-of-00100": "a b\nc\n",
        "top/training-monolingual.tokenized.shuffled/news.en-00002-of-00100": "d\n",
        "top/heldout-monolingual.tokenized.shuffled/news.en-00000-of-00100": "all of the held-out text\n",
        **{
            f"top/heldout-monolingual.tokenized.shuffled/news.en.heldout-0000{index}-of-00050": f"{index}\n"
            for index in range(3)
        },
    }
    texts = read_corpus(tmp_path, "billion-words", {"words.tar.gz": archive(members)})
    assert {split: "".join(parts) for split, parts in texts.items()} == {
        "train": "a b\nc\nd\n",
        "valid": "1\n",
        "test": "0\n",
    }
    for content, message in ((archive({"other": "x"}), "no train text"), (archive(members)[:150], "whole")):
        with pytest.raises(UserError, match=message):
            read_corpus(tmp_path, "billion-words", {"words.tar.gz": content})


@needs_data
@pytest.mark.parametrize(
    ("name", "parts", "tokens"),
    [("wikitext-2", [600, 60, 60], [2_088_628, 217_646, 245_569]), ("ptb", [50] * 3, [929_589, 73_760, 82_430])],
)
def test_real_files_have_the_published_numbers_of_tokens(tmp_path, monkeypatch, name, parts, tokens):
    monkeypatch.setenv("LM_ABLATE_DATA", REAL_DATA)
    files = {key: file.path for key, file in fetch(catalogue().sources[name]).items()}
    write_benchmark_corpus(files, catalogue().corpora[name].reader, tmp_path)
    texts = [[document.text for document in documents(tmp_path, split)] for split in SPLITS]
    tokenizer = train_on(tmp_path, "".join(texts[0]), kind="word")
    assert list(map(len, texts)) == parts
    assert tokenizer.size == {"wikitext-2": 33_278, "ptb": 10_000}[name]
    assert [len(tokenizer.encode("".join(split_texts))) for split_texts in texts] == tokens


@pytest.fixture
def corpus(tmp_path):
    split_corpus({path.name: path for path in sorted(write_made_up_corpus(tmp_path).glob("sotu/*"))}, 0.2, tmp_path)
    return tmp_path


def test_shuffling_keeps_each_sentence_in_its_split_and_separates_neighbours(corpus):
    original = {split: [] for split in SPLITS}
    for split in SPLITS:
        for document in documents(corpus, split):
            original[split] += [" ".join(words) for words in sentences(document.text)]
    shuffle_sentences(corpus)
    for split in SPLITS:
        shuffled = "".join(document.text for document in documents(corpus, split)).splitlines()
        assert Counter(shuffled) == Counter(original[split])
        still_neighbours = set(pairwise(shuffled)) & set(pairwise(original[split]))
        assert len(still_neighbours) < 10


@pytest.mark.parametrize("pilot", [False, True])
def test_held_out_excerpts_come_from_the_right_documents_and_start_between_tokens(corpus, tokenizer, pilot):
    write_held_out(corpus, 200, False, pilot, corpus)
    valid = list(documents(corpus, "valid"))
    test = list(documents(corpus, "test"))
    sources = {"valid": valid[:2], "test": valid[2:]} if pilot else {"valid": valid, "test": test}
    for split, source_documents in sources.items():
        for excerpt, document in zip(read_held_out(corpus / f"{split}.parquet"), source_documents, strict=True):
            with_context = excerpt.before + excerpt.text
            assert with_context in document.text
            assert 190 <= excerpt.bytes == len(excerpt.text) <= 210
            assert tokenizer.encode(excerpt.before) + tokenizer.encode(excerpt.text) == tokenizer.encode(with_context)


def test_each_row_of_a_stream_continues_its_last_segment_until_the_epoch_ends(tmp_path):
    text = " ".join(map(str, range(403)))
    tokenizer = train_on(tmp_path, text, kind="word")
    write_tokens([Document("", text, continues=True)], tokenizer, tmp_path, "train")
    streams = Streams(TokenStore(tmp_path, "train"), rows=4, length=5, seed=1)
    epoch = np.concatenate([streams.take(step)[:, :-1] for step in range(20)], 1)
    assert (np.diff(epoch) % 403 == 1).all()
    assert len(np.unique(epoch)) == 400
    assert [step for step in range(45) if not streams.continues(step)] == [0, 20, 40]
    assert (streams.take(20) != streams.take(0)).all()
    assert (Streams(TokenStore(tmp_path, "train"), 4, 5, seed=2).take(0) != streams.take(0)).all()
    with pytest.raises(UserError, match=r"pretrain\.batch"):
        Streams(TokenStore(tmp_path, "train"), rows=50, length=5, seed=1)
