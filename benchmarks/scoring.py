"""The released GPT-2 against lm-evaluation-harness at its best batch size, from text to the same scores."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks.turns import Race, Setup, Side
from pipeline import api
from pipeline.config.settings import Prompting
from pipeline.evaluation.prompted import predict
from pipeline.evaluation.scoring import score_continuations
from pipeline.evaluation.trained import Trained
from pipeline.exchange.evaluating import Benchmark

MODEL = "openai-community/gpt2"
BATCHES = (1, 4, 16, 32)
Work = tuple[list[tuple[str, str]], Callable[[], list[float]]]  # the requests, and our way to their log-probabilities


def _lambada(model: Trained) -> Work:
    """The 32 passages of median length: both sort by length, so these make a batch as in the whole set."""
    data = Benchmark.read("lambada")
    examples = sorted(data.splits["test"], key=lambda example: len(model.tokenizer.encode(example.first)))
    examples = examples[len(examples) // 2 :][:32]
    requests = [(example.first, f" {example.answers[0]}") for example in examples]
    return requests, lambda: list(-predict(model, data.task, examples, Prompting()).nll)


def _choice(model: Trained) -> Work:
    """RACE: one question each on the three passages of median length."""
    passages = {example.first: example for example in Benchmark.read("race").splits["test"]}
    examples = sorted(passages.values(), key=lambda example: len(example.first))[len(passages) // 2 :][:3]
    texts = [(f"{e.first} {e.second}", choice) for e in examples for choice in e.choices]
    requests = [(f" {' '.join(a.split())}", f" {' '.join(b.split())}") for a, b in texts]
    network, tokenizer = model.network, model.tokenizer
    return requests, lambda: [s.log_probability for s in score_continuations(network, tokenizer, requests, 1024)]


def race(setup: Setup, scratch: Path, name: str) -> Race:
    model, harness = api.load(MODEL), HFLM(MODEL, device=str(setup.device), dtype="float32")
    model.network.to(setup.device)
    requests, score = {"lambada": _lambada, "choice": _choice}[name](model)
    instances = [Instance("loglikelihood", {}, request, n) for n, request in enumerate(requests)]
    scores: dict[str, list[float]] = {}

    def seconds_at(batch: int) -> float:
        harness.batch_size_per_gpu, started = batch, time.perf_counter()
        scores["peer"] = [score for score, _ in harness.loglikelihood(instances, disable_tqdm=True)]
        return time.perf_counter() - started

    best = min(sorted({min(batch, len(requests)) for batch in BATCHES}), key=seconds_at)

    def ours(side: Side) -> None:
        with side.turn():
            scores["ours"] = score()

    def peer(side: Side) -> None:
        with side.turn():
            seconds_at(best)

    tokens = sum(len(model.tokenizer.encode(a + b)) for a, b in requests)
    found = Race(setup, f"lm-evaluation-harness, batch {best}", tokens).run(ours, peer)
    found.notes["largest_gap"] = gap = float(np.abs(np.subtract(scores["ours"], scores["peer"])).max())
    assert gap < 1e-2, f"the scores differ by {gap} nats"
    return found
