"""Whether the stored results are those that `dvc repro` would make now."""

import json
import subprocess
import sys
from pathlib import Path

from pipeline.common.files import read_json
from pipeline.config.folders import plan_folder
from pipeline.config.graph import Graph, stem_of
from pipeline.config.planner import make_plans


def replanned(graph: Graph, stages: list[str]) -> set[str]:
    """Those whose plan files are not what today's settings, data and code give."""

    def same(stage: str) -> bool:
        path = plan_folder(graph.plans[stage].profile) / f"{stem_of(stage)}.json"
        return path.exists() and read_json(path) == json.loads(json.dumps(graph.plans[stage].model_dump()))

    return {stage for stage in stages if not same(stage)}


def stale_stages(graph: Graph, stages: list[str]) -> set[str]:
    """Of these stages and those that they need: what is planned anew, what DVC has to run, and all that follows."""
    stages = graph.upstream(stages)
    stale = graph.downstream(replanned(graph, stages))
    if (rest := [stage for stage in stages if stage not in stale]) and Path("dvc.yaml").exists():  # else run by hand
        command = [sys.executable, "-m", "dvc", "status", "--json", *(rest if len(rest) < 20 else [])]
        done = subprocess.run(command, capture_output=True, text=True)
        stale |= graph.downstream(rest if done.returncode else json.loads(done.stdout))
    return stale.intersection(stages)


def is_fresh(runs: list[str]) -> bool:
    return not stale_stages(Graph(make_plans(Path("params.yaml"))[1]), [f"evaluate@{run}" for run in runs])
