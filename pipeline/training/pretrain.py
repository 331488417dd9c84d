"""Pretrain one seed of one run."""

import logging
import shutil
import warnings
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from pytorch_lightning.strategies import DDPStrategy

from pipeline.common.files import write_json
from pipeline.config.registry import ENCODERS
from pipeline.config.settings import Model, Pretrain
from pipeline.config.window import SPECIALS
from pipeline.data.tokenizer import Tokenizer
from pipeline.data.tokens import TokenStore
from pipeline.models.base import build_model, count_parameters
from pipeline.objectives.base import build_objective
from pipeline.training import ranks
from pipeline.training.checkpoints import Checkpoints, Files, latest_checkpoint
from pipeline.training.devices import device_name, mixed_precision, prepare_device, uses_bfloat16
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
    network.adapt(context.compute.recompute, context.compute.compile)
    module = Pretraining(network, build_objective(train, config, seed), config, seed)
    held_out = build_objective(TokenStore(tokens, "valid"), config, 0)  # the same text for every seed
    valid = [held_out.held_out_batch(step) for step in range(config.valid_batches)]
    recorder = Recorder(module, valid, folder, context)
    checkpoints = Checkpoints(folder / "checkpoints", context.compute.checkpoint_seconds)
    resume = ranks.gathered(None if ranks.rank() else latest_checkpoint(checkpoints.folder))[0]
    bfloat16 = uses_bfloat16(device, context.compute)
    fit(module, device, [recorder, checkpoints], resume, bfloat16)
    if ranks.rank():
        return
    with mixed_precision(device, context.compute), torch.compiler.set_stance("force_eager"):
        activations = activation_bytes(module.to(device)) * module.count // config.accumulate  # as on one rank

    targets = torch.cat([batch["targets"][batch["targets"] >= 0] for batch in valid])
    summary = {
        "parameters": count_parameters(network),
        "vocabulary": network.vocabulary,
        "activation_bytes": activations,
        "tokens": config.steps * config.batch * config.length,
        "device": device_name(device),
        "precision": "bfloat16" if bfloat16 else "float32",
        "ranks": ranks.count(),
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

    piece, memory = module.pieces(module.objective.batch(1))[0], [layer.clone() for layer in module.memories[0]]
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        module.train().loss(piece, memory)
    weights = {parameter.untyped_storage().data_ptr() for parameter in module.parameters()}
    return sum(tensor.untyped_storage().nbytes() for address, tensor in stored.items() if address not in weights)


def _placement(device: torch.device) -> dict[str, Any]:
    if ranks.count() == 1:  # also inside a Slurm allocation
        return {"devices": [device.index] if device.type == "cuda" else 1, "plugins": [Files(), LightningEnvironment()]}
    return {
        "devices": ranks.local_count(),
        "num_nodes": ranks.count() // ranks.local_count(),
        "plugins": [Files(), TorchElasticEnvironment()],
        # An encoder's next-sentence head may have no gradient, and then the optimiser must leave it alone.
        "strategy": DDPStrategy(find_unused_parameters=True),
        "use_distributed_sampler": False,
    }


def fit(
    module: Pretraining, device: torch.device, callbacks: list[pl.Callback], resume: Path | None, bfloat16: bool = False
) -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        # Advice on data loaders, on resuming mid-epoch and on srun; none of it applies here.
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        pl.Trainer(
            accelerator=device.type,
            **_placement(device),
            precision="bf16-mixed" if bfloat16 else "32-true",
            max_steps=module.config.steps,
            accumulate_grad_batches=len(module.own),
            callbacks=callbacks,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        ).fit(module, ckpt_path=resume, weights_only=True)
