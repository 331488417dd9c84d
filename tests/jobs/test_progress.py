import pytest

from pipeline.jobs import progress
from pipeline.jobs.store import Job, ProgressUpdate


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_loss_speed_and_time_left(capsys, monkeypatch, terminal):
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    job, bars = Job("gpt1 seed 1", "module:function", {}, {}), progress.Progress("Pretraining", 4, 1)
    bars.updated(job, ProgressUpdate(0, 100))
    bars.updated(job, ProgressUpdate(10, 100, {"loss": 4.25}, 12345))
    bars.updated(job, ProgressUpdate(20, 100, note="says hello"))
    bars.finished(job)
    shown = capsys.readouterr().err
    assert "10/100 [00:00 left, loss 4.250, 12,345 tokens/s]" in shown and "[1/1] gpt1 seed 1" in shown
    assert ("\r" in shown) == terminal
