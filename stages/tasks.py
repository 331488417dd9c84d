"""Read the study's tasks, build its probes, and set aside the text for perplexity."""

from pathlib import Path

from pipeline.config.folders import building
from pipeline.config.plans import TasksPlan
from pipeline.data.tasks import build_tasks
from stages._run import launch, read_plan


def main(path: Path) -> None:
    plan = read_plan(path, TasksPlan)
    with building(plan.folders / "tasks") as folder:
        if isinstance(plan, TasksPlan):
            build_tasks(plan, plan.folders / "corpus", folder)


if __name__ == "__main__":
    launch(main)
