"""Model families, position schemes and objectives by name.

They are named by text, so settings are checked without torch, and a run's code hash covers only what it uses.
"""

from pkgutil import resolve_name
from typing import Any

from pipeline.config import plugins

FAMILIES = {
    "gpt1": "pipeline.models.gpt1:GPT1",
    "gpt2": "pipeline.models.gpt2:GPT2",
    "lstm": "pipeline.models.lstm:LSTM",
    "txl": "pipeline.models.txl:TransformerXL",
    "xlnet": "pipeline.models.xlnet:XLNet",
    "bert": "pipeline.models.bert:BERT",
}
GPTS = {"gpt1", "gpt2"}  # with one learned table of positions
ENCODERS = {"xlnet": ("permutation", "masked"), "bert": ("masked",)}  # they read both ways, with these objectives
POSITIONS = {
    "relative": "pipeline.models.positions.relative:Relative",
    "shaw": "pipeline.models.positions.shaw:Shaw",
    "vaswani": "pipeline.models.positions.vaswani:Vaswani",
    "al-rfou": "pipeline.models.positions.al_rfou:AlRfou",
}
ABSOLUTE = {"vaswani", "al-rfou"}  # these allow no memory
OBJECTIVES = {
    "causal": "pipeline.objectives.causal:Causal",
    "segments": "pipeline.objectives.segments:Segments",
    "permutation": "pipeline.objectives.permutation:Permutation",
    "masked": "pipeline.objectives.masked:Masked",
}
RELEASED = "pipeline.exchange.released:released"  # the job that takes the place of pretraining
EXCHANGED = {"gpt1": "causal", "gpt2": "causal", "xlnet": "permutation", "bert": "masked"}  # and their objectives


def family(name: str) -> Any:
    return resolve_name(FAMILIES[name])


def positions(name: str) -> Any:
    return resolve_name(POSITIONS[name]) if name in POSITIONS else plugins.load(plugins.listed("positions", name))


def objective(name: str) -> Any:
    return resolve_name(OBJECTIVES[name]) if name in OBJECTIVES else plugins.load(plugins.listed("objectives", name))
