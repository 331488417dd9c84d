"""Checks XLNet's cloze loss against transformers, and measures what the run `k6` loses when scored without its memory.

Run `python -m benchmarks.cloze_memory [PROFILE]` after `dvc repro report@xlnet`.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from scipy import stats
from transformers import XLNetLMHeadModel

from pipeline import api
from pipeline.config.folders import plan_folder
from pipeline.config.plans import EvaluatePlan, EvalUnit, PretrainPlan
from pipeline.config.window import reuse_length
from pipeline.data.tasks.examples import read_examples
from pipeline.data.tokens import TokenStore
from pipeline.evaluation.cloze.job import sample_gaps
from pipeline.evaluation.inference.trained import TrainedModel
from pipeline.hf.export import export
from pipeline.models.encoder import CLS_SEGMENT, Encoder, EncoderInput

PASSAGES = 15  # this many passages from each end of the cloze set are checked
GAPS = 1500  # the number of gaps drawn in the validation text


def reference_loss(reference: XLNetLMHeadModel, tokens: torch.Tensor, position: int, gap_end: int) -> float:
    """Return the loss of transformers on the token at `position`, with the rest of its gap hidden.

    `tokens` [1, T + 2] ends with SEP and CLS.
    """
    T = tokens.size(1) - 2
    perm_mask = torch.zeros(1, T + 2, T + 2)  # 1 where a query may not see a key
    perm_mask[:, :, position:gap_end] = 1  # no token sees the gap
    perm_mask[:, :position, T:] = 1  # the context on either side sees neither SEP nor CLS
    perm_mask[:, gap_end:T, T:] = 1
    token_type_ids = torch.zeros_like(tokens)
    token_type_ids[:, -1] = CLS_SEGMENT
    target_mapping = torch.eye(T + 2)[None, [position]]
    output = reference(
        tokens, perm_mask=perm_mask, target_mapping=target_mapping, token_type_ids=token_type_ids, use_mems=False
    )
    return -output.logits[0, 0].log_softmax(-1)[tokens[0, position]].item()


def differences_from_reference(plan: EvaluatePlan, row: str, seed: int, trained: TrainedModel) -> Iterator[float]:
    """Yield, for each checked passage, how far its stored loss is from that of transformers with the same weights."""
    with TemporaryDirectory() as folder:
        export(trained, Path(folder, "model"))
        reference = XLNetLMHeadModel.from_pretrained(Path(folder, "model")).eval()
    examples = read_examples(plan.folders.work / "tasks/cloze/test.parquet")
    specials = trained.network.specials
    unit = EvalUnit(evaluator="cloze", kind="rows", row=row, task="cloze")
    results = plan.folders.work / "results" / plan.run / unit.path(seed)
    stored_losses = pd.read_parquet(results / "predictions.parquet").loss.tolist()
    for index in range(-PASSAGES, PASSAGES):
        text = trained.tokenizer.encode_words(examples[index].first)[: plan.rows[row].finetune.length - 2]
        tokens = torch.tensor([[*text, specials.sep, specials.cls]])
        losses = [
            reference_loss(reference, tokens, position, gap.stop)
            for gap in sample_gaps(examples[index], len(text))
            for position in gap
        ]
        yield abs(mean(losses) - stored_losses[index])


def validation_loss(plan: PretrainPlan, network: Encoder, with_memory: bool) -> float:
    """Return the loss per token, in nats, on random gaps in the first validation document.

    With `with_memory`, the text before each window is first read into the memory.
    """
    text = torch.tensor(TokenStore(plan.folders.work / "tokens", "valid").document(0).astype(np.int64))
    T = plan.pretrain.length - 2
    reuse = reuse_length(plan.pretrain)
    rng = np.random.default_rng(0)
    window_starts = rng.integers(3 * reuse, len(text) - T, GAPS)
    gap_lengths = np.where(np.arange(GAPS) % 2, 1, rng.integers(2, 6, GAPS))  # every second gap is a single token
    gap_starts = rng.integers(0, T - gap_lengths + 1)
    sep_and_cls = torch.tensor([network.specials.sep, network.specials.cls])
    position = torch.arange(T + 2)

    losses = []
    for window_start, gap_start, gap_length in zip(window_starts, gap_starts, gap_lengths, strict=True):
        # The batch has a row for each token of the gap. A row hides its target and the rest of the gap.
        memory = []
        if with_memory:
            memory = [torch.zeros(gap_length, plan.model.memory, plan.model.width)] * plan.model.layers
            for earlier in text[window_start - 3 * reuse : window_start].split(reuse):
                _, memory = network.encode(EncoderInput(earlier.expand(gap_length, -1), reuse=reuse), memory=memory)
        tokens = torch.cat([text[window_start : window_start + T], sep_and_cls]).expand(gap_length, -1)
        gap_end = gap_start + gap_length
        target = torch.arange(gap_start, gap_end)[:, None]
        is_hidden = (position >= target) & (position < gap_end)
        order = torch.where(
            is_hidden, 2, torch.where(position >= T, 1, 0)
        )  # the context, then SEP and CLS, then the gap
        states, _ = network.encode(
            EncoderInput(tokens, order=order), content=target[:, :0], query=target, memory=memory
        )
        log_probs = network.logits(states[:, 0]).log_softmax(-1)
        losses.append(-log_probs.gather(1, tokens.gather(1, target)).mean().item())
    return mean(losses)


@torch.no_grad()
def main(folder: Path) -> None:
    torch.set_num_threads(1)
    differences: list[float] = []
    losses = defaultdict(list)  # by row and by whether a memory was used, with a value for each seed
    for row, memory_options in (("no-memory", [False]), ("k6", [False, True])):
        plan = PretrainPlan.read(folder / f"xlnet-{row}.pretrain.json")
        evaluate_plan = EvaluatePlan.read(folder / f"{plan.run}.evaluate.json")
        for seed in plan.seeds:
            trained = api.load(plan.folders.work / "models" / plan.run / f"seed-{seed}", "cpu")
            differences += differences_from_reference(evaluate_plan, row, seed, trained)
            for with_memory in memory_options:
                losses[row, with_memory].append(validation_loss(plan, trained.network, with_memory))
    print(f"The largest difference from transformers is {max(differences):.1e} nats.")
    for with_memory, description in ((False, "no memory"), (True, "a memory")):
        lead = np.subtract(losses["no-memory", False], losses["k6", with_memory])
        low, high = stats.ttest_1samp(lead, 0).confidence_interval()
        print(f"With {description}, k6 leads no-memory by {lead.mean():+.3f} [{low:+.3f}, {high:+.3f}] nats.")


if __name__ == "__main__":
    main(plan_folder(sys.argv[1] if sys.argv[1:] else "small"))
