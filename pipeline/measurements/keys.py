"""Say what a measurement is of: its settings and seed, its code, and the data sets that it rests on.

All of that follows from the plans. None of it needs weights or prepared data, which a fresh clone lacks. Names of runs
and rows, and the number of threads, are no part of it.
"""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel

from pipeline.common.hashing import digest
from pipeline.config.plans import (
    HELD_OUT,
    OWN,
    DownloadPlan,
    EvaluatePlan,
    PretrainPlan,
    SweepPlan,
    TasksPlan,
    TokenizePlan,
    TokenizerPlan,
)
from pipeline.config.tuning_results import Searches
from pipeline.evaluation.base import JobRequest, JobSpec
from pipeline.jobs.store import Shard, non_default_settings
from pipeline.planning.graph import Graph, plan_file


@dataclass(frozen=True)
class Identity:
    key: str
    code: str
    sources: tuple[str, ...] = ()  # names in sources.json
    precision: str = "auto"  # of training, as the settings state it
    model_code: str = ""  # the code of the model that it is measured on, if there is one


def _stated(settings: BaseModel) -> dict[str, Any]:
    return settings.model_dump(exclude_defaults=True)


@dataclass(frozen=True)
class StudyData:
    """The plans of a study's four data stages, which give the identities of all that is measured on that data."""

    download: DownloadPlan
    tokenizer: TokenizerPlan
    tokenize: TokenizePlan
    tasks: TasksPlan

    @classmethod
    def from_plan_files(cls, profile: str, study: str) -> Self:
        return cls(
            DownloadPlan.read(plan_file(profile, f"download@{study}")),
            TokenizerPlan.read(plan_file(profile, f"tokenizer@{study}")),
            TokenizePlan.read(plan_file(profile, f"tokenize@{study}")),
            TasksPlan.read(plan_file(profile, f"tasks@{study}")),
        )

    @classmethod
    def from_graph(cls, graph: Graph, study: str) -> Self:
        return cls(*(graph.stored(f"{kind}@{study}") for kind in ("download", "tokenizer", "tokenize", "tasks")))

    @property
    def corpus_source(self) -> str:
        corpus = self.download.corpus
        return OWN if corpus.files or corpus.dataset else corpus.source

    def _corpus(self) -> Identity:
        key = digest(_stated(self.download.corpus), self.download.reader, self.download.corpus_fingerprint)
        return Identity(key, self.download.code, (self.corpus_source,))

    def task(self, name: str) -> Identity:
        """Return the identity of a task's examples, or with HELD_OUT that of the text for perplexity."""
        plan = self.tasks
        if name in plan.tasks and plan.tasks[name].source:
            files = plan.tasks[name].model_dump(exclude_defaults=True, exclude={"columns"})
            return Identity(digest(files, plan.pilot), plan.code, (plan.tasks[name].source,))
        if name in plan.own and name not in plan.plugins:
            return Identity(digest(name, _stated(plan.own[name]), plan.own_fingerprints[name], plan.pilot), plan.code)
        # The rest is made from the corpus.
        if name == HELD_OUT:
            settings: list[Any] = [plan.characters, plan.line_ends]
        elif name in plan.plugins:
            settings = [name, _stated(plan.own[name]), plan.own_fingerprints[name]]
        else:
            settings = [plan.tasks[name].probe, _stated(plan.probes)]
        corpus = self._corpus()
        return Identity(digest(corpus.key, settings, plan.pilot), digest(corpus.code, plan.code), corpus.sources)

    def pretraining(self, plan: PretrainPlan, seed: int) -> Identity:
        """If the run is tuned, the plan must have the winning settings. All seeds of a released model share one."""
        if plan.released:
            return Identity(digest(plan.released, plan.model.family, plan.fingerprint), plan.job_code)
        corpus = self._corpus()
        settings = [non_default_settings(group) for group in (self.tokenizer.tokenizer, plan.model, plan.pretrain)]
        key, sources = digest(corpus.key, settings, plan.fingerprint, seed), corpus.sources
        if own := self.tokenize.own_data.get(plan.own_data):
            key = digest(key, plan.own_data, own.corpus.corpus_fingerprint if own.corpus else "")
            if own.source:
                sources += (own.source,)
        code = digest(corpus.code, self.tokenizer.code, self.tokenize.code, plan.job_code)
        return Identity(key, code, sources, plan.precision)

    def evaluation(self, model: Identity, request: JobRequest, spec: JobSpec, shard: Shard) -> Identity:
        """A released model's revision counts too, since a name that is not pinned may come to mean other weights."""
        plan, unit, revision = request.plan, request.unit, request.pretrained.revision
        task = self.task(unit.task or HELD_OUT)
        return Identity(
            key=digest(model.key, revision, task.key, unit.evaluator, spec.identity, plan.fingerprint, shard),
            code=digest(model.code, task.code, plan.job_code[unit.evaluator]),
            sources=model.sources + task.sources,
            precision=plan.precision,
            model_code=model.code,
        )

    def pretraining_tuning(self, plan: PretrainPlan) -> Identity:
        assert plan.tuning
        model = self.pretraining(plan, seed=0)
        search = plan.tuning.model_dump(exclude={"code"})
        key, code = digest(model.key, search, plan.precision), digest(model.code, plan.tuning.code)
        return Identity(key, code, model.sources, model_code=model.code)

    def finetuning_tuning(self, plan: EvaluatePlan, of_pretraining: Searches) -> Identity:
        assert plan.tuning
        model = self.pretraining(plan.tuning.pretraining.with_settings(of_pretraining.chosen), seed=0)
        tasks = [self.task(name) for name in plan.tuning.tasks]
        search = plan.tuning.model_dump(exclude={"code", "pretraining"})
        rows = {name: non_default_settings(row.finetune) for name, row in plan.rows.items()}
        columns = [_stated(plan.tasks[name]).get("columns") for name in plan.tuning.tasks]
        return Identity(
            key=digest(
                model.key, [task.key for task in tasks], columns, search, rows, plan.fingerprint, plan.precision
            ),
            code=digest(model.code, [task.code for task in tasks], plan.job_code, plan.tuning.code),
            sources=model.sources + tuple(source for task in tasks for source in task.sources),
            model_code=model.code,
        )

    def sweep(self, plan: SweepPlan) -> Identity:
        """Return the identity of a sweep's list of trials. The jobs of its points have their own."""
        corpus = self._corpus()
        tasks = [self.task(name) for name in plan.settings["studies"][plan.study].get("tasks", [])]
        settings = {name: value for name, value in plan.settings.items() if name != "threads"}
        files = plan.fingerprint + self.tokenize.fingerprint
        return Identity(
            key=digest(corpus.key, [task.key for task in tasks], settings, _stated(plan.sweep), files),
            code=digest(corpus.code, self.tokenizer.code, self.tokenize.code, self.tasks.code, plan.code),
            sources=corpus.sources + tuple(source for task in tasks for source in task.sources),
        )
