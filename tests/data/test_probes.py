"""How a corpus is split, and the probes that are built from its held-out documents."""

import re
from collections import Counter
from random import Random

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from pipeline.common.errors import UserError
from pipeline.config.catalogue import catalogue
from pipeline.config.settings import ProbesConfig
from pipeline.data.corpora.splits import SPLITS, documents, split_corpus
from pipeline.data.io.downloads import fetch
from pipeline.data.tasks.probes import PROBES, Passage, build_probe, held_out_passages, word_order
from pipeline.data.text import sentences
from tests.helpers import made_up_text
from tests.saving import save

SIZES = ProbesConfig(train=4000, test=3000, words=10)


def build_corpus(folder, texts):
    files = {f"{index}.txt": save(folder / f"{index}.txt", text) for index, text in enumerate(texts)}
    split_corpus(files, 0.2, folder)


def shallow_features(example):
    """Return the words and the length of each of an example's texts, but nothing that relates two texts."""
    texts = [example.first, example.second, *example.choices]
    return [f"{index} {feature}" for index, text in enumerate(texts) for feature in [*text.split(), len(text) // 3]]


def fit_shallow_classifier(examples, labels):
    classifier = make_pipeline(CountVectorizer(analyzer=shallow_features), LogisticRegression(max_iter=500))
    return classifier.fit(examples, labels)


@pytest.fixture(scope="module")
def sotu_corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sotu")
    split_corpus({name: file.path for name, file in fetch(catalogue().sources["sotu"]).items()}, 0.15, folder)
    return folder


@pytest.fixture(scope="module")
def sotu_passages(sotu_corpus):
    return held_out_passages(sotu_corpus, 10)


def test_documents_are_split_whole_and_copies_are_kept_once(tmp_path):
    texts = [made_up_text(seed, 5) for seed in range(10)]
    build_corpus(tmp_path, [*texts, texts[0].replace(". ", ".\n"), " \n"])
    splits = [[document.text for document in documents(tmp_path, split)] for split in SPLITS]
    assert [len(split) for split in splits] == [6, 2, 2]
    assert sorted(text for split in splits for text in split) == sorted(texts)


def test_too_few_documents_are_refused(tmp_path):
    with pytest.raises(UserError, match="2 different documents"):
        build_corpus(tmp_path, ["a", "b"])


def test_sentences_are_not_cut_at_abbreviations_or_line_breaks():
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
    build_corpus(tmp_path, [f"{made_up_text(seed, 5)} {refrain}" for seed in range(10)])
    passages = [passage for part in held_out_passages(tmp_path, 10).values() for passage in part]
    assert passages
    assert not any("plenty" in passage.words + passage.before for passage in passages)


def test_no_probe_text_is_in_the_pretraining_text_or_in_both_splits(sotu_corpus, sotu_passages):
    pretraining = " ".join(" ".join(document.text.split()) for document in documents(sotu_corpus, "train"))
    assert not any(f" {passage.text} " in pretraining for passage in sotu_passages["test"][::100])
    train = {passage.words for passage in sotu_passages["train"]}
    test = {passage.words for passage in sotu_passages["test"]}
    assert not train & test


def test_word_order_swaps_exactly_three_inner_pairs():
    words = tuple("abcdefghij")
    for example in word_order([Passage(words, "s")] * 200, Random(0)):
        shown = example.first.split()
        moved = [position for position in range(10) if shown[position] != words[position]]
        assert Counter(shown) == Counter(words)
        assert len(moved) == (0 if example.label else 6)
        assert not {0, 9} & set(moved)
        assert all(abs(words.index(shown[position]) - position) == 1 for position in moved)


def test_an_extraction_question_matches_its_passage_only_if_it_is_answerable(sotu_passages):
    splits = build_probe("extraction", sotu_passages, SIZES)
    for example in splits["test"]:
        if example.answers:
            assert example.second.replace("_", *example.answers) in example.first
            assert example.first.startswith(example.answers[0], int(example.label))
        else:
            assert not re.search(".+".join(map(re.escape, example.second.split("_"))), example.first)


def test_words_and_lengths_do_not_reveal_whether_an_extraction_question_is_answerable(sotu_passages):
    splits = build_probe("extraction", sotu_passages, SIZES)
    classifier = fit_shallow_classifier(splits["train"], [bool(example.answers) for example in splits["train"]])
    is_answerable = [bool(example.answers) for example in splits["test"]]
    assert np.mean(is_answerable) == pytest.approx(2 / 3, abs=0.02)
    assert roc_auc_score(is_answerable, classifier.decision_function(splits["test"])) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("probe", sorted(set(PROBES) - {"extraction", "cloze", "last_word"}))
def test_words_and_lengths_do_not_reveal_the_label(sotu_passages, probe):
    splits = build_probe(probe, sotu_passages, SIZES)
    classifier = fit_shallow_classifier(splits["train"], [example.label for example in splits["train"]])
    test_labels = [example.label for example in splits["test"]]
    assert np.mean(test_labels) == pytest.approx(0.5, abs=0.01)
    assert classifier.score(splits["test"], test_labels) == pytest.approx(0.5, abs=0.03)
    assert len({example.group for example in splits["test"]}) >= 30


def test_asking_for_more_examples_than_the_text_has_is_refused(sotu_passages):
    with pytest.raises(UserError, match=r"probes\.train is 900000"):
        build_probe("word_order", sotu_passages, ProbesConfig(train=900_000))
