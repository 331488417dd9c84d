"""Track the data files that a plugin reads, so that editing one reruns the jobs that depend on it.

The files are known only once the plugin has run. Each is then recorded in plugins.lock with the checksum that it had
at first, and a plan hashes only the files that differ from that record. So discovering a file changes no plan, but
editing the file does.
"""

import ast
import os
import re
import site
import sys
import sysconfig
import threading
from pathlib import Path
from types import FrameType
from typing import Any

from filelock import FileLock

from pipeline.common.files import read_json, user_path, write_record
from pipeline.common.hashing import digest
from pipeline.config.fingerprints import fingerprint
from pipeline.config.folders import state_root, store_folder, workspace_root
from pipeline.config.modules import PACKAGE_ROOT, source_file, syntax_tree, workspace_modules

LOCK_FILE = "plugins.lock"
# This stands in place of a checksum for a file that the plugin writes, such as a log or a cache. It is not an input.
WRITTEN = "written"
FILE_NAME = re.compile(r"[\w./~-]{1,200}\.[A-Za-z]\w{0,11}")
# It matches hidden files, and the files and folders that the pipeline itself puts into a workspace.
GENERATED = re.compile(r"\..*|__pycache__|work|reports|mlruns|dvc_plots|(dvc|plugins)\.lock|(mlflow\.db|optuna\.log).*")
WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
FILE_ACCESS_EVENTS = ("open", "os.listdir", "os.scandir", "sqlite3.connect")
LIBRARY_FOLDERS = [
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(PACKAGE_ROOT / "pipeline"),
]
IGNORED_FOLDERS = [Path(folder).resolve() for folder in (*LIBRARY_FOLDERS, "/proc", "/sys", "/dev")]


def changed_files(*targets: str) -> str:
    """Return a digest of the edited files that these plugins ("module:attribute") read, or "" if there are none."""
    record = _read_record()
    changed = {}
    imports = [_on_import(module) for target in targets for module in workspace_modules(target.partition(":")[0])]
    for target in [*targets, *imports]:
        for name, first_checksum in record.get(target, {}).items():
            if first_checksum == WRITTEN:
                continue
            checksum = _checksum(name)
            if checksum != first_checksum:
                changed[name] = checksum
    return digest(changed) if changed else ""


def _read_record() -> dict[str, dict[str, str]]:
    """Return the first checksums in plugins.lock, by plugin and then by file name."""
    record: dict[str, dict[str, str]] = {}
    for path in _record_files():
        if path.exists():
            for target, checksums in read_json(path)["files"].items():
                record[target] = record.get(target, {}) | checksums
    return record


def _record_files() -> list[Path]:
    """The store keeps a copy, because without any record the results from before an edit would pass for current."""
    return [store_folder() / "plugin-files.json", state_root() / LOCK_FILE]


def _on_import(module: str) -> str:
    """Return the entry for the files that a module reads as it is imported. They count for all of its plugins."""
    return f"{module}:<import>"


def _checksum(name: str) -> str:
    """Return the checksum of a file's content, or of the names in a folder. It is "" for a missing file."""
    path = Path(name)
    if not path.exists():  # DVC's temporary copy of the workspace lacks the untracked files.
        path = workspace_root() / name
    if path.is_dir():
        return digest(sorted(entry.name for entry in path.iterdir() if not GENERATED.fullmatch(entry.name)))
    return fingerprint([path.resolve()]) if path.is_file() else ""


def _name_in_record(path: Path) -> str | None:
    """Return the path relative to the workspace if it lies there, or None if it is not the user's data."""
    if path.suffix in (".py", ".pyc") or any(path.is_relative_to(folder) for folder in IGNORED_FOLDERS):
        return None
    for workspace in (Path.cwd(), workspace_root()):
        if path.is_relative_to(workspace / "work"):
            return None
        if path.is_relative_to(workspace):
            return path.relative_to(workspace).as_posix()
    return path.as_posix()


class Watcher:
    """An audit hook that records the files that are opened while the code of a loaded plugin is running."""

    def __init__(self) -> None:
        self.workspace: Path | None = None
        self.plugins_by_module: dict[str, set[str]] = {}  # For each module, the loaded plugins that use it.
        self.recorded: set[tuple[str, Path, bool]] = set()  # The arguments that `_record` has already handled.
        self.thread_state = threading.local()

    def watch(self, target: str, others: set[str]) -> None:
        """Start to watch a plugin, before it is imported. `others` are the other plugins in the same module."""
        if self.workspace is None:
            sys.addaudithook(self._on_event)
        if self.workspace != workspace_root():
            self.workspace = workspace_root()
            self.plugins_by_module = {}
            self.recorded = set()
        for module in workspace_modules(target.partition(":")[0]):
            plugins = self.plugins_by_module.setdefault(module, set())
            if target not in plugins:
                plugins.add(target)
                for path in _files_named_in(module, others):
                    self._record(target, path)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        # `_record` opens files too, and those must not be recorded.
        if event not in FILE_ACCESS_EVENTS or hasattr(self.thread_state, "recording"):
            return
        targets = self._plugins_on_stack(sys._getframe(1))
        if not targets or not isinstance(arguments[0], str | bytes | os.PathLike):
            return
        # Symbolic links are not resolved, because the user may later point one at another file.
        path = Path(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100
        written = event == "open" and bool(arguments[2] & WRITE_FLAGS)
        for target in targets:
            self._record(target, path, written)

    def _plugins_on_stack(self, frame: FrameType | None) -> set[str]:
        """Return the plugins on the call stack. A file that a library reads while it is imported does not count."""
        plugins: set[str] = set()
        while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
            module = frame.f_globals.get("__name__", "")
            if module in self.plugins_by_module and frame.f_code.co_name == "<module>":
                return {_on_import(module)}
            plugins = plugins or self.plugins_by_module.get(module, set())
            frame = frame.f_back
        return plugins

    def _record(self, target: str, path: Path, written: bool = False) -> None:
        """Add a file to plugins.lock if it is new there, or mark it as one that the plugin writes."""
        if (target, path, written) in self.recorded:
            return
        name = _name_in_record(path)
        if not name:
            return
        self.recorded.add((target, path, written))
        self.thread_state.recording = True
        try:
            store_folder().mkdir(parents=True, exist_ok=True)
            with FileLock(store_folder() / "plugins.lock"):
                record = _read_record()
                checksums = record.setdefault(target, {})
                if name not in checksums or (written and checksums[name] != WRITTEN):
                    checksums[name] = WRITTEN if written else _checksum(name)
                    for record_file in _record_files():
                        write_record(record_file, {"files": record})
        finally:
            del self.thread_state.recording


def _files_named_in(module: str, skipped: set[str]) -> list[Path]:
    """Return the files that a module names in string literals, outside the definitions in `skipped`.

    The audit hook would miss a file that compiled code opens. A name with a suffix counts even if there is no such
    file yet, since the plugin may read it once there is.
    """
    source = source_file(module)
    assert source
    literals = []
    for statement in syntax_tree(source).body:
        if getattr(statement, "name", None) in skipped:
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                literals.append(node.value)
    candidates = [folder / user_path(literal) for literal in literals for folder in (Path.cwd(), source.parent)]
    # `Path.is_file` would raise an error for a literal that is too long to be a file name.
    existing = [path for path in candidates if os.path.isfile(path)]  # noqa: PTH113
    with_suffix = [Path.cwd() / user_path(literal) for literal in literals if FILE_NAME.fullmatch(literal)]
    return existing + with_suffix


watch = Watcher().watch
