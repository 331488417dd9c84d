"""After `dvc repro` is killed at random moments or the disk fills, a rerun gives an uninterrupted run's results."""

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

from pipeline.common.errors import error_message
from pipeline.jobs.store import Job, JobContext, execute
from pipeline.training.checkpoint_files import latest_checkpoint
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
# Each signal and its target. Ctrl-C goes to the process group; other signals may go to DVC, a stage or a worker alone.
KILLS = [(signal.SIGKILL, "group"), (signal.SIGINT, "group"), (signal.SIGTERM, "dvc"), (signal.SIGKILL, "worker")]
KILLS += [(signal.SIGKILL, "stage"), (signal.SIGTERM, "group"), (signal.SIGKILL, "dvc"), (signal.SIGTERM, "stage")]


def create_workspace(folder, runs, steps):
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
    params = {
        "profile": "smoke",
        "profiles": {"smoke": {}},
        "seeds": 2,
        "compute": {"checkpoint_seconds": 0.2},
        "sweeps": {},
        "studies": {"mine": study},
        "runs": {name: {"study": "mine"} | RUNS[name] for name in runs},
    }
    save_params(folder, params)
    return folder


def weights_and_results(folder):
    files = [*folder.glob("work/smoke/mine/models/**/*.safetensors"), folder / "reports/smoke/mine/results.csv"]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def live_processes_in_group(group):
    processes = []
    for process in psutil.process_iter():
        with suppress(OSError):
            if os.getpgid(process.pid) == group and alive(process):
                processes.append(process)
    return processes


def kill_once(folder, stage, when, delay, signal_number, recipient):
    """Run `dvc repro`, and send a signal `delay` seconds after its output satisfies `when`.

    Return False if DVC finished before the signal could be sent.
    """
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
        # The stage is DVC's first child, and a worker is its last descendant. Between stages, only DVC is running.
        process_tree = [psutil.Process(dvc.pid), *psutil.Process(dvc.pid).children(recursive=True)]
        target = {"stage": process_tree[:2][-1], "worker": process_tree[-1]}.get(recipient, process_tree[0])
        with suppress(psutil.NoSuchProcess):
            if recipient == "group":
                os.killpg(dvc.pid, signal_number)
            else:
                target.send_signal(signal_number)
        dvc.wait(180)
        wait_for(lambda: not live_processes_in_group(dvc.pid), 60)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(dvc.pid, signal.SIGKILL)
    assert "Traceback" not in log.read_text(), (signal_number, recipient, log.read_text())
    return True


def assert_outputs_complete(folder, uninterrupted):
    """Check that each output that exists has the same file names as in the uninterrupted run."""
    for pattern in ("work/smoke/mine/t*s", "work/smoke/mine/corpus", "work/smoke/mine/[mr]*/*", "reports/smoke/mine"):
        for output in folder.glob(pattern):
            reference = uninterrupted / output.relative_to(folder)
            actual = {path.relative_to(output) for path in output.rglob("*")}
            expected = {path.relative_to(reference) for path in reference.rglob("*")}
            assert actual == expected, output


def kill_moments(folder, runs, steps, rng):
    """Yield each moment to kill at: the stage to run, a condition on DVC's output, and the seconds to wait after it."""

    def start_of(stage, seconds):
        return stage, lambda log: f"Running stage '{stage}" in log, rng.uniform(0, seconds)

    def reached_step(step):
        return lambda _: any(
            int(path.stem) >= step for path in folder.glob("work/.store/pretrain/*/checkpoints/*.ckpt")
        )

    yield from (start_of(stage, 0.5) for stage in ("plan", "download@mine", "tokenizer@mine", "tasks@mine"))
    for run in runs:
        yield start_of(f"pretrain@{run}", 5)
        for fraction in sorted(rng.uniform(0.05, 0.8) for _ in range(3)):
            yield f"pretrain@{run}", reached_step(int(fraction * steps)), rng.uniform(0, 0.2)
        yield start_of(f"evaluate@{run}", 3)
        yield f"evaluate@{run}", lambda log: re.search(r"\] \w+ seed \d, ", log), rng.uniform(0, 0.3)
    yield start_of("report@mine", 1.5)


@pytest.mark.parametrize(
    ("runs", "steps", "chosen_moments", "min_kills"),
    [
        pytest.param(["recurrent"], 250, [1, 6, 9], 3, id="few", marks=pytest.mark.rounds),
        pytest.param(list(RUNS), 600, range(99), 20, id="many", marks=pytest.mark.slow),
    ],
)
def test_kills_at_random_moments_change_no_weight_and_no_result(tmp_path, runs, steps, chosen_moments, min_kills):
    uninterrupted = create_workspace(tmp_path / "unbroken", runs, steps)
    folder = create_workspace(tmp_path / "killed", runs, steps)
    run_study(uninterrupted, "mine")
    rng = Random(0)
    kill_count = 0
    logs = ""
    for n, moment in enumerate(kill_moments(folder, runs, steps, rng)):
        if n in chosen_moments:
            was_killed = kill_once(folder, *moment, *KILLS[n % len(KILLS)])
            if was_killed:
                kill_count += 1
            logs += (folder / "log.txt").read_text()
            assert_outputs_complete(folder, uninterrupted)
    logs += command(folder, "dvc", "repro")
    print(f"{kill_count} kills, {logs.count('resumes from step')} resumed seeds")
    assert kill_count >= min_kills
    assert "resumes from step" in logs
    assert weights_and_results(folder) == weights_and_results(uninterrupted)
    assert not list(folder.glob("work/.store/**/*.ckpt"))


@pytest.mark.slow
def test_a_full_disk_gets_one_message_in_each_stage_and_costs_nothing(tmp_path):
    uninterrupted = create_workspace(tmp_path / "unbroken", ["causal"], 200)
    folder = create_workspace(tmp_path / "full", ["causal"], 200)
    run_study(uninterrupted, "mine")
    run_stages(folder, [])
    limits = {
        "download@mine": 9000,
        "tasks@mine": 3000,
        "tokenizer@mine": 1000,
        "tokenize@mine": 9000,
        "pretrain@causal": 90_000,  # the weights fit, but a checkpoint does not
        "evaluate@causal": 2500,
        "report@mine": 1000,
    }
    for stage, limit in limits.items():
        result = subprocess.run(
            [sys.executable, "-m", module_of(stage), plan_file(stage)],
            cwd=folder,
            capture_output=True,
            text=True,
            preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
            env=environment(PYTHONDONTWRITEBYTECODE="1"),
        )
        assert result.returncode == 2, result.stderr
        assert "the disk is full" in result.stderr, result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        assert_outputs_complete(folder, uninterrupted)
        run_stages(folder, [stage])
    assert weights_and_results(folder) == weights_and_results(uninterrupted)


def test_a_full_disk_error_says_how_to_recover():
    assert re.match(r"the disk is full \(.*: a\.bin\)\. Make room", error_message(OSError(errno.ENOSPC, "x", "a.bin")))


def test_a_checkpoint_with_one_wrong_byte_is_skipped(tmp_path, capsys):
    import torch

    for step in (1, 2):
        torch.save({"weights": torch.zeros(9999)}, tmp_path / f"{step}.ckpt")
    content = (tmp_path / "2.ckpt").read_bytes()
    save(tmp_path / "2.ckpt", content[:20_000] + b"x" + content[20_001:])
    assert latest_checkpoint(tmp_path).name == "1.ckpt"
    assert "2.ckpt is damaged" in capsys.readouterr().err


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
            execute(job, JobContext())
    assert [job.work_folder.exists() for job in jobs] == [True, False, False, True, True]


def test_half_a_line_in_optunas_journal_loses_no_trial(tmp_path, monkeypatch):
    import optuna

    monkeypatch.chdir(tmp_path)
    for count in (1, 2, 3):
        study = optuna.create_study(storage=open_storage(""), study_name="s", load_if_exists=True)
        study.optimize(lambda trial: 1, n_trials=1)
        assert len(optuna.load_study(storage=open_storage(""), study_name="s").trials) == count
        with Path("optuna.log").open("a") as journal:
            journal.write('{"op_code":')
