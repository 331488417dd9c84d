import numpy as np
import pytest
from hypothesis import example, given, settings, strategies

from pipeline.config.settings import Tokenizer as Settings
from pipeline.data.corpus import Document
from pipeline.data.streams import Windows
from pipeline.data.tokenizer import Tokenizer, train_tokenizer
from pipeline.data.tokens import TokenStore, write_tokens
from tests.helpers import made_up_text
from tests.saving import KOREAN, korean_text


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


@pytest.fixture(scope="module", params=["bpe", "byte-bpe", "byte", "character"])
def korean(request, tmp_path_factory):
    size = {"vocabulary": 400 if "bpe" in request.param else None}
    return trained(tmp_path_factory.mktemp("korean"), [korean_text(0), " ".join(KOREAN)], kind=request.param, **size)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(strategies.lists(strategies.sampled_from([*KOREAN, " ", "\n"])).map("".join), strategies.text())
def test_korean_comes_back_unchanged_though_it_has_more_letters_than_the_vocabulary_has_room(korean, text, other):
    text += other * (not korean.unknown(other))
    assert korean.decode(korean.encode(text)) == text
    assert len(korean.encode(korean_text(1))) < len(korean_text(1).encode()) + (korean.size == 256)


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
