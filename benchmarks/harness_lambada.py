"""Compares a released model's scores on each of LAMBADA's first passages with those of lm-evaluation-harness.

Run `python -m benchmarks.harness_lambada MODEL` in the environment that `make harness` builds. The harness runs its own
task, on the file that we read.
"""

import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
from lm_eval.models.huggingface import HFLM

from benchmarks.harness import run_harness
from pipeline import api
from pipeline.config.catalogue import catalogue
from pipeline.data.io.archives import open_bytes
from pipeline.data.io.downloads import fetch

PASSAGES = 200


def main(model: str) -> None:
    ours = api.evaluate(model, "lambada", limit=PASSAGES, device="cpu").predictions
    name, _, revision = model.partition("@")
    harness_model = HFLM(name, revision=revision or "main", device="cpu", dtype="float32", batch_size=4)
    (file,) = fetch(catalogue().sources["lambada"]).values()
    with tempfile.TemporaryDirectory() as folder, open_bytes(file.path) as lines:
        Path(folder, "items.jsonl").write_bytes(b"".join(islice(lines, PASSAGES)))
        samples = run_harness(harness_model, Path(folder), "lambada/lambada_openai.yaml")
    accuracy = np.array([100 * sample["acc"] for sample in samples])
    gaps = np.abs(ours.nll + np.array([sample["perplexity"] for sample in samples]))  # theirs is a log-probability
    agreeing = (ours["last-word"] == accuracy).sum()
    print(f"Of {len(samples)} passages {agreeing} agree on the last word; largest gap {gaps.max():.1e} nats.")


if __name__ == "__main__":
    main(sys.argv[1])
