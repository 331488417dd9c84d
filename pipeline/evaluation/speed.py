"""Transformer-XL's Table 9: the time to score a token from a memory, and from a window that is computed afresh."""

import time
from pathlib import Path
from statistics import median

import torch

from pipeline.common.files import write_json
from pipeline.config.settings import Model, Scoring, Speed
from pipeline.evaluation.token_losses import Protocol, by_memory, by_window
from pipeline.models.base import LanguageModel, build_model
from pipeline.models.span import Memory
from pipeline.models.weights import load_model
from pipeline.training.devices import device_name, prepare_device
from pipeline.training.jobs import Context


@torch.no_grad()
def seconds_per_token(model: LanguageModel, protocol: Protocol) -> float:
    """Of one batch in the middle of a long text, softmax included."""
    read = protocol.length if protocol.method == "window" else protocol.segment
    tokens = torch.randint(model.vocabulary, (protocol.streams, read), device=model.device)
    targets, memory = tokens[:, -protocol.segment :].flatten(), Memory()
    for _ in range(1 + -(-protocol.memory // read)):  # all but the last pass fill the memory
        started = time.perf_counter()
        states, memory = model.read(tokens, memory, protocol.reach)
        model.losses(states.flatten(0, 1), targets).sum().item()  # which waits for a GPU
    return (time.perf_counter() - started) / len(targets)


def speed(
    folder: Path, context: Context, *, model: Model, scoring: Scoring, config: Speed, threads: int, pretrained: Path
) -> None:
    """The baseline has the same shape with Al-Rfou's positions. It is untrained, since weights change no time."""
    device = prepare_device(context, threads)
    ours = load_model(model, pretrained / "model.safetensors").to(device)
    lines = []
    for length in config.lengths:
        plain = model.model_copy(update={"positions": "al-rfou", "memory": 0, "context": length})
        baseline = build_model(plain, ours.vocabulary, 0).eval().to(device)
        memory, window = by_memory(length, scoring), by_window(length, scoring, stride=1)
        turns = [
            (seconds_per_token(ours, memory), seconds_per_token(baseline, window)) for _ in range(config.repeats + 1)
        ]
        fast, slow = zip(*turns[1:], strict=True)  # the first turn warms up
        lines.append({"length": length, "memory_seconds": median(fast), "window_seconds": median(slow)})
        lines[-1] |= {"segment": memory.segment, "streams": memory.streams, "windows": window.streams}
    name = device_name(device) + f", {threads} thread(s)" * (device.type != "cuda")
    write_json(folder / "speed.json", {"device": name, "repeats": config.repeats, "lengths": lines})
