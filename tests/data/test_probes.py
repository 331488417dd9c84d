import re
from collections import Counter
from random import Random

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from pipeline.common.errors import UserError
from pipeline.config.catalogue import catalogue
from pipeline.config.settings import Probes
from pipeline.data.corpus import SPLITS, documents, split_corpus
from pipeline.data.probes import PROBES, Passage, build_probe, held_out_passages, word_order
from pipeline.data.sources import fetch
from pipeline.data.text import sentences
from tests.helpers import made_up_text


def corpus_of(folder, texts, held_out=0.2):
    files = {f"{n}.txt": folder / f"{n}.txt" for n in range(len(texts))}
    for path, text in zip(files.values(), texts, strict=True):
        path.write_text(text)
    split_corpus(files, held_out, folder)
    return folder


def features(example):
    """Each part's words and length, but nothing that relates two parts."""
    parts = [example.first, example.second, *example.choices]
    return [f"{n} {x}" for n, part in enumerate(parts) for x in [*part.split(), len(part) // 3]]


@pytest.fixture(scope="module")
def sotu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sotu")
    split_corpus({name: file.path for name, file in fetch(catalogue().sources["sotu"]).items()}, 0.15, folder)
    return folder, held_out_passages(folder, 10)


def test_documents_are_split_whole_and_copies_are_kept_once(tmp_path):
    texts = [made_up_text(n, 5) for n in range(10)]
    corpus_of(tmp_path, [*texts, texts[0].replace(". ", ".\n"), " \n"])
    splits = [[document.text for document in documents(tmp_path, split)] for split in SPLITS]
    assert [len(split) for split in splits] == [6, 2, 2]
    assert sorted(text for split in splits for text in split) == sorted(texts)


def test_too_few_documents_are_refused(tmp_path):
    with pytest.raises(UserError, match="2 different documents"):
        corpus_of(tmp_path, ["a", "b"])


def test_sentences_survive_abbreviations_and_hard_wrapping():
    text = 'Mr. Smith met\nJ. R. Brown, etc. and left. "Why?" she asked. So did I. \uac04\ub2e4. End'
    assert [" ".join(words) for words in sentences(text)] == [
        "Mr. Smith met J. R. Brown, etc. and left.",
        '"Why?" she asked.',
        "So did I.",
        "\uac04\ub2e4.",
        "End",
    ]


def test_a_sentence_that_every_document_repeats_enters_no_probe(tmp_path):
    refrain = "May peace and plenty attend this union for all the years to come."
    corpus_of(tmp_path, [f"{made_up_text(n, 5)} {refrain}" for n in range(10)])
    passages = [passage for part in held_out_passages(tmp_path, 10).values() for passage in part]
    assert passages and not any("plenty" in passage.words + passage.before for passage in passages)


def test_no_probe_text_is_in_the_pretraining_text(sotu):
    folder, passages = sotu
    pretraining = " ".join(" ".join(document.text.split()) for document in documents(folder, "train"))
    assert not any(f" {passage.text} " in pretraining for passage in passages["test"][::100])
    train, test = ({passage.words for passage in passages[split]} for split in ("train", "test"))
    assert not train & test


def test_word_order_swaps_exactly_three_inner_pairs():
    words = tuple("abcdefghij")
    for example in word_order([Passage(words, "s")] * 200, Random(0)):
        shown = example.first.split()
        moved = [n for n in range(10) if shown[n] != words[n]]
        assert Counter(shown) == Counter(words) and len(moved) == (0 if example.label else 6)
        assert not {0, 9} & set(moved) and all(abs(words.index(shown[n]) - n) == 1 for n in moved)


def test_a_quotation_with_its_answer_is_in_the_passage_and_one_without_is_not(sotu):
    splits = build_probe("extraction", sotu[1], Probes(train=4000, test=3000, words=10))
    for example in splits["test"]:
        if example.answers:
            assert example.second.replace("_", *example.answers) in example.first
            assert example.first.startswith(example.answers[0], int(example.label))
        else:
            assert not re.search(".+".join(map(re.escape, example.second.split("_"))), example.first)
    vectoriser = CountVectorizer(analyzer=features).fit(splits["train"])
    (x, y), (test_x, test_y) = ((vectoriser.transform(s), [bool(e.answers) for e in s]) for s in splits.values())
    assert np.mean(test_y) == pytest.approx(2 / 3, abs=0.02)
    guesses = LogisticRegression(max_iter=500).fit(x, y).decision_function(test_x)
    assert roc_auc_score(test_y, guesses) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("probe", sorted(set(PROBES) - {"extraction", "cloze", "last_word"}))
def test_neither_words_nor_lengths_give_the_answer_away(sotu, probe):
    splits = build_probe(probe, sotu[1], Probes(train=4000, test=3000, words=10))
    vectoriser = CountVectorizer(analyzer=features).fit(splits["train"])
    (x, y), (test_x, test_y) = ((vectoriser.transform(s), [e.label for e in s]) for s in splits.values())
    assert np.mean(test_y) == pytest.approx(0.5, abs=0.01)
    assert LogisticRegression(max_iter=500).fit(x, y).score(test_x, test_y) == pytest.approx(0.5, abs=0.03)
    assert len({example.group for example in splits["test"]}) >= 30


def test_asking_for_more_examples_than_the_text_has_is_refused(sotu):
    with pytest.raises(UserError, match=r"probes\.train is 900000"):
        build_probe("word_order", sotu[1], Probes(train=900_000))
