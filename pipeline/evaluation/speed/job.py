"""Time the scoring of a token with a memory, and with a window that is recomputed (Transformer-XL, Table 9)."""

import math
import time
from pathlib import Path
from statistics import median

import torch

from pipeline.common.files import write_json
from pipeline.config.settings import ModelConfig, ScoringConfig, SpeedConfig
from pipeline.evaluation.inference.token_losses import ScoringProtocol, memory_protocol, window_protocol
from pipeline.jobs.store import JobContext
from pipeline.models.attention_inputs import Memory
from pipeline.models.base import LanguageModel, build_model
from pipeline.models.weights import load_model
from pipeline.training.devices import device_name, prepare_device


@torch.no_grad()
def seconds_per_token(model: LanguageModel, protocol: ScoringProtocol) -> float:
    """Time one batch in the middle of a long text, including the softmax.

    A batch of windows has as many tokens as one of the memory protocol, so that neither gains from a larger batch.
    """
    input_length = protocol.length if protocol.method == "window" else protocol.segment
    tokens = torch.randint(model.vocabulary, (protocol.streams, input_length), device=model.device)
    targets = tokens[:, -protocol.segment :].flatten()
    memory = Memory()
    passes_to_fill_memory = math.ceil(protocol.memory / input_length)
    for _ in range(passes_to_fill_memory + 1):  # Only the last pass is timed.
        started = time.perf_counter()
        states, memory = model.forward_segment(tokens, memory, protocol.segment_options)
        model.losses(states.flatten(0, 1), targets).sum().item()  # item() waits until a GPU has finished.
    return (time.perf_counter() - started) / len(targets)


def speed(
    folder: Path,
    context: JobContext,
    *,
    model: ModelConfig,
    scoring: ScoringConfig,
    config: SpeedConfig,
    threads: int,
    pretrained: Path,
) -> None:
    """Write speed.json, with the median time per token of the model and of a baseline at each attention length.

    The baseline has the same shape, Al-Rfou's positions and no memory. It is untrained, since the values of the weights
    do not affect the time.
    """
    device = prepare_device(context, threads)
    network = load_model(model, pretrained / "model.safetensors").to(device)
    results = []
    for length in config.lengths:
        baseline_config = model.model_copy(update={"positions": "al-rfou", "memory": 0, "context": length})
        baseline = build_model(baseline_config, network.vocabulary, 0).eval().to(device)
        with_memory = memory_protocol(length, scoring)
        with_window = window_protocol(length, scoring, stride=1)
        memory_seconds = []
        window_seconds = []
        for _ in range(1 + config.repeats):  # The first repeat is a warm-up, and is not counted.
            memory_seconds.append(seconds_per_token(network, with_memory))
            window_seconds.append(seconds_per_token(baseline, with_window))
        results.append(
            {
                "length": length,
                "memory_seconds": median(memory_seconds[1:]),
                "window_seconds": median(window_seconds[1:]),
                "segment": with_memory.segment,
                "streams": with_memory.streams,
                "windows": with_window.streams,
            }
        )
    hardware = device_name(device)
    if device.type != "cuda":
        hardware += f", {threads} thread(s)"
    write_json(folder / "speed.json", {"device": hardware, "repeats": config.repeats, "lengths": results})
