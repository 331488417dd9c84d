"""Write a measurement for each job as it finishes."""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

from pipeline.common.files import read_json, write_text
from pipeline.config.folders import made_here_mark
from pipeline.config.plans import HELD_OUT, EvaluatePlan, Plan, PretrainPlan
from pipeline.config.pretrained import Pretrained
from pipeline.config.tuning_results import Searches
from pipeline.evaluation.base import JobRequest, evaluator
from pipeline.evaluation.jobs_of_plan import Models
from pipeline.jobs.outcomes import JobRecord, training_precision
from pipeline.jobs.store import Job, JobOutput, ProgressUpdate
from pipeline.measurements.files import Header, MeasurementFile, MeasurementFolder, reported_files
from pipeline.measurements.keys import Identity, StudyData
from pipeline.planning.graph import DATA_STAGES
from pipeline.planning.staleness import stale_in_lock_file

SEARCHES = "searches.json"


class WhenFinished:
    """An observer of a pool that calls some functions for each job that finishes, or has finished already."""

    def __init__(self, actions: list[tuple[Job, Callable[[], None]]]) -> None:
        self.actions = defaultdict(list)
        for job, action in actions:
            if job.done:
                action()
            else:
                self.actions[job.key].append(action)

    def updated(self, job: Job, update: ProgressUpdate) -> None:
        pass

    def finished(self, job: Job) -> None:
        for action in self.actions.pop(job.key, []):
            action()


class Recorder:
    """`prepared` is the folder that holds the study's sources.json and tasks/."""

    def __init__(self, folder: MeasurementFolder, data: StudyData, prepared: Path, enabled: bool = True) -> None:
        self.folder, self.data, self.prepared, self.enabled = folder, data, prepared, enabled

    @classmethod
    def of_stage(cls, plan: Plan, *also_needed: str) -> Self:
        """After `dvc repro -s`, a stage may run on stale inputs. Then nothing is recorded."""
        needed = [
            f"{kind}@{plan.study}" for kind in DATA_STAGES if kind != "tasks" or not isinstance(plan, PretrainPlan)
        ]
        return cls.of_plan(plan, is_current=not stale_in_lock_file(plan.profile, [*needed, *also_needed]))

    @classmethod
    def of_plan(cls, plan: Plan, is_current: bool) -> Self:
        """`is_current` says whether the study's prepared data is what its plans ask for."""
        data = StudyData.from_plan_files(plan.profile, plan.study)
        return cls(MeasurementFolder(plan.profile), data, plan.folders.work, enabled=is_current)

    def pretraining(self, plan: PretrainPlan, outputs: list[JobOutput]) -> WhenFinished:
        """If the run is tuned, the plan must have the winning settings."""
        return WhenFinished([(out.job, partial(self.keep_model, plan, out.seed, out.job.folder)) for out in outputs])

    def evaluation(
        self, pretraining: PretrainPlan, plan: EvaluatePlan, models: Models, outputs: list[JobOutput]
    ) -> WhenFinished:
        for seed, model in models.items():  # `dvc pull` may have brought the models, with no pretraining job run here
            if not self._files_of(self.data.pretraining(pretraining, seed)):
                self.keep_model(pretraining, seed, model)
        keep = partial(self._keep_evaluation, pretraining, plan, models)
        return WhenFinished([(output.job, partial(keep, output)) for output in outputs])

    def keep_model(self, plan: PretrainPlan, seed: int, model: Path) -> None:
        label = plan.run if plan.released else f"{plan.run} seed {seed}{plan.at_scale}"
        self._keep_job(self.data.pretraining(plan, seed), label, [model])

    def identity_of(self, pretraining: PretrainPlan, plan: EvaluatePlan, model: Path, output: JobOutput) -> Identity:
        request = JobRequest(plan, output.unit, output.seed, Pretrained.read(model), Path())
        spec = evaluator(output.unit.evaluator).job_spec(request)
        return self.data.evaluation(self.data.pretraining(pretraining, output.seed), request, spec, output.shard)

    def _keep_evaluation(
        self, pretraining: PretrainPlan, plan: EvaluatePlan, models: Models, output: JobOutput
    ) -> None:
        model, unit = models[output.seed], output.unit
        identity = self.identity_of(pretraining, plan, model, output)
        left_out = evaluator(unit.evaluator).files_not_reported
        self._keep_job(identity, output.job.label, [output.job.folder, model], unit.task or HELD_OUT, left_out)

    def _keep_job(
        self, identity: Identity, label: str, folders: list[Path], task: str = "", left_out: tuple[str, ...] = ()
    ) -> None:
        """`folders` holds the job's own folder, and then that of the model that it measured."""
        header = Header(
            label=label,
            key=identity.key,
            code=identity.code,
            job=JobRecord.read(folders[0]).key,
            ended=read_json(folders[0] / "timings.json")["ended"],
            precisions=sorted(set(map(training_precision, folders)) - {""}),
        )
        if task and (summary := self.prepared / "tasks" / task / "about.json").exists():
            header.task, header.task_key, header.task_summary = task, self.data.task(task).key, read_json(summary)
        earlier = self._files_of(identity)
        same = [file.path for file in earlier if (file.header.job, file.header.ended) == (header.job, header.ended)]
        self._add(identity, header, same, partial(reported_files, folders[0], left_out))

    def keep_searches(self, identity: Identity, label: str, searches: Searches) -> None:
        """Keep the trials of a tuning, with its winners, or those of a sweep."""
        content = searches.model_dump_json().encode()
        header = Header(label=label, key=identity.key, code=identity.code, ended=time.time())
        earlier = self._files_of(identity)
        same = [file.path for file in earlier if file.read(SEARCHES) == content]
        self._add(identity, header, same, lambda: {SEARCHES: content})

    def _files_of(self, identity: Identity) -> list[MeasurementFile]:
        return [file for file in self.folder.with_key(identity.key) if identity.code in file.codes]

    def _add(
        self, identity: Identity, header: Header, same: list[Path], contents: Callable[[], dict[str, bytes]]
    ) -> None:
        """`same` lists the files that hold this very result already."""
        if not self.enabled:
            return
        if not same:
            sources = read_json(self.prepared / "sources.json") if identity.sources else {}
            header.model_code = identity.model_code
            header.sources = {name: sources[name] for name in identity.sources}
            same = [self.folder.add(self.data.download.study, header, contents())]
        if not made_here_mark(same[0]).exists():
            write_text(made_here_mark(same[0]), "")
