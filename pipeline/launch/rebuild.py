"""`lm-ablate report`: make reports from the measurements alone. It needs no work/, no models and no data sets."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.common.files import fresh_folder, write_json
from pipeline.config.folders import atomic_folder, measurements_folder, unpacked_folder
from pipeline.config.plans import ReportPlan, SweepPlan
from pipeline.config.profiles import RELEASED_PROFILE
from pipeline.config.tuning_results import SearchRecord
from pipeline.evaluation.results import Results
from pipeline.launch.views import build_summary, refresh_all
from pipeline.measurements.files import MeasurementFolder
from pipeline.measurements.finder import Finder
from pipeline.measurements.keys import StudyData
from pipeline.measurements.runs import MeasuredRun, find_run, find_searches, sources_of, unpack_run
from pipeline.planning.graph import Graph
from pipeline.planning.planner import make_plans, summary_plan, write_plans
from pipeline.planning.staleness import BASIS
from pipeline.planning.sweeps import point_of
from pipeline.reporting.missing import missing_results
from pipeline.reporting.report import write_report
from pipeline.reporting.sweeps import write_sweep_report
from pipeline.tuning.points import complete_trials, finished_point, planned_point, trial_name


@dataclass
class Rebuilt:
    reports: list[str] = field(default_factory=list)
    incomplete: list[str] = field(default_factory=list)  # those of them that lack some results
    outdated: int = 0  # the jobs that only other code has measured

    def in_words(self) -> str:
        lines = [f"Made {report}{' (incomplete)' if report in self.incomplete else ''}" for report in self.reports]
        if self.outdated:
            lines.append(
                f"{self.outdated} measurements were not used, because other code made them. If the change of code "
                "moves results by rounding at most, `lm-ablate accept` keeps them."
            )
        return "\n".join(lines) or "No measurement under reports/ has the settings of params.yaml."


def measured_profiles() -> list[str]:
    return sorted(path.parent.name for path in Path("reports").glob(f"*/{measurements_folder('any').name}"))


def rebuild_all() -> Rebuilt:
    """A profile that cannot be planned does not stop the others."""
    rebuilt, errors = Rebuilt(), []
    # Every summary shows the tables of the released models, so those come first.
    for profile in sorted(measured_profiles(), key=lambda name: name != RELEASED_PROFILE):
        try:
            rebuild(profile, None, rebuilt)
        except UserError as error:
            errors.append(str(error))
    if errors:
        raise UserError("\n".join(errors))
    return rebuilt


def rebuild(profile: str, stages: list[str] | None, rebuilt: Rebuilt, only_made_here: bool = False) -> None:
    """Rebuild the reports of these stages, or of all, and then the summary. One with no measurement is left alone."""
    planned, folder = write_plans(profile=profile), MeasurementFolder(profile)
    graph = graph_of_measurements(profile, folder, planned.graph)
    for stage, plan in graph.plans.items():
        if isinstance(plan, ReportPlan | SweepPlan) and (stages is None or stage in stages):
            finder = Finder(
                folder, StudyData.from_graph(graph, plan.study), allow_stand_ins=True, only_made_here=only_made_here
            )
            plan = graph.stored(stage).model_copy(update={"basis": planned.graph.stored(stage).basis})
            if isinstance(plan, ReportPlan):
                _rebuild_study(plan, graph, finder, rebuilt)
            else:
                _rebuild_sweep(plan, graph, finder, rebuilt)
            rebuilt.outdated += len(finder.outdated)
    refresh_all(profile, with_summary=False)
    build_summary(summary_plan(planned))


def graph_of_measurements(profile: str, folder: MeasurementFolder, graph: Graph) -> Graph:
    """Return the graph with each optional task that has been measured, even if this machine lacks its files."""
    left_out = {task for plan in graph.plans.values() if isinstance(plan, ReportPlan) for task in plan.left_out}
    measured = left_out & {file.header.task for file in folder.all()} if left_out else set()
    return make_plans(profile=profile, present_tasks=measured).graph if measured else graph


def measured_runs(graph: Graph, finder: Finder, runs: list[str]) -> dict[str, MeasuredRun]:
    """Return each run at each of its scales, by its place. That of the largest scale is the run's name."""
    return {plans[0].place: find_run(finder, *plans) for run in runs for plans in graph.scales_of(run)}


def _rebuild_study(plan: ReportPlan, graph: Graph, finder: Finder, rebuilt: Rebuilt) -> None:
    runs = measured_runs(graph, finder, plan.runs)
    if not any(run.evaluations for run in runs.values()):
        return
    unpacked = fresh_folder(unpacked_folder(plan.folders.report))
    for name, run in runs.items():
        unpack_run(run, unpacked / name)
    results = Results(plan, unpacked, sources_of(finder, list(runs.values())))
    with atomic_folder(plan.folders.report) as folder, atomic_folder(plan.folders.plots) as plots:
        metrics = write_report(results, folder, plots)
        _record_basis(plan, folder)
    write_json(plan.folders.metrics, metrics)
    rebuilt.reports.append(plan.folders.report.as_posix())
    if any(missing_results(of_scale) for of_scale in results.by_scale.values()):
        rebuilt.incomplete.append(plan.folders.report.as_posix())


def measured_points(
    plan: SweepPlan, graph: Graph, finder: Finder
) -> tuple[SearchRecord, dict[int, MeasuredRun]] | None:
    """Return a sweep's record and its complete trials by number, or None if the record has no measurement."""
    searches = find_searches(finder, finder.data.sweep(plan))
    if not searches:
        return None
    (record,) = searches.searches
    tunings = {name: run.tunings for name, run in measured_runs(graph, finder, list(plan.settings["runs"])).items()}
    points = {}
    for number, changes in complete_trials(plan, record).items():
        point = planned_point(plan, changes, tunings)
        points[number] = find_run(finder, point.pretraining, point.evaluation)
    return record, points


def _rebuild_sweep(plan: SweepPlan, graph: Graph, finder: Finder, rebuilt: Rebuilt) -> None:
    """A sweep is reported only if every point has a result."""
    if not (measured := measured_points(plan, graph, finder)):
        return
    record, runs = measured
    report = plan.folders.sweep_report(plan.name)
    if not all(run.evaluations for run in runs.values()):
        print(f"warning: {report} is left as it is, because some of its points have no measurement.", file=sys.stderr)
        return
    unpacked, sources = fresh_folder(unpacked_folder(report)), sources_of(finder, list(runs.values()))
    points = {}
    for number, changes in complete_trials(plan, record).items():
        unpack_run(runs[number], unpacked / trial_name(number))
        points[number] = finished_point(point_of(plan, changes), changes, unpacked / trial_name(number), sources)
    with atomic_folder(report) as folder:
        write_sweep_report(plan, record, points, folder)
        _record_basis(plan, folder)
    rebuilt.reports.append(report.as_posix())


def _record_basis(plan: ReportPlan | SweepPlan, folder: Path) -> None:
    write_json(folder / BASIS, plan.basis.model_copy(update={"from_measurements": True}).model_dump())
