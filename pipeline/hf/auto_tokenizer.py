"""Read the tokenizer of a Hugging Face folder so that it gives the ids that transformers' AutoTokenizer gives."""

from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer

from pipeline.common.errors import UserError, require
from pipeline.common.files import read_json
from pipeline.hf.architectures import ARCHITECTURES, Json
from pipeline.hf.tokenizer_classes import GENERIC_CLASSES, TOKENIZER_CLASSES

# The roles of special tokens, in the order in which transformers gives new ids to those that the vocabulary lacks.
ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
ADDED_TOKEN_FIELDS = ("content", "single_word", "lstrip", "rstrip", "normalized", "special")


def read_optional_json(path: Path) -> Json:
    return read_json(path) if path.exists() else {}


def read_tokenizer(folder: Path, hf_config: Json, model_name: str) -> tuple[Tokenizer, Json]:
    """Return the tokenizer and its options. `str(options["eos_token"])` and the like give a special token's text."""
    path = folder / "tokenizer.json"
    require(path.exists(), model_name, "has no tokenizer.json. Its tokenizer's save_pretrained writes one.")
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # The `tokenizers` library has no exception class of its own.
        raise UserError(
            f"{model_name}: tokenizer.json cannot be read ({error}). Replace it with a whole copy."
        ) from None
    tokenizer_json = read_json(path)
    options = _read_options(folder)
    require("fast_tokenizer_files" not in options, f"{model_name}: fast_tokenizer_files", "is set, and cannot be read.")

    stated_class = options.get("tokenizer_class") or hf_config.get("tokenizer_class")
    default_class = ARCHITECTURES[hf_config["model_type"]].tokenizer_class
    class_name = (stated_class or default_class).removesuffix("Fast")
    if class_name in TOKENIZER_CLASSES:
        tokenizer_class = TOKENIZER_CLASSES[class_name]
        algorithm = type(tokenizer.model).__name__
        if algorithm != tokenizer_class.algorithm:
            raise UserError(
                f"{model_name}: tokenizer.json holds a {algorithm} model, but its class {class_name} needs "
                f"{tokenizer_class.algorithm}. Set tokenizer_class to TokenizersBackend in tokenizer_config.json."
            )
        options = tokenizer_class.default_tokens | options
        post_processor = tokenizer.post_processor  # It is kept, because it decides the tokens' offsets.
        tokenizer = tokenizer_class.build(tokenizer_json, options)
        tokenizer.post_processor = post_processor
    elif class_name not in GENERIC_CLASSES:
        raise UserError(
            f"{model_name}: tokenizer_class is {stated_class}, and only {', '.join(TOKENIZER_CLASSES)} and "
            "TokenizersBackend can be read. "
            "If tokenizer.json describes the whole tokenizer, name the last in tokenizer_config.json."
        )

    _add_tokens(tokenizer, _listed_tokens(folder, tokenizer_json, options), options)
    return tokenizer, options


def _read_options(folder: Path) -> Json:
    """Read tokenizer_config.json. Unless that file lists the added tokens, special_tokens_map.json overrides it."""
    options = read_optional_json(folder / "tokenizer_config.json")
    if "additional_special_tokens" in options and not options.get("extra_special_tokens"):
        options["extra_special_tokens"] = options.pop("additional_special_tokens")
    _flatten_custom_roles(options)
    if "added_tokens_decoder" not in options:
        for key, value in read_optional_json(folder / "special_tokens_map.json").items():
            if key == "extra_special_tokens" and isinstance(value, list):
                value = [*(options.get(key) or []), *value]
            options[key] = value
        _flatten_custom_roles(options)
    for key, value in options.items():
        if key.endswith("_token") and isinstance(value, dict):
            options[key] = _parse_token(value | {"special": True})
    return options


def _flatten_custom_roles(options: Json) -> None:
    """If `extra_special_tokens` maps custom roles such as "image_token" to tokens, make each role an option."""
    if isinstance(options.get("extra_special_tokens"), dict):
        options.update(options.pop("extra_special_tokens"))


def _parse_token(entry: Any) -> AddedToken:
    """Return the token of an entry in a JSON file: a dictionary with its flags, or the text of a special token."""
    if isinstance(entry, dict):
        return AddedToken(**{field: entry[field] for field in ADDED_TOKEN_FIELDS if field in entry})
    return entry if isinstance(entry, AddedToken) else AddedToken(entry, special=True)


def _special_tokens(options: Json) -> list[AddedToken]:
    """Return the tokens of the standard roles, then those of custom roles, and then the extra special tokens."""
    custom_roles = [key for key in options if key.endswith("_token") and key not in ROLES]
    role_tokens = [options[role] for role in [*ROLES, *custom_roles] if isinstance(options.get(role), str | AddedToken)]
    extra_tokens = options.get("extra_special_tokens", options.get("additional_special_tokens")) or []
    return [_parse_token(token) for token in [*role_tokens, *extra_tokens]]


def _listed_tokens(folder: Path, tokenizer_json: Json, options: Json) -> list[AddedToken]:
    """Return the added tokens that the folder lists with their ids, in the order of those ids."""
    if "added_tokens_decoder" in options:
        by_id = {int(token_id): _parse_token(entry) for token_id, entry in options["added_tokens_decoder"].items()}
    else:
        special_texts = set(map(str, _special_tokens(options)))
        by_id = {
            token_id: AddedToken(text, special=text in special_texts, normalized=text not in special_texts)
            for text, token_id in read_optional_json(folder / "added_tokens.json").items()
        }
        by_id |= {entry["id"]: _parse_token(entry) for entry in tokenizer_json.get("added_tokens", [])}
    return [by_id[token_id] for token_id in sorted(by_id)]


def _add_tokens(tokenizer: Tokenizer, listed_tokens: list[AddedToken], options: Json) -> None:
    """Add the listed tokens, and then the special tokens that are not among them."""
    role_texts = {str(options[role]) for role in ROLES if options.get(role)}
    existing_tokens = tokenizer.get_added_tokens_decoder().values()
    new_tokens = [token for token in listed_tokens if token not in existing_tokens]
    for token in new_tokens:
        if str(token) in role_texts:
            token.special = True
    known_texts = set(map(str, [*existing_tokens, *new_tokens]))
    for token in _special_tokens(options):
        if str(token) not in known_texts:
            known_texts.add(str(token))
            new_tokens.append(token)
    tokenizer.add_tokens(new_tokens)
