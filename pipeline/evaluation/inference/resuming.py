"""Let a long scoring resume. Its loops go through a function like `map`, which can save what it has computed."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pipeline.jobs.store import JobContext, ProgressUpdate
from pipeline.training.checkpoint_files import CheckpointFolder

# Applies a function to each item. The function must return plain Python values, and depend on no earlier call.
MapFunction = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


def plain_map(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]


class ResumingMap:
    """A MapFunction that checkpoints its results.

    A job makes the same calls in the same order each time that it is started, so a result is known by its position.
    """

    def __init__(self, folder: Path, context: JobContext, reports_progress: bool = True) -> None:
        self.context, self.reports_progress = context, reports_progress
        self.checkpoints = CheckpointFolder(folder, context.compute.checkpoint_seconds)
        state = self.checkpoints.load()
        self.results: list[Any] = state["results"] if state else []
        self.position = 0
        if state:
            context.send(ProgressUpdate(0, 1, note="resumes from its checkpoint"))

    def __call__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        first = self.position
        self.position += len(items)
        for index in range(len(self.results) - first, len(items)):
            if self.reports_progress:
                self.context.send(ProgressUpdate(index, len(items)))
            self.results.append(function(items[index]))
            if self.checkpoints.is_due:
                self.checkpoints.save(len(self.results), {"results": self.results})
        return self.results[first : self.position]
