"""Today's code gives what the code behind reports/released gave. While this passes, accept those measurements.

`python -m tests.hf.test_released_profile` writes the losses of fine-tuning anew. The measurements must then be redone.
"""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch

from pipeline import api
from pipeline.common.errors import UserError
from pipeline.common.files import read_json, write_json
from pipeline.config.catalogue import catalogue
from pipeline.config.merge import complete, row_finetune
from pipeline.config.params import load_params
from pipeline.config.profiles import stated_profile
from pipeline.data.io.downloads import fetch
from pipeline.data.tasks.build import read_task
from pipeline.evaluation.finetuning.classifier import Classifier, transfer_weights
from pipeline.evaluation.finetuning.inputs import encode_for_causal_model
from pipeline.evaluation.finetuning.job import fit
from pipeline.evaluation.zero_shot.job import predict_zero_shot
from pipeline.hf.benchmark import Benchmark
from pipeline.jobs.store import JobContext
from pipeline.models.base import build_model
from tests.helpers import REAL_DATA, ROOT, needs_data

pytestmark = [pytest.mark.slow, needs_data]

EXPECTED = ROOT / "tests/fixtures/released.json"
PRECISE_STEPS = 16
FINETUNINGS = {  # the task, the row and the number of steps
    "cola": ("cola", "full", 20),
    "cola without pretraining": ("cola", "no-pretraining", 2),
    "stsb": ("stsb", "full", 2),
    "rte": ("rte", "full", 1),
}
PROFILE = complete(stated_profile(load_params(ROOT / "params.yaml").model_copy(update={"profile": "released"})))


@pytest.fixture(autouse=True)
def real_data(monkeypatch):
    monkeypatch.setenv("LM_ABLATE_DATA", REAL_DATA)


def load_or_skip(run):
    try:
        return api.load(PROFILE.runs[run].released)
    except UserError as error:
        if "the Hugging Face hub did not give" not in str(error):
            raise
        pytest.skip("the model hub cannot be reached")


def committed_predictions(label, count):
    """Return the first rows of the committed measurement with this label, or of its first shard."""
    (path,) = (ROOT / "reports/released/measurements").glob(f"*/{label}.*.zip")
    with zipfile.ZipFile(path) as archive:
        return pd.read_parquet(io.BytesIO(archive.read("predictions.parquet")))[:count]


@pytest.mark.parametrize(
    ("task", "label", "count", "choices"),
    [
        ("lambada", "lambada-shard-1-of-10", 200, ["last-word", "last-token", "stop-word-filter"]),
        ("wikitext-103", "wikitext-103-shard-1-of-6", 1, []),
        ("ptb", "ptb", 1, []),
    ],
)
def test_gpt2_gives_the_committed_losses(task, label, count, choices):
    limit = count + 1 if task == "ptb" else count  # it is one running text, whose last window depends on its end
    today = api.evaluate(load_or_skip("gpt2-small"), task, limit=limit).predictions[:count]
    committed = committed_predictions(f"small-seed-1-{label}", count)
    assert list(today.nll / today.units) == pytest.approx(list(committed.nll / committed.units), abs=1e-3)
    assert today[["units", *choices]].to_dict("list") == committed[["units", *choices]].to_dict("list")


def test_gpt2_gives_the_committed_probabilities_on_winograd():
    today = api.evaluate(load_or_skip("gpt2-small"), "wsc273", limit=10).predictions
    committed = committed_predictions("small-seed-1-wsc273", 10)
    for protocol in ("full", "partial", "partial-two-spaces"):
        column = f"{protocol} log-probabilities"
        np.testing.assert_allclose(np.stack(today[column]), np.stack(committed[column]), atol=1e-3)
        assert list(today[protocol]) == list(committed[protocol])


@pytest.mark.parametrize("task", ["sst2", "dprd"])
def test_gpt1s_heuristics_give_the_committed_answers(task):
    model, benchmark = load_or_skip("gpt1-transformer"), Benchmark.read(task)
    examples = benchmark.splits["test"][:50]
    today = predict_zero_shot(model.network, model.tokenizer, model.length, benchmark.task, examples, [])
    committed = committed_predictions(f"gpt1-transformer-seed-1-zero-shot-{task}", 50)
    assert list(today.prediction) == list(committed.prediction)


def finetuning_losses(task_name, row, steps):
    """Return the loss of each step of GPT-1 on a task's first examples, with the profile's settings and no dropout.

    It trains in float64, since training amplifies rounding: in float32, the order of a sum moves a late loss by 0.08.
    """
    released, task = load_or_skip("gpt1-transformer"), catalogue().tasks[task_name]
    config = row_finetune(PROFILE, PROFILE.studies["gpt1"].rows[row]).model_copy(update={"epochs": 1})
    settings = released.network.config.model_copy(update={"dropout": 0.0, "attention_dropout": 0.0})
    network = build_model(settings, released.network.vocabulary, seed=0)
    network.load_state_dict(released.network.state_dict())
    classifier = Classifier(transfer_weights(network, config.transfer, seed=1), task, 0.0, 1, config.summary)
    splits, _ = read_task(task, fetch(catalogue().sources[task.source]))
    examples = splits["train"][: steps * config.batch]
    inputs = [encode_for_causal_model(example, task.kind, released.tokenizer, config.length) for example in examples]
    labels = torch.tensor([example.label for example in examples], dtype=torch.float64)
    return [line["loss"] for line in fit(classifier.double(), inputs, labels, config, 1, JobContext())]


@pytest.mark.parametrize("name", FINETUNINGS)
def test_fine_tuning_gives_the_committed_losses(name):
    losses, expected = finetuning_losses(*FINETUNINGS[name]), read_json(EXPECTED)[name]
    # Even in float64, kernels that are equal on paper give losses 0.002 apart at the eighteenth step.
    assert losses[:PRECISE_STEPS] == pytest.approx(expected[:PRECISE_STEPS], abs=1e-4)
    assert losses == pytest.approx(expected, abs=0.01)


if __name__ == "__main__":
    losses = {name: finetuning_losses(*arguments) for name, arguments in FINETUNINGS.items()}
    write_json(EXPECTED, {name: [round(loss, 5) for loss in of_steps] for name, of_steps in losses.items()})
