"""`lm-ablate run` has DVC record what has ended while other work goes on."""

from threading import Event

from pipeline.launch import dvc
from pipeline.launch.runner import Runner
from pipeline.planning.planner import make_plans
from tests.helpers import write_params


def test_a_sweep_is_recorded_while_an_earlier_one_is_still_at_work(tmp_path, monkeypatch):
    write_params(tmp_path, studies=("xlnet",), sweeps=("k", "span"))
    monkeypatch.chdir(tmp_path)
    recordings, span_is_recorded = [], Event()

    def repro(stages):
        recordings.append(stages)
        if "sweep@span" in stages:
            span_is_recorded.set()
        return True

    def fill_sweep(runner, stage, pool):
        assert stage == "sweep@span" or span_is_recorded.wait(30)

    monkeypatch.setattr(dvc, "repro", repro)
    monkeypatch.setattr(Runner, "_fill_sweep", fill_sweep)
    assert Runner(make_plans(), ["sweep@k", "sweep@span"], at_once=2, cluster=None).bring_up_to_date() == []
    assert [stages for stages in recordings if stages] == [["sweep@span"], ["sweep@k"]]
