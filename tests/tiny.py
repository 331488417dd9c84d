"""A user's workspace that trains in a second, and helpers to run commands in it."""

import sys
from contextlib import contextmanager
from pathlib import Path

from typer.testing import CliRunner

from pipeline.cli import app
from pipeline.config.layers import merge
from tests.helpers import SEED_RUNS, made_up_text, save_params, search_mlflow_runs
from tests.saving import delimited, lines, save

PARAMS = {
    "profile": "smoke",
    "profiles": {"smoke": {}},
    "seeds": 2,
    "tasks": {"reviews": {"file": "reviews.csv"}},
    "studies": {
        "mine": {
            "corpus": {"files": "text.jsonl"},
            "tokenizer": {"kind": "word"},
            "model": {"family": "gpt2", "layers": 1, "width": 8, "heads": 2, "inner": 16, "context": 16},
            "pretrain": {"steps": 12, "batch": 4, "length": 16, "lr": 0.03, "snapshots": 1, "valid_batches": 1},
            "finetune": {"epochs": 1, "length": 16},
            "tasks": ["reviews"],
            "rows": {"pretrained": {"run": "tiny"}, "scratch": {"run": "tiny", "finetune": {"transfer": "none"}}},
            "claims": {"helps": {"better": "pretrained", "worse": "scratch", "column": "reviews"}},
        }
    },
    "runs": {"tiny": {"study": "mine"}},
    "sweeps": {},
}
REPORT = Path("reports/smoke/mine")


def write_workspace(folder, changes=None):
    save(folder / "text.jsonl", lines({"text": made_up_text(n, 8)} for n in range(20)))
    save(folder / "reviews.csv", delimited([{"text": made_up_text(n, 1), "label": n % 2} for n in range(40)]))
    save_params(folder, merge(PARAMS, changes or {}))
    return folder


def mine(**changes):
    """Return changes to params.yaml that apply to the study `mine`."""
    return {"studies": {"mine": changes}}


def cli_output(*arguments):
    """Run `lm-ablate` in this process, and return its stdout with each run of whitespace replaced by one space."""
    return " ".join(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.split())


def mlflow_runs():
    """Return the seeds' MLflow runs of the study `mine` in the current folder."""
    return search_mlflow_runs(Path.cwd(), "mine", SEED_RUNS)


@contextmanager
def unload_plugins_on_exit(*plugins):
    """On exit, restore sys.path and unload these modules, since the next test may have others of the same names."""
    original_path = list(sys.path)
    try:
        yield
    finally:
        sys.path[:] = original_path
        for name in plugins:
            sys.modules.pop(name, None)
