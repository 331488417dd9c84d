"""Training and using each kind of tokenizer, and the token store."""

import numpy as np
import pytest
from hypothesis import example, given, settings, strategies

from pipeline.config.settings import TokenizerConfig
from pipeline.data.corpora.splits import Document
from pipeline.data.streams import Windows
from pipeline.data.tokenizers.tokenizer import Tokenizer, train_tokenizer
from pipeline.data.tokens import TokenStore, write_tokens
from tests.helpers import made_up_text
from tests.saving import KOREAN_WORDS, korean_text


def train_on(folder, texts, **changes):
    train_tokenizer(texts, TokenizerConfig(**{"vocabulary": 400} | changes), folder)
    return Tokenizer(folder)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(strategies.text() | strategies.text(" \t\n\r\0\u2581\ufeff\ufffdthe dog"))
@example("two  spaces\ttab\nnewline \u2026 \ufb01 \uff12 a\u2581b ")
@example(" </s> <unk> <0x0A>")
def test_sentencepiece_round_trips_any_text(tokenizer, text):
    ids = tokenizer.encode(text)
    assert tokenizer.decode(ids) == text
    assert tokenizer.end_of_text not in ids


@pytest.fixture(scope="module")
def byte_level(tmp_path_factory):
    return train_on(tmp_path_factory.mktemp("merges"), [made_up_text(0) + " dog's 12dog.\n" * 99], kind="byte-bpe")


@settings(max_examples=200, deadline=None)
@given(strategies.text())
@example("a <|endoftext|> b")
def test_byte_level_bpe_round_trips_any_text_and_never_emits_end_of_text(byte_level, text):
    ids = byte_level.encode(text)
    assert byte_level.decode(ids) == text
    assert byte_level.end_of_text == byte_level.size - 1
    assert byte_level.end_of_text not in ids


def test_byte_level_merges_stay_within_gpt2s_chunks_and_are_the_same_each_time(byte_level, tmp_path):
    pieces = [byte_level.decode([token]) for token in byte_level.encode(" dog's  12dog.")]
    assert pieces == [" dog", "'s", " ", " 12", "dog", "."]
    again = train_on(tmp_path, [made_up_text(0) + " dog's 12dog.\n" * 99], kind="byte-bpe")
    assert again.vocabulary.tokenizer.to_str() == byte_level.vocabulary.tokenizer.to_str()


def test_normalisation_happens_only_when_asked_for(tmp_path):
    tokenizer = train_on(tmp_path, [made_up_text(0)], normalise="nfkc-lowercase")
    assert tokenizer.decode(tokenizer.encode("The  \ufb01ne\nDog")) == "the fine dog"


@pytest.mark.parametrize("normalise", ["none", "nfkc-lowercase"])
def test_a_phrase_is_tokenized_as_in_running_text(tmp_path, normalise):
    tokenizer = train_on(tmp_path, [made_up_text(0)], normalise=normalise)
    assert tokenizer.encode("the old") + tokenizer.encode_words("dog ") == tokenizer.encode("the old dog")


@pytest.mark.parametrize("short_texts", [["a short line\nand another"], []])
@pytest.mark.parametrize("line", ["zzqq " * 1000, "zzqq" * 1250])
def test_training_does_not_skip_a_very_long_line(tmp_path, short_texts, line):
    assert len(train_on(tmp_path, [*short_texts, line]).encode("zzqq")) <= 2


@pytest.fixture(scope="module", params=["bpe", "byte-bpe", "byte", "character"])
def korean(request, tmp_path_factory):
    kind = request.param
    texts = [korean_text(0), " ".join(KOREAN_WORDS)]
    return train_on(tmp_path_factory.mktemp("korean"), texts, kind=kind, vocabulary=400 if "bpe" in kind else None)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(strategies.lists(strategies.sampled_from([*KOREAN_WORDS, " ", "\n"])).map("".join), strategies.text())
def test_korean_round_trips_although_its_alphabet_exceeds_the_vocabulary(korean, text, other_text):
    if not korean.count_unknown(other_text):
        text += other_text
    assert korean.decode(korean.encode(text)) == text


def test_korean_takes_fewer_tokens_than_bytes_except_in_a_byte_vocabulary(korean):
    token_count = len(korean.encode(korean_text(1)))
    byte_count = len(korean_text(1).encode())
    if korean.size == 256:
        assert token_count == byte_count
    else:
        assert token_count < byte_count


def test_training_twice_gives_the_same_bytes(tmp_path):
    models = []
    for name in "ab":
        (tmp_path / name).mkdir()
        train_on(tmp_path / name, [made_up_text(0)])
        models.append((tmp_path / name / "pieces.model").read_bytes())
    assert models[0] == models[1]


def test_the_store_keeps_document_boundaries(tmp_path, tokenizer):
    texts = ["First  one.\n", "", "Third \u2581 one"]
    write_tokens([Document("", text) for text in texts], tokenizer, tmp_path, "train")
    store = TokenStore(tmp_path, "train")
    assert isinstance(store.tokens, np.memmap)
    assert [tokenizer.decode(store.document(index).tolist()) for index in range(3)] == texts
    assert np.flatnonzero(store.tokens == tokenizer.end_of_text).tolist() == (store.spans[:, 0] - 1).tolist()
    assert store.counts.tolist() == np.bincount(store.tokens, minlength=tokenizer.size).tolist()


def test_an_epoch_predicts_each_token_at_most_once(prepared):
    store = TokenStore(prepared / "tokens", "train")
    store.tokens = np.arange(1003)
    windows = Windows(store, 10, seed=1)
    first_epoch = windows.take(0, windows.per_epoch)
    second_epoch = windows.take(windows.per_epoch, windows.per_epoch)
    assert (np.diff(first_epoch) == 1).all()
    assert len(np.unique(first_epoch[:, 1:])) == 990
    assert not np.array_equal(first_epoch, second_epoch)
    assert np.array_equal(
        Windows(store, 10, seed=1).take(104, 3), second_epoch[5:8]
    )  # A new reader can start anywhere.
