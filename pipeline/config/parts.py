"""The parts of a run that params.yaml chooses by name, and that a plugin can supply: its norm, attention and so on."""

from typing import Any, NamedTuple

from pipeline.config import registry
from pipeline.config.modules import is_ours
from pipeline.config.options import Declared, Options, checked_options, declared_options
from pipeline.config.settings import ModelConfig, PretrainConfig

# The default of `model.positions` stands for a family's own encoding, and stored models rely on that. So a run that
# asks for Transformer-XL's encoding in a family with another is stored with this name.
STATED_RELATIVE = "relative (stated)"


class Kind(NamedTuple):
    table: str  # the table in which a plugin declares such a part
    fixed_arguments: int  # how many arguments lm-ablate passes to it, before its own settings


# By the setting that chooses the part
KINDS = {
    "family": Kind("FAMILIES", 2),
    "positions": Kind("POSITIONS", 1),
    "norm": Kind("NORMS", 1),
    "feed_forward": Kind("FEED_FORWARDS", 1),
    "attention": Kind("ATTENTIONS", 3),
    "block": Kind("BLOCKS", 4),
    "optimizer": Kind("OPTIMIZERS", 1),
}
# A plugin's optimiser may have these arguments too. Their values are those of `pretrain`.
OPTIMISER_ARGUMENTS = ("lr", "weight_decay")


class Part(NamedTuple):
    setting: str  # a key of KINDS
    name: str

    @property
    def target(self) -> str:
        """Its class or function, as "module:attribute"."""
        if self.setting == "family":
            return registry.family(self.name).model
        return registry.target_of(KINDS[self.setting].table, self.name)

    @property
    def is_plugin(self) -> bool:
        return not is_ours(self.target)

    def declared_options(self) -> Declared:
        """Return its own settings. This imports a plugin."""
        if not self.is_plugin:
            return {}
        declared = declared_options(registry.load(self.target), KINDS[self.setting].fixed_arguments)
        supplied = OPTIMISER_ARGUMENTS if self.setting == "optimizer" else ()
        return {name: parameter for name, parameter in declared.items() if name not in supplied}

    def build(self, options: Options, *arguments: Any, **more: Any) -> Any:
        """Call its class or function with these arguments, and with those of `options` that it takes."""
        group = "pretrain" if self.setting == "optimizer" else "model"
        own = checked_options(self.declared_options(), options, f"{group}.options")
        return registry.load(self.target)(*arguments, **more, **own)


def positions_of(model: ModelConfig) -> str:
    """Return the name of the position encoding that a model really has."""
    if model.positions == STATED_RELATIVE:
        return "relative"
    return registry.family(model.family).positions if model.positions == "relative" else model.positions


def activation_of(model: ModelConfig) -> str:
    return model.activation or registry.family(model.family).activation


def parts_of(settings: ModelConfig | PretrainConfig) -> list[Part]:
    if isinstance(settings, PretrainConfig):
        return [Part("optimizer", settings.optimizer)]
    family = registry.family(settings.family)
    names = {setting: getattr(settings, setting, "") for setting in KINDS} | {"positions": positions_of(settings)}
    if names["positions"] == family.positions == "learned":  # the family holds that table itself
        del names["positions"]
    return [Part(setting, name) for setting, name in names.items() if name and family.uses(setting)]


def plugin_parts(settings: ModelConfig | PretrainConfig) -> list[Part]:
    return [part for part in parts_of(settings) if part.is_plugin]


def options_in_use(settings: ModelConfig | PretrainConfig) -> Options:
    """Return the settings of the plugins that a model or its pretraining uses, with their defaults."""
    values: Options = {}
    for part in plugin_parts(settings):
        values |= checked_options(part.declared_options(), settings.options, "options")
    return values
