"""The temporary folder that a rehearsal works in, and its log.

As in the copy that `dvc exp run --temp` makes, stages write below the current folder, and find the user's files
through DVC_ROOT. Unlike that copy, this folder has its own job store and Optuna journal, and no MLflow.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

from pipeline.common.files import fresh_folder, user_path
from pipeline.config.data_folder import DATA_VARIABLE
from pipeline.config.folders import REHEARSAL_VARIABLE, workspace_root
from pipeline.config.plugin_files import GENERATED
from pipeline.launch.dvc import SUMMARY_FOLLOWS
from pipeline.launch.locks import held_or_refused

FOLDER = Path("work", ".rehearsal")
LOG = Path("work", "rehearsal.log")
FOLDER_VARIABLES = (DATA_VARIABLE, "LM_ABLATE_CACHE", "HF_HOME", "HF_HUB_CACHE")  # Each may hold a relative path.


@contextmanager
def rehearsal_folder() -> Iterator[Path]:
    """Yield an empty folder. Within the block, nothing is written to the workspace's own stores.

    The folder is deleted afterwards, since its tables look like results and its jobs have the keys of real ones.
    """
    refusal = f"A rehearsal is under way in this folder. {LOG} shows how far it is."
    with held_or_refused(FOLDER.with_suffix(".lock"), refusal):
        LOG.write_text("")
        folder = fresh_folder(FOLDER).resolve()
        environment = dict(os.environ)
        try:
            _link_users_files(folder)
            os.environ.update(_variables(folder))
            yield folder
        finally:
            os.environ.clear()
            os.environ.update(environment)
            shutil.rmtree(folder)


@contextmanager
def output_to_log() -> Iterator[None]:
    """Append all that is printed to the log. Several processes may do so at once."""
    path = workspace_root() / LOG
    with path.open("a", buffering=1, encoding="utf-8") as log, redirect_stdout(log), redirect_stderr(log):
        yield


def _link_users_files(folder: Path) -> None:
    """Link the workspace's own files and folders, which a plugin may open by a relative path."""
    for path in Path.cwd().iterdir():
        if not GENERATED.fullmatch(path.name) and path.name not in ("params.yaml", "dvc.yaml"):
            with suppress(OSError):  # Windows may refuse links. Only such a plugin needs them.
                (folder / path.name).symlink_to(path, target_is_directory=path.is_dir())


def _variables(folder: Path) -> dict[str, str]:
    from pipeline.tuning.storage import STORAGE_VARIABLE  # here, because it imports Optuna

    absolute = {name: str(user_path(os.environ[name]).resolve()) for name in FOLDER_VARIABLES if os.getenv(name)}
    return absolute | {
        REHEARSAL_VARIABLE: str(folder),
        "DVC_ROOT": str(workspace_root()),
        STORAGE_VARIABLE: str(folder / "optuna.log"),
        SUMMARY_FOLLOWS: "1",
    }
