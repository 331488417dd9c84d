"""Record the settings, data checksums and code hashes that a report was made from, and describe what has changed.

That record is called the report's basis, and is kept in its basis.json.
"""

from typing import Any

from pipeline.common.files import flatten
from pipeline.common.hashing import digest
from pipeline.config.plans import Basis, Plan, ReportPlan, SweepPlan
from pipeline.config.settings import Profile
from pipeline.planning.graph import Graph, kind_of

MAX_CHANGES_LISTED = 4


def add_bases(profile: Profile, graph: Graph) -> Graph:
    """Return the graph with the `basis` of each report and sweep filled in."""
    filled = dict(graph.plans)
    for stage, plan in graph.plans.items():
        if not isinstance(plan, ReportPlan | SweepPlan):
            continue
        needed = {name: graph.plans[name] for name in graph.upstream([stage])[:-1] if graph.plans[name].enabled}
        if isinstance(plan, ReportPlan):
            settings = _study_settings(profile, plan)
        else:
            settings = plan.settings | {"sweep": plan.sweep.model_dump(exclude_defaults=True)}
            needed = {name: upstream for name, upstream in needed.items() if _serves_sweep(upstream, plan)}
        with_itself = needed | {stage: plan}
        basis = Basis(
            settings=flatten(settings),
            data={name: upstream.fingerprint for name, upstream in with_itself.items() if upstream.fingerprint},
            code={name: upstream.code for name, upstream in with_itself.items()},
            stages={name: digest(upstream.without_code()) for name, upstream in needed.items()},
        )
        filled[stage] = plan.model_copy(update={"basis": basis})
    return Graph(filled)


def _serves_sweep(plan: Plan, sweep: SweepPlan) -> bool:
    """Return whether a sweep depends on a stage. It trains its own points, and uses only the runs' tuning."""
    return not plan.run or (plan.run in sweep.settings["runs"] and getattr(plan, "tuning", None) is not None)


def _study_settings(profile: Profile, plan: ReportPlan) -> dict[str, Any]:
    """Return a study's settings without the claims' wording, and without defaults, so new settings stale nothing."""
    # Each run has its own complete `model`, `pretrain` and `finetune`.
    left_out: dict[str, Any] = dict.fromkeys(("model", "pretrain", "finetune"), True)
    left_out["claims"] = {"__all__": {"says", "remark", "kind", "question"}}
    top_level: dict[str, Any] = {"pilot": True, "threads": True, "compute": {"precision"}}
    tasks = {name: task for name, task in profile.tasks.items() if name in plan.tasks}
    return profile.model_dump(exclude_defaults=True, include=top_level) | {
        "seeds": profile.seeds,
        "tasks": {name: task.model_dump(exclude_defaults=True) for name, task in tasks.items()},
        "studies": {plan.study: profile.studies[plan.study].model_dump(exclude_defaults=True, exclude=left_out)},
        "runs": {name: profile.runs[name].model_dump(exclude_defaults=True) for name in plan.runs},
    }


def differences(recorded: Basis, now: Basis) -> list[str]:
    """Return a sentence for each way in which a report is stale. There is none if it is current."""
    reasons = []
    changed = [key for key in now.settings | recorded.settings if recorded.settings.get(key) != now.settings.get(key)]
    if changed:
        named = [f"{key} was {_value(recorded, key)} and is {_value(now, key)}" for key in changed[:MAX_CHANGES_LISTED]]
        if len(changed) > MAX_CHANGES_LISTED:
            named.append(f"and {len(changed) - MAX_CHANGES_LISTED} more")
        reasons.append(f"Its settings have changed: {'; '.join(named)}.")
    shared = [stage for stage in now.code if stage in recorded.code]
    if stages := [stage for stage in shared if recorded.data.get(stage) != now.data.get(stage)]:
        reasons.append(f"The data files of these stages have changed: {', '.join(stages)}.")
    if not reasons and recorded.stages != now.stages:
        reasons.append("A default, an entry of the catalogue or the set of data files that are present has changed.")
    if stages := [stage for stage in shared if recorded.code[stage] != now.code[stage]]:
        reasons.append(f"The code of these stages has changed: {', '.join(dict.fromkeys(map(kind_of, stages)))}.")
    if recorded.already_stale:
        reasons.append(f"It was made while these stages were stale: {', '.join(recorded.already_stale)}.")
    return reasons


def _value(basis: Basis, key: str) -> str:
    return str(basis.settings.get(key, "its default"))
