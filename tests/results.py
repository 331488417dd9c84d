"""Write made-up results for GPT-1's study, for which the correct figures are known."""

from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.common.files import write_json
from pipeline.config.plans import PRETRAINING, EvaluatePlan
from pipeline.config.pretrained import Pretrained
from pipeline.config.settings import PretrainConfig
from pipeline.evaluation.base import units_of
from tests.helpers import plan_file, run_stages, study, write_params

RESULTS = Path("work/smoke/gpt1/results")
FULL = "Transformer w/ aux LM (full)"
NO_PRETRAINING = "Transformer w/o pre-training"
LSTM = "LSTM w/ aux LM"
CLAIMS = ["pretraining-helps", "transformer-beats-lstm", "aux-lm-helps"]
PROVENANCE = {"commit": "abc", "date": "2000-01-01", "machine": "none"}


def make_results(
    accuracies,
    tasks=("sst2",),
    column="sst2",
    differs=(),
    unlearnt=(),
    examples=400,
    beside=(),
    baselines=None,
    claims=None,
):
    """Write results in which each row's seeds have these accuracies on every task.

    An accuracy of None is a seed that always gives one answer. A row that is not named has the accuracies of `full`.
    `differs` names the tasks, or "corpus", whose files are not the published ones. `unlearnt` names the runs that did
    not beat the unigram model. `beside` names more studies for params.yaml, which get no results. `baselines` holds
    the accuracy of a bag of words for some tasks, and `claims` more claims.
    """
    claims = {claim: {"column": column} for claim in CLAIMS} | (claims or {})
    changes = study(tasks=list(tasks), claims=claims, zero_shot={"tasks": []}, layer_transfer={"tasks": []})
    write_params(Path(), changes | {"seeds": len(accuracies["full"])}, studies=["gpt1", *beside])
    run_stages(Path(), [])
    write_json(RESULTS.parent / "sources.json", {"sotu": {"differs": "corpus" in differs}})
    sizes = {"split": "development set", "development": True, "train": 8000, "test": examples}
    task_summaries = {task: sizes | {"differs": [task] if task in differs else []} for task in tasks}
    for run in ("gpt1-transformer", "gpt1-lstm"):
        plan = EvaluatePlan.read(plan_file(f"evaluate@{run}"))
        folder = RESULTS / run
        write_json(folder / "plan.json", plan.model_dump())
        write_json(folder / "tasks.json", task_summaries)
        for seed in plan.seeds:
            _write_pretraining(folder / PRETRAINING.path(seed), plan, seed, learnt=run not in unlearnt)
            for unit in units_of(plan):
                accuracy = accuracies.get(unit.row, accuracies["full"])[seed - 1]
                key = f"{unit.row}{unit.task}{seed}"
                predictions = _predictions(accuracy, examples, seed)
                if unit.task in (baselines or {}):
                    predictions["baseline: bag of words"] = _predictions(baselines[unit.task], examples, 0).prediction
                _write_finetuning(folder / unit.path(seed), key, predictions)


def _write_pretraining(folder, plan, seed, learnt):
    record = Pretrained(
        model=plan.model,
        pretrain=PretrainConfig(length=32, lr=1),
        parameters=1000 + len(plan.run),
        vocabulary=9,
        tokens=99,
        device="cpu",
        held_out_loss=4 if learnt else 5.99,
        unigram_loss=6,
        weights={},
        history=[{"step": 1}],
    )
    write_json(folder / "pretraining.json", record.model_dump())
    write_json(folder / "job.json", {"key": f"{plan.run}{seed}", "provenance": PROVENANCE})


def _write_finetuning(folder, key, predictions):
    write_json(folder / "job.json", {"key": key, "provenance": PROVENANCE})
    write_json(folder / "timings.json", {"started": 0, "ended": 30})
    write_json(folder / "finetuning.json", {"examples": 10})
    predictions.to_parquet(folder / "predictions.parquet")


def _predictions(accuracy, examples, seed):
    labels = np.arange(examples) % 2
    if accuracy is None:
        predictions = np.ones(examples)
    else:
        is_right = np.random.default_rng(seed).permutation(examples) < accuracy * examples / 100
        predictions = np.where(is_right, labels, 1 - labels)
    table = pd.DataFrame({"prediction": predictions, "label": labels, "group": range(examples)}, dtype=float)
    return table.assign(subset=np.repeat(["matched", "mismatched"], examples // 2), choices=0, truncated=False)
