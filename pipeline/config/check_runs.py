"""Refuse a run whose settings cannot work together, or would be ignored."""

from pipeline.common.errors import one_of, require
from pipeline.config.registry import ABSOLUTE, FAMILIES, OBJECTIVES, POSITIONS
from pipeline.config.settings import Model, Optimisation, Run

IGNORED = {"gpt1": ("positions", "memory", "adaptive"), "lstm": ("positions", "adaptive", "pre_norm")}


def check_run(run: Run, key: str) -> None:
    model, pretrain = run.model, run.pretrain
    key = f"{key} (with studies.{run.study}):"
    one_of(model.family, FAMILIES, f"{key} model.family", "a model family")
    one_of(pretrain.objective, OBJECTIVES, f"{key} pretrain.objective", "an objective")
    for name in IGNORED.get(model.family, ()):
        unchanged = getattr(model, name) == getattr(Model(), name)
        require(unchanged, f"{key} model.{name}", f"has no effect on the family {model.family}. Leave its default.")
    if model.family != "lstm" and not model.head_width:
        _check_divides(model.heads, f"{key} model.heads", model.width, "model.width")
    if model.family == "gpt1":
        check_length(pretrain.length, f"{key} pretrain.length", model)
    if model.family == "txl":
        _check_transformer_xl(run, key)
    for name, used in (("model.memory", model.memory), ("pretrain.loss", pretrain.loss != "full")):
        require(pretrain.objective == "segments" or not used, f"{key} {name}", "needs pretrain.objective: segments.")
    check_batch(pretrain, f"{key} pretrain")
    require(
        pretrain.snapshots <= pretrain.steps,
        f"{key} pretrain.snapshots",
        f"is {pretrain.snapshots}, more than pretrain.steps. The nearest valid value is {pretrain.steps}.",
    )


def _check_transformer_xl(run: Run, key: str) -> None:
    model, adaptive, seen = run.model, run.model.adaptive, run.trained_length
    one_of(model.positions, POSITIONS, f"{key} model.positions", "a position scheme")
    require(
        model.positions not in ABSOLUTE or not model.memory,
        f"{key} model.memory",
        f"is {model.memory}, but {model.positions}'s positions would repeat in the memory. The only valid value is 0.",
    )
    require(
        model.context <= seen,
        f"{key} model.context",
        f"is {model.context}, so some positions would never be trained. The nearest valid value is {seen}.",
    )
    require(model.width % 2 == 0, f"{key} model.width", f"is odd. The nearest valid value is {model.width + 1}.")
    ascending = adaptive.cutoffs == sorted(set(adaptive.cutoffs))
    require(ascending, f"{key} model.adaptive.cutoffs", f"must ascend, as in {sorted(set(adaptive.cutoffs))}.")
    narrowest = (adaptive.width or model.width) // adaptive.shrink ** len(adaptive.cutoffs)
    require(narrowest, f"{key} model.adaptive.shrink", "leaves the last bin no width. Lower it, or use fewer cutoffs.")


def _check_divides(part: int, key: str, whole: int, whole_key: str) -> None:
    best = min((n for n in range(1, min(whole, 2 * part) + 1) if whole % n == 0), key=lambda n: abs(n - part))
    problem = f"is {part}, which does not divide {whole_key} ({whole}). The nearest valid value is {best}."
    require(best == part, key, problem)


def check_batch(settings: Optimisation, key: str) -> None:
    _check_divides(settings.accumulate, f"{key}.accumulate", settings.batch, "the batch")


def check_length(length: int, key: str, model: Model) -> None:
    problem = f"is {length}, longer than model.context. The nearest valid value is {model.context}."
    require(length <= model.context, key, problem)
