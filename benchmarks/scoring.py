"""Times scoring with the released GPT-2, from text to log-probabilities, against lm-evaluation-harness."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks.timing import Comparison, Setup, Stopwatch
from pipeline import api
from pipeline.config.settings import PromptingConfig
from pipeline.evaluation.inference.scoring import score_continuations
from pipeline.evaluation.inference.trained import TrainedModel
from pipeline.evaluation.prompted.job import predict
from pipeline.hf.benchmark import Benchmark

MODEL = "openai-community/gpt2"
PEER_BATCH_SIZES = (1, 4, 16, 32)  # the harness is timed at the fastest of these

# The (context, continuation) pairs to score, and a function that returns our log-probabilities for them.
Workload = tuple[list[tuple[str, str]], Callable[[], list[float]]]


def _lambada(model: TrainedModel) -> Workload:
    """Return LAMBADA's 32 passages of median length. Both sides sort by length, so this is a typical batch."""
    data = Benchmark.read("lambada")
    examples = sorted(data.splits["test"], key=lambda example: len(model.tokenizer.encode(example.first)))
    examples = examples[len(examples) // 2 :][:32]
    requests = [(example.first, f" {example.answers[0]}") for example in examples]
    return requests, lambda: list(-predict(model, data.task, examples, PromptingConfig()).nll)


def _choice(model: TrainedModel) -> Workload:
    """Return one question on each of RACE's three passages of median length."""
    one_per_passage = {example.first: example for example in Benchmark.read("race").splits["test"]}
    examples = sorted(one_per_passage.values(), key=lambda example: len(example.first))
    examples = examples[len(examples) // 2 :][:3]

    def normalise_spaces(text: str) -> str:
        return " " + " ".join(text.split())

    requests = [
        (normalise_spaces(f"{example.first} {example.second}"), normalise_spaces(choice))
        for example in examples
        for choice in example.choices
    ]

    def score() -> list[float]:
        scores = score_continuations(model.network, model.tokenizer, requests, 1024)
        return [score.log_probability for score in scores]

    return requests, score


def compare(setup: Setup, scratch: Path, name: str) -> Comparison:
    model = api.load(MODEL)
    model.network.to(setup.device)
    harness = HFLM(MODEL, device=str(setup.device), dtype="float32")
    requests, score = {"lambada": _lambada, "choice": _choice}[name](model)
    instances = [Instance("loglikelihood", {}, request, index) for index, request in enumerate(requests)]
    scores: dict[str, list[float]] = {}

    def time_harness(batch_size: int) -> float:
        harness.batch_size_per_gpu = batch_size
        start_time = time.perf_counter()
        scores["peer"] = [log_prob for log_prob, _ in harness.loglikelihood(instances, disable_tqdm=True)]
        return time.perf_counter() - start_time

    batch_sizes = sorted({min(batch_size, len(requests)) for batch_size in PEER_BATCH_SIZES})
    best_batch_size = min(batch_sizes, key=time_harness)

    def run_ours(stopwatch: Stopwatch) -> None:
        with stopwatch.repeat():
            scores["ours"] = score()

    def run_peer(stopwatch: Stopwatch) -> None:
        with stopwatch.repeat():
            time_harness(best_batch_size)

    tokens = sum(len(model.tokenizer.encode(context + continuation)) for context, continuation in requests)
    comparison = Comparison(setup, f"lm-evaluation-harness, batch {best_batch_size}", tokens).run(run_ours, run_peer)
    largest_gap = float(np.abs(np.subtract(scores["ours"], scores["peer"])).max())
    assert largest_gap < 1e-2, f"the scores differ by {largest_gap} nats"
    comparison.notes["largest_gap"] = largest_gap
    return comparison
