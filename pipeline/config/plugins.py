"""Plugins: modules of the workspace that add position schemes, objectives and tasks.

What one adds is read from its syntax tree, so settings are checked without running it, and without torch.
"""

import ast
import sys
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from pipeline.common.errors import UserError, one_of, require
from pipeline.config.code import source_file, syntax_tree
from pipeline.config.params import load_params

TABLES = ("POSITIONS", "OBJECTIVES", "TASKS")


@dataclass(frozen=True)
class Plugins:
    """Each maps a name to "module:attribute"."""

    positions: dict[str, str] = field(default_factory=dict)
    objectives: dict[str, str] = field(default_factory=dict)
    tasks: dict[str, str] = field(default_factory=dict)


def read_plugins(entries: list[str]) -> Plugins:
    """An entry is a module's name, or its file's path in the workspace."""
    found = Plugins()
    for entry in entries:
        module = entry.removeprefix("./").removesuffix(".py").replace("/", ".")
        named = all(part.isidentifier() for part in module.split("."))
        require(
            named, f"plugins has '{entry}',", "which is no name of a Python module, such as rotary or my/rotary.py."
        )
        path = source_file(module)
        if not path or module.partition(".")[0] in ("pipeline", "stages"):
            raise UserError(f"plugins has '{entry}', but {module.replace('.', '/')}.py is not in the workspace.")
        declared = _declared(path)
        require(declared, str(path), 'adds nothing. End it with a line such as POSITIONS = {"rotary": Rotary}.')
        for table, name, attribute in declared:
            own = getattr(found, table.lower())
            require(name not in own, str(path), f"adds '{name}' to {table}, and so does {own.get(name)}. Rename one.")
            own[name] = f"{module}:{attribute}"
    return found


def _declared(path: Path) -> list[tuple[str, str, str]]:
    found = []
    tree = syntax_tree(path)
    uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id in TABLES]
    for use in (use for n, use in enumerate(uses) if use.id in (other.id for other in uses[:n])):
        raise UserError(f"{path}, line {use.lineno}: {use.id} is read without running it, so write it out once.")
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            table = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            pairs = zip(node.value.keys, node.value.values, strict=True) if isinstance(node.value, ast.Dict) else None
            for key, value in (pairs or [(None, None)]) if table in TABLES else []:
                if not (isinstance(key, ast.Constant) and isinstance(key.value, str) and isinstance(value, ast.Name)):
                    raise UserError(f'{path}, line {node.lineno}: write {table} out, as {{"my-name": MyName}}.')
                found.append((table, key.value, value.id))
    return found


def listed(table: str, name: str) -> str:
    """Only the workspace's params.yaml says which code to run: a model's folder never does."""
    path = Path("params.yaml")
    own: dict[str, str] = getattr(read_plugins(load_params(path).plugins if path.exists() else []), table)
    advice = "in a plugin that params.yaml lists. Run this in the workspace that has it"
    one_of(name, own, f"One of the model's {table}", advice)
    return own[name]


def load(target: str) -> Any:
    name, _, attribute = target.partition(":")
    path = source_file(name)
    assert path
    folder = path.parents[name.count(".") + (path.name == "__init__.py")]
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        module = import_module(name)
    except ImportError as error:
        raise UserError(f"{path} cannot be imported ({error}). Mend it, or install what it needs.") from None
    same = Path(getattr(module, "__file__", None) or "").resolve() == path
    require(same, str(path), "has the name of another Python module. Rename it.")
    return getattr(module, attribute)
