"""The jobs and the time that are left of a run."""

import os
import subprocess
import sys
import time

import pytest

from pipeline.common.processes import owner
from pipeline.jobs.activity import Expected, JobActivity, RunActivity, job_activities, mark_stage
from pipeline.jobs.status import current_status, status_of

EXPECTED = [
    Expected("pretrain@a", "a pretrain", jobs=4, flops=100, side_by_side=2),
    Expected("pretrain@b", "b pretrain", jobs=4, flops=300, side_by_side=2),
]


def planned_run():
    return RunActivity("quick", ["report@s"], EXPECTED, {"report@s": 15}, done_before=3, seconds_per_flop=1)


def job(seconds, share):
    now = time.time()
    state = "done" if share == 1 else "running"
    return JobActivity("key", "a pretrain", owner(os.getpid()), now - seconds, now, 0, share, state)


def test_the_time_left_follows_the_pace_of_the_jobs_so_far():
    assert status_of(planned_run(), [], {}, {}).seconds_left == (4 * 100 + 4 * 300) / 2 + 15
    status = status_of(planned_run(), [job(20, 1), job(20, 1), job(10, 0.5), job(10, 0.5)], {}, {})
    assert (status.running, status.done, status.left) == (2, 5, 4)
    assert status.seconds_left == (2 * 10 + 4 * 60) / 2 + 15


def test_jobs_that_are_all_start_up_do_not_set_the_pace_of_a_large_one():
    expected = [Expected("pretrain@a", "a pretrain", 1, 1e3, 1), Expected("pretrain@b", "b pretrain", 1, 1e9, 1)]
    run = RunActivity("quick", ["report@s"], expected, {}, done_before=0, seconds_per_flop=1e-7)
    assert status_of(run, [job(1, 1)], {}, {}).seconds_left == 100


def test_a_stage_that_has_ended_leaves_no_jobs_and_a_dead_job_is_not_running():
    dead = job(10, 0.5)
    dead.owner = dead.owner.rpartition(" ")[0] + " 0"  # the same pid, which another process had earlier
    status = status_of(planned_run(), [dead], {"pretrain@b": 0}, {})
    assert (status.running, status.left) == (0, 4)


def test_another_process_sees_a_run_while_it_lasts_and_imports_nothing_slow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = planned_run()
    run.begin(os.getpid())
    mark_stage("pretrain@b", "filled")
    script = "import sys; from pipeline.cli import status; status(as_json=True); print(*sys.modules)"
    with pytest.raises(KeyboardInterrupt), JobActivity("key", "a pretrain"):
        output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
        raise KeyboardInterrupt
    assert '"active": true, "running": 1, "done": 3, "left": 3' in output
    assert not {"torch", "pandas", "pydantic", "dvc", "mlflow"} & set(output.split())
    assert [activity.state for activity in job_activities()] == ["stopped"]
    run.end()
    assert current_status() is None
