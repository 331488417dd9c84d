"""Pretrain one seed of one run."""

import logging
import shutil
import warnings
from pathlib import Path

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment

from pipeline.common.files import write_json
from pipeline.config.registry import ENCODERS
from pipeline.config.settings import Model, Pretrain
from pipeline.config.window import SPECIALS
from pipeline.data.tokenizer import Tokenizer
from pipeline.data.tokens import TokenStore
from pipeline.models.base import build_model, count_parameters
from pipeline.objectives.base import build_objective
from pipeline.training.checkpoints import Checkpoints, Files, latest_checkpoint
from pipeline.training.devices import prepare_device
from pipeline.training.jobs import Context
from pipeline.training.module import Pretraining
from pipeline.training.recorder import Recorder


def pretrain(
    folder: Path,
    context: Context,
    *,
    model: Model,
    config: Pretrain,
    seed: int,
    threads: int,
    tokenizer: Path,
    tokens: Path,
) -> None:
    device = prepare_device(context, threads)
    train = TokenStore(tokens, "train")
    network = build_model(model, Tokenizer(tokenizer).size + SPECIALS * (model.family in ENCODERS), seed)
    module = Pretraining(network, build_objective(train, config, seed), config, seed)
    held_out = build_objective(TokenStore(tokens, "valid"), config, 0)  # the same text for every seed
    valid = [held_out.held_out_batch(step) for step in range(config.valid_batches)]
    recorder = Recorder(module, valid, folder, context)
    checkpoints = Checkpoints(folder / "checkpoints", context.compute.checkpoint_seconds)
    fit(module, device, [recorder, checkpoints], latest_checkpoint(checkpoints.folder))

    targets = torch.cat([batch["targets"][batch["targets"] >= 0] for batch in valid])
    summary = {
        "parameters": count_parameters(network),
        "vocabulary": network.vocabulary,
        "activation_bytes": activation_bytes(module.cpu()),
        "tokens": config.steps * config.batch * config.length,
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "held_out_loss": recorder.history[-1]["held_out_loss"],
        "unigram_loss": train.unigram_loss(targets.numpy()),
        "weights": {step: recorder.weights_file(step) for step in recorder.snapshot_steps},
        "history": recorder.history,
    }
    shutil.copytree(tokenizer, folder / "tokenizer", dirs_exist_ok=True, copy_function=shutil.copyfile)
    write_json(folder / "pretraining.json", summary)


def activation_bytes(module: Pretraining) -> int:
    """What a step keeps for its backward pass, weights aside. Transformer-XL's Table 10 holds this equal."""
    stored: dict[int, torch.Tensor] = {}

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        stored[tensor.untyped_storage().data_ptr()] = tensor
        return tensor

    piece = module.pieces(module.objective.batch(1))[0]
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        module.objective.loss(module.model.train(), piece, [each.cpu().clone() for each in module.memories[0]])
    weights = {parameter.untyped_storage().data_ptr() for parameter in module.parameters()}
    return sum(tensor.untyped_storage().nbytes() for address, tensor in stored.items() if address not in weights)


def fit(module: Pretraining, device: torch.device, callbacks: list[pl.Callback], resume: Path | None) -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        # Advice on data loaders and on resuming mid-epoch; the module's order of data needs neither.
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        pl.Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            plugins=[Files(), LightningEnvironment()],  # one process, also inside a Slurm allocation
            max_steps=module.config.steps,
            accumulate_grad_batches=module.config.accumulate,
            callbacks=callbacks,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        ).fit(module, ckpt_path=resume, weights_only=True)
