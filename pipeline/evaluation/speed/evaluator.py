"""The evaluator that times scoring from a memory against scoring with a sliding window."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.common.errors import one_of, require
from pipeline.common.files import read_json
from pipeline.config import registry
from pipeline.config.plans import EvaluatePlan, EvalUnit
from pipeline.config.settings import Profile
from pipeline.config.sizes import DataSizes
from pipeline.config.validation import require_table_for
from pipeline.evaluation.base import Cost, Evaluator, JobRequest, JobSpec, LoggedValue
from pipeline.jobs.store import non_default_settings


class Speed(Evaluator):
    job = "pipeline.evaluation.speed.job:speed"
    runs_alone = True

    def check(self, profile: Profile, name: str) -> None:
        study, key = profile.studies[name], f"studies.{name}.speed"
        if not study.speed.lengths:
            return
        require(len(set(study.speed.lengths)) == len(study.speed.lengths), f"{key}.lengths", "lists a length twice.")
        models = {row_name: profile.runs[row.run].model for row_name, row in study.rows.items()}
        # The baseline is the same model with other positions.
        valid = [
            row for row, model in models.items() if model.memory and registry.family(model.family).uses("positions")
        ]
        one_of(study.speed.row, valid, f"{key}.row", "a Transformer row with a memory")
        require_table_for(self.name, study, f"{key}.lengths")

    def units(self, plan: EvaluatePlan) -> list[EvalUnit]:
        return [speed_unit(name) for name, row in plan.rows.items() if row.speed]

    def other_code(self, objective: str) -> list[str]:
        return [registry.POSITIONS["al-rfou"]]

    def job_spec(self, request: JobRequest) -> JobSpec:
        row = request.plan.rows[request.unit.row]
        assert row.speed
        identity = {
            "scoring": non_default_settings(row.scoring),
            "speed": non_default_settings(row.speed, exclude={"row"}),
        }
        return JobSpec({"scoring": row.scoring, "config": row.speed}, identity | {"seed": request.seed})

    def cost(self, plan: EvaluatePlan, unit: EvalUnit, sizes: DataSizes) -> Cost:
        return Cost()

    def logged_values(self, plan: EvaluatePlan, unit: EvalUnit, folder: Path) -> Iterator[LoggedValue]:
        for line in read_json(folder / "speed.json")["lengths"]:
            yield LoggedValue("speed-up", line["length"], line["window_seconds"] / line["memory_seconds"])


def speed_unit(row: str) -> EvalUnit:
    return EvalUnit(evaluator="speed", kind="speed", row=row)


EVALUATORS = {"speed": Speed}
