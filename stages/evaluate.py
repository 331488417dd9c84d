"""Fine-tune and score every row, task and seed of a run that the store lacks."""

import shutil
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.common.files import fresh_folder, link_tree, read_json, write_json
from pipeline.common.hashing import digest, file_sha256, folder_digest
from pipeline.config.parts import finetune_of, parts_of, with_released
from pipeline.config.plans import HELD_OUT, PRETRAINING, EvaluatePlan, Part
from pipeline.config.registry import EXCHANGED
from pipeline.config.settings import Model
from pipeline.tracking.live import Placed
from pipeline.training.jobs import Job
from stages._run import launch, read_plan
from stages._work import work


def evaluation_jobs(plan: EvaluatePlan) -> list[Placed]:
    @cache
    def task_digest(task: str) -> str:
        return digest([file_sha256(path) for path in sorted((plan.folders / "tasks" / task).glob("*.parquet"))])

    placed = []
    for seed in plan.seeds:
        pretrained = model_folder(plan, seed)
        weights = [file_sha256(path) for path in sorted(pretrained.rglob("*.safetensors"))]
        identity = plan.model_dump(include={"model", "threads", "code"})  # and the seed, where a job draws on it
        identity |= {"weights": digest(weights), "tokenizer": folder_digest(pretrained / "tokenizer")}
        for part in parts_of(plan):
            job = (_task_job if part.task else _text_job)(
                plan, seed, part, identity | {"data": task_digest(part.task or HELD_OUT)}
            )
            placed.append(Placed(job, seed, part))
    return placed


def model_folder(plan: EvaluatePlan, seed: int) -> Path:
    return (plan.folders / "models" / plan.run / f"seed-{seed}").resolve()


def _text_job(plan: EvaluatePlan, seed: int, part: Part, identity: dict[str, Any]) -> Job:
    row, label = plan.rows[part.row], f"{part.row} seed {seed}, {part.kind}"
    arguments = {"model": plan.model, "scoring": row.scoring, "threads": plan.threads}
    arguments |= {"pretrained": model_folder(plan, seed)}
    identity = identity | {"scoring": row.scoring.model_dump()}
    if part.kind == "speed" and row.speed:
        identity |= {"seed": seed, "speed": row.speed.model_dump(exclude={"row"})}
        return Job(label, "pipeline.evaluation.speed:speed", arguments | {"config": row.speed}, identity)
    settings = {"lengths": row.contexts if part.kind == "context" else row.lengths, "exact": part.kind == "context"}
    arguments |= {"data": (plan.folders / "tasks" / HELD_OUT).resolve()}
    return Job(label, "pipeline.evaluation.perplexity:perplexity", arguments | settings, identity | settings)


def _task_job(plan: EvaluatePlan, seed: int, part: Part, identity: dict[str, Any]) -> Job:
    task, pretrained = plan.tasks[part.task], model_folder(plan, seed)
    data = (plan.folders / "tasks" / part.task).resolve()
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


def main(path: Path) -> None:
    plan = read_plan(path, EvaluatePlan)
    folder = plan.folders / "results" / plan.run
    if not isinstance(plan, EvaluatePlan):
        fresh_folder(folder)
        return
    if plan.released:
        read = read_json(model_folder(plan, plan.seeds[0]) / "pretraining.json")
        plan = with_released(plan, Model.model_validate(read["model"]), read["length"])
    placed = evaluation_jobs(plan)
    work(f"Evaluating {plan.run}", placed, path.parent, plan)

    # The results stand alone: reports and MLflow are made from them without the models or the tasks.
    fresh_folder(folder)
    for each in placed:
        link_tree(each.job.folder, folder / each.part.path(each.seed))
    for seed in plan.seeds:
        record = fresh_folder(folder / PRETRAINING.path(seed))
        for file in model_folder(plan, seed).glob("*.json"):
            shutil.copyfile(file, record / file.name)
    tasks = [*plan.tasks, *[HELD_OUT] * bool(plan.perplexities)]
    write_json(folder / "tasks.json", {t: read_json(plan.folders / "tasks" / t / "about.json") for t in tasks})
    write_json(folder / "plan.json", plan.model_dump())  # last: it marks the results as whole


if __name__ == "__main__":
    launch(main)
