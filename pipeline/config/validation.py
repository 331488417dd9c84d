"""Refuse a run whose settings cannot work together, or would be ignored."""

import math
from collections.abc import Iterable

from pipeline.common.errors import UserError, one_of, require
from pipeline.config import registry
from pipeline.config.columns import layout_of
from pipeline.config.family import require_even_width
from pipeline.config.merge import runs_of
from pipeline.config.papers import paper_folders
from pipeline.config.parts import positions_of
from pipeline.config.plugins import Plugins
from pipeline.config.runs import unused_by_optimiser
from pipeline.config.settings import (
    FinetuneConfig,
    Frozen,
    ModelConfig,
    OptimiserConfig,
    PretrainConfig,
    Profile,
    Run,
    Study,
)
from pipeline.config.window import reuse_length, targets_per_half


def check_run(run: Run, plugins: Plugins, key: str) -> None:
    key = f"{key} (with studies.{run.study}):"
    families = registry.records("FAMILIES")
    if run.released:  # its other settings come with the model
        loadable = [name for name, family in families.items() if family.exports_as]
        one_of(run.model.family, loadable, f"{key} model.family", "a family that can be released")
        return
    one_of(run.model.family, families, f"{key} model.family", "a model family")
    _check_objective(run, plugins, key)
    _check_model(run, key)
    _check_pretraining(run, key)


def _check_objective(run: Run, plugins: Plugins, key: str) -> None:
    objective, family = run.pretrain.objective, run.model.family
    one_of(objective, registry.OBJECTIVES | plugins["OBJECTIVES"], f"{key} pretrain.objective", "an objective")
    suited = [*registry.family(family).objectives, *plugins["OBJECTIVES"]]
    one_of(objective, suited, f"{key} pretrain.objective", f"an objective of the family {family}")


def _check_model(run: Run, key: str) -> None:
    model, family = run.model, registry.family(run.model.family)
    _check_unchanged(model, family.refused_settings, f"{key} model", f"the family {model.family}")
    if family.uses("heads") and not model.head_width:
        _check_divides(model.heads, f"{key} model.heads", model.width, "model.width")
    if positions_of(model) == "learned":
        check_length(run.pretrain.length, f"{key} pretrain.length", model)
    if family.uses("positions"):
        _check_positions(run, key)
    if model.feed_forward:
        _check_unchanged(model, ["activation"], f"{key} model", f"the feed-forward layer {model.feed_forward}")
    if not family.causal:
        _check_encoder_window(run.pretrain, f"{key} pretrain")
        if not family.has_short_start:
            require(not run.pretrain.short_start, f"{key} pretrain.short_start", "is for BERT alone. Leave it 0.")
    if family.check:
        family.check(run, key)


def _check_positions(run: Run, key: str) -> None:
    model, positions = run.model, positions_of(run.model)
    require(
        positions not in registry.ABSOLUTE_POSITIONS or not model.memory,
        f"{key} model.memory",
        f"is {model.memory}, but {positions}'s positions would repeat in the memory. The only valid value is 0.",
    )
    if positions in ("shaw", "al-rfou") or registry.family(model.family).context_from_training:
        require(
            model.context <= run.trained_length,
            f"{key} model.context",
            f"is {model.context}, so some positions would never be trained. "
            f"The nearest valid value is {run.trained_length}.",
        )
    if positions in ("relative", "vaswani"):
        require_even_width(run, key)
    if positions == "rope":
        head_width = model.head_width or model.width // model.heads
        problem = f"is rope, which turns pairs of numbers, but each head is {head_width} wide. Make that even."
        require(head_width % 2 == 0, f"{key} model.positions", problem)


def _check_pretraining(run: Run, key: str) -> None:
    config = run.pretrain
    user = f"the optimiser {config.optimizer} with the schedule {config.schedule}"
    _check_unchanged(config, sorted(unused_by_optimiser(config)), f"{key} pretrain", user)
    if config.schedule == "wsd":
        problem = "and pretrain.warmup are together more than all of the steps. Lower one."
        require(config.warmup + config.cooldown <= 1, f"{key} pretrain.cooldown", problem)
    if config.objective == "causal":
        require(not run.model.memory, f"{key} model.memory", "needs pretrain.objective: segments.")
        require(config.loss == "full", f"{key} pretrain.loss", "needs pretrain.objective: segments.")
    unused = registry.UNUSED_BY_OBJECTIVE.get(config.objective, ())
    _check_unchanged(config, unused, f"{key} pretrain", f"the objective {config.objective}")
    check_batch(config, f"{key} pretrain")
    if config.bidirectional and not registry.family(run.model.family).causal:
        require(
            config.batch % 2 == 0,
            f"{key} pretrain.batch",
            f"is odd, and pretrain.bidirectional reverses half of it. The nearest valid value is {config.batch + 1}.",
        )
    require(
        config.snapshots <= config.steps,
        f"{key} pretrain.snapshots",
        f"is {config.snapshots}, more than pretrain.steps. The nearest valid value is {config.steps}.",
    )


def _check_unchanged(group: Frozen, names: Iterable[str], key: str, user: str) -> None:
    defaults = type(group)()
    for name in names:
        unchanged = getattr(group, name) == getattr(defaults, name)
        require(unchanged, f"{key}.{name}", f"has no effect on {user}. Leave its default.")


def _check_encoder_window(config: PretrainConfig, key: str) -> None:
    reused = reuse_length(config)
    rest = config.length - reused
    require(
        rest >= 5,
        f"{key}.length",
        f"leaves {max(0, rest)} tokens after the reused {reused}, and A, B, two SEP and CLS need 5. "
        "Raise pretrain.length or lower pretrain.reuse.",
    )
    targets = targets_per_half(config)
    require(any(targets), f"{key}.k", f"leaves no target. Lower it to {config.length} or less.")
    require(targets[1] <= rest - 3, f"{key}.k", "asks for more targets than A and B have tokens. Raise it.")
    problem = f"is more than the targets that pretrain.k gives. The nearest valid value is {sum(targets)}."
    require((config.scored_targets or 0) <= sum(targets), f"{key}.scored_targets", problem)
    if config.perm_size:
        measure = "the common measure of the reused tokens and the rest"
        _check_divides(config.perm_size, f"{key}.perm_size", math.gcd(reused, rest), measure)


def _check_divides(part: int, key: str, whole: int, whole_key: str) -> None:
    divisors = [n for n in range(1, min(whole, 2 * part) + 1) if whole % n == 0]
    closest = min(divisors, key=lambda n: abs(n - part))
    problem = f"is {part}, which does not divide {whole_key} ({whole}). The nearest valid value is {closest}."
    require(closest == part, key, problem)


def check_batch(settings: OptimiserConfig, key: str) -> None:
    _check_divides(settings.accumulate, f"{key}.accumulate", settings.batch, "the batch")


def check_length(length: int, key: str, model: ModelConfig) -> None:
    problem = f"is {length}, longer than model.context. The nearest valid value is {model.context}."
    require(length <= model.context, key, problem)


def check_finetuning_fits(finetune: FinetuneConfig, trained_length: int, model: ModelConfig, key: str) -> None:
    require(
        finetune.length <= trained_length,
        f"{key} finetune.length",
        f"is {finetune.length}, longer than pretrain.length, so it would use untrained positions. "
        f"The nearest valid value is {trained_length}.",
    )
    require(
        isinstance(finetune.transfer, str) or finetune.transfer <= model.layers,
        f"{key} finetune.transfer",
        f"is {finetune.transfer}, more than model.layers. The nearest valid value is {model.layers}.",
    )


def require_causal_runs(profile: Profile, study: str) -> None:
    for name, run in runs_of(profile, study).items():
        require(
            registry.family(run.model.family).causal,
            f"runs.{name} is of the family {run.model.family},",
            f"which has no perplexity and no zero-shot scores for studies.{study}.",
        )


def require_table_for(evaluator: str, study: Study, key: str) -> None:
    """Refuse a measurement that none of the study's tables would show."""
    if any(table.evaluator == evaluator for table in layout_of(study).tables.values()):
        return
    for folder in paper_folders().values():
        for name, table in folder.layout.tables.items():
            if table.evaluator == evaluator:
                raise UserError(
                    f"{key} fills {name}, which goes with {table.beside} of the paper {folder.layout.name}."
                )
