"""A hash of the code that can change a result.

It starts from a function or a class and follows the names that it uses, from module to module. So it covers only the
definitions that a job can reach, and not whole files. Comments, docstrings, layout and the text of messages do not
count. All of a plugin's code is hashed, with that of the workspace's modules that it imports.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pipeline.common.hashing import digest
from pipeline.config.modules import imported_names, is_ours, source_file, syntax_tree, workspace_modules
from pipeline.planning.code_cache import remembered

# The code that is never hashed
IGNORED = (
    # What the registry loads is hashed separately, by its own name.
    *(f"pipeline.config.registry.{name}" for name in ("family", "objective", "target_of", "load")),
    *(f"pipeline.config.registry.{name}" for name in ("record", "records", "modules", "module_of", "built_in")),
    "pipeline.config.registry._declaring_modules",
    "pipeline.config.family",
    "pipeline.config.modules",
    "pipeline.config.options",
    # Settings and the catalogue's entries reach a job as values, which are in its key.
    "pipeline.config.catalogue.catalogue",
    *(f"pipeline.config.{name}" for name in ("params", "folders", "fingerprints", "plugins", "sizes", "validation")),
    # These store, check, log or schedule results, and compute none.
    "pipeline.common.errors",
    "pipeline.common.files",
    "pipeline.common.provenance",
    "pipeline.jobs",
    "pipeline.launch",
    "pipeline.measurements",
    "pipeline.planning.staleness",
    "pipeline.tracking",
)
# Of the classes in these modules only the methods count. So a new setting at its default changes no hash.
SETTINGS_MODULES = tuple(f"pipeline.config.{name}" for name in ("settings", "plans", "papers", "catalogue.entries"))
# For each function of pipeline.common.errors that raises a message, how many of its leading arguments are hashed
CHECKS = {"require": 1, "one_of": 2}


def code_hash(*targets: str) -> str:
    """Hash some targets and all that they use. A target is "module:name", or a module's name for all of it."""
    return digest(reachable_code(*targets))


def reachable_code(*targets: str) -> dict[str, str]:
    """Return a digest of each definition that these targets use, by its dotted name."""
    code, ours = {}, []
    for target in targets:
        module = target.partition(":")[0]
        if is_ours(module):
            ours.append(target.replace(":", "."))
            continue
        code[target] = ""  # Two targets in one module must not share a hash.
        for name, path in workspace_modules(module).items():
            code[name], used = _plugin_module(name, path, path.read_bytes())
            ours += used
    for name in ours:
        code |= _remembered_reachable_from(name)
    return code


@cache
def _remembered_reachable_from(start: str) -> dict[str, str]:
    return remembered(start, _reachable_from)


@cache
def _plugin_module(name: str, path: Path, content: bytes) -> tuple[str, list[str]]:
    """Return a module's digest, and the names that it imports from `pipeline`. `content` keys the cache."""
    source = _canonical(_WithoutText().visit(syntax_tree(path)))
    return digest(source), [imported for imported in imported_names(name, path) if is_ours(imported)]


def _reachable_from(start: str) -> dict[str, str]:
    code: dict[str, str] = {}
    pending, seen = [start], set()
    while pending:
        dotted = pending.pop()
        if dotted in seen or any(f"{dotted}.".startswith(f"{ignored}.") for ignored in IGNORED):
            continue
        seen.add(dotted)
        module_name, name = _split_module_and_name(dotted)
        module = _module(module_name)
        if name is None:
            pending += [f"{module_name}.{defined}" for defined in module.statements]
        elif name in module.statements:
            code[f"{module_name}.{name}"], used = module.definition(name)
            pending += [*used, f"{module_name}.{_Module.ON_IMPORT}"]
        else:  # the module may pass on a name that it has imported
            pending += module.imports.get(name, ())
    return code


def _split_module_and_name(dotted: str) -> tuple[str, str | None]:
    """Return the module that a dotted name lies in, and its top-level name there. A module itself has None."""
    parts = dotted.split(".")
    length = next(n for n in range(len(parts), 0, -1) if source_file(".".join(parts[:n])))
    return ".".join(parts[:length]), parts[length] if length < len(parts) else None


class _Module:
    """One of our modules, as its top-level statements by the name that each defines."""

    ON_IMPORT = "<on import>"  # the name for statements that define nothing, and so count whenever the module is used

    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        tree = _WithoutText().visit(syntax_tree(path))
        if name in SETTINGS_MODULES:
            _remove_fields(tree)
        self.imports: dict[str, set[str]] = defaultdict(set)  # by local name, the dotted names that it imports
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._note_import(node)
        self.statements: dict[str, list[ast.stmt]] = defaultdict(list)
        for statement in tree.body:
            for defined in self._names_defined_by(statement):
                self.statements[defined].append(statement)
        self._definitions: dict[str, tuple[str, list[str]]] = {}

    def _note_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            dotted = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            if isinstance(node, ast.Import) and not alias.asname:
                dotted = local = dotted.partition(".")[0]
            else:
                local = alias.asname or alias.name
            self.imports[local].add(dotted)

    def _names_defined_by(self, statement: ast.stmt) -> list[str]:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            return [statement.name]
        if isinstance(statement, ast.Import | ast.ImportFrom | ast.Pass):
            return []
        if isinstance(statement, ast.If) and ast.unparse(statement.test) in ("TYPE_CHECKING", "__name__ == '__main__'"):
            return []
        nodes = ast.walk(statement)
        assigned = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
        is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign)
        return assigned if is_assignment and assigned else [self.ON_IMPORT]

    def definition(self, name: str) -> tuple[str, list[str]]:
        """Return a digest of a name's statements, and the dotted names from `pipeline` that they use."""
        if name not in self._definitions:
            used = set()
            for statement in self.statements[name]:
                for first, *attributes in _name_chains(statement):
                    if first in self.statements:
                        used.add(f"{self.name}.{first}")
                    used |= {".".join([imported, *attributes]) for imported in self.imports.get(first, ())}
            source = _canonical(self.statements[name])
            # Hash the resolved imports too, so that importing `softmax` from elsewhere changes the digest.
            self._definitions[name] = digest(source, sorted(used)), sorted(filter(is_ours, used))
        return self._definitions[name]


def _canonical(node: object) -> object:
    """Return a syntax tree as nested lists, which unlike `ast.unparse` are the same in every version of Python.

    Fields that are empty are left out, since later versions add some. So is the empty text in an f-string.
    """
    if isinstance(node, list):
        return [_canonical(item) for item in node]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = dict(ast.iter_fields(node))
    if isinstance(node, ast.JoinedStr):
        fields["values"] = [part for part in node.values if not (isinstance(part, ast.Constant) and part.value == "")]
    return [type(node).__name__, {name: _canonical(value) for name, value in fields.items() if value not in (None, [])}]


def _remove_fields(tree: ast.Module) -> None:
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            node.body = [statement for statement in node.body if not isinstance(statement, ast.AnnAssign)]


@cache
def _module(name: str) -> _Module:
    path = source_file(name)
    assert path
    return _Module(name, path)


def _name_chains(node: ast.AST) -> Iterator[list[str]]:
    """Yield each use of a name with the attributes that follow it: `ranks.rank()` gives ["ranks", "rank"]."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        yield [node.id, *attributes]
    else:
        for child in ast.iter_child_nodes(node):
            yield from _name_chains(child)


class _WithoutText(ast.NodeTransformer):
    """Removes docstrings, and the text of errors, warnings and progress notes."""

    def visit_Module(self, node: ast.Module) -> ast.AST:
        self.checks = {
            alias.asname or alias.name: CHECKS[alias.name]
            for statement in node.body
            if isinstance(statement, ast.ImportFrom) and statement.module == "pipeline.common.errors"
            for alias in statement.names
            if alias.name in CHECKS
        }
        return self.generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        is_docstring = isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
        return None if is_docstring else self.generic_visit(node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        if isinstance(node.exc, ast.Call):
            node.exc = node.exc.func
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        node.msg = None
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = ast.unparse(node.func)
        files = {ast.unparse(keyword.value) for keyword in node.keywords if keyword.arg == "file"}
        if function in self.checks:
            node.args, node.keywords = node.args[: self.checks[function]], []
        elif function in ("print", "warnings.warn") and files <= {"sys.stderr"}:
            node.args, node.keywords = [], []
        elif function == "ProgressUpdate":
            node.keywords = [keyword for keyword in node.keywords if keyword.arg != "note"]
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """Also blank the string variables that only messages used, such as `problem = "..."`."""
        self.generic_visit(node)
        names = [child for child in ast.walk(node) if isinstance(child, ast.Name)]
        read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
        for child in ast.walk(node):
            if isinstance(child, ast.Global | ast.Nonlocal):
                read.update(child.names)
        for child in ast.walk(node):
            if isinstance(child, ast.Assign) and isinstance(child.value, ast.JoinedStr | ast.Constant):
                target = child.targets[0]
                if len(child.targets) == 1 and isinstance(target, ast.Name) and target.id not in read:
                    child.value = ast.Constant("")
        return node
