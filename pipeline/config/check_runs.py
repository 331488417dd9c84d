"""Refuse a run whose settings cannot work together, or would be ignored."""

import math

from pipeline.common.errors import one_of, require
from pipeline.config.plugins import Plugins
from pipeline.config.registry import ABSOLUTE, ENCODERS, EXCHANGED, FAMILIES, GPTS, OBJECTIVES, POSITIONS
from pipeline.config.settings import Finetune, Frozen, Model, Optimisation, Run
from pipeline.config.window import quotas, reused

IGNORED = {
    "gpt1": ("positions", "memory", "adaptive", "init_waves"),
    "gpt2": ("positions", "memory", "adaptive", "init_waves", "pre_norm"),
    "lstm": ("positions", "adaptive", "pre_norm", "init_waves"),
    "txl": ("init_waves",),
    "xlnet": ("positions", "adaptive", "context", "init_waves"),
    "bert": ("positions", "memory", "adaptive"),
}
TWO_WAY = ("k", "span", "reuse", "cut", "bidirectional", "next_sentence", "perm_size", "short_start")
UNUSED = {"causal": ("loss", *TWO_WAY), "segments": TWO_WAY, "permutation": ("loss",), "masked": ("loss", "perm_size")}


def check_run(run: Run, plugins: Plugins, key: str) -> None:
    model, pretrain = run.model, run.pretrain
    key = f"{key} (with studies.{run.study}):"
    if run.released:  # the rest comes with it
        one_of(model.family, EXCHANGED, f"{key} model.family", "a family that can be released")
        return
    one_of(model.family, FAMILIES, f"{key} model.family", "a model family")
    one_of(pretrain.objective, OBJECTIVES | plugins.objectives, f"{key} pretrain.objective", "an objective")
    suited = [*ENCODERS.get(model.family, ("causal", "segments")), *plugins.objectives]
    one_of(pretrain.objective, suited, f"{key} pretrain.objective", f"an objective of the family {model.family}")
    _check_unchanged(model, IGNORED[model.family], f"{key} model", f"the family {model.family}")
    if model.family != "lstm" and not model.head_width:
        _check_divides(model.heads, f"{key} model.heads", model.width, "model.width")
    if model.family in (*GPTS, "bert"):
        check_length(pretrain.length, f"{key} pretrain.length", model)
    if model.family == "txl":
        one_of(model.positions, POSITIONS | plugins.positions, f"{key} model.positions", "a position scheme")
        _check_transformer_xl(run, key)
    if model.family in ("txl", "xlnet") or model.init_waves:
        require(model.width % 2 == 0, f"{key} model.width", f"is odd. The nearest valid value is {model.width + 1}.")
    if model.family in ENCODERS:
        _check_two_way(run, f"{key} pretrain")
    for name, used in (("model.memory", model.memory), ("pretrain.loss", pretrain.loss != "full")):
        require(pretrain.objective != "causal" or not used, f"{key} {name}", "needs pretrain.objective: segments.")
    unused = UNUSED.get(pretrain.objective, ())  # a plugin's may read any
    _check_unchanged(pretrain, unused, f"{key} pretrain", f"the objective {pretrain.objective}")
    check_batch(pretrain, f"{key} pretrain")
    require(
        pretrain.snapshots <= pretrain.steps,
        f"{key} pretrain.snapshots",
        f"is {pretrain.snapshots}, more than pretrain.steps. The nearest valid value is {pretrain.steps}.",
    )


def _check_unchanged(group: Frozen, names: tuple[str, ...], key: str, user: str) -> None:
    for name in names:
        unchanged = getattr(group, name) == getattr(type(group)(), name)
        require(unchanged, f"{key}.{name}", f"has no effect on {user}. Leave its default.")


def _check_two_way(run: Run, key: str) -> None:
    config = run.pretrain
    first, second = reused(config), config.length - reused(config)
    least = "A, B, two SEP and CLS need 5. Raise pretrain.length or lower pretrain.reuse."
    require(second >= 5, f"{key}.length", f"leaves {max(0, second)} tokens after the reused {first}, and {least}")
    require(any(quotas(config)), f"{key}.k", f"leaves no target. Lower it to {config.length} or less.")
    require(quotas(config)[1] <= second - 3, f"{key}.k", "asks for more targets than A and B have tokens. Raise it.")
    if config.perm_size:
        _check_divides(
            config.perm_size,
            f"{key}.perm_size",
            math.gcd(first, second),
            "the common measure of the reused tokens and the rest",
        )
    require(
        run.model.family == "bert" or not config.short_start, f"{key}.short_start", "is for BERT alone. Leave it 0."
    )
    if config.bidirectional:
        require(run.model.family != "bert", f"{key}.bidirectional", "must be false: BERT cannot tell a reversed row.")
        problem = (
            f"is odd, and pretrain.bidirectional reverses half of it. The nearest valid value is {config.batch + 1}."
        )
        require(config.batch % 2 == 0, f"{key}.batch", problem)


def _check_transformer_xl(run: Run, key: str) -> None:
    model, adaptive, seen = run.model, run.model.adaptive, run.trained_length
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


def check_fits(finetune: Finetune, trained: int, model: Model, key: str) -> None:
    require(
        finetune.length <= trained,
        f"{key} finetune.length",
        f"is {finetune.length}, longer than pretrain.length, so it would use untrained positions. "
        f"The nearest valid value is {trained}.",
    )
    require(
        isinstance(finetune.transfer, str) or finetune.transfer <= model.layers,
        f"{key} finetune.transfer",
        f"is {finetune.transfer}, more than model.layers. The nearest valid value is {model.layers}.",
    )
