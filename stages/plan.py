"""Check params.yaml, and write a plan file for every other stage."""

from pathlib import Path

from pipeline.config.planner import write_plans
from stages._run import launch


def main(params: Path) -> None:
    write_plans(params)


if __name__ == "__main__":
    launch(main)
