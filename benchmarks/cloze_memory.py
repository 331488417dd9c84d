"""Is XLNet's cloze loss right, and what does it cost `k6` to be scored without its memory?

python -m benchmarks.cloze_memory [PROFILE], after `dvc repro report@xlnet`.
"""

import sys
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
from pipeline.config.plans import EvaluatePlan, Part, PretrainPlan
from pipeline.config.window import reused
from pipeline.data.examples import read_examples
from pipeline.data.tokens import TokenStore
from pipeline.evaluation.cloze import gaps_of
from pipeline.evaluation.trained import Trained
from pipeline.exchange.export import export
from pipeline.models.encoder import Encoder, Text

PASSAGES, GAPS = 15, 1500  # the passages are from each end of the cloze set


def errors(plan: EvaluatePlan, row: str, seed: int, trained: Trained) -> Iterator[float]:
    """Between a passage's stored loss and that of transformers with the same weights."""
    with TemporaryDirectory() as folder:
        export(trained, Path(folder, "model"))
        theirs = XLNetLMHeadModel.from_pretrained(Path(folder, "model")).eval()
    examples, specials = read_examples(plan.folders / "tasks/cloze/test.parquet"), trained.network.specials
    results = plan.folders / "results" / plan.run / Part(kind="rows", row=row, task="cloze").path(seed)
    stored = pd.read_parquet(results / "predictions.parquet").loss.tolist()
    for n in range(-PASSAGES, PASSAGES):
        text = trained.tokenizer.encode_words(examples[n].first)[: plan.rows[row].finetune.length - 2]
        tokens, T, losses = torch.tensor([[*text, specials.sep, specials.cls]]), len(text), []
        for place, end in ((place, gap.stop) for gap in gaps_of(examples[n], T) for place in gap):
            unseen, target = torch.zeros(1, T + 2, T + 2), torch.eye(T + 2)[None, [place]]
            unseen[:, :, place:end] = unseen[:, :place, T:] = unseen[:, end:T, T:] = 1
            inputs = {"perm_mask": unseen, "target_mapping": target, "token_type_ids": 2 * (tokens == specials.cls)}
            logits = theirs(tokens, **inputs, use_mems=False).logits[0, 0]
            losses.append(-logits.log_softmax(-1)[tokens[0, place]].item())
        yield abs(mean(losses) - stored[n])


def validation_loss(plan: PretrainPlan, network: Encoder, remembering: bool) -> float:
    """Nats a token in gaps of the first validation document, with or without the text before them as a memory."""
    text = torch.tensor(TokenStore(plan.folders / "tokens", "valid").document(0).astype(np.int64))
    T, reuse, rng = plan.pretrain.length - 2, reused(plan.pretrain), np.random.default_rng(0)
    starts = rng.integers(3 * reuse, len(text) - T, GAPS)
    sizes = np.where(np.arange(GAPS) % 2, 1, rng.integers(2, 6, GAPS))
    firsts, losses = rng.integers(0, T - sizes + 1), []
    for start, first, size in zip(starts, firsts, sizes, strict=True):
        memory = [torch.zeros(size, plan.model.memory, plan.model.width)] * plan.model.layers * remembering
        for earlier in text[start - 3 * reuse : start].split(reuse) if remembering else []:
            memory = network.encode(Text(earlier.expand(size, -1), reuse=reuse), memory=memory)[1]
        ending = torch.tensor([network.specials.sep, network.specials.cls])
        tokens = torch.cat([text[start : start + T], ending]).expand(size, -1)
        asked, place = torch.arange(first, first + size)[:, None], torch.arange(T + 2)
        order = 2 * ((place >= asked) & (place < first + size)) + (place >= T)
        states = network.encode(Text(tokens, order=order), asked[:, :0], asked, memory)[0][:, 0]
        losses.append(-network.logits(states).log_softmax(-1).gather(1, tokens.gather(1, asked)).mean().item())
    return mean(losses)


@torch.no_grad()
def main(folder: Path) -> None:
    torch.set_num_threads(1)
    worst, losses = 0.0, {}
    for row, memories in (("no-memory", [False]), ("k6", [False, True])):
        plan = PretrainPlan.read(folder / f"xlnet-{row}.pretrain.json")
        for seed in plan.seeds:
            trained = api.load(plan.folders / "models" / plan.run / f"seed-{seed}")
            worst = max(worst, *errors(EvaluatePlan.read(folder / f"{plan.run}.evaluate.json"), row, seed, trained))
            for remembering in memories:
                losses.setdefault((row, remembering), []).append(validation_loss(plan, trained.network, remembering))
    print(f"The largest difference from transformers is {worst:.1e} nats.")
    for remembering, words in ((False, "no memory"), (True, "a memory")):
        gaps = np.subtract(losses["no-memory", False], losses["k6", remembering])
        low, high = stats.ttest_1samp(gaps, 0).confidence_interval()
        print(f"With {words}, k6 leads no-memory by {gaps.mean():+.3f} [{low:+.3f}, {high:+.3f}] nats.")


if __name__ == "__main__":
    main(plan_folder(sys.argv[1] if sys.argv[1:] else "small"))
