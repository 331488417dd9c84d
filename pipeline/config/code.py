"""A hash of the code that a stage runs, taken from syntax trees: comments and layout do not count."""

import ast
import re
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.common.hashing import digest
from pipeline.config.folders import anchor

ROOT = Path(__file__).parents[2]
OURS = ("pipeline", "stages")

# No result depends on these: settings reach a stage resolved, in its plan, and the rest only watches or waits.
NEUTRAL = (
    *(f"pipeline.config.{name}." for name in ("settings", "params", "plans", "folders", "registry", "check_runs")),
    "pipeline.config.plugins.",
    "pipeline.config.fingerprints.",
    "stages._run.",
    "stages._stopping.",
    "pipeline.tracking.",
    "pipeline.common.errors.",
    "pipeline.common.provenance.",
    "pipeline.training.progress.",
    "pipeline.training.workers.",
)
# Work for another process is named by text, as "module:function".
TARGET = re.compile(r"(pipeline(?:\.\w+)+):\w+")


def code_hash(*modules: str) -> str:
    """Each is one of ours or a plugin, with or without ":function"."""
    names = [name.partition(":")[0] for name in modules]
    ours = _our_hash(*(name for name in names if _ours(name)))
    plugins = [name for name in names if not _ours(name)]
    return digest(ours, _hash(plugins)) if plugins else ours


def _ours(module: str) -> bool:
    return module.partition(".")[0] in OURS


@cache
def _our_hash(*modules: str) -> str:
    return _hash(list(modules))


def _hash(modules: list[str]) -> str:
    return digest({name: _read(name)[0] for name in imported_by(*modules)})


def imported_by(*modules: str) -> set[str]:
    """These modules, and all of ours or of the workspace's that they import, directly or not."""
    found: set[str] = set()
    waiting = [name.partition(":")[0] for name in modules]
    while waiting:
        name = waiting.pop()
        if name not in found and not f"{name}.".startswith(NEUTRAL) and source_file(name):
            found.add(name)
            imports = [*_read(name)[1], name.rpartition(".")[0]]
            waiting += [each for each in imports if each and (_ours(each) or not _ours(name))]
    return found


def source_file(module: str) -> Path | None:
    """The copy that `dvc exp run --temp` works in lacks a plugin that git does not track."""
    return _our_file(module) if _ours(module) else _file_in([Path.cwd().resolve(), anchor()], module)


@cache
def _our_file(module: str) -> Path | None:
    return _file_in([ROOT], module)


def _file_in(roots: list[Path], module: str) -> Path | None:
    for root in roots:
        base = root.joinpath(*module.split("."))
        for path in (base / "__init__.py", base.with_suffix(".py")):
            # Listed too: where file names ignore case, the class `LSTM` would pass for the module `lstm`.
            if path.is_file() and path.name in (each.name for each in path.parent.iterdir()):
                return path
    return None


def syntax_tree(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes(), str(path))
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: this is not valid Python ({error.msg}).") from None


def _read(module: str) -> tuple[str, list[str]]:
    path = source_file(module)
    assert path
    return _parse(module, path, b"" if _ours(module) else path.read_bytes())


@cache
def _parse(module: str, path: Path, content: bytes) -> tuple[str, list[str]]:
    """A module's code without docstrings, and the names that it imports. A plugin's `content` keys the cache."""
    tree, imports = syntax_tree(path), []
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:]
        elif isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + bool(package):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            imports += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Constant) and (target := TARGET.fullmatch(str(node.value))):
            imports.append(target[1])
    return ast.unparse(tree), imports
