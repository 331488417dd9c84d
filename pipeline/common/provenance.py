"""Where, when and from which commit a result was made."""

import json
import os
import platform
import re
import subprocess
from datetime import UTC, datetime
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).parents[2]


def commit() -> str:
    """The commit of this package's own checkout, with `+changes` if its code or settings were edited.

    Choosing a profile is no edit: a report names its own.
    """

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(CHECKOUT), *arguments]
        return subprocess.run(command, capture_output=True, text=True, errors="replace", check=True).stdout.strip()

    if not (CHECKOUT / ".git").exists():  # installed, perhaps inside somebody else's repository
        source = json.loads(distribution("lm-ablate").read_text("direct_url.json") or "{}")
        return source.get("vcs_info", {}).get("commit_id", "none")[:12]
    try:
        diff = git("diff", "--no-color", "--no-ext-diff", "HEAD", "--", "params.yaml")
        settings = re.search(r"^[+-](?![+-]{2} |profile:)", diff, re.MULTILINE)
        edited = settings or git("status", "--porcelain", "--", "pipeline", "stages")
        return git("rev-parse", "--short=12", "HEAD") + ("+changes" if edited else "")
    except (OSError, subprocess.CalledProcessError):
        return "none"


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.split(":", 1)[1].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def provenance() -> dict[str, Any]:
    packages = ("lm-ablate", "torch", "pytorch-lightning", "sentencepiece")
    return {
        "commit": commit(),
        "date": datetime.now(UTC).date().isoformat(),
        "machine": f"{platform.system()}, {processor()}, {os.cpu_count()} cores",
        "versions": {"python": platform.python_version()} | {name: version(name) for name in packages},
    }
