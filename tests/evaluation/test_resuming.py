"""A fine-tuning or a scoring that is stopped and resumed gives what an unbroken one gives."""

from dataclasses import asdict
from itertools import count

import pandas as pd
import pytest

from pipeline.config.catalogue import catalogue
from pipeline.config.pretrained import Pretrained
from pipeline.config.settings import ComputeConfig, FinetuneConfig, ScoringConfig
from pipeline.data.corpora.held_out import excerpt
from pipeline.data.tasks.examples import Example, write_examples
from pipeline.evaluation.finetuning.job import finetune
from pipeline.evaluation.inference import generation
from pipeline.evaluation.perplexity.job import perplexity
from pipeline.evaluation.prompted.job import prompted
from pipeline.jobs.store import JobContext
from pipeline.training.checkpoint_files import CheckpointFolder
from tests.helpers import made_up_text
from tests.seeds import seed_folder

TASKS = catalogue().tasks


class Killed(BaseException):
    pass


@pytest.fixture
def unbroken_and_resumed(tmp_path, monkeypatch):
    """A function that runs a job whole, and again with a kill after every second checkpoint, and returns both."""

    def run_both(job, family, examples, **arguments):
        seed = seed_folder(tmp_path / "seed", family, dropout=0.1, **arguments.pop("model", {}))
        (tmp_path / "data").mkdir()
        for split in ("train", "valid", "test"):
            if isinstance(examples[0], Example):
                write_examples(examples, tmp_path / f"data/{split}.parquet")
            else:
                pd.DataFrame(map(asdict, examples)).to_parquet(tmp_path / f"data/{split}.parquet")
        arguments |= {"model": Pretrained.read(seed).model, "threads": 1, "pretrained": seed, "data": tmp_path / "data"}
        unbroken, resumed = tmp_path / "unbroken", tmp_path / "resumed"
        unbroken.mkdir()
        job(unbroken, JobContext(ComputeConfig(device="cpu")), **arguments)

        save, saves = CheckpointFolder.save, count(1)

        def save_and_be_killed(*state):
            save(*state)
            if next(saves) % 2 == 0:
                raise Killed

        monkeypatch.setattr(CheckpointFolder, "save", save_and_be_killed)
        for starts in range(1, 100):
            try:
                job(resumed, JobContext(ComputeConfig(device="cpu", checkpoint_seconds=0)), **arguments)
            except Killed:
                continue
            assert starts > 1
            return [{path.name: path.read_bytes() for path in folder.glob("*.*")} for folder in (unbroken, resumed)]
        raise AssertionError("The job makes no progress from one start to the next.")

    return run_both


@pytest.mark.parametrize("family", ["gpt1", "lstm", "xlnet"])
def test_fine_tuning(unbroken_and_resumed, family):
    examples = [Example(made_up_text(n, 1), n / 5, made_up_text(-n, 1), group=str(n)) for n in range(23)]
    lm_weight = 0 if family == "xlnet" else 0.5
    config = FinetuneConfig(epochs=3, batch=2, accumulate=2, length=16, lm_weight=lm_weight)
    unbroken, resumed = unbroken_and_resumed(finetune, family, examples * 2, config=config, task=TASKS["stsb"], seed=1)
    assert resumed == unbroken
    assert unbroken.keys() == {"predictions.parquet", "finetuning.json"}


@pytest.mark.parametrize("task", ["lambada", "wikitext-103", "ptb", "wsc273", "wmt14-en-fr", "natural-questions"])
def test_prompted_tasks(unbroken_and_resumed, monkeypatch, task):
    monkeypatch.setattr(generation, "BATCH_TOKENS", 200)  # so that there is more than one batch
    sentences = 100 if task == "ptb" else 1
    examples = [
        Example(
            made_up_text(n, sentences)[: sentences * 12 * (n + 1)],
            0,
            " fears it.",
            ("dog", "old army"),
            str(n),
            answers=("dog",),
        )
        for n in range(4)
    ]
    arguments = {"task": TASKS[task], "first": None, "stride": 1, "length": 64}
    unbroken, resumed = unbroken_and_resumed(prompted, "gpt2", examples, **arguments)
    assert resumed == unbroken != {}


@pytest.mark.parametrize(("family", "memory"), [("gpt2", 0), ("txl", 4), ("lstm", 1)])
def test_perplexity(unbroken_and_resumed, family, memory):
    excerpts = [excerpt(made_up_text(n, 2)) for n in range(2)]
    arguments = {"scoring": ScoringConfig(stride=4), "lengths": [8, 12], "exact": False, "model": {"memory": memory}}
    unbroken, resumed = unbroken_and_resumed(perplexity, family, excerpts, **arguments)
    assert resumed == unbroken != {}


def test_perplexity_in_nested_windows_of_stride_1(unbroken_and_resumed):
    excerpts = [excerpt(made_up_text(n, 2)) for n in range(2)]
    arguments = {"scoring": ScoringConfig(stride=1, streams=1), "lengths": [4, 6, 8], "exact": False}
    unbroken, resumed = unbroken_and_resumed(perplexity, "gpt2", excerpts, **arguments)
    assert resumed == unbroken != {}
