"""`python -m tests.stored` packs a tiny workspace as the sample of the current format. Earlier samples stay."""

import shutil
import sqlite3
import tarfile
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from pipeline import api
from pipeline.common.files import FORMAT, read_json, write_json
from pipeline.config.settings import Compute, Model, Pretrain
from pipeline.training.jobs import Context
from pipeline.training.pretrain import pretrain
from tests.helpers import ROOT, made_up_text, run_stages, run_study, save_params
from tests.saving import delimited, lines, save

SAMPLES, WORK = ROOT / "tests/fixtures/stored", Path("work/smoke/mine")
TWO_WAY = {"finetune": {"lm_weight": 0}}
RUNS = {
    **{family: {"model": {"family": family}} for family in ("gpt1", "gpt2", "lstm")},
    "txl": {"model": {"family": "txl", "memory": 8}, "pretrain": {"objective": "segments"}},
    "xlnet": {"model": {"family": "xlnet", "memory": 8}, "pretrain": {"objective": "permutation"}} | TWO_WAY,
    "bert": {"model": {"family": "bert"}, "pretrain": {"objective": "masked", "bidirectional": False}} | TWO_WAY,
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
TEXT = {
    "paper": "transformer-xl",
    "table": "Table 7",
    **{key: STUDY[key] for key in ("corpus", "model", "pretrain")},
    "tokenizer": {"kind": "word"},
    "tuning": {"pretrain": {"trials": 2}},
    "rows": {"full": {"run": "words"}},
}


def states(folder):
    with torch.no_grad():
        return api.load(folder).network(torch.arange(3, 9)[None]).flatten().tolist()


def train_txl(folder, seconds):
    """As the stage trained its first seed, from any checkpoint in `folder`. Returns what it said."""
    identity, notes = read_json(WORK / "models/txl/seed-1/job.json")["identity"], []
    settings = {
        "model": Model(**identity["model"]),
        "config": Pretrain(**identity["pretrain"]),
        "seed": 1,
        "threads": 1,
    }
    context = Context(Compute(device="cpu", checkpoint_seconds=seconds), 0, lambda update: notes.append(update.note))
    pretrain(folder, context, tokenizer=WORK / "tokenizer", tokens=WORK / "tokens", **settings)
    return notes


def make(here):
    save(here / "text.jsonl", lines({"text": made_up_text(n, 6)} for n in range(20)))
    save(here / "reviews.csv", delimited([{"text": made_up_text(n, 1), "label": n % 2} for n in range(30)]))
    runs = {name: {"study": "mine"} | run for name, run in RUNS.items()} | {"words": {"study": "text"} | RUNS["txl"]}
    sweep = {"study": "mine", "run": "lstm", "grid": {"finetune": {"lr": [0.001, 0.1]}}, "column": "reviews"}
    top = {"format": FORMAT, "profile": "smoke", "profiles": {"smoke": {}}, "seeds": 2, "sweeps": {"rate": sweep}}
    save_params(
        here,
        top | {"tasks": {"reviews": {"file": "reviews.csv"}}, "studies": {"mine": STUDY, "text": TEXT}, "runs": runs},
    )
    for study in ("mine", "text"):
        run_study(here, study)
    run_stages(here, ["sweep@rate"])
    write_json(here / "states.json", {name: states(WORK / "models" / name / "seed-1") for name in RUNS})
    train_txl(here / "whole", 0)
    save(here / "stopped/checkpoints/000000003.ckpt", (here / "whole/checkpoints/000000003.ckpt").read_bytes())
    with closing(sqlite3.connect("mlflow.db", isolation_level=None)) as database:  # nothing of this machine stays
        database.executescript(
            "UPDATE experiments SET artifact_location = 'mlruns'; UPDATE runs SET artifact_uri = 'mlruns';"
            "DELETE FROM tags WHERE key = 'lm_ablate.owner'; VACUUM;"
        )
    for folder in ("whole", "work/.store"):
        shutil.rmtree(folder)


if __name__ == "__main__":
    SAMPLES.mkdir(exist_ok=True)
    with TemporaryDirectory() as name, chdir(name):
        make(Path())
        with tarfile.open(SAMPLES / f"format-{FORMAT}.tar.xz", "x:xz", dereference=True) as sample:
            for path in sorted(Path().rglob("*")):
                if path.is_file() and (path.parts[0] != "reports" or path.name == "results.csv"):
                    sample.add(path, filter=lambda info: info.replace(uid=0, gid=0, uname="", gname="", deep=False))
