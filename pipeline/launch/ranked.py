"""`lm-ablate train`: do a run's jobs in this very process, which may be one rank of many. It only fills the store."""

from dataclasses import replace
from functools import partial

from pipeline.common.allocator import keep_freed_memory
from pipeline.common.errors import one_of, require
from pipeline.config.plans import EvaluatePlan, PretrainPlan
from pipeline.config.settings import ComputeConfig
from pipeline.config.tuning_results import Searches
from pipeline.jobs.outcomes import divergence
from pipeline.jobs.pool import note_lost_work
from pipeline.jobs.progress import Progress
from pipeline.jobs.store import Job, JobContext, execute
from pipeline.launch.run_jobs import PretrainedRun, stored_models, tune_and_list_jobs
from pipeline.planning.graph import plan_file
from pipeline.planning.planner import make_plans
from pipeline.planning.staleness import stages_with_changed_plans
from pipeline.training import ranks
from pipeline.training.devices import prepare_device
from pipeline.training.jobs_of_plan import pretraining_jobs
from pipeline.tuning.stored import finetuning_tuning, pretraining_tuning


def train(run: str, seeds: list[int]) -> int:
    """Pretrain and evaluate these seeds, by default all, and return this process's rank.

    All ranks pretrain each seed together. Then each takes whole evaluations, so no example is split or repeated.
    """
    pretraining, evaluation, compute = _read_plans(run)
    for seed in seeds:
        require(seed in pretraining.seeds, f"The seed {seed}", f"is not one of this profile's: {pretraining.seeds}.")
    scales = list(zip(pretraining.at_every_scale(), evaluation.at_every_scale(), strict=True))
    tunings = [pretraining_tuning(plan, None) for plan, _ in scales]
    for (_, plan), tuning in zip(scales, tunings, strict=True):
        finetuning_tuning(plan, tuning, None)  # so that a missing tuning is reported before hours of pretraining
    keep_freed_memory()
    context = JobContext(compute, ranks.local_rank())
    with ranks.process_group(prepare_device(context, pretraining.threads)):
        rank, world_size = ranks.rank(), ranks.world_size()
        runs = [
            _pretrain_together(plan.model_copy(update={"seeds": seeds or plan.seeds}), tuning, context)
            for (plan, _), tuning in zip(scales, tunings, strict=True)
        ]

    evaluations = []
    for (_, plan), pretrained in zip(scales, runs, strict=True):
        if not all(map(divergence, pretrained.models.values())):  # if all did, the stage will report that
            evaluations += tune_and_list_jobs(plan, pretrained, None).outputs
    jobs = list({output.job.key: output.job for output in evaluations}.values())[rank::world_size]
    title = f"Evaluating {run} on rank {rank}" if world_size > 1 else f"Evaluating {run}"
    progress = Progress(title, len(jobs), len(jobs))
    for job in jobs:
        try:
            execute(job, replace(context, send=partial(progress.updated, job)))
        except SystemExit as stop:
            note_lost_work(stop, [job])
            raise
        progress.finished(job)
    return rank


def _pretrain_together(plan: PretrainPlan, tuning: Searches, context: JobContext) -> PretrainedRun:
    tuned = plan.with_settings(tuning.chosen)
    outputs = pretraining_jobs(tuned)
    models = ranks.all_gather_object(stored_models(plan, tuning))[0]
    missing = [output for output in outputs if output.seed not in models]
    require(not (missing and plan.released), plan.run, f"is released. `dvc repro pretrain@{plan.run}` fetches it.")
    title = f"Pretraining {plan.run}{plan.at_scale}"
    progress = Progress(title, len(outputs), len(missing)) if ranks.rank() == 0 else None
    for output in missing:
        reporting = replace(context, send=partial(progress.updated, output.job)) if progress else context
        _execute_together(output.job, reporting)
        models[output.seed] = output.job.folder
        if progress:
            progress.finished(output.job)
    return PretrainedRun(tuned, dict(sorted(models.items())), tuning)


def _read_plans(run: str) -> tuple[PretrainPlan, EvaluatePlan, ComputeConfig]:
    planned = make_plans()
    graph = planned.graph
    one_of(run, {plan.run for plan in graph.plans.values() if plan.run and plan.enabled}, "The run", "an enabled one")
    plan = graph.plans[f"evaluate@{run}"]
    has_data = all((plan.folders.work / name).exists() for name in ("tokens", "tasks"))
    require(
        has_data and not stages_with_changed_plans(graph, graph.upstream([f"evaluate@{run}"])),
        f"The data for {run}",
        f"is not up to date. `dvc repro tokenize@{plan.study} tasks@{plan.study}` prepares it.",
    )
    pretraining = PretrainPlan.read(plan_file(planned.name, f"pretrain@{run}"))
    return pretraining, EvaluatePlan.read(plan_file(planned.name, f"evaluate@{run}")), planned.profile.compute


def _execute_together(job: Job, context: JobContext) -> None:
    """The first rank holds the job's lock, decides whether there is work to do, and writes the result."""

    def from_first_rank(to_do: bool = False) -> bool:
        return ranks.all_gather_object(to_do)[0]

    if ranks.rank() == 0:
        execute(job, context, from_first_rank)
    elif from_first_rank():
        job.run(context)
    from_first_rank()  # a barrier: after it, the job's folder is there
