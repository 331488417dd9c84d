"""Open a trained seed's folder, a Hugging Face folder or a model of the hub. Weights are read as safetensors only."""

import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file

from pipeline.common.errors import UserError, require
from pipeline.common.files import read_json, user_path
from pipeline.config import registry
from pipeline.config.settings import Model
from pipeline.config.window import SPECIALS, Specials
from pipeline.data.merges import Merges
from pipeline.data.tokenizer import Tokenizer
from pipeline.evaluation.trained import Trained
from pipeline.exchange.layouts import other_way, our_config, views
from pipeline.models.base import build_model
from pipeline.models.weights import load_model

HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors", "model-*-of-*.safetensors"]
SPARE = re.compile(r"attn\.(masked_)?bias$|position_ids$|^lm_(head|loss)\.weight$|\.decoder\.")  # masks; tied outputs
MAY_LACK = re.compile(r"pooler|seq_relationship")  # BertForMaskedLM has neither, so they start afresh
ENDS = ["\n</w>", "[SEP]"]  # the released GPT-1 and BERT have no token for the end of a text
SPECIAL_NAMES = [(f"<{name}>_", f"<{name}>", f"[{name.upper()}]") for name in Specials._fields]
XLNET_LENGTH = 512  # as the paper pretrained it; its config does not say


def find(name: str | Path) -> Path:
    folder = user_path(name)
    return folder if folder.exists() else _from_hub(str(name))


def load(folder: Path, name: str) -> Trained:
    try:
        if (folder / "pretraining.json").exists():
            return _seed(folder)
        if (folder / "config.json").exists():
            return _hugging_face(folder, name)
    except (OSError, ValueError, KeyError, AttributeError, TypeError, SafetensorError) as error:
        problem = "its settings are not valid" if isinstance(error, ValidationError) else error
        raise UserError(f"{name} cannot be read ({problem}). Replace it with a whole copy.") from None
    seeds = sorted(folder.glob("seed-*/pretraining.json"))
    advice = f"Name one seed, such as {seeds[0].parent}." if seeds else "Name the folder of one model."
    raise UserError(f"{name} holds neither pretraining.json nor config.json. {advice}")


def _from_hub(name: str) -> Path:
    require(HUB_NAME.fullmatch(name), name, "is not a folder, nor the name of a model on the Hugging Face hub.")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=FILES))
    except Exception as error:  # the hub's client raises its own errors, and those of whichever HTTP library it uses
        raise UserError(
            f"{name} is not a folder, and the Hugging Face hub did not give a model of that name "
            f"({type(error).__name__}). Check the name and the network, or name a folder."
        ) from None


def _seed(folder: Path) -> Trained:
    identity, summary = read_json(folder / "job.json")["identity"], read_json(folder / "pretraining.json")
    released = "released" in identity
    config = Model.model_validate((summary if released else identity)["model"])
    length = summary["length"] if released else identity["pretrain"]["length"] + config.memory
    return Trained(load_model(config, folder / "model.safetensors"), Tokenizer(folder / "tokenizer"), length, released)


def _hugging_face(folder: Path, name: str) -> Trained:
    theirs = read_json(folder / "config.json")
    config, size = our_config(theirs, name), theirs["vocab_size"]
    files = sorted(folder.glob("model.safetensors")) or sorted(folder.glob("model-*-of-*.safetensors"))
    require(files, name, "has no model.safetensors. Pickled weights are never read: save them with save_pretrained.")
    weights = {_plain(key): tensor for file in files for key, tensor in load_file(file).items()}
    vocabulary = _vocabulary(folder, theirs, name)
    rows = list(range(size))  # of their tables, for each of ours
    if config.family in registry.ENCODERS:  # ours have the special tokens last, so theirs are repeated there
        specials = [_token(vocabulary, names, name) for names in SPECIAL_NAMES]
        rows += specials * (specials != rows[-SPECIALS:])
    vocabulary.size = len(rows) - SPECIALS * (config.family in registry.ENCODERS)
    network = build_model(config, len(rows), seed=0).eval()
    for ours, parameter in network.named_parameters():
        for key, view in views(config, ours, parameter.data).items():
            found = weights.pop(_plain(key), None)
            if found is None and MAY_LACK.search(key):
                continue
            if found is not None and ours in ("embedding.weight", "output_bias") and size == len(found) < len(rows):
                found = found[rows]
            if found is None or found.shape != view.shape:
                raise UserError(f"{name} has no {key} of the shape {list(view.shape)} that its config.json implies.")
            view.copy_(other_way(key, found))
    for key in weights:
        require(SPARE.search(key), name, f"has the tensor {key}, which its config.json does not imply.")
    options = folder / "tokenizer_config.json"  # an export says there how many of its positions were trained
    stated = read_json(options).get("model_max_length") if options.exists() else None
    length = min(XLNET_LENGTH if config.family == "xlnet" else config.context, int(stated or 2**31))
    return Trained(network, Tokenizer(vocabulary), length, released=True)


def _plain(key: str) -> str:
    """A model that was saved without its head has no prefix, and an old one other names for its norms."""
    return re.sub(r"^(transformer|bert)\.", "", key).replace(".gamma", ".weight").replace(".beta", ".bias")


def _token(vocabulary: Merges, names: tuple[str, ...], model: str) -> int:
    ids = [n for n in map(vocabulary.tokenizer.token_to_id, names) if n is not None]
    require(ids, model, f"has no token {' or '.join(names[-2:])}, which an encoder needs.")
    return ids[0]


def _vocabulary(folder: Path, config: dict[str, Any], name: str) -> Merges:
    path = folder / "tokenizer.json"
    require(path.exists(), name, "has no tokenizer.json. Its tokenizer's save_pretrained writes one.")
    try:
        vocabulary = Merges(path.read_text(encoding="utf-8"), config.get("eos_token_id"))
    except Exception as error:  # `tokenizers` has no class of its own for them
        raise UserError(f"{name}: tokenizer.json cannot be read ({error}). Replace it with a whole copy.") from None
    if vocabulary.end_of_text == -1:
        vocabulary.end_of_text = next(filter(None, map(vocabulary.tokenizer.token_to_id, ENDS)), -1)
    known = vocabulary.end_of_text in range(vocabulary.size)
    require(known, f"{name}: eos_token_id", "must be one of its tokens, since a document is read after it.")
    problem = f"has {vocabulary.size} tokens in tokenizer.json, but the model only {config['vocab_size']}."
    require(vocabulary.size <= config["vocab_size"], name, problem)
    return vocabulary
