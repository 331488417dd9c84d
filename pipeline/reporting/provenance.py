"""Where a report's jobs were made, with which settings, and at what cost."""

from typing import Any

import pandas as pd

from pipeline.common.files import FORMAT
from pipeline.config.plans import PRETRAINING, EvaluatePlan, place_of
from pipeline.config.tuning_results import Searches, tuning_file
from pipeline.evaluation.results import Results
from pipeline.jobs.outcomes import Acceptance, JobRecord, seconds_by_key
from pipeline.planning.flops import training_flops

COMPUTE_FIELDS = ["job", "kind", "run", "seconds", "tokens", "flops"]
JOB_KINDS = ["tuning", "pretraining", "evaluation"]


def _runs_at_every_scale(results: Results) -> list[tuple[Results, str, EvaluatePlan]]:
    return [(of_scale, run, plan) for of_scale in results.by_scale.values() for run, plan in of_scale.runs.items()]


def provenance_of(results: Results) -> dict[str, Any]:
    """Return provenance.json. Its `made` lists each machine, date and commit once, and the runs point into that."""
    made: list[dict[str, Any]] = []
    accepted: dict[str, None] = {}
    runs = {}
    for of_scale, run, plan in _runs_at_every_scale(results):
        place = place_of(run, of_scale.smaller_scale)
        keys_by_origin: dict[str, list[str]] = {}
        for unit in [PRETRAINING, *of_scale.units[run]]:
            for folder in of_scale.folders(run, unit).values():
                job = JobRecord.read(folder)
                for part in job.shards or [job]:
                    if part.provenance not in made:
                        made.append(part.provenance)
                    keys_by_origin.setdefault(str(made.index(part.provenance)), []).append(job.key)
                if acceptance := Acceptance.read(folder):
                    accepted[acceptance.when] = None
        first_seed = next(iter(of_scale.folders(run, PRETRAINING).values()))
        runs[place] = {name: value for name, value in JobRecord.read(first_seed).identity.items() if name != "seed"}
        record = of_scale.pretraining(run)[0]
        runs[place] |= record.model_dump(include={"device", "model", "revision" if record.released else "pretrain"})
        runs[place] |= {
            "evaluation": plan.model_dump(include={"code", "job_code", "rows", "zero_shot", "prompting"}),
            "jobs_by_index_in_made": {index: " ".join(dict.fromkeys(keys)) for index, keys in keys_by_origin.items()},
        }
    return {
        "format": FORMAT,
        **results.plan.model_dump(include={"profile", "study", "seeds", "pilot"}),
        "made": _with_gpus(results, made),
        "accepted": list(accepted),
        "runs": runs,
        "sources": results.sources,
        "tasks": {name: summary.model_dump(exclude_unset=True) for name, summary in results.tasks.items()},
    }


def _with_gpus(results: Results, made: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Add its GPU to each machine that pretrained on one. A job's own record names only the processor."""
    names = {}
    for of_scale, run, _ in _runs_at_every_scale(results):
        folders = of_scale.folders(run, PRETRAINING)
        for seed, record in of_scale.pretraining_by_seed(run).items():
            if record.device not in ("", "cpu"):
                machine = JobRecord.read(folders[seed]).provenance["machine"]
                names[machine] = f"{machine}, {record.device}"
    return [origin | {"machine": names.get(origin["machine"], origin["machine"])} for origin in made]


def compute_of(results: Results) -> pd.DataFrame:
    """Return compute.csv, which has each job once. Tokens and FLOPs are counted for the reported seeds' pretraining."""
    lines: list[tuple[str, str, str, float, int, float]] = []
    for of_scale, run, plan in _runs_at_every_scale(results):
        for group in plan.tuned:
            path = tuning_file(of_scale.run_folder(run), group)
            if path.exists():  # a sweep's point uses its run's tuning, and has none of its own
                lines += [(key, "tuning", run, seconds, 0, 0) for key, seconds in Searches.read(path).seconds.items()]
        record = of_scale.pretraining(run)[0]
        if record.pretrain:
            flops = float(training_flops(record.model, record.pretrain, record.parameters))
            times = seconds_by_key(of_scale.folders(run, PRETRAINING).values())
            lines += [(key, "pretraining", run, seconds, record.tokens, flops) for key, seconds in times.items()]
        times = seconds_by_key(
            folder for unit in of_scale.units[run] for folder in of_scale.folders(run, unit).values()
        )
        lines += [(key, "evaluation", run, seconds, 0, 0) for key, seconds in times.items()]
    return pd.DataFrame(lines, columns=COMPUTE_FIELDS).drop_duplicates("job")
