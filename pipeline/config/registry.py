"""Look up families, metrics, evaluators, position schemes, objectives and optimisers by their names in params.yaml.

Families, metrics and evaluators are records that need no torch. Each is declared in a table at the end of its own
module, such as `FAMILIES = {"gpt2": Family(...)}`, and is found there with no central list. The others need
torch, so they are named by text and imported only when they are used. A plugin can add to all.
"""

import pkgutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from pipeline.common.errors import UserError, one_of, require
from pipeline.config import plugins
from pipeline.config.family import Family
from pipeline.config.modules import is_ours, source_file

POSITIONS = {
    "relative": "pipeline.models.positions.relative:Relative",
    "shaw": "pipeline.models.positions.shaw:Shaw",
    "vaswani": "pipeline.models.positions.vaswani:Vaswani",
    "al-rfou": "pipeline.models.positions.al_rfou:AlRfou",
    "learned": "pipeline.models.positions.learned:Learned",
    "rope": "pipeline.models.positions.rope:Rope",
    "alibi": "pipeline.models.positions.alibi:Alibi",
    "none": "pipeline.models.positions.base:Positions",
}
REPLACEABLE_POSITIONS = {"learned", "rope", "alibi", "none"}  # a plugin may have these names too, and is then used
ABSOLUTE_POSITIONS = {"vaswani", "al-rfou", "learned"}  # these allow no memory
POSITIONS_FROM_THE_END = {"vaswani", "al-rfou"}  # these count back from the newest token, so padding would move them
POSITIONS_WITHOUT_A_TABLE = {"relative", "vaswani", "rope", "alibi", "none"}  # these do not use `model.context`

OPTIMIZERS = {
    "adamw": "pipeline.training.optimiser:adamw",
    "sgd": "pipeline.training.optimiser:sgd",
    "muon": "pipeline.training.muon:muon",
}
NORMS = {"layernorm": "pipeline.models.norms:layer_norm", "rmsnorm": "pipeline.models.norms:rms_norm"}

OBJECTIVES = {
    "causal": "pipeline.objectives.causal:Causal",
    "segments": "pipeline.objectives.segments:Segments",
    "permutation": "pipeline.objectives.permutation:Permutation",
    "masked": "pipeline.objectives.masked:Masked",
}
ENCODER_SETTINGS = (
    *("k", "span", "word_starts", "scored_targets", "reuse", "cut"),
    *("bidirectional", "next_sentence", "perm_size", "short_start"),
)
# The keys of `pretrain` that each objective does not use. A plugin's objective may use any.
UNUSED_BY_OBJECTIVE = {
    "causal": ("loss", *ENCODER_SETTINGS),
    "segments": ENCODER_SETTINGS,
    "permutation": ("loss",),
    "masked": ("loss", "perm_size"),
}


CODE_TABLES = {"POSITIONS": POSITIONS, "OBJECTIVES": OBJECTIVES, "OPTIMIZERS": OPTIMIZERS, "NORMS": NORMS}


def family(name: str) -> Family:
    return record("FAMILIES", name)


def objective(name: str) -> Any:
    """Return the class of an objective."""
    return load(target_of("OBJECTIVES", name))


def target_of(table: str, name: str) -> str:
    """Return "module:attribute" for an entry of a table of classes or functions, such as POSITIONS."""
    if table == "POSITIONS" and name in REPLACEABLE_POSITIONS:
        with suppress(UserError):  # no plugin has it, or this folder is no workspace
            return plugins.target_of(table, name)
    return CODE_TABLES.get(table, {}).get(name) or plugins.target_of(table, name)


def load(target: str) -> Any:
    """Import "module:attribute", from a plugin or from any installed package."""
    module = target.partition(":")[0]
    if not is_ours(module) and source_file(module):
        return plugins.load(target)
    if not is_ours(module) and not find_spec(module.partition(".")[0]):
        raise UserError(f"{target} names the module {module}, which is neither in the workspace nor installed.")
    return pkgutil.resolve_name(target)


def record(table: str, name: str) -> Any:
    """Return one entry of FAMILIES, METRICS or EVALUATORS."""
    return load(f"{module_of(table, name)}:{table}")[name]


def records(table: str) -> dict[str, Any]:
    """Return all entries of FAMILIES, METRICS or EVALUATORS, with those of the workspace's plugins last."""
    return {name: record(table, name) for name in modules(table)}


def module_of(table: str, name: str) -> str:
    """Return the name of the module that declares an entry."""
    if name in built_in(table):
        return built_in(table)[name]
    known = modules(table)
    one_of(name, known, "The name", f"in {table}, here or in a plugin that this folder's params.yaml lists")
    return known[name]


def modules(table: str) -> dict[str, str]:
    """Return the module of each entry, by the entry's name."""
    added = {name: target.partition(":")[0] for name, target in plugins.of_workspace()[table].items()}
    return built_in(table) | added


@cache
def built_in(table: str) -> dict[str, str]:
    declared_in: dict[str, str] = {}
    for module in _declaring_modules(table):
        for name in getattr(import_module(module), table, {}):
            require(name not in declared_in, module, f"adds '{name}' to {table}, and so does {declared_in.get(name)}.")
            declared_in[name] = module
    return declared_in


def _declaring_modules(table: str) -> Iterator[str]:
    """Yield models/<family>/__init__.py, evaluation/metrics/<any>.py or evaluation/<name>/evaluator.py."""
    package = {"FAMILIES": "models", "METRICS": "evaluation.metrics", "EVALUATORS": "evaluation"}[table]
    for child in pkgutil.iter_modules(import_module(f"pipeline.{package}").__path__, f"pipeline.{package}."):
        if table == "METRICS" or (table == "FAMILIES" and child.ispkg):
            yield child.name
        elif table == "EVALUATORS" and child.ispkg and find_spec(f"{child.name}.evaluator"):
            yield f"{child.name}.evaluator"
