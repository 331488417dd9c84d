"""Check params.yaml, and write a plan file for every other stage."""

from pathlib import Path

from pipeline.launch.forecast import begin_dvc_repro
from pipeline.launch.stage import is_under_dvc_alone, launch
from pipeline.launch.views import refresh_all
from pipeline.planning.planner import write_plans
from pipeline.planning.upgrades import require_current_graph, warn_of_changed_profile


def main(params: Path) -> None:
    require_current_graph()
    planned = write_plans(params)
    warn_of_changed_profile(remember=True)
    if is_under_dvc_alone():
        begin_dvc_repro(planned)
    refresh_all(planned.name)


if __name__ == "__main__":
    launch(main)
