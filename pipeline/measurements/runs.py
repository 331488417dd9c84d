"""Find the measurements of a run, and unpack them into the form that an `evaluate` stage leaves."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.common.files import write_json
from pipeline.config.plans import HELD_OUT, PRETRAINING, EvaluatePlan, EvalUnit, PretrainPlan
from pipeline.config.pretrained import Pretrained
from pipeline.config.tuning_results import Searches, tuning_file
from pipeline.evaluation.base import JobRequest, evaluator, units_of
from pipeline.evaluation.jobs_of_plan import shards_of, with_inputs
from pipeline.evaluation.shards import join_shards
from pipeline.jobs.outcomes import DIVERGED
from pipeline.measurements.files import MeasurementFile
from pipeline.measurements.finder import Finder
from pipeline.measurements.keys import Identity
from pipeline.measurements.recorder import SEARCHES


@dataclass
class MeasuredRun:
    """What has been measured of one run. Its plans have the winners of tuning, as far as those are known."""

    pretraining: PretrainPlan
    evaluation: EvaluatePlan
    tunings: dict[str, Searches] = field(default_factory=dict)  # by "pretrain" and "finetune"
    models: dict[int, MeasurementFile] = field(default_factory=dict)  # by seed
    # By unit and seed, the measurement of each shard. A unit that lacks a shard is not here.
    evaluations: dict[tuple[EvalUnit, int], list[MeasurementFile]] = field(default_factory=dict)

    @property
    def files(self) -> list[MeasurementFile]:
        return [*self.models.values(), *(file for shards in self.evaluations.values() for file in shards)]

    def missing(self) -> list[tuple[EvalUnit, int]]:
        """Return each unit and seed that has no measurement. A seed whose pretraining diverged needs none."""
        seeds = [
            seed for seed in self.evaluation.seeds if not (seed in self.models and self.models[seed].has(DIVERGED))
        ]
        planned = [(unit, seed) for seed in seeds for unit in units_of(self.evaluation)]
        return [
            (unit, seed) for unit, seed in planned if seed not in self.models or (unit, seed) not in self.evaluations
        ]


def find_searches(finder: Finder, identity: Identity) -> Searches | None:
    file = finder.find(identity)
    return Searches.model_validate_json(file.read(SEARCHES)) if file else None


def find_run(finder: Finder, pretraining: PretrainPlan, evaluation: EvaluatePlan) -> MeasuredRun:
    """Each step needs the one before: the tuning, the models, and the evaluations."""
    run, data = MeasuredRun(pretraining, evaluation), finder.data
    if pretraining.tuning:
        if not (tuning := find_searches(finder, data.pretraining_tuning(pretraining))):
            return run
        run.tunings["pretrain"] = tuning
        run.pretraining = pretraining.with_settings(tuning.chosen)
    if evaluation.tuning:
        identity = data.finetuning_tuning(evaluation, run.tunings.get("pretrain", Searches()))
        if not (tuning := find_searches(finder, identity)):
            return run
        run.tunings["finetune"] = tuning
        run.evaluation = evaluation.with_tuned(tuning.chosen)
    identities = {seed: data.pretraining(run.pretraining, seed) for seed in pretraining.seeds}
    run.models = {seed: file for seed, identity in identities.items() if (file := finder.find(identity))}
    records = {seed: _pretrained(file) for seed, file in run.models.items() if not file.has(DIVERGED)}
    if not records:
        return run
    summaries = {name: finder.summary_of_user_task(name) for name, task in evaluation.tasks.items() if task.own}
    known = {name: summary for name, summary in summaries.items() if summary}
    run.evaluation = with_inputs(run.evaluation, known, next(iter(records.values())))
    for seed, record in records.items():
        for unit in units_of(run.evaluation):
            request = JobRequest(run.evaluation, unit, seed, record, Path())
            spec = evaluator(unit.evaluator).job_spec(request)
            shards = [data.evaluation(identities[seed], request, spec, shard) for shard in shards_of(spec)]
            files = [file for file in map(finder.find, shards) if file]
            if len(files) == len(shards):
                run.evaluations[unit, seed] = files
    return run


def _pretrained(file: MeasurementFile) -> Pretrained:
    return Pretrained.from_records(json.loads(file.read("pretraining.json")), json.loads(file.read("job.json")))


def unpack_run(run: MeasuredRun, folder: Path) -> bool:
    """Write a run's results. Returns False, and writes nothing, if none of its evaluations has been measured."""
    if not run.evaluations:
        return False
    for seed, file in run.models.items():
        file.unpack(folder / PRETRAINING.path(seed))
    summaries = {}
    for (unit, seed), files in run.evaluations.items():
        with TemporaryDirectory() as scratch:
            shards = [file.unpack(Path(scratch, str(number))) for number, file in enumerate(files)]
            join_shards(shards, folder / unit.path(seed))
        if files[0].header.task_summary:
            summaries[unit.task or HELD_OUT] = files[0].header.task_summary
    for group, tuning in run.tunings.items():
        write_json(tuning_file(folder, group), tuning.model_dump())
    in_order = [name for name in (*run.evaluation.tasks, HELD_OUT) if name in summaries]
    write_json(folder / "tasks.json", {name: summaries[name] for name in in_order})
    write_json(folder / "plan.json", run.evaluation.model_dump())
    return True


def sources_of(finder: Finder, runs: list[MeasuredRun]) -> dict[str, Any]:
    """Return sources.json for these runs. The corpus comes first, even if no measurement rests on it."""
    used = {name: source for run in runs for file in run.files for name, source in file.header.sources.items()}
    names = [name for name in (finder.data.corpus_source, *finder.data.download.sources) if name in used]
    return {finder.data.corpus_source: {"differs": False}} | {name: used[name] for name in names}
