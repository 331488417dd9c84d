"""The jobs that a part of a study still needs, going by its measurements."""

from pipeline.config.plans import ReportPlan, SweepPlan
from pipeline.config.sizes import DataSizes
from pipeline.launch.missing import Work, finder_for
from pipeline.launch.rebuild import measured_points, measured_runs
from pipeline.launch.workload import (
    Workload,
    evaluation_work,
    finetuning_trials,
    pretraining_trials,
    pretraining_work,
    shape_of,
    sizes_of,
    workloads_of,
)
from pipeline.measurements.runs import MeasuredRun
from pipeline.measurements.selection import Selection
from pipeline.planning.planner import Planned


def selected_workloads(planned: Planned, stages: list[str], selection: Selection) -> dict[str, list[Workload]]:
    """Return the jobs that `lm-ablate run` would do for a selection, by the stage that they belong to."""
    graph = planned.graph
    workloads: dict[str, list[Workload]] = {}
    for stage in stages:
        plan = graph.plans[stage]
        if isinstance(plan, SweepPlan) and not selection.is_partial:
            measured = measured_points(graph.stored(stage), graph, finder_for(graph, plan, selection))
            if not measured or any(run.missing() for run in measured[1].values()):
                workloads[stage] = workloads_of(planned, stage)
        elif isinstance(plan, ReportPlan):
            for run in measured_runs(graph, finder_for(graph, plan, selection), plan.runs).values():
                sizes = sizes_of(planned, run.pretraining)
                if run.evaluation.released and not run.models:  # its layers are points of the curve of transfer
                    run.evaluation = run.evaluation.model_copy(update={"model": shape_of(run.pretraining, sizes).model})
                if work := selection.work_of(run, plan):
                    of_stage = workloads.setdefault(f"evaluate@{run.evaluation.run}", [])
                    of_stage += _of_measured_run(run, work, sizes)
    return workloads


def _of_measured_run(run: MeasuredRun, work: Work, sizes: DataSizes) -> list[Workload]:
    pretraining = run.pretraining.model_copy(update={"seeds": sorted({seed for _, seed in work})})
    places = {unit.path(seed) for unit, seed in work}
    workloads = pretraining_work(pretraining, sizes) + evaluation_work(pretraining, run.evaluation, sizes, places)
    if "pretrain" not in run.tunings:
        workloads += pretraining_trials(pretraining, sizes)
    if "finetune" not in run.tunings:
        workloads += finetuning_trials(run.evaluation, sizes)
    return list({work.key: work for work in workloads}.values())
