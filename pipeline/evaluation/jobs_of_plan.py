"""The jobs that an evaluation plan asks for, and the folder of their results."""

import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

from pipeline.common.files import fresh_folder, read_json, write_json
from pipeline.common.hashing import digest, folder_digest
from pipeline.config.catalogue.entries import Task
from pipeline.config.plans import HELD_OUT, PRETRAINING, EvaluatePlan, EvalUnit
from pipeline.config.pretrained import Pretrained
from pipeline.config.validation import check_finetuning_fits
from pipeline.evaluation.base import JobRequest, JobSpec, evaluator, units_of
from pipeline.evaluation.shards import join_shards
from pipeline.jobs.outcomes import cached_sha256, divergence
from pipeline.jobs.store import WHOLE, Job, JobOutput, Shard, non_default_settings, with_precision

Models = dict[int, Path]  # each seed's folder


def evaluation_jobs(plan: EvaluatePlan, models: Models, tasks: Path) -> list[JobOutput]:
    """Return a job for each unit and each seed that did not diverge. `tasks` holds a folder for each task."""
    outputs = []
    for seed, folder in models.items():
        if divergence(folder):
            continue
        arguments = {"model": plan.model, "threads": plan.threads, "pretrained": folder.resolve()}
        identity = {
            "model": non_default_settings(plan.model),
            "threads": plan.threads,
            "weights": weights_digest(folder),
            "tokenizer": folder_digest(folder / "tokenizer"),
        }
        if plan.fingerprint:
            identity["plugin files"] = plan.fingerprint
        pretrained = Pretrained.read(folder)
        for unit in units_of(plan):
            data = (tasks / (unit.task or HELD_OUT)).resolve()
            spec = evaluator(unit.evaluator).job_spec(JobRequest(plan, unit, seed, pretrained, data))
            job = Job(
                label=evaluation_label(plan, unit, seed),
                target=evaluator(unit.evaluator).job,
                arguments=arguments | spec.arguments,
                identity=identity | spec.identity | {"data": data_digest(data), "code": plan.job_code[unit.evaluator]},
                place=plan.place,
            )
            if spec.trains:
                job = with_precision(job, plan.precision)
            outputs += [JobOutput(_shard_of(job, shard), seed, unit, shard) for shard in shards_of(spec)]
    return outputs


def shards_of(spec: JobSpec) -> list[Shard]:
    return [(number, spec.shards) for number in range(1, spec.shards + 1)]


def _shard_of(job: Job, shard: Shard) -> Job:
    if shard == WHOLE:
        return job
    label = f"{job.label}, shard {shard[0]} of {shard[1]}"
    return Job(label, job.target, job.arguments | {"shard": shard}, job.identity | {"shard": list(shard)}, job.place)


def data_digest(task: Path) -> str:
    return digest([cached_sha256(path) for path in sorted(task.glob("*.parquet"))])


def weights_digest(model: Path) -> str:
    return digest([cached_sha256(path) for path in sorted(model.rglob("*.safetensors"))])


def evaluation_label(plan: EvaluatePlan, unit: EvalUnit, seed: int) -> str:
    what = unit.task if unit.kind in ("rows", "layers") else f"{unit.kind} {unit.task}".strip()
    label = f"{unit.row or plan.run} seed {seed}{plan.at_scale}, {what}"
    return label if unit.transfer is None else f"{label}, transfer {unit.transfer}"


def with_inputs_read(plan: EvaluatePlan, models: Models) -> EvaluatePlan:
    """Return the plan with what only earlier stages could find out: the user's tasks, and a released model's shape."""
    folder = plan.folders.work / "tasks"
    summaries = {name: read_json(folder / name / "about.json") for name, task in plan.tasks.items() if task.own}
    model = next(folder for folder in models.values() if not divergence(folder))
    return with_inputs(plan, summaries, Pretrained.read(model))


def with_inputs(plan: EvaluatePlan, summaries: dict[str, dict[str, Any]], pretrained: Pretrained) -> EvaluatePlan:
    """`summaries` holds the about.json of the user's tasks."""
    tasks = dict(plan.tasks)
    for name, summary in summaries.items():
        task = Task.model_validate(summary["task"])
        options = plan.tasks[name].columns[plan.tasks[name].main_column].options  # the file is read without them
        columns = {label: column.model_copy(update={"options": options}) for label, column in task.columns.items()}
        tasks[name] = task.model_copy(update={"columns": columns})
    plan = plan.model_copy(update={"tasks": tasks})
    return _with_released(plan, pretrained) if plan.released else plan


def _with_released(plan: EvaluatePlan, released: Pretrained) -> EvaluatePlan:
    rows = {}
    for name, row in plan.rows.items():
        if any(not plan.tasks[task].prompted for task in row.tasks):
            check_finetuning_fits(row.finetune, released.length, released.model, f"The row {name}, of {plan.released}:")
        rows[name] = row.model_copy(update={"lengths": [released.length] if row.lengths else []})
    return plan.model_copy(update={"model": released.model, "trained_length": released.length, "rows": rows})


def write_results(plan: EvaluatePlan, models: Models, outputs: list[JobOutput], folder: Path) -> None:
    """Link the jobs into `folder`. Reports and MLflow are made from it alone, without the models or the tasks."""
    folder.mkdir(parents=True, exist_ok=True)
    shards = defaultdict(list)
    for output in outputs:
        shards[output.unit.path(output.seed)].append(output.job.folder)
    for path, job_folders in shards.items():
        join_shards(job_folders, folder / path)
    for seed, model in models.items():
        record = fresh_folder(folder / PRETRAINING.path(seed))
        for file in model.glob("*.json"):
            shutil.copyfile(file, record / file.name)
    tasks = [*plan.tasks, HELD_OUT] if plan.perplexities or plan.columns or plan.slices else plan.tasks
    write_json(
        folder / "tasks.json", {task: read_json(plan.folders.work / "tasks" / task / "about.json") for task in tasks}
    )
    write_json(folder / "plan.json", plan.model_dump())  # last, because it marks the results as whole
