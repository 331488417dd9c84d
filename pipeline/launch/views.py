"""Keep reports, the summary and MLflow from showing old figures as current, whichever stages DVC was asked for."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from pipeline.common.errors import UserError
from pipeline.common.files import read_json, write_record
from pipeline.common.hashing import digest, file_sha256
from pipeline.config.folders import Folders, atomic_folder, plan_folder, store_folder
from pipeline.config.modules import PACKAGE_ROOT
from pipeline.config.params import load_params
from pipeline.config.plans import SummaryPlan
from pipeline.config.profiles import RELEASED_PROFILE
from pipeline.config.settings import Profile
from pipeline.launch.dvc import is_under_run
from pipeline.planning.graph import plan_file
from pipeline.planning.planner import PARAMS
from pipeline.reporting.marks import mark_study, mark_sweep

INPUTS = "inputs.json"  # in the summary's folder: digests of what it was made from, and of its files
PAGES = ("README.md", "index.html")  # of the summary, beside its folder
SUMMARISED = ("*.json", "*.csv", "*.png")  # the files of a report that the summary reads or embeds
TEMPLATES = PACKAGE_ROOT / "pipeline" / "reporting" / "summary"
TEMPLATE_FILES = ("index.html.jinja", "style.css", "questions.yaml")
DAMAGED = (UserError, OSError, ValueError)  # a damaged report must not stop the stages that mend it


def refresh_all(profile: str, with_summary: bool = True) -> None:
    """Call this when the plans have changed."""
    for page in sorted(Path("reports", profile).glob("*/page.json")):
        with suppress(*DAMAGED):
            if mark_study(profile, page.parent.name):
                _refresh_mlflow(profile, page.parent.name)
    for page in sorted(Path("reports", profile).glob("sweeps/*/page.json")):
        with suppress(*DAMAGED):
            mark_sweep(profile, page.parent.name)
    if with_summary:
        _refresh_summary(profile)


def refresh_study(profile: str, study: str) -> None:
    mark_study(profile, study)
    _refresh_mlflow(profile, study)
    if not is_under_run():
        _refresh_summary(profile)


def refresh_sweep(profile: str, name: str) -> None:
    mark_sweep(profile, name)
    if not is_under_run():
        _refresh_summary(profile)


def build_summary(plan: SummaryPlan) -> None:
    from pipeline.reporting.summary.write import write_summary  # here, since its imports take seconds

    store_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(store_folder() / "summary.lock"), atomic_folder(Path("reports", plan.profile, "summary")) as folder:
        inputs = _digest_of_inputs(plan)
        write_summary(plan, folder)
        write_record(folder / INPUTS, {"digest": inputs, "outputs": _digest_of_outputs(plan, folder)})


def is_summary_current(plan: SummaryPlan) -> bool:
    """Return whether the summary was made from today's reports and code, and is still as it was written."""
    folder = Path("reports", plan.profile, "summary")
    try:
        record = read_json(folder / INPUTS)
        return record["digest"] == _digest_of_inputs(plan) and record.get("outputs") == _digest_of_outputs(plan, folder)
    except DAMAGED:
        return False


def _refresh_summary(profile: str) -> None:
    """Build the summary again if there is one, and a report or what a report should rest on has changed since."""
    plan, folder = SummaryPlan.read(plan_folder(profile) / "summary.json"), Path("reports", profile, "summary")
    if not folder.exists():
        return
    try:
        if not is_summary_current(plan):
            build_summary(plan)
    except DAMAGED as error:
        shutil.rmtree(folder)
        for name in PAGES:
            folder.with_name(name).unlink(missing_ok=True)
        print(f"warning: the summary is removed until `dvc repro summary` can be run ({error}).", file=sys.stderr)


def _digest_of_inputs(plan: SummaryPlan) -> str:
    files = [plan_file(plan.profile, f"report@{name}") for name in plan.studies]
    files += [plan_file(plan.profile, f"sweep@{name}") for name in plan.sweeps]
    reports = [Folders(plan.profile, name).report for name in plan.studies]
    reports += [Folders(plan.profile, "").sweep_report(name) for name in plan.sweeps]
    reports += [path.parent for path in sorted(Path("reports", RELEASED_PROFILE).glob("*/page.json"))]
    files += [path for folder in reports for pattern in SUMMARISED for path in sorted(folder.glob(pattern))]
    templates = [(TEMPLATES / name).read_text(encoding="utf-8") for name in TEMPLATE_FILES]
    # An edit to this can make the released models' tables stale, and changes no plan of another profile.
    released = load_params(PARAMS).profiles.get(RELEASED_PROFILE, Profile()).model_dump(exclude_unset=True)
    checksums = {path.as_posix(): file_sha256(path) for path in files if path.exists()}
    return digest(plan.model_dump(), templates, released, checksums)


def _digest_of_outputs(plan: SummaryPlan, folder: Path) -> str:
    files = [Path("reports", plan.profile, name) for name in PAGES]
    files += [path for path in sorted(folder.iterdir()) if path.name != INPUTS]
    return digest([file_sha256(path) for path in files])


def _refresh_mlflow(profile: str, study: str) -> None:
    """Mark which of a study's runs are current. DVC may have restored its results without running any of our code."""
    from pipeline.tracking.client import first_line, is_in_use, warn

    if is_in_use():
        from pipeline.tracking.replay import replay_study

        try:
            replay_study(profile, study)
        except Exception as error:  # MLflow is a view, and never fails a stage
            warn(first_line(error))
