"""Join the results of the shards of one scoring, so that reports can read them as one job's."""

import shutil
from pathlib import Path

import pandas as pd

from pipeline.common.files import fresh_folder, link_tree, read_json, write_json
from pipeline.common.hashing import digest
from pipeline.jobs.outcomes import ACCEPTED, DIVERGED, JobRecord, divergence


def join_shards(shards: list[Path], target: Path) -> None:
    """Write into `target` what the jobs in these folders gave. A single job is linked as it is."""
    if len(shards) == 1:
        link_tree(shards[0], target)
        return
    fresh_folder(target)
    for name in (ACCEPTED, DIVERGED):
        for shard in shards:
            if (shard / name).exists():
                shutil.copyfile(shard / name, target / name)
    if not divergence(target):
        tables = [pd.read_parquet(shard / "predictions.parquet") for shard in shards]
        pd.concat(tables).to_parquet(target / "predictions.parquet", index=False)
    records = [JobRecord.read(shard) for shard in shards]
    joined = records[0].model_copy(update={"key": digest([record.key for record in records]), "shards": records})
    write_json(target / "job.json", joined.model_dump())
    timings = [read_json(shard / "timings.json") for shard in shards]
    started, seconds = timings[0]["started"], sum(times["ended"] - times["started"] for times in timings)
    write_json(target / "timings.json", {"started": started, "ended": started + seconds})
