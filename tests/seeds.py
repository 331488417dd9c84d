"""Helpers that write a pretrained seed's folder without training, and run the command line in this process."""

import json

from typer.testing import CliRunner

from pipeline.cli import app
from pipeline.common.files import write_json
from pipeline.config import settings as config
from pipeline.config.window import NUM_SPECIAL_TOKENS
from pipeline.data.tokenizers.tokenizer import Tokenizer, train_tokenizer
from pipeline.models.base import build_model
from pipeline.models.weights import save_weights
from tests.helpers import ENCODERS, MODELS, made_up_text, randomise

TOKENIZERS = {
    "bpe": {"vocabulary": 420},
    "lower": {"vocabulary": 420, "normalise": "nfkc-lowercase"},
    "byte-bpe": {"kind": "byte-bpe", "vocabulary": 400},
    **{kind: {"kind": kind} for kind in ("word", "character", "byte")},
}


def seed_folder(folder, family="gpt2", tokenizer="bpe", length=16, **changes):
    """Write the folder that the `pretrain` stage leaves for one seed, with random weights."""
    (folder / "tokenizer").mkdir(parents=True)
    texts = [made_up_text(0), "a  b <sep>\n"]
    train_tokenizer(texts, config.TokenizerConfig(**TOKENIZERS[tokenizer]), folder / "tokenizer")
    model = (MODELS | ENCODERS)[family].model_copy(update={"inner": 64} | changes)
    vocabulary_size = Tokenizer(folder / "tokenizer").size
    if family in ENCODERS:
        vocabulary_size += NUM_SPECIAL_TOKENS
    save_weights(randomise(build_model(model, vocabulary_size, 0)), folder / "model.safetensors")
    write_json(folder / "job.json", {"key": "", "identity": {}})
    write_json(
        folder / "pretraining.json",
        {
            "model": model.model_dump(),
            "pretrain": {"length": length},
            "parameters": 0,
            "vocabulary": vocabulary_size,
            "weights": {},
            "history": [],
        },
    )
    return folder


def run(*arguments):
    """Run `lm-ablate ... --json` in this process, and return the parsed output."""
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)
