"""Decide whether a stage or a report is stale, which means that `dvc repro` would run it again.

A stage is stale if its plan has changed, if an input or an output has changed, or if a stage that it needs is stale.
Its plan holds its settings, a checksum of its data files and a hash of its code, so any of those makes it stale.
`stale_stages` answers that for the workspace.

A report records the settings, data checksums and code hashes that it was made from in basis.json. It is stale if
those differ from today's. `why_report_is_stale` names each difference, and needs no results, so it works in any clone.
"""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from pipeline.common.errors import UserError
from pipeline.common.files import read_json, write_json
from pipeline.config.folders import unpacked_folder
from pipeline.config.plans import Basis, Plan, ReportPlan, SweepPlan
from pipeline.planning.basis import differences
from pipeline.planning.graph import Graph, plan_file
from pipeline.planning.planner import study_graph

BASIS = "basis.json"
LOCK = Path("dvc.lock")


def stale_stages(graph: Graph, stages: list[str]) -> set[str]:
    """Of these stages and their dependencies, return those that are stale."""
    stages = graph.upstream(stages)
    stale = graph.downstream(stages_with_changed_plans(graph, stages))
    rest = [stage for stage in stages if stage not in stale]
    if rest and Path("dvc.yaml").exists():  # without it, the stages are being run by hand
        targets = rest if len(rest) < 20 else []  # DVC is faster on all stages than on a long list
        status = subprocess.run([sys.executable, "-m", "dvc", "status", "--json", *targets], capture_output=True)
        stale |= graph.downstream(rest if status.returncode else json.loads(status.stdout))
    return stale.intersection(stages)


def stages_with_changed_plans(graph: Graph, stages: list[str]) -> set[str]:
    """Return the stages whose plan files are not what today's settings, data and code give."""
    changed = set()
    for stage in stages:
        plan = graph.plans[stage]
        path = plan_file(plan.profile, stage)
        if not path.exists() or read_json(path) != json.loads(json.dumps(plan.model_dump())):
            changed.add(stage)
    return changed


def stale_in_lock_file(profile: str, stages: list[str]) -> list[str]:
    """Return the stages that DVC last ran with another plan file or other inputs than they have now.

    This reads dvc.lock, since `dvc status` cannot be asked from within a stage or about another profile.
    """
    try:
        recorded = YAML(typ="safe").load(LOCK)["stages"]
    except (FileNotFoundError, YAMLError, TypeError):  # DVC has not run here, or is rewriting the file
        return []
    outputs = {out["path"]: out["md5"] for entry in recorded.values() for out in entry.get("outs", [])}
    stale = []
    for stage in stages:
        inputs = {dep["path"]: dep["md5"] for dep in recorded.get(stage, {}).get("deps", [])}
        path = plan_file(profile, stage)
        if path.as_posix() in inputs:
            same_plan = inputs[path.as_posix()] == hashlib.md5(path.read_bytes()).hexdigest()
            is_stale = not same_plan or any(outputs.get(name, md5) != md5 for name, md5 in inputs.items())
        else:
            # dvc.lock holds only the profile that ran last. While DVC is running a stage, that is this profile, so an
            # unrecorded stage has not run. At other times it may have run before another profile took its entry.
            is_stale = "DVC_STAGE" in os.environ
        if is_stale:
            stale.append(stage)
    return stale


def current_plans(profile: str, study: str) -> dict[str, Plan]:
    """Return the plans of a study's stages that are not stale, under any profile. They set MLflow's `current` tag."""
    try:
        graph = study_graph(profile, study)
    except UserError:  # the profile or a data file has gone
        return {}
    enabled = [stage for stage, plan in graph.plans.items() if plan.enabled]
    changed = stages_with_changed_plans(graph, enabled)
    changed.update(stale_in_lock_file(profile, [stage for stage in enabled if stage not in changed]))
    changed.update(_changed_since_the_report(graph.plans.get(f"report@{study}")))
    stale = graph.downstream(changed)
    for stage in enabled:
        plan = graph.plans[stage]
        # DVC reruns a sweep after any run of its study, but its trials rest only on the stages of its basis.
        if isinstance(plan, SweepPlan) and changed.isdisjoint([stage, *plan.basis.stages]):
            stale.discard(stage)
    return {stage: graph.plans[stage] for stage in enabled if stage not in stale}


def _changed_since_the_report(plan: Plan | None) -> list[str]:
    """Return the stages that have changed since a report was made, if dvc.lock now holds another profile."""
    if not isinstance(plan, ReportPlan) or not (plan.folders.report / BASIS).exists():
        return []
    first_plan = plan_file(plan.profile, f"download@{plan.study}")
    if LOCK.exists() and first_plan.as_posix() in LOCK.read_text(encoding="utf-8"):
        return []
    recorded, now = Basis.read(plan.folders.report / BASIS), plan.basis
    if recorded.from_measurements:  # such a report says nothing of the stages
        return list(now.stages)
    return [
        stage
        for stage in now.stages
        if recorded.stages.get(stage) != now.stages[stage] or recorded.code.get(stage) != now.code[stage]
    ]


def record_basis(plan: ReportPlan | SweepPlan, folder: Path) -> None:
    """Write a report's basis.json. It names the stages that were already stale, as after `dvc repro -s`."""
    already_stale = stale_in_lock_file(plan.profile, list(plan.basis.stages))
    write_json(folder / BASIS, plan.basis.model_copy(update={"already_stale": already_stale}).model_dump())


def why_report_is_stale(folder: Path, now: Basis) -> list[str]:
    """Return the reasons why the report in `folder` is not current."""
    if not (folder / BASIS).exists():
        return ["It was made by an earlier release, with other code."]
    return differences(Basis.read(folder / BASIS), now)


def why_study_is_stale(profile: str, study: str) -> list[str] | None:
    """Return why a study's report is stale in this workspace, or None if params.yaml does not enable the study."""
    try:
        plan = study_graph(profile, study).plans.get(f"report@{study}")
    except UserError as error:  # such as a data file that has gone
        return [f"Its settings or data cannot be checked: {error}"]
    if not isinstance(plan, ReportPlan):
        return None
    reasons = why_report_is_stale(plan.folders.report, plan.basis)
    places = (plan.folders.work / "results", unpacked_folder(plan.folders.report))
    if not any(path for place in places for path in place.glob("*/**/plan.json")):
        reasons.append("This workspace has no results for it, as in a clone that has not run it.")
    return reasons
