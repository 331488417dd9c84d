"""A paragraph of methods, written from the settings that the models were really trained with."""

import re
from typing import Any

from pipeline.config import registry
from pipeline.config.parts import activation_of, options_in_use, positions_of
from pipeline.config.plans import HELD_OUT, EvaluatePlan
from pipeline.config.pretrained import Pretrained
from pipeline.config.settings import ModelConfig, PretrainConfig
from pipeline.config.used_settings import data_settings, model_settings, pretraining_settings
from pipeline.evaluation.base import evaluator, units_of
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.results import Results
from pipeline.reporting.names import printed_name, row_name
from pipeline.reporting.sizes import is_matched

# A name that is not here, such as a plugin's, is given as it is.
NAMES = {
    **{"layernorm": "LayerNorm", "rmsnorm": "RMSNorm", "gelu": "GELU", "relu": "ReLU", "swiglu": "SwiGLU"},
    **{
        "adamw": "AdamW",
        "sgd": "SGD",
        "muon": "Muon for the hidden matrices (momentum 0.95, scaled to AdamW's step size) and AdamW for the rest",
    },
    **{"rope": "rotary", "alibi": "ALiBi", "vaswani": "sinusoidal", "shaw": "Shaw's", "none": "no"},
    **{"bpe": "SentencePiece BPE", "byte-bpe": "byte-level BPE"},
}
DECAYS = {"cosine": "a cosine decay to zero", "linear": "a linear decay to zero", "constant": "no decay"}
NAMED_SETTINGS = {
    "model.norm": "{} as its norm",
    "model.activation": "{} as its activation",
    "model.positions": "{} positions",
    "model.feed_forward": "{} as its feed-forward layer",
    "model.attention": "{} as its attention",
    "model.block": "{} as its block",
    "pretrain.optimizer": "{}",
}
FAMILY_NAMES = {
    "gpt1": "GPT-1",
    "gpt2": "GPT-2",
    "txl": "Transformer-XL",
    "lstm": "LSTM",
    "xlnet": "XLNet",
    "bert": "BERT",
}
OPTIONAL_SETTINGS = ("model.attention", "model.block", "model.feed_forward", "model.adaptive", "corpus.", "tokenizer.")
# These follow from other settings, or change nothing of the training.
NOT_TOLD = {"pretrain.snapshots", "pretrain.valid_batches", "pretrain.accumulate", "finetune.accumulate"}
NOT_TOLD |= {"corpus.source", "corpus.files", "tokenizer.kind", "tokenizer.vocabulary"}  # they are told in words


def methods(results: Results, cells: list[Cell]) -> str:
    """`cells` are those of the study's own table. Its first row is described in full, and the others by difference."""
    rows = [name for name, row in results.plan.rows.items() if row.shown]
    if not (rows and cells):
        return ""
    first = rows[0]
    sentences = _first_row(results, first)
    for row in rows[1:]:
        sentences.append(_other_row(results, first, row))
    sentences += _scales(results, first)
    if any(plan.tuned for plan in results.runs.values()):
        sentences.append(
            "Learning rates and related settings were tuned alike for each row, on other seeds and examples."
        )
    sentences += _protocols(results, cells)
    if stand_ins := dict.fromkeys(cell.column for cell in cells if "stand-in" in cell.flags):
        sentences.append(f"For {', '.join(stand_ins)}, the files differ from the published data set.")
    if len(results.plan.seeds) > 1 and results.trained:
        sentences.append(f"Each row was run with {len(results.plan.seeds)} seeds, and rows are compared seed by seed.")
    elif any(cell.measurement.models > 1 for cell in cells):  # a released model, fine-tuned
        seeds = dict.fromkeys(f"{len(cell.measurement.seeds)} in {cell.column}" for cell in cells)
        sentences.append(f"The number of seeds is {', '.join(seeds)}.")
    if all(cell.measurement.models == 1 for cell in cells):
        sentences.append("Each row is one model, so the 95% intervals cover only the noise of the scored examples.")
    else:
        sentences.append("The 95% intervals cover the noise of the seeds and that of the scored examples.")
    return " ".join(sentences)


def _protocols(results: Results, cells: list[Cell]) -> list[str]:
    """Say how each column was measured. Rows are named only where they were measured in different ways."""
    cells_by_protocol: dict[str, list[Cell]] = {}
    for cell in cells:
        protocol = cell.measurement.protocol.replace(", clamp none", "")
        cells_by_protocol.setdefault(protocol, []).append(cell)
    sentences = []
    for protocol, members in cells_by_protocol.items():
        columns = dict.fromkeys(cell.column for cell in members)
        rows = dict.fromkeys(printed_name(results, cell.run, cell.row) for cell in members)
        is_every_row = len(members) == sum(cell.column in columns for cell in cells)
        of_rows = "" if is_every_row else f" of {', '.join(rows)}"
        sentences.append(f"We measured {' and '.join(columns)}{of_rows} as follows: {protocol}.")
    return sentences


def _name(value: str) -> str:
    return NAMES.get(value, value)


def _released(plan: EvaluatePlan) -> str:
    """A whole commit hash does not fit a column of a paper."""
    return re.sub("@([0-9a-f]{12})[0-9a-f]{28}$", r" at revision \1", plan.released)


def _first_row(results: Results, row: str) -> list[str]:
    label, run = row_name(results, row), results.plan.rows[row].run
    record, plan = results.pretraining(run)[0], results.runs[run]
    if not record.pretrain:
        sentences = [f'The row "{label}" is the released model {_released(plan)}, of {record.parameters:,} parameters.']
    else:
        sentences = [
            f'The row "{label}" is {_architecture(record.model)}, with {record.parameters:,} parameters.',
            _data(results, run, record),
            _training(record.pretrain, record),
        ]
    if finetune := {key.removeprefix("finetune."): value for key, value in _finetuning_settings(plan, row).items()}:
        sentences.append(f"It was fine-tuned with AdamW and a linear decay ({_listed(finetune)}).")
    return sentences


def _architecture(model: ModelConfig) -> str:
    family = registry.family(model.family)
    parts = [f"{model.layers} {'layer' if model.layers == 1 else 'layers'} of width {model.width}"]
    if family.uses("heads"):
        parts.append(f"{model.heads} attention heads")
    parts.append(f"an inner width of {model.inner}")
    if family.uses("norm"):
        pre_norm = family.fixed_settings.get("pre_norm", model.pre_norm)
        parts.append(f"{_name(model.norm)} {'before' if pre_norm else 'after'} each sublayer")
        parts.append(
            f"the feed-forward layer {model.feed_forward}" if model.feed_forward else _name(activation_of(model))
        )
    parts += [f"the {kind} {getattr(model, kind)}" for kind in ("attention", "block") if getattr(model, kind)]
    if family.uses("heads"):
        parts.append(f"{_name(positions_of(model))} positions")
    if model.memory:
        parts.append(f"a memory of {model.memory}" if family.memory == "hidden states" else "its state carried")
    parts += [f"{name} {value}" for name, value in options_in_use(model).items()]
    parts.append(f"dropout {model.dropout:g}" if model.dropout else "no dropout")
    style = FAMILY_NAMES.get(model.family, model.family)
    return f"a language model in the style of {style} that has {', '.join(parts[:-1])} and {parts[-1]}"


def _data(results: Results, run: str, record: Pretrained) -> str:
    own = results.plan.own_data.get(run)
    text = own.text if own and own.text else results.plan.corpus
    kind = own.tokenizer.kind if own and own.tokenizer else results.plan.tokenizer
    if results.corpus.documents and not (own and own.text):
        text += f" ({results.corpus.documents:,} documents)"
    sentence = f"Its text was {text}, with a {_name(kind)} vocabulary of {record.vocabulary:,} entries"
    if record.corpus_tokens:
        sentence += f", which gave {record.corpus_tokens:,} training tokens"
    return f"{sentence}. The scored text was held out from training." if HELD_OUT in results.tasks else f"{sentence}."


def _training(config: PretrainConfig, record: Pretrained) -> str:
    optimiser = {"weight decay": config.weight_decay, "gradient clipping at": config.clip} | options_in_use(config)
    if config.optimizer == "sgd":
        optimiser = {"momentum": config.betas[0]} | optimiser
    elif config.optimizer in registry.OPTIMIZERS:
        optimiser = {"betas": f"{config.betas[0]:g} and {config.betas[1]:g}"} | optimiser
    decay = DECAYS.get(config.schedule, f"a linear decay to zero over the last {100 * config.cooldown:g}%")
    precision = f", in {record.precision}" if record.precision else ""
    return (
        f"It was trained on the {config.objective} objective for {config.steps:,} steps of {config.batch} sequences of "
        f"{config.length} tokens ({record.tokens:,} tokens in all){precision}, with {_name(config.optimizer)} "
        f"({_listed(optimiser)}). The peak learning rate was {config.lr:g}, with a linear warm-up over "
        f"{100 * config.warmup:g}% of the steps and {decay}."
    )


def _finetuning_settings(plan: EvaluatePlan, row: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for unit in units_of(plan):
        if unit.row == row and unit.task and unit.transfer is None:
            settings |= evaluator(unit.evaluator).logged_settings(plan, unit)
    is_finetuned = any(key.endswith(".epochs") for key in settings)
    return {key: value for key, value in settings.items() if not key.startswith("prompting")} if is_finetuned else {}


def _settings(results: Results, row: str) -> dict[str, Any]:
    run = results.plan.rows[row].run
    record, plan, own = results.pretraining(run)[0], results.runs[run], results.plan.own_data.get(run)
    if not record.pretrain:
        return {"the released model": _released(plan)} | _finetuning_settings(plan, row)
    settings = model_settings(record.model) | pretraining_settings(record.pretrain, record.model)
    settings["the text"] = own.text if own and own.text else results.plan.corpus
    kind = own.tokenizer.kind if own and own.tokenizer else results.plan.tokenizer
    settings["the tokenizer"] = f"{_name(kind)} of {record.vocabulary:,} entries"
    if plan.corpus and plan.tokenizer:
        settings |= data_settings(plan.corpus, plan.tokenizer)
    settings |= _finetuning_settings(plan, row)
    return {key: value for key, value in settings.items() if key not in NOT_TOLD}


def _differences(base: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """A part that only `base` replaces is given as the usual one."""
    changed = {key: value for key, value in other.items() if base.get(key, 0) != value}
    lacking = [
        key
        for key in base
        if key not in other and key.startswith(OPTIONAL_SETTINGS) and key != "model.attention_dropout"
    ]
    return changed | dict.fromkeys(lacking, "as usual")


def _listed(settings: dict[str, Any]) -> str:
    words = []
    for key, value in settings.items():
        if key in NAMED_SETTINGS and value != "as usual":
            words.append(NAMED_SETTINGS[key].format(_name(value)))
            continue
        name = key.removeprefix("model.").removeprefix("pretrain.").removeprefix("options.").replace("_", " ")
        name = name.replace("finetune.", "fine-tuning ")
        words.append(f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}")
    return ", ".join(words)


def _other_row(results: Results, first: str, row: str) -> str:
    label, run = row_name(results, row), results.plan.rows[row].run
    differences = _differences(_settings(results, first), _settings(results, row))
    parameters = results.pretraining(run)[0].parameters
    if not differences:
        return f'The row "{label}" was trained alike.'
    matched = f", matched to the run {results.plan.matched[run]}" if is_matched(results, run) else ""
    return f'The row "{label}" instead has {_listed(differences)} ({parameters:,} parameters{matched}).'


def _scales(results: Results, first: str) -> list[str]:
    sentences = []
    for scale, of_scale in results.by_scale.items():
        if of_scale is not results and first in of_scale.plan.rows:
            differences = _differences(_settings(results, first), _settings(of_scale, first))
            sentences.append(f"The scale {scale} instead has {_listed(differences)}.")
    return (
        [f"These are the settings at the scale {results.scale}, and every row was run at each scale.", *sentences]
        if sentences
        else []
    )
