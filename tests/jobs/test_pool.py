"""The pool of worker processes, with jobs that train nothing."""

import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from pipeline.common.errors import UserError
from pipeline.config.settings import ComputeConfig
from pipeline.jobs.gpus import GPUs
from pipeline.jobs.outcomes import divergence
from pipeline.jobs.pool import Cancelled, MissingJob, Pool, StoreOnly
from pipeline.jobs.store import Job
from tests.helpers import ROOT, alive, environment, wait_for

SECONDS = 60  # before a test gives up waiting


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).with_name("toy_jobs.py"), tmp_path)
    Path("signals").mkdir()


@pytest.fixture
def callers():
    """Threads from which to call the pool."""
    with ThreadPoolExecutor() as executor:
        yield executor


@pytest.fixture
def pool(callers):
    """It is closed before the callers are joined, so a failed test leaves none of them waiting."""
    with Pool(ComputeConfig(device="cpu", workers=2), threads=1) as pool:
        yield pool


def toy(name, **arguments):
    arguments |= {"name": name, "signals": str(Path("signals").resolve())}
    return Job(name, "toy_jobs:toy", arguments, {"name": name})


def process_ids(name):
    """Return the process of each start of a job."""
    path = Path("signals", name)
    return [int(line) for line in path.read_text().split()] if path.exists() else []


def worker_of(name):
    """Wait until a job has started, and return its process."""
    return psutil.Process(wait_for(lambda: process_ids(name), SECONDS)[-1])


def release():
    """Let the jobs with `wait_for="release"` end."""
    Path("signals", "release").touch()


def most_at_once(jobs):
    intervals = [[float(second) for second in (job.folder / "interval").read_text().split()] for job in jobs]
    return max(sum(start <= moment < end for start, end in intervals) for moment, _ in intervals)


class Recorder:
    def __init__(self):
        self.events = []

    def updated(self, job, update):
        self.events.append(("updated", job.label))

    def finished(self, job):
        self.events.append(("finished", job.label))


def test_two_threads_share_the_workers_and_no_more_jobs_run_at_once_than_there_are_workers(pool, callers):
    first = [toy(f"first-{n}", wait_for="release") for n in range(3)]
    second = [toy(f"second-{n}", wait_for="release") for n in range(3)]
    first_observer, second_observer = Recorder(), Recorder()
    calls = [callers.submit(pool.run, first, [first_observer]), callers.submit(pool.run, second, [second_observer])]
    wait_for(lambda: len(list(Path("signals").iterdir())) >= 2, SECONDS)
    time.sleep(0.5)  # time for a third job to start, if it could
    release()
    for call in calls:
        call.result(SECONDS)

    assert most_at_once(first + second) == 2
    assert len({process_id for job in first + second for process_id in process_ids(job.label)}) == 2
    for jobs, observer in ((first, first_observer), (second, second_observer)):
        expected = [(event, job.label) for event in ("finished", "updated") for job in jobs]
        assert sorted(observer.events) == expected


def test_a_job_that_two_threads_ask_for_runs_once(pool, callers):
    job = toy("shared", wait_for="release")
    calls = [callers.submit(pool.run, [job, job]) for _ in range(2)]
    worker_of("shared")
    release()
    for call in calls:
        call.result(SECONDS)
    pool.run([job])
    assert len(process_ids("shared")) == 1


@pytest.mark.parametrize(
    ("error", "kind", "message"),
    [("user", UserError, "^failing: it went wrong.$"), ("bug", RuntimeError, "(?s)^failing failed.*ZeroDivisionError")],
)
def test_one_callers_failure_leaves_the_others_jobs_alone(pool, callers, error, kind, message):
    bystanders = [toy("running", wait_for="release"), toy("later")]
    other_call = callers.submit(pool.run, bystanders)
    worker = worker_of("running")
    failing = [toy("failing", error=error), toy("endless", wait_for="never"), toy("queued", wait_for="never")]
    with pytest.raises(kind, match=message):
        callers.submit(pool.run, failing).result(SECONDS)
    assert alive(worker)

    release()
    other_call.result(SECONDS)
    assert all(job.done for job in bystanders)
    assert process_ids("running") == [worker.pid]
    assert not any(job.done for job in failing)


def test_a_failure_stops_the_same_callers_other_jobs(pool, callers):
    call = callers.submit(
        pool.run, [toy("endless", wait_for="never"), toy("failing", wait_for="release", error="user")]
    )
    worker = worker_of("endless")
    release()
    with pytest.raises(UserError, match="failing"):
        call.result(SECONDS)
    wait_for(lambda: not alive(worker), 5)


def test_a_diverged_job_is_a_result_and_stops_no_other(pool):
    jobs = [toy("diverging", error="diverged"), toy("sound")]
    pool.run(jobs)
    assert all(job.done for job in jobs)
    assert [divergence(job.folder) for job in jobs] == ["it went wrong.", ""]


def test_a_killed_worker_gives_one_clear_error_and_the_pool_still_works(pool, callers, capfd):
    job = toy("victim", wait_for="release")
    call = callers.submit(pool.run, [job])
    worker_of("victim").kill()
    with pytest.raises(UserError, match=r"^victim: its worker was killed\. If memory ran out, lower compute\.workers"):
        call.result(SECONDS)
    assert not job.done
    assert "Traceback" not in capfd.readouterr().err

    release()
    pair = [toy("left", wait_for="right"), toy("right", wait_for="left")]  # these end only if both workers work
    callers.submit(pool.run, [*pair, job]).result(SECONDS)
    assert job.done


def test_a_worker_that_was_killed_between_jobs_is_replaced(pool):
    pool.run([toy("before")])
    worker = worker_of("before")
    worker.kill()
    wait_for(lambda: not worker.is_running(), SECONDS)
    time.sleep(0.1)  # for the fork server to pass the news on
    pool.run([toy("after")])
    assert toy("after").done


def test_closing_the_pool_ends_busy_and_idle_workers_and_cancels_their_callers(pool, callers):
    call = callers.submit(pool.run, [toy("endless", wait_for="never")])
    busy = worker_of("endless")
    pool.run([toy("short")])
    idle = worker_of("short")
    assert busy != idle

    pool.close()
    wait_for(lambda: not alive(busy) and not alive(idle), 5)
    with pytest.raises(Cancelled):
        call.result(SECONDS)
    with pytest.raises(Cancelled):
        pool.run([toy("too-late")])


OWNER = """
from pipeline.config.settings import ComputeConfig
from pipeline.jobs.pool import Pool
from pipeline.jobs.store import Job

with Pool(ComputeConfig(device="cpu", workers=1), threads=1) as pool:
    pool.run([Job("job", "toy_jobs:toy", {"name": "job", "signals": "signals", "wait_for": "release"}, {})])
"""


@pytest.mark.parametrize("is_killed", [False, True])
def test_no_process_outlives_the_pools_owner(is_killed):
    owner = subprocess.Popen([sys.executable, "-c", OWNER], env=environment(PYTHONPATH=str(ROOT)))
    try:
        worker = worker_of("job")
        descendants = psutil.Process(owner.pid).children(recursive=True)
        assert worker in descendants
        if not is_killed:
            release()
            assert owner.wait(SECONDS) == 0
    finally:
        owner.kill()
        owner.wait()
    wait_for(lambda: not any(map(alive, descendants)), 30)


def test_a_plugin_that_fails_on_import_is_reported_by_its_worker():
    Path("toy_jobs.py").write_text("1 / 0")
    options = {"env": environment(PYTHONPATH=str(ROOT)), "capture_output": True, "text": True, "timeout": SECONDS}
    owner = subprocess.run([sys.executable, "-c", OWNER], **options)
    assert "job failed in its worker" in owner.stderr
    assert "ZeroDivisionError" in owner.stderr


def test_the_runner_that_only_reads_the_store_names_a_missing_job(pool):
    pool.run([toy("stored")])
    StoreOnly().run([toy("stored")])
    with pytest.raises(MissingJob, match="absent"):
        StoreOnly().run([toy("stored"), toy("absent")])


def test_a_worker_frees_what_a_job_leaves_before_it_takes_the_next():
    jobs = [Job(name, "toy_jobs:leave_a_cycle", {}, {"name": name}) for name in "ab"]
    with Pool(ComputeConfig(device="cpu", workers=1), threads=1) as pool:
        pool.run(jobs)
    assert [(job.folder / "left over").read_text() for job in jobs] == ["0", "0"]


def test_a_gpu_that_cannot_be_used_leaves_a_worker_on_every_core(monkeypatch, capsys):
    for module in ("pool", "placement"):
        monkeypatch.setattr(f"pipeline.jobs.{module}.find_gpus", lambda: GPUs([], "the driver is too old"))
    monkeypatch.setattr("pipeline.jobs.placement.cpu_count", lambda: 3)
    job = Job("device", "toy_jobs:note_the_device", {}, {})
    with Pool(ComputeConfig(device="auto"), threads=1) as pool:
        pool.run([job])
        assert len(pool._placement.workers) == 3
    assert (job.folder / "device").read_text() == "cpu"
    assert capsys.readouterr().err == "warning: the CPU is used, because the driver is too old.\n"
