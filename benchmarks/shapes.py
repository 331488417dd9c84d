"""The models that are timed, each peer's settings for the same shape, and the text."""

from pathlib import Path
from typing import Any, NamedTuple

import transformers

from pipeline.config import settings
from pipeline.config.catalogue import catalogue
from pipeline.config.settings import Model
from pipeline.data.corpus import Document
from pipeline.data.sources import fetch
from pipeline.data.text import read_text
from pipeline.data.tokenizer import Tokenizer, train_tokenizer
from pipeline.data.tokens import write_tokens


class Shape(NamedTuple):
    layers: int = 4
    width: int = 128
    heads: int = 4
    dropout: float = 0.0
    length: int = 128
    pieces: int = 4096
    batch: int = 16
    inner: int | None = None  # by default four times the width
    peer_gelu: str = "gelu_new"  # GPT-2's, as released

    def model(self, family: str) -> Model:
        sizes = {"layers": self.layers, "width": self.width, "heads": self.heads}
        sizes["inner"] = self.inner or 4 * self.width
        memory = {"txl": self.length, "xlnet": 3 * self.length // 4}.get(family, 0)
        return Model(family=family, dropout=self.dropout, context=self.length, memory=memory, **sizes)


SHAPES = {
    "": Shape(),
    "-dropout": Shape(dropout=0.1),
    "-wide": Shape(layers=6, width=512, heads=8),
    "-base": Shape(layers=12, width=768, heads=12, dropout=0.1, length=512, pieces=32000),  # for a GPU
}


OWN_SHAPES = {
    "txl-base": SHAPES["-base"]._replace(layers=16, width=410, heads=10, inner=2100, length=150, batch=60),
    "gpt2-base": SHAPES["-base"]._replace(length=1024, pieces=50257),
    "gpt2-fused-gelu": Shape(peer_gelu="gelu_pytorch_tanh"),  # the same function in one kernel, as ours is
}


def peer_config(model: Model, vocabulary: int, gelu: str = "gelu_new") -> Any:
    """As the released models have it, but for the sizes. transformers has no Transformer-XL, but XLNet's `uni` mode."""
    p, common = model.dropout, {"vocab_size": vocabulary, "bos_token_id": 1, "eos_token_id": 1, "pad_token_id": 0}
    if model.family == "gpt2":
        sizes = {"n_layer": model.layers, "n_embd": model.width, "n_head": model.heads, "n_positions": model.context}
        common["activation_function"] = gelu
        return transformers.GPT2Config(resid_pdrop=p, embd_pdrop=p, attn_pdrop=p, use_cache=False, **sizes, **common)
    if model.family == "bert":
        sizes = {"num_hidden_layers": model.layers, "hidden_size": model.width, "num_attention_heads": model.heads}
        sizes |= {"intermediate_size": model.inner, "max_position_embeddings": model.context}
        return transformers.BertConfig(hidden_dropout_prob=p, attention_probs_dropout_prob=p, **sizes, **common)
    sizes = {"n_layer": model.layers, "d_model": model.width, "n_head": model.heads, "d_inner": model.inner}
    kind: dict[str, Any] = {"attn_type": "uni", "ff_activation": "relu"} if model.family == "txl" else {}
    return transformers.XLNetConfig(dropout=p, mem_len=model.memory or None, **kind, **sizes, **common)


def prepared(scratch: Path, pieces: int) -> Path:
    """A folder with `tokenizer` and `tokens`, of State of the Union addresses."""
    if not (folder := scratch / f"pieces-{pieces}").exists():
        texts = [read_text(file.path) for file in fetch(catalogue().sources["sotu"]).values()]
        for name in ("tokenizer", "tokens"):
            (folder / name).mkdir(parents=True)
        train_tokenizer(texts, settings.Tokenizer(vocabulary=pieces), folder / "tokenizer")
        for split, part in (("train", texts[-40:]), ("valid", texts[:20])):
            documents = (Document("", text) for text in part)
            write_tokens(documents, Tokenizer(folder / "tokenizer"), folder / "tokens", split)
    return folder
