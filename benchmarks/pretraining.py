"""Times steps of our real pretraining job against transformers in a bare training loop.

Our time includes making the batches. The peer's batches are made before its clock starts.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

from benchmarks.shapes import prepare_corpus
from benchmarks.timing import UNTIMED_REPEATS, Comparison, Setup
from pipeline.config.settings import ComputeConfig, PretrainConfig
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.data.tokens import TokenStore
from pipeline.doctor.peer import PEER_CLASSES, Peer
from pipeline.doctor.shapes import Shape
from pipeline.jobs.store import JobContext, ProgressUpdate
from pipeline.objectives.base import build_objective
from pipeline.training import module
from pipeline.training.pretrain import pretrain
from pipeline.training.recorder import LOSS_REPORTS_PER_RUN

GPU_STEPS_PER_REPEAT = 6  # several steps let the CPU work ahead of the GPU, as it does in a real run


class RepeatsDone(Exception):
    """Ends the pretraining job once both sides have done all their repeats."""


def _peer_repeats(
    comparison: Comparison, family: str, shape: Shape, config: PretrainConfig, tokens: Path
) -> Iterator[None]:
    """Train the peer, and yield after each repeat."""
    steps_per_repeat = config.steps // LOSS_REPORTS_PER_RUN
    store = TokenStore(tokens, "train")
    objective = build_objective(store, config, 1)
    peer = Peer(family, shape, config, len(store.counts), comparison.setup.device)
    if comparison.setup.compiled:
        peer.model.compile(dynamic=False)
    for first_step in range(0, config.steps, steps_per_repeat):
        batches = [peer.inputs(objective.batch(step)) for step in range(first_step, first_step + steps_per_repeat)]
        with comparison.peer.repeat():
            for inputs in batches:
                peer.step(inputs)
        yield


def compare(setup: Setup, scratch: Path, family: str, shape: Shape) -> Comparison:
    """Run our pretraining job. Each time that it reports a loss, one of our repeats ends and the peer does one."""
    corpus = prepare_corpus(scratch, shape.vocabulary)
    steps_per_repeat = 1 if setup.device.type == "cpu" else GPU_STEPS_PER_REPEAT
    config = shape.pretrain_config(family, LOSS_REPORTS_PER_RUN * steps_per_repeat)
    tokens_per_repeat = steps_per_repeat * config.batch * config.length
    comparison = Comparison(
        setup, PEER_CLASSES[family], tokens_per_repeat, notes={"pieces": Tokenizer(corpus / "tokenizer").size}
    )
    peer_repeats = _peer_repeats(comparison, family, shape, config, corpus / "tokens")

    def on_update(update: ProgressUpdate) -> None:
        if "loss" in update.metrics:
            comparison.ours.stop()
            next(peer_repeats)
        if comparison.peer.repeats == UNTIMED_REPEATS + setup.timed_repeats:
            raise RepeatsDone
        comparison.ours.start()

    compute = ComputeConfig(device=setup.device.type, compile=setup.compiled, checkpoint_seconds=1e9)
    # Otherwise only one repeat in several would make batches, and the median would leave their time out.
    with suppress(RepeatsDone), patch.object(module, "CPU_BATCHES_AT_ONCE", 1):
        pretrain(
            Path(mkdtemp(dir=scratch)),
            JobContext(compute, send=on_update),
            model=shape.model_config(family),
            config=config,
            seed=1,
            threads=setup.threads,
            tokenizer=corpus / "tokenizer",
            tokens=corpus / "tokens",
        )
    for stopwatch in (comparison.ours, comparison.peer):
        stopwatch.activation_bytes //= steps_per_repeat
    return comparison
