"""Compares our speed with that of transformers and lm-evaluation-harness. Run it on an otherwise idle machine.

python -m benchmarks [NAME...] [--json]
"""

import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import torch
import transformers
import typer
from tabulate import tabulate

from benchmarks import finetuning, generation, overhead, pretraining
from benchmarks.shapes import SHAPES_BY_NAME, SHAPES_BY_SUFFIX
from benchmarks.timing import Comparison, Setup
from pipeline.common.allocator import keep_freed_memory
from pipeline.common.errors import UserError, one_of, plain_errors, require
from pipeline.common.provenance import provenance
from pipeline.config.settings import ComputeConfig
from pipeline.doctor.shapes import OBJECTIVES_BY_FAMILY
from pipeline.jobs.store import JobContext
from pipeline.models.kernels import onednn
from pipeline.training.devices import device_name, peak_flops, precision_name, prepare_device


def _compare_scoring(setup: Setup, scratch: Path, name: str) -> Comparison:
    require(find_spec("lm_eval"), "lm-evaluation-harness", "is not installed. Run `make harness`, and use its Python.")
    from benchmarks import scoring  # imported here, so that the other benchmarks run without lm-evaluation-harness

    return scoring.compare(setup, scratch, name)


def _all_benchmarks() -> dict[str, Callable[[Setup, Path], Comparison]]:
    benchmarks: dict[str, Callable[[Setup, Path], Comparison]] = {}
    for family in OBJECTIVES_BY_FAMILY:
        for suffix, shape in SHAPES_BY_SUFFIX.items():
            benchmarks[family + suffix] = partial(pretraining.compare, family=family, shape=shape)
    for name, shape in SHAPES_BY_NAME.items():
        benchmarks[name] = partial(pretraining.compare, family=name.split("-")[0], shape=shape)
    for family, task in finetuning.PEER_CLASSES:
        benchmarks[f"finetune-{family}-{task}"] = partial(finetuning.compare, family=family, task=task)
    for name in ("lambada", "choice"):
        benchmarks[name] = partial(_compare_scoring, name=name)
    benchmarks["generate"] = generation.compare
    return benchmarks


BENCHMARKS = _all_benchmarks()
ALL_NAMES = [*BENCHMARKS, *overhead.COMMANDS]
# The name of a group stands for its members, and its ratio is the worst of theirs.
WORST_OF_GROUP = {"finetune": min, "verdict": max}


def _members(group: str) -> list[str]:
    return [name for name in ALL_NAMES if name.startswith(f"{group}-")]


def _select(names: list[str] | None, device: torch.device) -> list[str]:
    if not names:
        return [name for name in ALL_NAMES if device.type == "cuda" or not name.endswith("-base")]
    selected = []
    for name in names:
        one_of(name, [*ALL_NAMES, *WORST_OF_GROUP], "The work", "measured here")
        selected += _members(name) if name in WORST_OF_GROUP else [name]
    return selected


def _default_repeats(name: str) -> int:
    """Return 9 for the benchmarks whose repeats are short, and 3 for the others."""
    is_pretraining = name.partition("-")[0] in OBJECTIVES_BY_FAMILY
    return 9 if is_pretraining and not name.endswith("-wide") else 3


def _table(summaries: dict[str, Any]) -> str:
    rows = []
    for name, summary in summaries.items():
        sides = (summary["ours"], summary["peer"])
        rows.append(
            [
                name,
                "{median:.2f} ({low:.2f} to {high:.2f})".format(**summary["ratio"]),
                " / ".join(f"{side['tokens_per_second']['median']:,.0f}" for side in sides),
                " / ".join(f"{side['peak_bytes'] / 1e6:,.0f}" for side in sides),
                " / ".join(f"{side['activation_bytes'] / 1e6:,.0f}" for side in sides),
                " / ".join(f"{side['share_of_peak']:.0%}" for side in sides),
            ]
        )
    headers = ["Work", "Ratio", "Tokens/s, ours / peer", "Peak MB", "Activations MB", "Share of matrix peak"]
    return tabulate(rows, headers, tablefmt="github")


def prepare_process(compute: ComputeConfig, threads: int, our_onednn: bool) -> torch.device:
    """Set the conditions under which the benchmarks are timed or profiled, and return the device."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # silences the profiler
    transformers.logging.set_verbosity_error()
    keep_freed_memory()  # a worker does this too, and the peers also gain from it
    if not our_onednn:
        os.environ[onednn.SWITCH] = "0"
    return prepare_device(JobContext(compute), threads)


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Any of: {', '.join(ALL_NAMES)}.")] = None,
    threads: Annotated[int, typer.Option(min=1)] = 1,
    repeats: Annotated[
        int | None,
        typer.Option("--turns", min=1, max=90, help="Timed repeats. The default is 9, or 3 if they are long."),
    ] = None,
    compiled: Annotated[bool, typer.Option("--compile", help="Compile both sides' pretraining.")] = False,
    peer_onednn: Annotated[
        bool, typer.Option("--peer-onednn", help="Give the peer oneDNN wherever we use it.")
    ] = False,
    our_onednn: Annotated[bool, typer.Option("--onednn/--no-onednn", help="Use oneDNN where it is faster.")] = True,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Run the named benchmarks, or by default all. On a CPU, the default omits the papers' Base sizes."""
    device = prepare_process(ComputeConfig(), threads, our_onednn)
    if compiled:
        onednn.use(False)
    selected = _select(names, device)
    peak = peak_flops(device, ComputeConfig())

    summaries = {}
    overheads = {}
    skipped = {}
    with TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        for name in selected:
            if name in overhead.COMMANDS:
                overheads[name] = overhead.measure(Path(scratch), name)
                continue
            setup = Setup(device, threads, repeats or _default_repeats(name), compiled, peer_onednn)
            try:
                comparison = BENCHMARKS[name](setup, Path(scratch))
            except UserError as error:  # its data, its model or its peer is not available
                skipped[name] = str(error)
                print(f"{name} is skipped: {error}")
                continue
            summaries[name] = comparison.summary(peak)
            print(f"{name}: {summaries[name]['ratio']['median']:.2f} x {comparison.peer_name}")

    ratios = {name: summary["ratio"]["median"] for name, summary in summaries.items()}
    ratios |= {name: figures["ratio"] for name, figures in overheads.items()}
    for group, worst in WORST_OF_GROUP.items():
        if all(name in ratios for name in _members(group)):
            ratios[group] = worst(ratios[name] for name in _members(group))
    conditions: dict[str, Any] = provenance() | {
        "device": device_name(device),
        "threads": threads,
        "matrix_peak": peak,
        "precision": precision_name(device, ComputeConfig()),
        "compiled": compiled,
        "onednn": {"ours": onednn.in_use(), "peer": onednn.in_use() and peer_onednn},
    }
    conditions["versions"] |= {name: version(name) for name in ("transformers", "lm_eval") if name in sys.modules}
    if as_json:
        results = {"ratios": ratios, "races": summaries, "overhead": overheads, "skipped": skipped}
        print(json.dumps(results | conditions))
    else:
        print(_table(summaries), end="\n\n")
        for name, figures in overheads.items():
            print(f"{name}: {figures['wall_seconds']:.0f} s, which is {figures['ratio']:.2f} times its jobs' time")
        print(f"{conditions['machine']}; {conditions['device']}, {threads} thread(s), {conditions['precision']}.")
        print(f"Matrix peak {peak / 1e9:,.0f} GFLOP/s; commit {conditions['commit']}; {conditions['versions']}")


if __name__ == "__main__":
    with plain_errors():
        typer.run(main)
