"""A synthetic corpus with a planted long-range dependency. It is the control for the claim that recurrence helps."""

from pathlib import Path
from random import Random

from pipeline.common.hashing import derive_seed
from pipeline.data.corpora.splits import Document, assign_splits, write_corpus

DOCUMENT_COUNT = 120
WORDS_PER_DOCUMENT = 1500
REPEAT_DISTANCE = 12
REPEAT_PROBABILITY = 0.8


def planted_text(name: str) -> str:
    """Return a document in which a word usually repeats the word `REPEAT_DISTANCE` positions before it.

    Each document uses one of two sets of four words, and that set is all that nearer words reveal. The sets give a
    model without memory something to learn, so that it beats the unigram model. They alternate by document, because
    sets that alternate word by word leave a model with tied embeddings stuck at the unigram loss.
    """
    rng = Random(derive_seed("planted", name))
    word_set = rng.choice(["abcd", "efgh"])
    words: list[str] = []
    for position in range(WORDS_PER_DOCUMENT):
        if position >= REPEAT_DISTANCE and rng.random() < REPEAT_PROBABILITY:
            words.append(words[position - REPEAT_DISTANCE])
        else:
            words.append(rng.choice(word_set))
    return " ".join(words)


def write_planted_corpus(held_out: float, folder: Path) -> None:
    names = [f"document {number}" for number in range(DOCUMENT_COUNT)]
    assigned = assign_splits(names, held_out)
    write_corpus(((split, Document(name, planted_text(name))) for split, name in assigned), folder)
