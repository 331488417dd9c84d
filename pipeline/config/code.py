"""A hash of the code that a stage runs, taken from syntax trees: comments and layout do not count."""

import ast
import re
from functools import cache
from pathlib import Path

from pipeline.common.hashing import digest

ROOT = Path(__file__).parents[2]

# No result depends on these: settings reach a stage resolved, in its plan, and the rest only watches or waits.
NEUTRAL = (
    *(f"pipeline.config.{name}." for name in ("settings", "params", "plans", "folders", "registry", "check_runs")),
    "pipeline.tracking.",
    "pipeline.common.errors.",
    "pipeline.common.provenance.",
    "pipeline.training.progress.",
    "pipeline.training.workers.",
)
# Work for another process is named by text, as "module:function".
TARGET = re.compile(r"(pipeline(?:\.\w+)+):\w+")


@cache
def code_hash(*modules: str) -> str:
    return digest({name: _read(name)[0] for name in imported_by(*modules)})


def imported_by(*modules: str) -> set[str]:
    """These modules and all of our own that they import, directly or not."""
    found: set[str] = set()
    waiting = [name.partition(":")[0] for name in modules]
    while waiting:
        name = waiting.pop()
        if name not in found and not f"{name}.".startswith(NEUTRAL) and _path(name):
            found.add(name)
            waiting += [*_read(name)[1], name.rpartition(".")[0]]
    return found


def _path(module: str) -> Path | None:
    parts = module.split(".")
    if parts[0] not in ("pipeline", "stages"):
        return None
    base = ROOT.joinpath(*parts)
    candidates = (base.with_suffix(".py"), base / "__init__.py")
    # Listed, not probed: where file names ignore case, the class `LSTM` would pass for the module `lstm`.
    return next((p for p in candidates if p.parent.is_dir() and p in set(p.parent.iterdir())), None)


@cache
def _read(module: str) -> tuple[str, list[str]]:
    """A module's code without docstrings, and the names that it imports."""
    path = _path(module)
    assert path
    tree = ast.parse(path.read_bytes(), str(path))
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:]
        elif isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):  # never relative: ruff refuses those
            imports += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Constant) and (target := TARGET.fullmatch(str(node.value))):
            imports.append(target[1])
    return ast.unparse(tree), imports
