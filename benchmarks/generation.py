"""Times greedy generation with the released GPT-2, from text to text, against transformers' batched `generate`."""

from pathlib import Path
from typing import Any

import transformers

from benchmarks.timing import Comparison, Setup, Stopwatch
from pipeline import api
from pipeline.config.catalogue import catalogue
from pipeline.data.io.downloads import fetch
from pipeline.data.text import read_text

MODEL = "openai-community/gpt2"
PROMPTS = 16
NEW_TOKENS = 32


def _prompts() -> list[str]:
    """Return the first 8 to 38 words of the latest State of the Union addresses."""
    files = list(fetch(catalogue().sources["sotu"]).values())[-PROMPTS:]
    return [" ".join(read_text(file.path).split()[: 8 + 2 * index]) for index, file in enumerate(files)]


def compare(setup: Setup, scratch: Path) -> Comparison:
    model, prompts = api.load(MODEL, setup.device.type), _prompts()
    peer: Any = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    peer.to(setup.device)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left", pad_token="<|endoftext|>")
    texts: dict[str, list[str]] = {}

    def run_ours(stopwatch: Stopwatch) -> None:
        with stopwatch.repeat():
            texts["ours"] = model.generate(prompts, NEW_TOKENS)

    def run_peer(stopwatch: Stopwatch) -> None:
        with stopwatch.repeat():
            documents = [tokenizer.eos_token + prompt for prompt in prompts]  # we read a prompt as a document's start
            inputs = tokenizer(documents, padding=True, return_tensors="pt").to(setup.device)
            ids = peer.generate(**inputs, max_new_tokens=NEW_TOKENS, pad_token_id=tokenizer.pad_token_id)
            texts["peer"] = tokenizer.batch_decode(ids[:, inputs.input_ids.size(1) :], skip_special_tokens=True)

    comparison = Comparison(setup, "generate", PROMPTS * NEW_TOKENS).run(run_ours, run_peer)
    assert texts["ours"] == texts["peer"], "the two sides generated different texts"
    return comparison
