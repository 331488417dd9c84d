"""Rough sizes of a study's data, for estimates that are made before any of it is read. sizes.yaml has the figures."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.config.catalogue.entries import Task
from pipeline.config.columns import user_tasks
from pipeline.config.fingerprints import matching_files, workspace_path
from pipeline.config.params import parse
from pipeline.config.settings import Profile, Study

BYTES_PER_WORD = 6
RELEASED_TOKENS_PER_WORD = 1.25
WORDS_PER_EXAMPLE = 25  # of a user's task
PASSAGES_PER_EXAMPLE = {"adjacent": 2, "extraction": 1.5}  # of the probes that have more than one


@cache
def known_sizes() -> dict[str, Any]:
    return parse(Path(__file__).with_suffix(".yaml"))


class TaskSize(NamedTuple):
    train: float  # examples
    test: float
    tokens: float  # of one example


@dataclass(frozen=True)
class DataSizes:
    profile: Profile
    study: Study
    released: bool = False  # whether the model brings its own tokenizer

    @property
    def vocabulary(self) -> int:
        tokenizer = self.study.tokenizer
        usual = {"byte": 257, "character": 100, "word": self._corpus.get("words", 30000)}
        return tokenizer.vocabulary or int(usual.get(tokenizer.kind, 2048))

    @property
    def tokens_per_word(self) -> float:
        if self.released:
            return RELEASED_TOKENS_PER_WORD
        if self.study.tokenizer.kind in ("byte", "character"):
            return BYTES_PER_WORD
        if self.study.tokenizer.kind == "word":
            return 1
        return max(1.15, 2 * (1024 / self.vocabulary) ** 0.2)

    @property
    def corpus_megabytes(self) -> float:
        return self._corpus["megabytes"]

    @property
    def held_out_tokens(self) -> float:
        """The tokens that are scored for a perplexity, in each of the validation and the test split."""
        corpus, share = self._corpus, self.study.corpus.held_out
        characters = 1e6 * corpus.get("held_out_megabytes", share * corpus["megabytes"])
        if per_document := self.study.perplexity.characters:
            documents = corpus.get("held_out", share * corpus.get("documents", 0))
            characters = min(characters, documents * per_document)
        return characters / BYTES_PER_WORD * self.tokens_per_word

    @property
    def _corpus(self) -> dict[str, float]:
        """A data set on the hub is not known until it is fetched, so it counts as the novels."""
        stated, known = self.study.corpus, known_sizes()["corpora"]
        if stated.dataset:
            return known["novels"]
        if stated.files:
            files = matching_files(stated.files, "corpus.files")
            return {"megabytes": sum(path.stat().st_size for path in files) / 1e6, "documents": max(200, len(files))}
        return known.get(stated.source, known["novels"])

    def task(self, name: str, task: Task) -> TaskSize:
        file = user_tasks(self.profile)[name].file if task.own else ""
        if file:
            words: float = WORDS_PER_EXAMPLE
            train = workspace_path(file).stat().st_size // (BYTES_PER_WORD * WORDS_PER_EXAMPLE)
            test = train // 4
        elif task.source:
            words = known_sizes()["words"].get(name, 30)
            train = sum(split.rows for split in task.train)
            test = sum(split.rows for split in task.test or task.dev) or train // 5
        else:
            probes = self.study.probes
            words = probes.words * PASSAGES_PER_EXAMPLE.get(task.probe, 1)
            train, test = probes.train, probes.test
        return TaskSize(train, test, words * self.tokens_per_word + 2)
