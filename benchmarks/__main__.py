"""python -m benchmarks [NAME...] [--json]: our speed beside the peers'. Run it with nothing else at work."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import transformers
import typer
from tabulate import tabulate

from benchmarks import finetuning, pretraining
from benchmarks.shapes import OWN_SHAPES, SHAPES
from benchmarks.turns import Race, Setup
from pipeline.common.errors import UserError, one_of, plain_errors
from pipeline.common.provenance import provenance
from pipeline.config.settings import Compute
from pipeline.models import onednn
from pipeline.training.devices import device_name, matrix_peak, prepare_device, uses_bfloat16
from pipeline.training.jobs import Context
from pipeline.training.workers import keep_freed_memory


def _scoring(setup: Setup, scratch: Path, name: str) -> Race:
    from benchmarks.scoring import race  # the others run without lm-evaluation-harness

    return race(setup, scratch, name)


RACES: dict[str, Callable[[Setup, Path], Race]] = {
    **{
        family + suffix: partial(pretraining.race, family=family, shape=shape)
        for family in pretraining.FAMILIES
        for suffix, shape in SHAPES.items()
    },
    **{name: partial(pretraining.race, family=name.split("-")[0], shape=shape) for name, shape in OWN_SHAPES.items()},
    **{f"finetune-{f}-{task}": partial(finetuning.race, family=f, task=task) for f, task in finetuning.PEERS},
    **{name: partial(_scoring, name=name) for name in ("lambada", "choice")},
}


def _table(races: dict[str, Any]) -> str:
    def line(name: str, race: dict[str, Any]) -> list[str]:
        def both(key: str, show: Callable[[Any], str]) -> str:
            return " / ".join(show(race[side][key]) for side in ("ours", "peer"))

        return [
            name,
            "{median:.2f} ({low:.2f} to {high:.2f})".format(**race["ratio"]),
            both("tokens_per_second", lambda speed: f"{speed['median']:,.0f}"),
            *(both(key, lambda size: f"{size / 1e6:,.0f}") for key in ("peak_bytes", "activation_bytes")),
            both("share_of_peak", lambda share: f"{share:.0%}"),
        ]

    headers = ["Work", "Ratio", "Tokens/s, ours / peer", "Peak MB", "Activations MB", "Share of matrix peak"]
    return tabulate([line(*each) for each in races.items()], headers, tablefmt="github")


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Of: finetune, {', '.join(RACES)}.")] = None,
    threads: Annotated[int, typer.Option(min=1)] = 1,
    turns: Annotated[int | None, typer.Option(min=1, max=90, help="To time; by default 9, or 3 of long ones.")] = None,
    compiled: Annotated[bool, typer.Option("--compile", help="Compile both sides' pretraining.")] = False,
    peer_onednn: Annotated[bool, typer.Option("--peer-onednn", help="Where we use it, the peer does too.")] = False,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """By default all of them; on a CPU, without the papers' Base sizes."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the profiler's notes
    transformers.logging.set_verbosity_error()
    keep_freed_memory()  # as in a worker; the peers gain from it too
    device, races, skipped = prepare_device(Context(), threads), {}, {}
    onednn.use(onednn.in_use() and not compiled)
    tunings = [name for name in RACES if name.startswith("finetune")]
    names = [each for name in names or [] for each in (tunings if name == "finetune" else [name])]
    for name in names:
        one_of(name, [*RACES, "finetune"], "The work", "measured here")
    peak = matrix_peak(device, Compute())
    with TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        for name in names or [name for name in RACES if device.type == "cuda" or not name.endswith("-base")]:
            short = name.removesuffix("-dropout").removesuffix("-fused-gelu") in pretraining.FAMILIES
            short |= name.endswith("-base")
            try:
                setup = Setup(device, threads, turns or (9 if short else 3), compiled, peer_onednn)
                race = RACES[name](setup, Path(scratch))
                races[name] = race.record(peak)
                print(f"{name}: {races[name]['ratio']['median']:.2f} x {race.peer_name}")
            except UserError as error:  # its data or model cannot be had
                skipped[name] = str(error)
                print(f"{name} is skipped: {error}")
    ratios = {name: race["ratio"]["median"] for name, race in races.items()}
    if all(name in ratios for name in tunings):
        ratios["finetune"] = min(ratios[name] for name in tunings)
    about = provenance() | {"device": device_name(device), "threads": threads, "matrix_peak": peak}
    about |= {"precision": "bfloat16" if uses_bfloat16(device, Compute()) else "float32", "compiled": compiled}
    about["onednn"] = {"ours": onednn.in_use(), "peer": onednn.in_use() and peer_onednn}
    about["versions"] |= {name: version(name) for name in ("transformers", "lm_eval") if name in sys.modules}
    if as_json:
        print(json.dumps({"ratios": ratios, "races": races, "skipped": skipped} | about))
    else:
        print(f"{_table(races)}\n\n{about['machine']}; {about['device']}, {threads} thread(s), {about['precision']}.")
        print(f"Matrix peak {peak / 1e9:,.0f} GFLOP/s; commit {about['commit']}; {about['versions']}")


if __name__ == "__main__":
    with plain_errors():
        typer.run(main)
