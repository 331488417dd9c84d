"""A run's own training text never holds what the study holds out."""

import random
import string

import pytest

from pipeline.data.corpora.own_text import HeldOutFilter
from pipeline.data.corpora.splits import Document, write_corpus

COMMON = "all rights reserved by the author of this very short work"


def words(seed, count=60):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 8))) for _ in range(count))


@pytest.fixture
def kept(tmp_path):
    texts = {
        "train": [f"{COMMON}. {words(1)}"],
        "valid": [words(2), "Too short.", "Dogs bark at night."],
        "test": [f"{COMMON}. {words(3)}"],
    }
    texts["test"].append("天地玄黃宇宙洪荒日月盈昃辰宿列張")
    write_corpus(((split, Document("", text)) for split in texts for text in texts[split]), tmp_path)
    held_out = HeldOutFilter(tmp_path)
    return lambda *others: [document.text for document in held_out.apply(Document("", text) for text in others)]


def test_the_studys_training_text_and_new_text_stay_as_they_are(kept):
    texts = [f"{COMMON}. {words(1)}", f"  {words(4)}\n\n{COMMON}!", "* * *"]
    assert kept(*texts) == texts


def test_a_held_out_document_goes_however_it_was_cleaned(kept):
    assert kept(words(2), words(2).upper().replace(" ", ",\n"), "too short", words(3)) == []


@pytest.mark.parametrize(
    "clean",
    [
        lambda words: [word for n, word in enumerate(words) if n % 7],
        lambda words: [word for word in words if len(word) > 3],
        lambda words: [word[:5] for word in words],
    ],
    ids=["every seventh word dropped", "short words dropped", "stemmed"],
)
def test_a_near_copy_of_a_held_out_document_is_cut(kept, clean):
    near_copy = clean(words(2).split())
    (text,) = kept(f"{words(7)} {' '.join(near_copy)} {words(8)}")
    assert text.startswith(words(7))
    assert text.endswith(words(8))
    assert len(text.split()) - 120 < len(near_copy) / 5


def test_a_short_held_out_document_is_cut_from_a_file_that_joins_many(kept):
    assert kept("It was too short. Dogs bark at night. Cats sleep.") == ["It was too short. Cats sleep."]


def test_a_held_out_passage_is_cut_from_a_longer_document(kept):
    passage = " ".join(words(3).split()[10:30])
    assert kept(f"{words(5)}. {passage}. {words(6)}") == [f"{words(5)}. {words(6)}"]
    assert kept("寒來暑往天地玄黃宇宙洪荒日月秋收冬藏") == ["寒來暑往秋收冬藏"]
