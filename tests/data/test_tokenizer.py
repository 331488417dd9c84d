import numpy as np
import pytest
from hypothesis import example, given, settings, strategies

from pipeline.common.errors import UserError
from pipeline.config.settings import Tokenizer as Settings
from pipeline.data.corpus import Document
from pipeline.data.streams import Windows
from pipeline.data.tokenizer import Tokenizer, train_tokenizer
from pipeline.data.tokens import TokenStore, write_tokens
from tests.helpers import made_up_text


def trained(folder, texts, **changes):
    train_tokenizer(texts, Settings(**{"vocabulary": 400} | changes), folder)
    return Tokenizer(folder)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(strategies.text() | strategies.text(" \t\n\r\0\u2581\ufeff\ufffdthe dog"))
@example("two  spaces\ttab\nnewline \u2026 \ufb01 \uff12 a\u2581b ")
@example(" </s> <unk> <0x0A>")
def test_any_text_comes_back_unchanged(tokenizer, text):
    ids = tokenizer.encode(text)
    assert tokenizer.decode(ids) == text
    assert tokenizer.end_of_text not in ids


@pytest.fixture(scope="module")
def byte_level(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("merges"), [made_up_text(0) + " dog's 12dog.\n" * 99], kind="byte-bpe")


@settings(max_examples=200, deadline=None)
@given(strategies.text())
@example("a <|endoftext|> b")
def test_byte_level_bpe_loses_nothing_and_no_text_spells_its_end(byte_level, text):
    ids = byte_level.encode(text)
    assert byte_level.decode(ids) == text and byte_level.end_of_text == byte_level.size - 1 not in ids


def test_byte_level_merges_stay_within_gpt2s_chunks_and_are_the_same_each_time(byte_level, tmp_path):
    pieces = [byte_level.decode([n]) for n in byte_level.encode(" dog's  12dog.")]
    assert pieces == [" dog", "'s", " ", " 12", "dog", "."]
    again = trained(tmp_path, [made_up_text(0) + " dog's 12dog.\n" * 99], kind="byte-bpe")
    assert again.vocabulary.tokenizer.to_str() == byte_level.vocabulary.tokenizer.to_str()


def test_normalisation_happens_only_when_asked_for(tmp_path):
    tokenizer = trained(tmp_path, [made_up_text(0)], normalise="nfkc-lowercase")
    assert tokenizer.decode(tokenizer.encode("The  \ufb01ne\nDog")) == "the fine dog"


@pytest.mark.parametrize("normalise", ["none", "nfkc-lowercase"])
def test_a_phrase_is_cut_as_in_running_text(tmp_path, normalise):
    tokenizer = trained(tmp_path, [made_up_text(0)], normalise=normalise)
    assert tokenizer.encode("the old") + tokenizer.encode_words("dog ") == tokenizer.encode("the old dog")


@pytest.mark.parametrize("others", [["a short line\nand another"], []])
@pytest.mark.parametrize("line", ["zzqq " * 1000, "zzqq" * 1250])
def test_a_very_long_line_is_learnt_from(tmp_path, others, line):
    assert len(trained(tmp_path, [*others, line]).encode("zzqq")) <= 2


def test_too_small_a_vocabulary_names_the_size_that_works(tmp_path):
    text = " ".join(chr(0xAC00 + n) for n in range(200))
    with pytest.raises(UserError, match=r"tokenizer.vocabulary is 300.*nearest valid value is 459"):
        trained(tmp_path, [text], vocabulary=300)
    assert trained(tmp_path, [text], vocabulary=459).size == 459


def test_training_twice_gives_the_same_bytes(tmp_path):
    models = []
    for name in "ab":
        (tmp_path / name).mkdir()
        trained(tmp_path / name, [made_up_text(0)])
        models.append((tmp_path / name / "pieces.model").read_bytes())
    assert models[0] == models[1]


def test_the_store_keeps_document_boundaries(tmp_path, tokenizer):
    texts = ["First  one.\n", "", "Third \u2581 one"]
    write_tokens([Document("", text) for text in texts], tokenizer, tmp_path, "train")
    store = TokenStore(tmp_path, "train")
    assert isinstance(store.tokens, np.memmap)
    assert [tokenizer.decode(store.document(n).tolist()) for n in range(3)] == texts
    assert np.flatnonzero(store.tokens == tokenizer.end_of_text).tolist() == (store.spans[:, 0] - 1).tolist()
    assert store.counts.tolist() == np.bincount(store.tokens, minlength=tokenizer.size).tolist()


def test_an_epoch_predicts_each_token_at_most_once(prepared):
    store = TokenStore(prepared / "tokens", "train")
    store.tokens = np.arange(1003)
    windows = Windows(store, 10, seed=1)
    first, second = (windows.take(n * windows.per_epoch, windows.per_epoch) for n in range(2))
    assert (np.diff(first) == 1).all() and len(np.unique(first[:, 1:])) == 990
    assert not np.array_equal(first, second)
    assert np.array_equal(Windows(store, 10, seed=1).take(104, 3), second[5:8])  # from anywhere, with no state
