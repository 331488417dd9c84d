"""`dvc repro` is killed at random moments, or the disk fills; the next one ends as an unbroken one does."""

import errno
import os
import re
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from random import Random

import psutil
import pytest

from pipeline.common.errors import in_words
from pipeline.training.checkpoints import latest_checkpoint
from pipeline.training.jobs import Context, Job, execute
from pipeline.tuning.storage import open_storage
from pipeline.workspace import create
from tests.helpers import (
    alive,
    command,
    environment,
    made_up_text,
    module_of,
    plan_file,
    run_stages,
    run_study,
    save_params,
    wait_for,
)
from tests.saving import lines, save

RUNS = {
    "causal": {},
    "recurrent": {"model": {"family": "txl", "memory": 8}, "pretrain": {"objective": "segments"}},
    "permutation": {
        "model": {"family": "xlnet", "memory": 8},
        "pretrain": {"objective": "permutation"},
        "finetune": {"lm_weight": 0},
    },
}
# Ctrl-C reaches the whole group. The others may also reach DVC, or the stage, or a worker alone.
KILLS = [(signal.SIGKILL, "group"), (signal.SIGINT, "group"), (signal.SIGTERM, "dvc"), (signal.SIGKILL, "worker")]
KILLS += [(signal.SIGKILL, "stage"), (signal.SIGTERM, "group"), (signal.SIGKILL, "dvc"), (signal.SIGTERM, "stage")]


def workspace(folder, runs, steps):
    create(folder)
    save(folder / "text.jsonl", lines({"text": made_up_text(n)} for n in range(20)))
    study = {
        "corpus": {"files": "text.jsonl"},
        "tokenizer": {"vocabulary": 400},
        "probes": {"train": 200, "test": 40},
        "model": {"width": 16, "inner": 32},
        "pretrain": {"steps": steps, "batch": 4, "length": 24, "valid_batches": 2},
        "finetune": {"length": 24, "epochs": 1 + steps // 100},
        "tasks": ["word-order", "continuation"],
        "rows": {name: {"run": name} for name in runs},
    }
    top = {
        "profile": "smoke",
        "profiles": {"smoke": {}},
        "seeds": 2,
        "compute": {"checkpoint_seconds": 0.2},
        "sweeps": {},
    }
    save_params(
        folder, top | {"studies": {"mine": study}, "runs": {name: {"study": "mine"} | RUNS[name] for name in runs}}
    )
    return folder


def record(folder):
    files = [*folder.glob("work/smoke/mine/models/**/*.safetensors"), folder / "reports/smoke/mine/results.csv"]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def members(group):
    found = []
    for process in psutil.process_iter():
        with suppress(OSError):
            found += [process] * (os.getpgid(process.pid) == group and alive(process))
    return found


def kill_once(folder, stage, when, delay, how, whom):
    """`delay` after DVC's output meets the condition `when`. False if DVC ended first."""
    log = folder / "log.txt"
    with log.open("w") as file:
        arguments = [sys.executable, "-m", "dvc", "repro", stage]
        variables = environment(PYTHONUNBUFFERED="1")
        dvc = subprocess.Popen(arguments, cwd=folder, env=variables, stdout=file, stderr=file, start_new_session=True)
    try:
        wait_for(lambda: dvc.poll() is not None or when(log.read_text()), 400)
        time.sleep(delay)
        if dvc.poll() is not None:
            assert dvc.returncode == 0, log.read_text()
            return False
        # The stage, and the deepest of its descendants. Between stages there is only DVC.
        family = [psutil.Process(dvc.pid), *psutil.Process(dvc.pid).children(recursive=True)]
        target = {"stage": family[:2][-1], "worker": family[-1]}.get(whom, family[0])
        with suppress(psutil.NoSuchProcess):
            os.killpg(dvc.pid, how) if whom == "group" else target.send_signal(how)
        dvc.wait(180)
        wait_for(lambda: not members(dvc.pid), 60)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(dvc.pid, signal.SIGKILL)
    assert "Traceback" not in log.read_text(), (how, whom, log.read_text())
    return True


def assert_whole(folder, unbroken):
    """Whatever output exists has all of its files."""
    for pattern in ("work/smoke/mine/t*s", "work/smoke/mine/corpus", "work/smoke/mine/[mr]*/*", "reports/smoke/mine"):
        for output in folder.glob(pattern):
            ours, theirs = (
                {p.relative_to(f) for p in f.rglob("*")} for f in (output, unbroken / output.relative_to(folder))
            )
            assert ours == theirs, output


def moments(folder, runs, steps, rng):
    """In order: the stage to ask DVC for, a condition on its output, and the seconds to wait after that."""

    def start_of(stage, seconds):
        return stage, lambda log: f"Running stage '{stage}" in log, rng.uniform(0, seconds)

    def trained(step):
        return lambda _: any(int(p.stem) >= step for p in folder.glob("work/.store/pretrain/*/checkpoints/*.ckpt"))

    yield from (start_of(stage, 0.5) for stage in ("plan", "download@mine", "tokenizer@mine", "tasks@mine"))
    for run in runs:
        yield start_of(f"pretrain@{run}", 5)
        for share in sorted(rng.uniform(0.05, 0.8) for _ in range(3)):
            yield f"pretrain@{run}", trained(int(share * steps)), rng.uniform(0, 0.2)
        yield start_of(f"evaluate@{run}", 3)
        yield f"evaluate@{run}", lambda log: re.search(r"\] \w+ seed \d, ", log), rng.uniform(0, 0.3)
    yield start_of("report@mine", 1.5)


@pytest.mark.parametrize(
    ("runs", "steps", "chosen", "least"),
    [
        pytest.param(["recurrent"], 250, [1, 6, 9], 3, id="few", marks=pytest.mark.rounds),
        pytest.param(list(RUNS), 600, range(99), 20, id="many", marks=pytest.mark.slow),
    ],
)
def test_kills_at_random_moments_change_no_weight_and_no_result(tmp_path, runs, steps, chosen, least):
    unbroken, folder = (workspace(tmp_path / name, runs, steps) for name in ("unbroken", "killed"))
    run_study(unbroken, "mine")
    rng, count, logs = Random(0), 0, ""
    for n, moment in enumerate(moments(folder, runs, steps, rng)):
        if n in chosen:
            count += kill_once(folder, *moment, *KILLS[n % len(KILLS)])
            logs += (folder / "log.txt").read_text()
            assert_whole(folder, unbroken)
    logs += command(folder, "dvc", "repro")
    print(f"{count} kills, {logs.count('resumes from step')} resumed seeds")
    assert count >= least and "resumes from step" in logs and record(folder) == record(unbroken)
    assert not list(folder.glob("work/.store/**/*.ckpt"))


@pytest.mark.slow
def test_a_full_disk_gets_one_message_in_each_stage_and_costs_nothing(tmp_path):
    unbroken, folder = (workspace(tmp_path / name, ["causal"], 200) for name in ("unbroken", "full"))
    run_study(unbroken, "mine")
    run_stages(folder, [])
    limits = {"download@mine": 9000, "tasks@mine": 3000, "tokenizer@mine": 1000, "tokenize@mine": 9000}
    limits |= {"pretrain@causal": 90_000, "evaluate@causal": 2500, "report@mine": 1000}  # weights fit; a checkpoint not
    for stage, limit in limits.items():
        done = subprocess.run(
            [sys.executable, "-m", module_of(stage), plan_file(stage)],
            cwd=folder,
            capture_output=True,
            text=True,
            preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
            env=environment(PYTHONDONTWRITEBYTECODE="1"),
        )
        assert done.returncode == 2 and "the disk is full" in done.stderr, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        assert_whole(folder, unbroken)
        run_stages(folder, [stage])
    assert record(folder) == record(unbroken)


def test_a_full_disk_is_named_with_the_way_out():
    assert re.match(r"the disk is full \(.*: a\.bin\)\. Make room", in_words(OSError(errno.ENOSPC, "x", "a.bin")))


def test_a_checkpoint_with_one_wrong_byte_is_passed_over(tmp_path, capsys):
    import torch

    for step in (1, 2):
        torch.save({"weights": torch.zeros(9999)}, tmp_path / f"{step}.ckpt")
    content = (tmp_path / "2.ckpt").read_bytes()
    save(tmp_path / "2.ckpt", content[:20_000] + b"x" + content[20_001:])
    assert latest_checkpoint(tmp_path).name == "1.ckpt" and "2.ckpt is damaged" in capsys.readouterr().err


def stop_after_a_checkpoint(folder, context):
    save(folder / "checkpoints/1.ckpt", "x")
    raise KeyboardInterrupt


def test_abandoned_checkpoints_do_not_pile_up(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = f"{__name__}:stop_after_a_checkpoint"
    jobs = [Job(label, target, {}, {"n": n}) for n, label in enumerate(["other", *["edited"] * 4])]
    for job in jobs:
        time.sleep(0.02)
        with pytest.raises(KeyboardInterrupt):
            execute(job, Context())
    assert [job.unfinished.exists() for job in jobs] == [True, False, False, True, True]


def test_half_a_line_in_optunas_journal_loses_no_trial(tmp_path, monkeypatch):
    import optuna

    monkeypatch.chdir(tmp_path)
    for count in (1, 2, 3):
        study = optuna.create_study(storage=open_storage(""), study_name="s", load_if_exists=True)
        study.optimize(lambda trial: 1, n_trials=1)
        assert len(optuna.load_study(storage=open_storage(""), study_name="s").trials) == count
        with Path("optuna.log").open("a") as journal:
            journal.write('{"op_code":')
