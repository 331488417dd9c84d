"""Choose the fine-tuning settings of a run's rows, task by task; with no trials, pass the stated values on."""

from pathlib import Path
from typing import Any

from pipeline.common.files import write_json, write_record
from pipeline.config.plans import TuneTasksPlan
from stages._run import launch, read_plan


def main(path: Path) -> None:
    plan = read_plan(path, TuneTasksPlan)
    output = plan.folders.tuned(plan.run, "finetune")
    found: dict[str, Any] = {"chosen": {}, "searches": []}
    if isinstance(plan, TuneTasksPlan) and plan.trials:
        from pipeline.tuning.finetuning import tune_tasks  # here, so that without trials the stage returns at once

        found = tune_tasks(plan)
        write_json(output.with_name("timings.json"), found.pop("timings"))
    elif isinstance(plan, TuneTasksPlan):
        for name, row in plan.evaluation.rows.items():
            found["chosen"][name] = dict.fromkeys(row.tasks, row.finetune.model_dump(include=set(plan.space)))
    write_record(output, found)


if __name__ == "__main__":
    launch(main)
