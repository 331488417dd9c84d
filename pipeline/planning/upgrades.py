"""Tell the user, before anything is trained, what an upgrade of lm-ablate has changed for this workspace."""

import sys
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.common.files import flatten, read_json, write_record
from pipeline.config.folders import store_folder
from pipeline.config.params import load_params, parse
from pipeline.config.profiles import packaged_profile, uses_packaged_profile
from pipeline.planning.planner import PARAMS

RETIRED_STAGES = ("tune", "tune-tasks")  # of release 0.1.0
MOST_NAMED = 4  # of the settings that have changed


def has_old_graph(folder: Path) -> bool:
    path = folder / "dvc.yaml"
    return path.exists() and set(RETIRED_STAGES) <= set((parse(path) or {}).get("stages", ()))


def require_current_graph() -> None:
    if has_old_graph(Path()):
        raise UserError(
            "dvc.yaml is from an earlier release. `lm-ablate init .` brings it up to date, and `lm-ablate accept` "
            "then keeps what you have trained."
        )


def warn_of_changed_profile(remember: bool = False) -> None:
    """Compare the packaged profile with what it was when the `plan` stage last ran, which passes `remember`."""
    params = load_params(PARAMS)
    if not uses_packaged_profile(params):
        return
    path, now = store_folder() / "profiles" / f"{params.profile}.json", flatten(packaged_profile(params.profile))
    before = read_json(path)["settings"] if path.exists() else now
    changes = []
    for key in now | before:
        group, name = [*key.split("."), ""][:2]
        applies = group not in ("studies", "runs", "sweeps") or name in getattr(params, group)
        if applies and before.get(key) != now.get(key):
            changes.append(f"{key} was {before.get(key, 'not set')} and is {now.get(key, 'not set')}")
    if changes:
        more = [f"and {len(changes) - MOST_NAMED} more"] if len(changes) > MOST_NAMED else []
        print(
            f"warning: the packaged profile {params.profile} has changed: {'; '.join(changes[:MOST_NAMED] + more)}. "
            f"What rests on these is done again, unless you state the old values under profiles.{params.profile}.",
            file=sys.stderr,
        )
    if remember:
        write_record(path, {"settings": now})
