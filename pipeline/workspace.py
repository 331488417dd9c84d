"""`lm-ablate init`: make a workspace, or bring one of an earlier release up to date.

A workspace is the folder in which `dvc repro` runs. It holds no code but the user's plugins.
"""

import io
import shutil
import subprocess
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from pipeline.common.errors import require
from pipeline.common.files import write_text
from pipeline.config.modules import PACKAGE_ROOT
from pipeline.config.params import parse
from pipeline.planning.upgrades import RETIRED_STAGES, has_old_graph

IN_A_WHEEL = PACKAGE_ROOT / "lm_ablate_workspace"  # a wheel's copy of the checkout's dvc.yaml and params.yaml
IGNORE_FILES = {
    ".gitignore": ["/work/", "/mlflow.db*", "/mlruns/", "/optuna.log*", "/dvc_plots/", "__pycache__/"],
    ".dvcignore": ["__pycache__", "/.venv", "/work/.store"],
    ".dvc/.gitignore": ["/config.local", "/tmp", "/cache"],
}
DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n"
# With hard links, the job store, a stage's output and DVC's cache share one copy of each file.
CACHE_TYPE = "hardlink,copy"
BLANK_PARAMS = PACKAGE_ROOT / "pipeline" / "papers" / "own" / "blank.yaml"


def _template(name: str) -> Path:
    return (IN_A_WHEEL if IN_A_WHEEL.is_dir() else PACKAGE_ROOT) / name


def create(folder: Path, blank: bool = False) -> list[Path]:
    """Add what the folder lacks, and update the files of an earlier release. Returns the copies kept of those."""
    require(
        _can_be_ours(folder), str(folder), "holds the dvc.yaml or params.yaml of another project. Name another folder."
    )
    templates = {"dvc.yaml": _template("dvc.yaml"), "params.yaml": BLANK_PARAMS if blank else _template("params.yaml")}
    copies = _upgrade(folder) if has_old_graph(folder) else []
    for name, template in templates.items():
        if not (folder / name).exists():
            write_text(folder / name, template.read_text(encoding="utf-8"))
    for name, lines in IGNORE_FILES.items():
        _append_missing_lines(folder / name, lines)
    if not (folder / ".dvc/config").exists():
        write_text(folder / ".dvc/config", DVC_CONFIG)
    _link_the_cache(folder / ".dvc/config")
    if not (folder / ".git").exists():
        _init_git(folder)
    return copies


def _can_be_ours(folder: Path) -> bool:
    """The values of params.yaml are checked later, by `plan`."""
    if (folder / "dvc.yaml").exists():
        return b"stages.plan" in (folder / "dvc.yaml").read_bytes()
    if not (folder / "params.yaml").exists():
        return True
    settings = parse(folder / "params.yaml")
    return isinstance(settings, dict) and {"studies", "runs"} <= settings.keys()


def _append_missing_lines(path: Path, lines: list[str]) -> None:
    content = path.read_bytes() if path.exists() else b""
    missing = [line for line in lines if line.encode() not in content.splitlines()]
    if missing:
        path.parent.mkdir(exist_ok=True)
        with path.open("a", encoding="utf-8", newline="\n") as file:
            if content and not content.endswith(b"\n"):
                file.write("\n")
            file.writelines(f"{line}\n" for line in missing)


def _link_the_cache(config: Path) -> None:
    """Set DVC's `cache.type`, unless the user has set anything of its cache."""
    text = config.read_text(encoding="utf-8")
    if "[cache]" not in text:
        write_text(config, f'{text.rstrip()}\n[cache]\n    type = "{CACHE_TYPE}"\n')


def _init_git(folder: Path) -> None:
    if shutil.which("git"):
        done = subprocess.run(["git", "init", "--quiet"], cwd=folder, capture_output=True, text=True)
        require(not done.returncode, f"`git init` failed in {folder}:", done.stderr.strip())
    elif not (folder / ".dvc/config.local").exists():
        write_text(folder / ".dvc/config.local", "[core]\n    no_scm = true\n")


def _upgrade(folder: Path) -> list[Path]:
    """Replace our stages in dvc.yaml, and keep the stages and other keys that the user has added."""
    path = folder / "dvc.yaml"
    old, new = _load_for_editing(path), _load_for_editing(_template("dvc.yaml"))
    for name, stage in old.pop("stages").items():
        if name not in new["stages"] and name not in RETIRED_STAGES:
            new["stages"][name] = stage
    new.update(old)
    copies = [_keep_a_copy(path)]
    is_plain = new == _load_for_editing(_template("dvc.yaml"))
    write_text(path, _template("dvc.yaml").read_text(encoding="utf-8") if is_plain else _as_text(new))

    ignore_file = folder / ".gitignore"
    lines = ignore_file.read_bytes().splitlines(keepends=True) if ignore_file.exists() else []
    kept = [line for line in lines if line.strip() != b"/reports/smoke/"]  # it hid the scores from `dvc exp show`
    if kept != lines:
        copies.append(_keep_a_copy(ignore_file))
        ignore_file.write_bytes(b"".join(kept))
    return copies


def _keep_a_copy(path: Path) -> Path:
    candidates = (path.with_name(f"{path.name}.old" if n == 1 else f"{path.name}.old{n}") for n in count(1))
    copy = next(candidate for candidate in candidates if not candidate.exists())
    shutil.copyfile(path, copy)
    return copy


def _editor() -> YAML:
    """Return a reader and writer of YAML that keeps comments, order and quotation marks."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    return yaml


def _load_for_editing(path: Path) -> Any:
    return _editor().load(path.read_text(encoding="utf-8-sig"))


def _as_text(document: Any) -> str:
    text = io.StringIO()
    _editor().dump(document, text)
    return text.getvalue()
