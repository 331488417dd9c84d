"""Plugins: the user's modules that add parts of a model, optimisers, objectives, tasks, metrics and evaluators.

The names that a plugin adds are read from its syntax tree, so most settings can be checked without importing torch.
"""

import ast
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.common.errors import UserError, one_of, require
from pipeline.config.modules import is_ours, listed_plugins, module_name, source_file, syntax_tree
from pipeline.config.plugin_files import watch

# In these, a value is the name of a class or a function.
CODE_TABLES = ("POSITIONS", "NORMS", "FEED_FORWARDS", "ATTENTIONS", "BLOCKS", "OPTIMIZERS", "OBJECTIVES", "TASKS")
RECORD_TABLES = ("FAMILIES", "METRICS", "EVALUATORS")  # the module is imported to get a value
TABLES = CODE_TABLES + RECORD_TABLES

Plugins = dict[str, dict[str, str]]  # by table and then by name: "module:attribute"


class Declaration(NamedTuple):
    table: str
    name: str
    attribute: str  # of the module: a class, a function, or the table itself if it holds records


def read_plugins(entries: list[str]) -> Plugins:
    """Return what these plugins add. An entry is a module's name, or its file's path in the workspace."""
    plugins: Plugins = {table: {} for table in TABLES}
    for entry in entries:
        module = module_name(entry)
        if not all(part.isidentifier() for part in module.split(".")):
            raise UserError(
                f"plugins has '{entry}', which is no name of a Python module, such as rotary or my/rotary.py."
            )
        path = source_file(module)
        if not path or is_ours(module):
            raise UserError(
                f"plugins has '{entry}', but {module.replace('.', '/')}.py is not in the workspace or installed."
            )
        declarations = _declarations(path)
        require(declarations, str(path), 'adds nothing. End it with a line such as POSITIONS = {"rotary": Rotary}.')
        for table, name, attribute in declarations:
            if name in plugins[table]:
                raise UserError(f"{path} adds '{name}' to {table}, and so does {plugins[table][name]}. Rename one.")
            plugins[table][name] = f"{module}:{attribute}"
    return plugins


def _declarations(path: Path) -> list[Declaration]:
    tree = syntax_tree(path)
    mentioned = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in TABLES:
            if node.id in mentioned:
                raise UserError(
                    f"{path}, line {node.lineno}: {node.id} is read without running it, so write it out once."
                )
            mentioned.add(node.id)
    declarations = []
    for statement in tree.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            table = ast.unparse(statement.targets[0] if isinstance(statement, ast.Assign) else statement.target)
            if table in TABLES:
                declarations += _entries(table, statement.value, f"{path}, line {statement.lineno}")
    return declarations


def _entries(table: str, literal: ast.expr | None, place: str) -> list[Declaration]:
    not_written_out = UserError(f'{place}: write {table} out, as {{"my-name": MyName}}.')
    if not isinstance(literal, ast.Dict):
        raise not_written_out
    entries = []
    for key, value in zip(literal.keys, literal.values, strict=True):
        if not (isinstance(key, ast.Constant) and isinstance(key.value, str)):
            raise not_written_out
        if table in RECORD_TABLES:
            entries.append(Declaration(table, key.value, table))
        elif isinstance(value, ast.Name):
            entries.append(Declaration(table, key.value, value.id))
        else:
            raise not_written_out
    return entries


def of_workspace() -> Plugins:
    """Return what the plugins of params.yaml add. Only that file says which code to run, never a model's folder."""
    return read_plugins(listed_plugins())


def target_of(table: str, name: str) -> str:
    """Return "module:attribute" for a class or a function that a plugin adds."""
    added = of_workspace()[table]
    advice = "in a plugin that params.yaml lists. Run this in the workspace that has it"
    one_of(name, added, f"One of the model's {table.lower()}", advice)
    return added[name]


def load(target: str) -> Any:
    """Import "module:attribute" from a plugin."""
    name, _, attribute = target.partition(":")
    path = source_file(name)
    assert path
    folder = path.parents[name.count(".") + (path.name == "__init__.py")]
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    watch(target, others={declared.attribute for declared in _declarations(path)} - {attribute})
    try:
        module = import_module(name)
    except ImportError as error:
        raise UserError(f"{path} cannot be imported ({error}). Mend it, or install what it needs.") from None
    is_that_file = Path(getattr(module, "__file__", None) or "").resolve() == path.resolve()
    require(is_that_file, str(path), "has the name of another Python module. Rename it.")
    return getattr(module, attribute)
