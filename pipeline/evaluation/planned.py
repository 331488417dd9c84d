"""The jobs that an evaluation plan asks for, and the folder of their results."""

import shutil
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.common.files import fresh_folder, link_tree, read_json, write_json
from pipeline.common.hashing import digest, file_sha256, folder_digest
from pipeline.config.catalogue.entries import Task
from pipeline.config.parts import finetune_of, parts_of, with_released
from pipeline.config.plans import HELD_OUT, PRETRAINING, Changes, EvaluatePlan, Part
from pipeline.config.registry import EXCHANGED
from pipeline.config.settings import Model
from pipeline.training.jobs import Job, Placed


def evaluation_jobs(plan: EvaluatePlan, models: dict[int, Path], tasks: Path) -> list[Placed]:
    """`models` holds each seed's folder, and `tasks` a folder for each task."""

    @cache
    def task_digest(task: str) -> str:
        return digest([file_sha256(path) for path in sorted((tasks / task).glob("*.parquet"))])

    placed = []
    for seed, pretrained in models.items():
        weights = [file_sha256(path) for path in sorted(pretrained.rglob("*.safetensors"))]
        identity = plan.model_dump(include={"model", "threads", "code"})  # and the seed, where a job draws on it
        identity |= {"weights": digest(weights), "tokenizer": folder_digest(pretrained / "tokenizer")}
        for part in parts_of(plan):
            data, make = (tasks / (part.task or HELD_OUT)).resolve(), _task_job if part.task else _text_job
            job = make(plan, seed, part, identity | {"data": task_digest(data.name)}, pretrained.resolve(), data)
            placed.append(Placed(job, seed, part))
    return placed


def _text_job(plan: EvaluatePlan, seed: int, part: Part, identity: dict[str, Any], pretrained: Path, data: Path) -> Job:
    row, label = plan.rows[part.row], f"{part.row} seed {seed}, {part.kind}"
    arguments = {"model": plan.model, "scoring": row.scoring, "threads": plan.threads, "pretrained": pretrained}
    identity = identity | {"scoring": row.scoring.model_dump()}
    if part.kind == "speed" and row.speed:
        identity |= {"seed": seed, "speed": row.speed.model_dump(exclude={"row"})}
        return Job(label, "pipeline.evaluation.speed:speed", arguments | {"config": row.speed}, identity)
    settings = {"lengths": row.contexts if part.kind == "context" else row.lengths, "exact": part.kind == "context"}
    arguments |= {"data": data}
    return Job(label, "pipeline.evaluation.perplexity:perplexity", arguments | settings, identity | settings)


def _task_job(plan: EvaluatePlan, seed: int, part: Part, identity: dict[str, Any], pretrained: Path, data: Path) -> Job:
    task = plan.tasks[part.task]
    arguments = {"model": plan.model, "threads": plan.threads, "pretrained": pretrained, "data": data}
    names = set() if task.prompted else {"columns"}  # what is fine-tuned does not follow from them
    identity = identity | {"task": task.model_dump(exclude={"source", "train", "dev", "test"} | names)}
    released = {"length": plan.trained_length, "objective": EXCHANGED.get(plan.model.family)}
    pretraining = read_json(pretrained / "job.json")["identity"].get("pretrain", released)

    def job(label: str, target: str, settings: dict[str, Any], **more: Any) -> Job:
        return Job(label, target, arguments | settings | more, identity | settings)

    settings: dict[str, Any]
    if part.kind == "zero-shot":
        settings = {"examples": plan.zero_shot.examples, "length": pretraining["length"]}
        label = f"{plan.run} seed {seed}, zero-shot {part.task}"
        return job(label, "pipeline.evaluation.zero_shot:zero_shot", settings, task=task)
    config, label = finetune_of(plan, part), f"{part.row} seed {seed}, "
    if part.kind == "attention":
        return job(label + part.kind, "pipeline.evaluation.attention_maps:attention_maps", {"length": config.length})
    label += part.task + ("" if part.kind == "rows" else f", transfer {part.transfer}")
    if task.prompted:
        settings = {"first": plan.prompting.first.get(part.task), "length": plan.trained_length}
        settings |= {"stride": plan.prompting.stride if task.kind == "text" else 1}
        return job(label, "pipeline.evaluation.prompted:prompted", settings, task=task)
    if task.kind != "cloze" or config.transfer != "all":
        identity |= {"seed": seed}
    if task.kind == "cloze":
        settings = {"objective": pretraining["objective"], "transfer": config.transfer, "length": config.length}
        return job(label, "pipeline.evaluation.cloze:cloze", settings, seed=seed)
    return Job(
        label,
        "pipeline.evaluation.extraction:extraction"
        if task.kind == "extraction"
        else "pipeline.evaluation.finetune:finetune",
        arguments | {"config": config, "task": task, "seed": seed},
        identity | {"finetune": config.model_dump()},
    )


def settled(plan: EvaluatePlan, model: Path) -> EvaluatePlan:
    """With what earlier stages have found: the user's tasks, a released model's shape, the winners of `tune-tasks`."""
    own = {name: read_json(plan.folders / "tasks" / name / "about.json") for name, t in plan.tasks.items() if t.own}
    tasks = plan.tasks | {name: Task.model_validate(about["task"]) for name, about in own.items()}
    plan = plan.model_copy(update={"tasks": tasks})
    if plan.released:
        read = read_json(model / "pretraining.json")
        plan = with_released(plan, Model.model_validate(read["model"]), read["length"])
    if "finetune" not in plan.tuned:
        return plan
    chosen: dict[str, dict[str, Changes]] = read_json(plan.folders.tuned(plan.run, "finetune"))["chosen"]
    rows = {name: row.model_copy(update={"chosen": chosen.get(name, {})}) for name, row in plan.rows.items()}
    return plan.model_copy(update={"rows": rows})


def write_results(plan: EvaluatePlan, models: dict[int, Path], placed: list[Placed], folder: Path) -> None:
    """They stand alone: reports and MLflow are made from them without the models or the tasks."""
    fresh_folder(folder)
    for each in placed:
        link_tree(each.job.folder, folder / each.part.path(each.seed))
    for seed, model in models.items():
        record = fresh_folder(folder / PRETRAINING.path(seed))
        for file in model.glob("*.json"):
            shutil.copyfile(file, record / file.name)
    for group in plan.tuned:
        shutil.copyfile(tuned := plan.folders.tuned(plan.run, group), folder / f"tuning-{group}.json")
        for file in tuned.parent.glob("timings.json"):
            shutil.copyfile(file, fresh_folder(folder / f"trials-{group}") / file.name)
    tasks = [*plan.tasks, *[HELD_OUT] * bool(plan.perplexities)]
    write_json(folder / "tasks.json", {t: read_json(plan.folders / "tasks" / t / "about.json") for t in tasks})
    write_json(folder / "plan.json", plan.model_dump())  # last: it marks the results as whole
