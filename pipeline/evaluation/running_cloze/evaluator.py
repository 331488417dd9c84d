"""The evaluator of the slices that have a `gap`, which an encoder fills."""

from typing import Any

from pipeline.common.errors import require
from pipeline.config import registry
from pipeline.config.merge import runs_of_slice
from pipeline.config.plans import EvaluatePlan, EvalUnit
from pipeline.config.settings import Profile, Slice
from pipeline.config.sizes import DataSizes
from pipeline.config.window import reuse_length
from pipeline.evaluation.base import Cost, JobRequest
from pipeline.evaluation.running_cloze.gaps import CLOSING_TOKENS, GAPS_PER_WINDOW
from pipeline.evaluation.slices.base import SliceEvaluator, ends_of, last_occurred, range_in_words, rare_in_words


class RunningCloze(SliceEvaluator):
    job = "pipeline.evaluation.running_cloze.job:running_cloze"
    has_gaps = True

    def check_slice(self, profile: Profile, study: str, chosen: Slice, key: str) -> None:
        assert chosen.gap
        for setting in ("length", "context", "position"):
            require(not getattr(chosen, setting), f"{key}.{setting}", "is for causal models, and `gap` for encoders.")
        require(not (chosen.distance and chosen.before_window), key, "has `distance` and `before_window`. Keep one.")
        runs = runs_of_slice(profile, study, chosen)
        for name, run in runs.items():
            problem = f"cannot be filled by runs.{name}, whose family {run.model.family} is causal."
            require(not registry.family(run.model.family).causal, f"{key}.gap", problem)
        windows = {(run.pretrain.length, reuse_length(run.pretrain)) for run in runs.values()}
        problem = "would give the rows different gaps, because they differ in pretrain.length or pretrain.reuse."
        require(len(windows) == 1, key, problem)
        length, reuse = windows.pop()
        longest = length - reuse - CLOSING_TOKENS
        problem = f"does not fit into the second half of a window. The nearest valid value is {longest}."
        require(ends_of(chosen.gap)[1] <= longest, f"{key}.gap", problem)

    def other_code(self, objective: str) -> list[str]:
        return [registry.target_of("OBJECTIVES", objective)]

    def settings(self, request: JobRequest) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {"objective": request.pretrained.objective}  # `accept` finds the job's code by this

    def cost(self, plan: EvaluatePlan, unit: EvalUnit, sizes: DataSizes) -> Cost:
        """A window is read once for each token of each of its gaps, and advances by about half of its length."""
        mean_lengths = [sum(ends_of(chosen.gap)) / 2 for chosen in plan.slices.values() if chosen.gap]
        return Cost(scored=2 * GAPS_PER_WINDOW * sum(mean_lengths) * sizes.held_out_tokens)

    def in_words(self, chosen: Slice) -> str:
        assert chosen.gap
        gaps = f"gaps of length {range_in_words(chosen.gap)}"
        start = f"that start with a token{rare_in_words(chosen)} which"
        if chosen.distance:
            gaps += f" {start} {last_occurred(chosen.distance, 'earlier')}"
        if chosen.before_window:
            gaps += f" {start} is nowhere else in the window and {last_occurred(chosen.before_window, 'before it')}"
        return f"{gaps}, filled from the left in the windows of training, with the row's own memory"


EVALUATORS = {"running-cloze": RunningCloze}
