"""The part of `lm-ablate accept` that keeps committed measurements across a change of code. It needs no work/."""

import sys
import time
from collections import defaultdict
from typing import NamedTuple

from pipeline.common.errors import UserError
from pipeline.config.plans import ReportPlan, SweepPlan
from pipeline.launch.rebuild import graph_of_measurements, measured_points, measured_profiles, measured_runs
from pipeline.measurements.files import AcceptedCode, MeasurementFile, MeasurementFolder
from pipeline.measurements.finder import Finder, newest
from pipeline.measurements.keys import Identity, StudyData
from pipeline.measurements.runs import find_run
from pipeline.planning.accept import AcceptedMeasurements
from pipeline.planning.graph import Graph
from pipeline.planning.planner import make_plans
from pipeline.tuning.points import planned_point


class _Wanted(NamedTuple):
    """One measurement that today's settings ask for."""

    study: str
    code: str  # today's hash
    valid: list[MeasurementFile]  # those that today's code made, or that have been accepted for it
    older: list[MeasurementFile]  # the others

    @property
    def current(self) -> MeasurementFile | None:
        return newest(self.valid)


class _FinderOfAnyCode(Finder):
    """Finds a measurement whatever code made it, and notes all that it has been asked for."""

    def __init__(self, folder: MeasurementFolder, data: StudyData, wanted: dict[tuple[str, ...], _Wanted]) -> None:
        super().__init__(folder, data, allow_stand_ins=True)
        self.wanted = wanted

    def find(self, identity: Identity) -> MeasurementFile | None:
        files = self.of_any_code(identity)
        valid = [file for file in files if identity.code in file.codes]
        wanted = _Wanted(self.data.download.study, identity.code, valid, [file for file in files if file not in valid])
        self.wanted[wanted.study, identity.key, identity.code] = wanted
        return wanted.current or max(wanted.older, key=lambda file: file.used_at, default=None)


def accept_measurements(when: str, refused_jobs: set[str]) -> AcceptedMeasurements:
    """`refused_jobs` holds the keys of the stored jobs that have not been accepted."""
    outcome = AcceptedMeasurements()
    for profile in measured_profiles():
        folder = MeasurementFolder(profile)
        wanted = _wanted_measurements(profile, folder)
        acceptable = _acceptable(wanted, refused_jobs)
        codes: dict[str, str] = {}
        for item in wanted:
            if item.older and not item.current:
                kept = {file.path.name: item.code for file in item.older if file.path.name in acceptable}
                codes |= kept
                if not kept:
                    outcome.refused[profile, item.study] = outcome.refused.get((profile, item.study), 0) + 1
        if codes:
            folder.accept(AcceptedCode(when=when, time=time.time(), codes=dict(sorted(codes.items()))))
        outcome.count += len(codes)
    return outcome


def measurements_in_use(profile: str) -> list[MeasurementFile]:
    """Return those that today's settings ask for, and where there is none of today's code, those of older code."""
    wanted = _wanted_measurements(profile, MeasurementFolder(profile))
    return [file for item in wanted for file in ([item.current] if item.current else item.older)]


def _wanted_measurements(profile: str, folder: MeasurementFolder) -> list[_Wanted]:
    try:
        graph = graph_of_measurements(profile, folder, make_plans(profile=profile).graph)
    except UserError as error:
        print(f"warning: the measurements of {profile} are not accepted. {error}", file=sys.stderr)
        return []
    wanted: dict[tuple[str, ...], _Wanted] = {}  # the seeds of a released model ask for the same ones
    for stage, plan in graph.plans.items():
        if isinstance(plan, ReportPlan | SweepPlan):
            finder = _FinderOfAnyCode(folder, StudyData.from_graph(graph, plan.study), wanted)
            if isinstance(plan, ReportPlan):
                measured_runs(graph, finder, plan.runs)
            elif not measured_points(graph.stored(stage), graph, finder):
                _find_points_of_unfinished_grid(graph.stored(stage), graph, finder)
    return list(wanted.values())


def _find_points_of_unfinished_grid(plan: SweepPlan, graph: Graph, finder: Finder) -> None:
    if finder.folder.path.joinpath(plan.study).exists():
        tunings = {name: run.tunings for name, run in measured_runs(graph, finder, list(plan.settings["runs"])).items()}
        for changes in plan.points:
            point = planned_point(plan, changes, tunings)
            find_run(finder, point.pretraining, point.evaluation)


def _acceptable(wanted: list[_Wanted], refused_jobs: set[str]) -> set[str]:
    """Return the names of the older files that may stand for today's code.

    As in the store, only the version of the code that was used last counts, and none that has been seen to give
    another result. What was measured on a model counts only if that model's code does.
    """
    older_by_code: dict[str, list[MeasurementFile]] = defaultdict(list)
    faulty_codes = set()
    for item in wanted:
        older_by_code[item.code] += item.older
        for file in item.older:
            if file.header.job in refused_jobs or (item.current and item.current.contradicts(file)):
                faulty_codes.update(file.codes)
    candidates = []
    for files in filter(None, older_by_code.values()):
        codes = _codes_of_latest_version(files)
        candidates += [file for file in files if file.codes[-1] in codes and codes.isdisjoint(faulty_codes)]
    valid = [file for item in wanted for file in item.valid]
    model_codes = {code for file in valid + candidates if file.has("pretraining.json") for code in file.codes}
    return {file.path.name for file in candidates if file.header.model_code in ("", *model_codes)}


def _codes_of_latest_version(files: list[MeasurementFile]) -> set[str]:
    """Return the code that was used last, and all that have been accepted as equal to it.

    A long run in another clone goes on with its old code, and its measurements may arrive after an acceptance.
    """
    codes = {max(files, key=lambda file: file.used_at).codes[-1]}
    while linked := {code for file in files if not codes.isdisjoint(file.codes) for code in file.codes} - codes:
        codes |= linked
    return codes
