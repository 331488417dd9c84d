"""`python -m tests.stored` archives a tiny workspace as the fixture of the current format. Older fixtures are kept."""

import shutil
import sqlite3
import tarfile
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from pipeline import api
from pipeline.common.files import FORMAT, write_json
from pipeline.config.params import PARAMS_FORMAT
from pipeline.config.pretrained import Pretrained
from pipeline.config.settings import ComputeConfig
from pipeline.jobs.store import JobContext
from pipeline.training.pretrain import pretrain
from tests.helpers import ROOT, made_up_text, run_stages, run_study, save_params
from tests.saving import delimited, lines, save

SAMPLES = ROOT / "tests/fixtures/stored"
WORK = Path("work/smoke/mine")
NO_LM_LOSS = {"finetune": {"lm_weight": 0}}
RUNS = {
    **{family: {"model": {"family": family}} for family in ("gpt1", "gpt2", "lstm")},
    "txl": {"model": {"family": "txl", "memory": 8}, "pretrain": {"objective": "segments"}},
    "xlnet": {"model": {"family": "xlnet", "memory": 8}, "pretrain": {"objective": "permutation"}} | NO_LM_LOSS,
    "bert": {"model": {"family": "bert"}, "pretrain": {"objective": "masked", "bidirectional": False}} | NO_LM_LOSS,
}
STUDY = {
    "corpus": {"files": "text.jsonl"},
    "tokenizer": {"vocabulary": 300},
    "model": {"layers": 1, "width": 4, "heads": 2, "inner": 8},
    "pretrain": {"steps": 4, "batch": 2, "length": 24, "snapshots": 1, "valid_batches": 2},
    "finetune": {"length": 24, "epochs": 1},
    "tasks": ["reviews"],
    "rows": {name: {"run": name} for name in RUNS},
}
TEXT_STUDY = {
    "paper": "transformer-xl",
    "table": "Table 7",
    **{key: STUDY[key] for key in ("corpus", "model", "pretrain")},
    "tokenizer": {"kind": "word"},
    "tuning": {"pretrain": {"trials": 2}},
    "rows": {"full": {"run": "words"}},
}


def hidden_states(folder):
    """Return a saved model's hidden states for a fixed input, as a flat list."""
    with torch.no_grad():
        return api.load(folder).network(torch.arange(3, 9)[None]).flatten().tolist()


def train_txl(folder, checkpoint_seconds):
    """Train seed 1 as the `pretrain` stage did, resuming from any checkpoint in `folder`. Return the progress notes."""
    record = Pretrained.read(WORK / "models/txl/seed-1")
    notes = []
    settings = {
        "model": record.model,
        "config": record.pretrain,
        "seed": 1,
        "threads": 1,
    }
    compute = ComputeConfig(device="cpu", checkpoint_seconds=checkpoint_seconds)
    context = JobContext(compute, 0, lambda update: notes.append(update.note))
    pretrain(folder, context, tokenizer=WORK / "tokenizer", tokens=WORK / "tokens", **settings)
    return notes


def build_workspace(folder):
    save(folder / "text.jsonl", lines({"text": made_up_text(n, 6)} for n in range(20)))
    save(folder / "reviews.csv", delimited([{"text": made_up_text(n, 1), "label": n % 2} for n in range(30)]))
    runs = {name: {"study": "mine"} | run for name, run in RUNS.items()}
    runs["words"] = {"study": "text"} | RUNS["txl"]
    sweep = {"study": "mine", "run": "lstm", "grid": {"finetune": {"lr": [0.001, 0.1]}}, "column": "reviews"}
    params = {
        "format": PARAMS_FORMAT,
        "profile": "smoke",
        "profiles": {"smoke": {}},
        "seeds": 2,
        "sweeps": {"rate": sweep},
        "tasks": {"reviews": {"file": "reviews.csv"}},
        "studies": {"mine": STUDY, "text": TEXT_STUDY},
        "runs": runs,
    }
    save_params(folder, params)
    for study in ("mine", "text"):
        run_study(folder, study)
    run_stages(folder, ["sweep@rate"])
    write_json(folder / "states.json", {name: hidden_states(WORK / "models" / name / "seed-1") for name in RUNS})
    train_txl(folder / "uninterrupted", 0)
    save(
        folder / "stopped/checkpoints/000000003.ckpt",
        (folder / "uninterrupted/checkpoints/000000003.ckpt").read_bytes(),
    )
    # Remove this machine's paths and the owner tag from the MLflow database.
    with closing(sqlite3.connect("mlflow.db", isolation_level=None)) as database:
        database.executescript(
            "UPDATE experiments SET artifact_location = 'mlruns'; UPDATE runs SET artifact_uri = 'mlruns';"
            "DELETE FROM tags WHERE key = 'lm_ablate.owner'; VACUUM;"
        )
    for scratch_folder in ("uninterrupted", "work/.store"):
        shutil.rmtree(scratch_folder)


if __name__ == "__main__":
    SAMPLES.mkdir(exist_ok=True)
    with TemporaryDirectory() as name, chdir(name):
        build_workspace(Path())
        with tarfile.open(SAMPLES / f"format-{FORMAT}.tar.xz", "x:xz", dereference=True) as sample:
            for path in sorted(Path().rglob("*")):
                if path.is_file() and (path.parts[0] != "reports" or path.name == "results.csv"):
                    sample.add(path, filter=lambda info: info.replace(uid=0, gid=0, uname="", gname="", deep=False))
