"""Find a module's source file, and what it imports, without running it."""

import ast
from functools import cache, lru_cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.config.folders import workspace_root
from pipeline.config.params import load_params

PACKAGE_ROOT = Path(__file__).parents[2]


def is_ours(module: str) -> bool:
    """Return whether a module belongs to lm-ablate, and not to the workspace or to a library."""
    return module.partition(".")[0] in ("pipeline", "stages")


def listed_plugins() -> list[str]:
    """Return the entries of `plugins` in the params.yaml of the current folder."""
    path = Path("params.yaml")
    return _plugins_of_params(path.read_bytes()) if path.is_file() else []


@lru_cache(maxsize=1)
def _plugins_of_params(content: bytes) -> list[str]:
    """`content` is only the key of the cache."""
    return load_params(Path("params.yaml")).plugins


def module_name(entry: str) -> str:
    """Return the module that an entry of `plugins` names, which may be written as a path."""
    return entry.removeprefix("./").removesuffix(".py").replace("/", ".")


def source_file(module: str) -> Path | None:
    """Return the file of a module of ours, of the workspace or of an installed plugin. A library's has none here."""
    if is_ours(module):
        return _our_file(module)
    # `dvc exp run --temp` works in a copy of the workspace, which lacks a plugin that git does not track.
    return _file_in([Path.cwd().resolve(), workspace_root()], module) or _installed_plugin_file(module)


def _installed_plugin_file(module: str) -> Path | None:
    package = module.partition(".")[0]
    if package not in {module_name(entry).partition(".")[0] for entry in listed_plugins()}:
        return None
    spec = find_spec(package)
    if not spec:
        return None
    places = spec.submodule_search_locations or [spec.origin or ""]
    return _file_in([Path(place).resolve().parent for place in places], module)


@cache
def _our_file(module: str) -> Path | None:
    return _file_in([PACKAGE_ROOT], module)


def _file_in(roots: list[Path], module: str) -> Path | None:
    for root in roots:
        base = root.joinpath(*module.split("."))
        for path in (base / "__init__.py", base.with_suffix(".py")):
            # Compare with the listing too: where file names ignore case, the class `LSTM` would pass for a module.
            if path.is_file() and path.name in (sibling.name for sibling in path.parent.iterdir()):
                return path
    return None


def syntax_tree(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes(), str(path))
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: this is not valid Python ({error.msg}).") from None


def imported_names(module: str, path: Path) -> list[str]:
    """Return the dotted names that a module imports anywhere. Each is a module, or a name inside one."""
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    depth = len(package.split(".")) if package else 0
    names = []
    for node in ast.walk(syntax_tree(path)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level <= depth:
            parent = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{parent}.{alias.name}" for alias in node.names]
    return names


def workspace_modules(module: str) -> dict[str, Path]:
    """Return the files of a plugin's module and of all the workspace's modules that it imports, directly or not."""
    files: dict[str, Path] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if not name or name in files or is_ours(name):
            continue
        pending.append(name.rpartition(".")[0])
        if path := source_file(name):
            files[name] = path
            pending += imported_names(name, path)
    return files
