"""Read the study's tasks, build its probes, and set aside the text for perplexity."""

from pathlib import Path

from pipeline.config.folders import atomic_folder
from pipeline.config.plans import TasksPlan
from pipeline.launch.stage import launch, read_plan


def main(path: Path) -> None:
    plan = read_plan(path, TasksPlan)
    with atomic_folder(plan.folders.work / "tasks") as folder:
        if isinstance(plan, TasksPlan):
            from pipeline.data.tasks.build import build_tasks

            build_tasks(plan, plan.folders.work / "corpus", folder)


if __name__ == "__main__":
    launch(main)
