"""The evaluator that scores each held-out token with exactly so many tokens before it. It uses perplexity's job."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from pipeline.common.errors import one_of, require
from pipeline.config.plans import EvaluatePlan, EvalUnit
from pipeline.config.settings import Profile
from pipeline.config.sizes import DataSizes
from pipeline.config.validation import require_table_for
from pipeline.evaluation.base import Cost, Evaluator, JobRequest, JobSpec, LoggedValue
from pipeline.evaluation.perplexity.evaluator import PER_TOKEN, Perplexity, figure_of, scoring_job, share_of_window


class ContextLengths(Evaluator):
    job = Perplexity.job

    def check(self, profile: Profile, name: str) -> None:
        study, key = profile.studies[name], f"studies.{name}.recl"
        members = [row for group in study.recl.groups for row in group]
        for row in members:
            one_of(row, study.rows, f"An entry of {key}.groups", "an enabled row")
            require(members.count(row) == 1, f"{key}.groups", f"lists '{row}' twice.")
        least = study.recl.first + study.recl.step
        require(study.recl.longest >= least, f"{key}.longest", f"leaves no step. The nearest valid value is {least}.")
        if members:
            require_table_for(self.name, study, f"{key}.groups")

    def units(self, plan: EvaluatePlan) -> list[EvalUnit]:
        return [context_unit(name) for name, row in plan.rows.items() if row.contexts]

    def job_spec(self, request: JobRequest) -> JobSpec:
        return scoring_job(request, request.plan.rows[request.unit.row].contexts, exact=True)

    def cost(self, plan: EvaluatePlan, unit: EvalUnit, sizes: DataSizes) -> Cost:
        return Cost(scored=share_of_window(plan) * sum(plan.rows[unit.row].contexts) * sizes.held_out_tokens)

    def logged_values(self, plan: EvaluatePlan, unit: EvalUnit, folder: Path) -> Iterator[LoggedValue]:
        for length, table in pd.read_parquet(folder / "totals.parquet").groupby("length"):
            yield LoggedValue("perplexity_per_token/context", int(length), figure_of(table, PER_TOKEN))


def context_unit(row: str) -> EvalUnit:
    return EvalUnit(evaluator="context", kind="context", row=row)


EVALUATORS = {"context": ContextLengths}
