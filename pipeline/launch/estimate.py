"""`lm-ablate plan`: what the stale stages will cost. It trains nothing and downloads nothing."""

import time
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

from joblib import Parallel, cpu_count, delayed
from tabulate import tabulate
from tqdm import tqdm

from pipeline.common.errors import one_of, require
from pipeline.config.cost import token_flops
from pipeline.config.folders import plan_folder
from pipeline.config.graph import Graph, kind_of
from pipeline.config.planner import make_plans, resolve, write_plans
from pipeline.config.plans import PretrainPlan
from pipeline.config.settings import Model, Profile
from pipeline.launch.loads import Work, sizes
from pipeline.launch.tally import Tally
from pipeline.reporting.freshness import stale_stages
from pipeline.training.workers import worker_count

SHARE_OF_PEAK = {"cpu": 0.5, "gpu": 0.3}  # assumed, where a step is not measured
LONGEST_STEP = 0.3  # seconds at the matrix peak; a longer one is not measured
SECONDS_A_MEGABYTE = 1.5  # to split, tokenize and index a corpus
STARTS = {"pretrain": 2.5, "evaluate": 1.8, "sweep": 3.5, "report": 1.5}  # a stage's imports, in those of PyTorch
OTHER_STARTS = 0.3  # with DVC's own work


def _tflops(device: str) -> list[float]:
    """In training's precision, and in float32."""
    known = sizes()["devices"]
    if device.lower() not in known and not device.replace(".", "", 1).isdecimal():
        one_of(device, known, "--device", "a number of TFLOP/s or a known GPU")
    tflops = known.get(device.lower()) or [float(device)] * 2
    require(min(tflops) > 0, "--device", "must have more than 0 TFLOP/s.")
    return tflops


def _paces(works: list[Work], profile: Profile, device: str, devices: int) -> tuple[dict[Work, float], str]:
    """Seconds a token for the machine as a whole, and how they were found. All workers are measured at once."""
    from pipeline.launch import pace

    def flops(work: Work) -> float:
        model = Model.model_validate_json(work.model)
        return token_flops(model, work.length, pace.parameters(model, work.vocabulary)[1]) / (
            1 + 2 * (work.kind == "read")
        )

    if device:
        rates = [1e12 * tflops * devices * SHARE_OF_PEAK["gpu"] for tflops in _tflops(device)]
        paces = {work: flops(work) / rates[work.in_float32] for work in works}
        return paces, f"on {devices} x {device}, at an assumed {SHARE_OF_PEAK['gpu']:.0%} of peak"
    compute, threads = profile.compute, profile.threads
    workers = worker_count(compute, threads)
    if not works:
        return {}, "on this machine"
    with Parallel(min(workers, len(works)), return_as="generator") as parallel:
        peaks, on_cpu = min(parallel(delayed(pace.peak)(compute, threads) for _ in range(min(workers, len(works)))))
        small = [w for w in works if flops(w) * pace.rows_of(w) * w.length / peaks[w.in_float32] < LONGEST_STEP]
        times = parallel(delayed(pace.seconds_a_token)(w, compute, threads, n) for n, w in enumerate(small))
        measured = dict(zip(small, tqdm(times, "Measuring", len(small), leave=False, disable=None), strict=True))
    rates = [peak * SHARE_OF_PEAK["cpu" if on_cpu else "gpu"] for peak in peaks]
    side_by_side = min(workers, max(1, cpu_count() // threads)) if on_cpu else workers
    paces = {work: measured.get(work, flops(work) / rates[work.in_float32]) / side_by_side for work in works}
    return paces, f"on this machine, with {workers} worker{'s' * (workers > 1)}"


def estimate(names: list[str], device: str = "", devices: int = 1) -> dict[str, Any]:
    (name, profile), graph = resolve(Path("params.yaml")), Graph(make_plans(Path("params.yaml"))[1])
    if device:
        _tflops(device)
    if not plan_folder(name).exists():  # as in a new clone, where DVC cannot say what is stale without them
        write_plans(Path("params.yaml"))
    stale = stale_stages(graph, wanted := graph.wanted(names))
    started = time.perf_counter()
    from pipeline.launch import pace

    import_seconds = min(time.perf_counter() - started, 6)  # the first import may wait for the disk
    tally = Tally(
        graph, profile, stale, cache(lambda model, size: pace.parameters(Model.model_validate_json(model), size))
    )
    for stage in (stage for stage in wanted if stage in stale):
        tally.add(stage)
    paces, basis = _paces(list({work for _, work in tally.tokens}), profile, device, devices)
    seconds: Counter[str] = Counter()
    for (owner, work), tokens in tally.tokens.items():
        seconds[owner] += tokens * paces[work]  # type: ignore[assignment]
    starts = sum(OTHER_STARTS + STARTS.get(kind_of(stage), 0) * graph.plans[stage].enabled for stage in stale)
    around = (starts * import_seconds + SECONDS_A_MEGABYTE * tally.megabytes) / min(2, cpu_count())
    plans = [plan for stage in wanted if isinstance(plan := graph.plans[stage], PretrainPlan)]
    return {
        "profile": name,
        "runs": [
            tally.about(plan) | {"stale": f"evaluate@{plan.run}" in stale, "seconds": round(seconds[plan.run])}
            for plan in plans
        ],
        "stages": len(stale),
        "seconds": round(sum(seconds.values()) + around),
        "bytes": round(tally.bytes),
        "basis": basis,
    }


def _duration(seconds: float) -> str:
    size, unit = next(
        each for each in ((86400, "days"), (3600, "h"), (60, "min"), (1, "s"), (0, "")) if seconds >= 2 * each[0]
    )
    return f"{seconds / size:,.{int(seconds < 10 * size)}f} {unit}" if size else "0 s"


def in_words(found: dict[str, Any]) -> str:
    def line(run: dict[str, Any]) -> list[str]:
        counts = [f"{run[key]:,}" if run[key] else "released" for key in ("parameters", "tokens")]
        time = _duration(run["seconds"]) if run["stale"] else "up to date"
        return [run["name"], *counts, f"{run['flops']:.1e}", str(run["seeds"]), time]

    headers = ["Run", "Parameters", "Tokens a seed", "FLOPs a seed", "Seeds", "Time"]
    table = tabulate(map(line, found["runs"]), headers, disable_numparse=True, colalign=["left", *["right"] * 5])
    if not found["stages"]:
        return f"{table}\n\nAll is up to date."
    cost = f"about {_duration(found['seconds'])} {found['basis']}, and {found['bytes'] / 1e9:,.1f} GB of disk"
    return f"{table}\n\nProfile {found['profile']}: {found['stages']} stages are stale. They will take {cost}."
