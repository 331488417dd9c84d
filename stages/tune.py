"""Choose a run's pretraining rate and warm-up; with no trials, pass the stated values on."""

from pathlib import Path
from typing import Any

from pipeline.common.files import write_json, write_record
from pipeline.config.plans import TunePlan
from stages._run import launch, read_plan


def main(path: Path) -> None:
    plan = read_plan(path, TunePlan)
    output = plan.folders.tuned(plan.run, "pretrain")
    found: dict[str, Any] = {"chosen": {}, "searches": []}
    if isinstance(plan, TunePlan) and plan.trials:
        from pipeline.tuning.pretraining import tune  # here, so that without trials the stage returns at once

        found = tune(plan)
        write_json(output.with_name("timings.json"), found.pop("timings"))
    elif isinstance(plan, TunePlan):
        found["chosen"] = plan.pretraining.pretrain.model_dump(include=set(plan.space))
    write_record(output, found)


if __name__ == "__main__":
    launch(main)
