"""The records of a search and of a run's tuning, as stages store them."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from pipeline.common.files import FORMAT, read_json
from pipeline.config.plans import Changes, Space


class TrialRecord(BaseModel):
    number: int  # from 0
    settings: Changes
    state: Literal["complete", "pruned", "failed"]
    value: float | None
    on_the_way: list[tuple[int, float]]  # the values at which it could have been pruned, each with its step
    reason: str  # why it failed


class SearchRecord(BaseModel):
    """It holds no times and no workers, so equal searches have equal records."""

    format: int = FORMAT
    title: str
    name: str  # of its Optuna study: the title, and a digest of all that the trials depend on
    metric: str
    maximise: bool
    space: Space
    count: int
    trials: list[TrialRecord]  # those that have ended
    importance: dict[str, float] = {}
    row: str = ""  # these two say what a search of fine-tuning was for
    task: str = ""

    @property
    def best(self) -> TrialRecord:
        """Of equally good trials, this is the first."""
        complete = [trial for trial in self.trials if trial.value is not None]
        return (max if self.maximise else min)(complete, key=lambda trial: trial.value or 0)


class Searches(BaseModel):
    """The content of a sweep's trials.json, and of a run's tuning files."""

    format: int = FORMAT
    searches: list[SearchRecord] = []
    chosen: dict[str, Any] = {}  # the winning settings; for fine-tuning, by row and then by task
    seconds: dict[str, float] = {}  # of each trial's jobs, by key

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate(read_json(path))


def tuning_file(results: Path, group: str) -> Path:
    """Return where a run's results keep the tuning of `group`, which is "pretrain" or "finetune"."""
    return results / f"tuning-{group}.json"
