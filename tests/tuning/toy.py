"""A search that trains nothing. As a command it is one worker: python -m tests.tuning.toy STORAGE TRIALS WORKERS"""

import json
import os
import sys
import time
from pathlib import Path

from pipeline.config.settings import Range
from pipeline.tuning.search import Search

SPACE = {"x": Range(low=1e-3, high=10.0, log=True), "n": Range(low=1, high=4), "kind": ["a", "b"]}


def loss(number, changes, report):
    value = (changes["x"] - 1) ** 2 + changes["n"] + (changes["kind"] == "b")
    for step in (1, 2, 3):
        report(step, value + 1 / step)
    return value


def toy(trials, identity="one", **changes):
    return Search("toy", identity, "loss", False, **{"space": SPACE, "trials": trials} | changes)


def together(number, changes, report):
    """Each worker holds its first trial until all have one."""
    with Path(f"worked-{os.getpid()}").open("a") as file:
        print(number, file=file)
    while len(list(Path().glob("worked-*"))) < int(sys.argv[3]):
        time.sleep(0.2)
    return loss(number, changes, lambda *_: None)


if __name__ == "__main__":
    print(json.dumps(toy(int(sys.argv[2])).run(together, sys.argv[1], "toys")))
