"""Model families and objectives by name.

They are named by text, so settings are checked without torch, and a run's code hash covers only what it uses.
"""

from pkgutil import resolve_name
from typing import Any

FAMILIES = {
    "gpt1": "pipeline.models.gpt1:GPT1",
    "lstm": "pipeline.models.lstm:LSTM",
}
OBJECTIVES = {
    "causal": "pipeline.objectives.causal:Causal",
}


def family(name: str) -> Any:
    return resolve_name(FAMILIES[name])


def objective(name: str) -> Any:
    return resolve_name(OBJECTIVES[name])
