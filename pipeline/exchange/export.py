"""Write a model and its tokenizer as a Hugging Face folder."""

import tempfile
from pathlib import Path

from safetensors.torch import save_file

from pipeline.common.errors import UserError, require
from pipeline.common.files import user_path, write_json
from pipeline.config.registry import ENCODERS
from pipeline.evaluation.trained import Trained
from pipeline.exchange.layouts import other_way, their_config, views
from pipeline.exchange.vocabulary import their_tokenizer


def export(model: Trained, folder: Path) -> None:
    """The folder appears whole or not at all, and nothing is overwritten."""
    config, folder = model.network.config, user_path(folder).resolve()
    description = their_config(config, model.network.vocabulary, model.tokenizer.end_of_text)
    problem = "came from a Hugging Face folder, with special tokens of its own. Use that folder."
    require(config.family not in ENCODERS or not model.released, f"This {config.family}", problem)
    free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    require(free, str(folder), "exists already. Name a new or empty folder.")
    weights = {
        key: other_way(key, t) for item in model.network.state_dict().items() for key, t in views(config, *item).items()
    }
    tokenizer, roles = their_tokenizer(model.tokenizer, config.family)
    options = {
        "tokenizer_class": "PreTrainedTokenizerFast",  # the family's own class would bring its own rules
        "model_max_length": model.length - config.memory,
        "model_input_names": ["input_ids", *["token_type_ids"] * (config.family in ENCODERS), "attention_mask"],
        "padding_side": "left" if config.family == "xlnet" else "right",
        "split_special_tokens": config.family not in ENCODERS,  # an encoder's user writes <mask> into a text
        "clean_up_tokenization_spaces": False,
    }
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as temporary:
            (staged := Path(temporary, "model")).mkdir()
            write_json(staged / "config.json", description)
            write_json(staged / "tokenizer_config.json", options | roles)
            tokenizer.save(str(staged / "tokenizer.json"))
            save_file(
                {k: t.contiguous().clone() for k, t in weights.items()}, staged / "model.safetensors", {"format": "pt"}
            )
            staged.replace(folder)
    except OSError as error:
        raise UserError(f"{folder} cannot be written ({error}).") from None
