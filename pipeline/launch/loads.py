"""How many tokens a plan's jobs put through a model, as near as is known before any data is read."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pipeline.config.columns import own_tasks
from pipeline.config.fingerprints import matching, own_path
from pipeline.config.params import parse
from pipeline.config.parts import finetune_of
from pipeline.config.plans import EvaluatePlan, Part, PretrainPlan
from pipeline.config.registry import ENCODERS, GPTS
from pipeline.config.settings import Finetune, Model, Pretrain, Profile
from pipeline.config.window import SPECIALS

WORD_BYTES = 6
PROBE_LENGTHS = {"adjacent": 2, "extraction": 1.5}  # in passages
CLOZE_READS = 6.75  # of a passage: one for each token of its three gaps
RELEASED_AS = Model(family="gpt2", layers=12, width=768, heads=12, inner=3072, context=1024)  # its own is not known yet


@cache
def sizes() -> dict[str, Any]:
    return parse(Path(__file__).with_name("sizes.yaml"))


class Work(NamedTuple):
    """What goes at one pace."""

    kind: Literal["pretrain", "finetune", "read"]
    model: str  # as JSON, so that equal work has one key
    vocabulary: int
    config: str  # of the first two kinds
    length: int

    @property
    def in_float32(self) -> bool:
        """On every device."""
        return self.kind == "read" or Model.model_validate_json(self.model).family == "lstm"


Loads = list[tuple[Work, float]]  # with its tokens


@dataclass(frozen=True)
class Loader:
    profile: Profile
    name: str  # of the study

    @property
    def pieces(self) -> int:
        study = self.profile.studies[self.name]
        words = {"ptb": 10000, "wikitext-2": 33278, "wikitext-103": 267735, "one-billion-word": 793471}
        usual = {"byte": 257, "character": 100, "word": words.get(study.corpus.source, 30000)}
        return study.tokenizer.vocabulary or usual.get(study.tokenizer.kind, 2048)

    @property
    def tokens_a_word(self) -> float:
        kind = self.profile.studies[self.name].tokenizer.kind
        by_pieces = max(1.15, 2 * (1024 / self.pieces) ** 0.2)
        return {"byte": WORD_BYTES, "character": WORD_BYTES, "word": 1}.get(kind, by_pieces)

    @property
    def corpus(self) -> dict[str, float]:
        """A data set on the hub is not known until it is fetched, and counts as the novels."""
        stated = self.profile.studies[self.name].corpus
        found = sizes()["corpora"].get("novels" if stated.dataset else stated.source, sizes()["corpora"]["novels"])
        if stated.files and not stated.dataset:
            files = matching(stated.files, "corpus.files")
            found = {"megabytes": sum(path.stat().st_size for path in files) / 1e6, "documents": max(200, len(files))}
        shares = {"held_out": found.get("documents", 0), "held_out_megabytes": found["megabytes"]}
        return {name: stated.held_out * size for name, size in shares.items()} | found

    def _work(self, kind: Any, model: Model, length: int, config: Pretrain | Finetune | None = None) -> Work:
        """Only the settings that bear on the pace are kept."""
        kept = {"batch", "accumulate", "objective", "loss", "k", "reuse", "bidirectional", "lm_weight", "summary"}
        vocabulary = 50257 if model is RELEASED_AS else self.pieces + SPECIALS * (model.family in ENCODERS)
        return Work(
            kind, model.model_dump_json(), vocabulary, config.model_dump_json(include=kept) if config else "", length
        )

    def pretraining(self, plan: PretrainPlan) -> Loads:
        """Of one seed. Validation costs a third of a step."""
        config = plan.pretrain
        steps = config.steps + (config.snapshots + 1) * config.valid_batches / 3
        work = self._work("pretrain", plan.model, config.length, config)
        return [] if plan.released else [(work, steps * config.batch * config.length)]

    def _task(self, plan: EvaluatePlan, name: str) -> tuple[float, float, float]:
        """Its examples to train on and to score, and the tokens of one."""
        task, probes = plan.tasks[name], self.profile.studies[self.name].probes
        train, test, words = probes.train, probes.test, probes.words * PROBE_LENGTHS.get(task.probe, 1)
        if task.own and (file := own_tasks(self.profile)[name].file):
            count = own_path(file).stat().st_size // (WORD_BYTES * (words := 25))
            train, test = count, count // 4
        elif task.source:
            train, test = (sum(part.rows for part in parts) for parts in (task.train, task.test or task.dev))
            test, words = test or train // 5, sizes()["words"].get(name, 30)
        return train, test, words * (1.3 if plan.released else self.tokens_a_word) + 2

    def evaluation(self, plan: EvaluatePlan, part: Part, snapshots: int) -> Loads:
        """Of one seed."""
        model = RELEASED_AS if plan.released else plan.model
        window = model.context if plan.released else plan.trained_length
        if part.kind in ("perplexity", "context"):
            return self._perplexity(plan, part, model, window)
        if part.kind in ("speed", "attention"):
            return []
        (train, test, tokens), task = self._task(plan, part.task), plan.tasks[part.task]
        choices = {"choice": 4 if part.task == "race" else 2, "similarity": 1 + (model.family not in ENCODERS)}
        copies = 1.2 if task.kind == "choice" and model.family in GPTS else choices.get(task.kind, 1)
        reading = self._work("read", model, window)
        if part.kind == "zero-shot":
            return [(reading, (snapshots + 1) * min(test, plan.zero_shot.examples or test) * 2 * min(tokens, window))]
        if task.prompted or task.kind == "cloze":
            count = min(test, plan.prompting.first.get(part.task, test))
            count *= CLOZE_READS if task.kind == "cloze" else 1
            return [(reading, count * (tokens if task.kind == "text" else min(tokens, window)))]
        config = finetune_of(plan, part)
        length = round(min(tokens, config.length))
        train = min(train, config.examples or train)
        if task.kind == "extraction":  # a window advances by a quarter of the length
            windows = 1 + 4 * max(0, tokens / config.length - 1)
            train, test = min(train * windows, config.windows or train * windows), test * windows
        examples = config.epochs * train + test / 3
        return [(self._work("finetune", model, length, config), examples * copies * length)]

    def _perplexity(self, plan: EvaluatePlan, part: Part, model: Model, window: int) -> Loads:
        row, corpus, most = plan.rows[part.row], self.corpus, self.profile.studies[self.name].perplexity.characters
        size = min(1e6 * corpus["held_out_megabytes"], corpus["held_out"] * (most or 1e12))
        tokens = size / WORD_BYTES * self.tokens_a_word
        spared = 1 if model.family != "txl" else (model.layers - 0.8) / model.layers  # a window's last layer
        if part.kind == "context":
            passes = spared * sum(row.contexts)
        elif model.memory and model.family != "lstm":
            passes = 2 * 1.5 * len(row.lengths)  # both splits, with their unscored openings
        else:
            passes = 2 * spared * sum(n / min(row.scoring.stride, n // 2) for n in row.lengths)
        return [(self._work("read", model, window), tokens * passes)]
