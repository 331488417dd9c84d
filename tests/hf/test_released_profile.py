"""Today's code gives what the code behind reports/released gave. While this passes, accept those measurements.

`python -m tests.hf.test_released_profile` writes the expected values anew. The measurements must then be redone.
"""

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
from pipeline.jobs.store import JobContext
from pipeline.models.base import build_model
from tests.helpers import REAL_DATA, ROOT, needs_data

pytestmark = [pytest.mark.slow, needs_data]

EXPECTED = ROOT / "tests/fixtures/released.json"
PASSAGES, STEPS, PRECISE_STEPS = 200, 20, 5
PROFILE = complete(stated_profile(load_params(ROOT / "params.yaml").model_copy(update={"profile": "released"})))


def load_or_skip(run):
    try:
        return api.load(PROFILE.runs[run].released)
    except UserError as error:
        if "the Hugging Face hub did not give" not in str(error):
            raise
        pytest.skip("the model hub cannot be reached")


def lambada_losses():
    """Return the smallest GPT-2's loss on the last word of each passage."""
    return api.evaluate(load_or_skip("gpt2-small"), "lambada", limit=PASSAGES).predictions.nll.tolist()


def finetuning_losses():
    """Return the loss of each step of GPT-1 on CoLA's first examples, with the profile's settings and no dropout."""
    released, task = load_or_skip("gpt1-transformer"), catalogue().tasks["cola"]
    config = row_finetune(PROFILE, PROFILE.studies["gpt1"].rows["full"]).model_copy(update={"epochs": 1})
    settings = released.network.config.model_copy(update={"dropout": 0.0, "attention_dropout": 0.0})
    network = build_model(settings, released.network.vocabulary, seed=0)
    network.load_state_dict(released.network.state_dict())
    classifier = Classifier(transfer_weights(network, "all", seed=1), task, 0.0, 1, config.summary)
    splits, _ = read_task(task, fetch(catalogue().sources[task.source]))
    examples = splits["train"][: STEPS * config.batch]
    inputs = [encode_for_causal_model(example, task.kind, released.tokenizer, config.length) for example in examples]
    labels = torch.tensor([example.label for example in examples], dtype=torch.float32)
    return [line["loss"] for line in fit(classifier, inputs, labels, config, 1, JobContext())]


MEASURES = {"lambada": lambada_losses, "finetuning": finetuning_losses}


@pytest.mark.parametrize(("name", "count"), [("lambada", PASSAGES), ("finetuning", STEPS)])
def test_the_losses_are_the_committed_ones(monkeypatch, name, count):
    monkeypatch.setenv("LM_ABLATE_DATA", REAL_DATA)
    losses = MEASURES[name]()
    assert len(losses) == count
    expected = read_json(EXPECTED)[name]
    # Training amplifies rounding. From the eighth step on, the same code differs by up to 0.01 between processors.
    precise = PRECISE_STEPS if name == "finetuning" else count
    assert losses[:precise] == pytest.approx(expected[:precise], abs=1e-3)
    assert losses == pytest.approx(expected, abs=0.03)


if __name__ == "__main__":
    write_json(EXPECTED, {name: [round(loss, 5) for loss in measure()] for name, measure in MEASURES.items()})
