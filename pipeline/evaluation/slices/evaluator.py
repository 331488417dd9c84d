"""The evaluator of the slices that a causal model is scored on."""

from typing import Any

from pipeline.common.errors import require
from pipeline.config import registry
from pipeline.config.merge import runs_of_slice
from pipeline.config.parts import positions_of
from pipeline.config.plans import EvaluatePlan, EvalUnit
from pipeline.config.settings import Profile, Slice
from pipeline.config.sizes import DataSizes
from pipeline.config.validation import check_length
from pipeline.evaluation.base import Cost, JobRequest
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.perplexity.evaluator import share_of_window
from pipeline.evaluation.results import Results
from pipeline.evaluation.slices.base import SliceEvaluator, ends_of, last_occurred, range_in_words, rare_in_words
from pipeline.jobs.store import non_default_settings


class Slices(SliceEvaluator):
    job = "pipeline.evaluation.slices.job:score_slices"
    has_gaps = False

    def check_slice(self, profile: Profile, study: str, chosen: Slice, key: str) -> None:
        require(not chosen.before_window, f"{key}.before_window", "needs a `gap`. A causal model takes `distance`.")
        readings = [name for name in ("length", "context", "position") if getattr(chosen, name)]
        require(len(readings) < 2, key, f"has {' and '.join(readings)}, which read the text in different ways.")
        runs = runs_of_slice(profile, study, chosen)
        for name, run in runs.items():
            problem = f"needs a `gap`, because runs.{name} is an encoder, which predicts no next token."
            require(registry.family(run.model.family).causal, key, problem)
            if positions_of(run.model) == "learned":
                longest = ends_of(chosen.context)[1] if chosen.context else chosen.length or 0
                check_length(longest, f"{key}: for runs.{name}, a length", run.model)
        if chosen.position:
            segments = sorted({run.pretrain.length for run in runs.values()})
            problem = f"would give the rows different tokens, because their pretrain.length differs ({segments})."
            require(len(segments) == 1, f"{key}.position", problem)
            problem = f"ends beyond pretrain.length. The nearest valid value is {segments[0]}."
            require(ends_of(chosen.position)[1] <= segments[0], f"{key}.position", problem)

    def settings(self, request: JobRequest) -> tuple[dict[str, Any], dict[str, Any]]:
        """With a longer stride, a row without memory would see fewer tokens than its attention length."""
        scoring = request.plan.rows[request.unit.row].scoring.model_copy(update={"stride": 1})
        return {"scoring": scoring}, {"scoring": non_default_settings(scoring)}

    def cost(self, plan: EvaluatePlan, unit: EvalUnit, sizes: DataSizes) -> Cost:
        passes: dict[tuple[Any, ...], float] = {}  # over the text, for each way of reading it
        for chosen in self.own(plan.slices).values():
            length = chosen.length or plan.trained_length
            if chosen.context:
                least, most = ends_of(chosen.context)
                passes[least, most] = most / (most - least + 1)
            elif chosen.position or plan.model.memory:
                passes[bool(chosen.position), length, "segments"] = 1.5  # the opening of an excerpt is read too
            else:
                passes[(length,)] = length * share_of_window(plan)
        return Cost(scored=sum(passes.values()) * sizes.held_out_tokens)

    def notes(self, results: Results, cells: list[Cell]) -> list[str]:
        notes = super().notes(results, cells)
        models = {cell.row: results.runs[cell.run].model for cell in cells}
        for row, model in models.items():
            if model.memory and registry.family(model.family).memory == "recurrent state":
                notes.append(f"{row} has no attention length. Except in a slice by context, it carries its state.")
        return notes

    def in_words(self, chosen: Slice) -> str:
        tokens = "all tokens"
        if chosen.distance:
            tokens = f"tokens{rare_in_words(chosen)} that {last_occurred(chosen.distance, 'earlier')}"
        if chosen.context:
            return f"{tokens}, each with {range_in_words(chosen.context)} tokens of context and no memory"
        if chosen.position:
            return f"{tokens} at position {range_in_words(chosen.position)} of a segment, read as in training"
        if chosen.length:
            return f"{tokens}, at attention length {chosen.length}"
        return f"{tokens}, at the attention length of training"


EVALUATORS = {"slices": Slices}
