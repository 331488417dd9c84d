"""`lm-ablate train`: a run's jobs in this very process, which may be one rank of many. It only fills the store."""

from functools import partial
from pathlib import Path

from pipeline.common.errors import one_of, require
from pipeline.common.files import read_json
from pipeline.config.folders import plan_folder
from pipeline.config.graph import Graph
from pipeline.config.planner import make_plans
from pipeline.config.plans import EvaluatePlan, PretrainPlan
from pipeline.config.settings import Compute
from pipeline.evaluation.planned import evaluation_jobs, settled
from pipeline.reporting.freshness import replanned
from pipeline.training import ranks
from pipeline.training.devices import prepare_device
from pipeline.training.jobs import Context, Job, execute
from pipeline.training.planned import pretraining_jobs
from pipeline.training.progress import Progress
from pipeline.training.workers import keep_freed_memory


def _plans(run: str) -> tuple[PretrainPlan, EvaluatePlan, Compute]:
    profile, files = make_plans(Path("params.yaml"))
    graph, compute = Graph(files), files["compute"]
    one_of(run, {plan.run for plan in graph.plans.values() if plan.run and plan.enabled}, "The run", "an enabled one")
    planned = not replanned(graph, graph.upstream([f"evaluate@{run}"]))
    ready = planned and graph.plans[f"evaluate@{run}"].folders.tuned(run, "finetune").exists()
    require(ready, f"The data for {run}", f"is not up to date. `dvc repro tune-tasks@{run}` prepares it.")
    assert isinstance(compute, Compute)
    folder = plan_folder(profile)
    return (
        PretrainPlan.read(folder / f"{run}.pretrain.json"),
        EvaluatePlan.read(folder / f"{run}.evaluate.json"),
        compute,
    )


def _together(job: Job, context: Context) -> None:
    """The first rank holds the job's lock, and writes."""

    def as_the_first_says(to_do: bool = False) -> bool:
        return ranks.gathered(to_do)[0]

    if ranks.rank() == 0:
        execute(job, context, as_the_first_says)
    elif as_the_first_says():
        job.run(context)
    as_the_first_says()  # its folder is there


def train(run: str, seeds: list[int]) -> int:
    """All ranks pretrain each seed together. Then each takes whole evaluations, so no example is split or repeated.

    Returns this process's rank.
    """
    pretraining, evaluation, compute = _plans(run)
    for seed in seeds:
        require(seed in pretraining.seeds, f"The seed {seed}", f"is not one of this profile's: {pretraining.seeds}.")
    keep_freed_memory()
    slot, models = ranks.local_rank(), {}
    placed = [each for each in pretraining_jobs(pretraining) if each.seed in (seeds or pretraining.seeds)]
    with ranks.joined(prepare_device(Context(compute, slot), pretraining.threads)):
        rank, count = ranks.rank(), ranks.count()
        progress = Progress(f"Pretraining {run}", len(placed), len(placed)) if rank == 0 else None
        for each in placed:
            output = pretraining.folders / "models" / run / f"seed-{each.seed}"  # there with no store, after `dvc pull`
            if (output / "job.json").exists() and read_json(output / "job.json")["key"] == each.job.key:
                models[each.seed] = output
            else:
                require(not pretraining.released, run, f"is released. `dvc repro pretrain@{run}` fetches it.")
                context = Context(compute, slot, partial(progress.updated, each.job)) if progress else None
                _together(each.job, context or Context(compute, slot))
                models[each.seed] = each.job.folder
            if progress:
                progress.finished(each.job)
    evaluation = settled(evaluation, next(iter(models.values())))
    parts = evaluation_jobs(evaluation, models, evaluation.folders / "tasks")
    jobs = list({each.job.key: each.job for each in parts}.values())[rank::count]
    progress = Progress(f"Evaluating {run}" + f" on rank {rank}" * (count > 1), len(jobs), len(jobs))
    for job in jobs:
        try:
            execute(job, Context(compute, slot, partial(progress.updated, job)))
        except SystemExit as stop:
            stop.add_note(job.label)  # it has no checkpoint
            raise
        progress.finished(job)
    return rank
