"""A trained seed's folder without the training, and the command line in this process."""

import json

from typer.testing import CliRunner

from pipeline.cli import app
from pipeline.common.files import write_json
from pipeline.config import settings as config
from pipeline.config.window import SPECIALS
from pipeline.data.tokenizer import Tokenizer, train_tokenizer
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
    """As the `pretrain` stage leaves it, with random weights."""
    (folder / "tokenizer").mkdir(parents=True)
    train_tokenizer([made_up_text(0), "a  b <sep>\n"], config.Tokenizer(**TOKENIZERS[tokenizer]), folder / "tokenizer")
    model = (MODELS | ENCODERS)[family].model_copy(update={"inner": 64} | changes)
    size = Tokenizer(folder / "tokenizer").size + SPECIALS * (family in ENCODERS)
    save_weights(randomise(build_model(model, size, 0)), folder / "model.safetensors")
    write_json(folder / "job.json", {"identity": {"model": model.model_dump(), "pretrain": {"length": length}}})
    write_json(folder / "pretraining.json", {})
    return folder


def run(*arguments):
    return json.loads(CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False).stdout)
