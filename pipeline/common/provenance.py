"""Record where, when and from which commit a result was made."""

import json
import os
import platform
import re
import subprocess
from datetime import UTC, datetime
from importlib.metadata import distribution, distributions
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).parents[2]
RECORDED_PACKAGES = ("lm-ablate", "torch", "pytorch-lightning", "sentencepiece")
# It matches an added or removed line of a diff, except for the file headers and the line that selects the profile.
EDITED_SETTING = re.compile(r"^[+-](?![+-]{2} |profile:)", re.MULTILINE)


def commit() -> str:
    """Return the commit of this package's own checkout, with `+changes` if its code or settings were edited.

    Selecting another profile does not count as an edit, because every report names its profile.
    """
    if not (CHECKOUT / ".git").exists():
        # The package was installed. It may lie inside somebody else's repository, so git must not be asked.
        install_source = json.loads(distribution("lm-ablate").read_text("direct_url.json") or "{}")
        return install_source.get("vcs_info", {}).get("commit_id", "none")[:12]
    try:
        params_diff = _git("diff", "--no-color", "--no-ext-diff", "HEAD", "--", "params.yaml")
        is_edited = EDITED_SETTING.search(params_diff) or _git("status", "--porcelain", "--", "pipeline", "stages")
        head = _git("rev-parse", "--short=12", "HEAD")
    except (OSError, subprocess.CalledProcessError):
        return "none"
    return f"{head}+changes" if is_edited else head


def workspace_commit() -> str:
    """Return the commit of the workspace in the current folder, or "" if it has none yet."""
    try:
        return _git("rev-parse", "--verify", "HEAD", folder=Path.cwd()) if Path(".git").exists() else ""
    except (OSError, subprocess.CalledProcessError):
        return ""


def _git(*arguments: str, folder: Path | None = None) -> str:
    command = ["git", "--no-optional-locks", "-C", str(folder or CHECKOUT), *arguments]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=True).stdout.strip()


def processor() -> str:
    """Return the CPU's model name, or its architecture where the system gives no name."""
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists():
        for line in cpuinfo.read_text().splitlines():
            if line.startswith("model name"):
                return line.split(":", 1)[1].strip()
    return platform.processor() or platform.machine()


def provenance() -> dict[str, Any]:
    """Return the commit, date, machine and library versions that are stored with every result."""
    versions = {"python": platform.python_version()}
    for name in RECORDED_PACKAGES:
        installed = list(distributions(name=name))
        if installed:
            versions[name] = installed[0].version
    return {
        "commit": commit(),
        "workspace_commit": workspace_commit(),
        "date": datetime.now(UTC).date().isoformat(),
        "machine": f"{platform.system()}, {processor()}, {os.cpu_count()} cores",
        "versions": versions,
    }
