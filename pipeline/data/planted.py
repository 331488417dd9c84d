"""A corpus with a known answer: a control for "recurrence helps"."""

from pathlib import Path
from random import Random

from pipeline.common.hashing import derive_seed
from pipeline.data.corpus import Document, deal, write_corpus

DOCUMENTS, WORDS = 120, 1500
DISTANCE, REPEATS = 12, 0.8


def planted_text(name: str) -> str:
    """Four times in five a word repeats the one twelve before it. Nearer words tell only the document's set of four.

    The sets give a model without memory something to learn, so that it beats the unigram model. They go by document:
    sets that alternate word by word leave a model with tied embeddings stuck at the unigram loss.
    """
    rng, words = Random(derive_seed("planted", name)), list[str]()
    own = rng.choice(["abcd", "efgh"])
    for n in range(WORDS):
        repeats = n >= DISTANCE and rng.random() < REPEATS
        words.append(words[n - DISTANCE] if repeats else rng.choice(own))
    return " ".join(words)


def plant_corpus(held_out: float, folder: Path) -> None:
    dealt = deal([f"document {n}" for n in range(DOCUMENTS)], held_out)
    write_corpus(((split, Document(name, planted_text(name))) for split, name in dealt), folder)
