"""Pretrain one seed of one run."""

import logging
import shutil
import warnings
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins import MixedPrecision, Precision
from pytorch_lightning.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from pytorch_lightning.strategies import DDPStrategy

from pipeline.common.files import write_json
from pipeline.config import registry
from pipeline.config.parts import plugin_parts
from pipeline.config.settings import ModelConfig, PretrainConfig
from pipeline.config.window import NUM_SPECIAL_TOKENS
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.data.tokens import TokenStore
from pipeline.jobs.store import JobContext
from pipeline.models.base import build_model, count_parameters
from pipeline.models.causality import require_causal
from pipeline.objectives.base import build_objective
from pipeline.training import ranks
from pipeline.training.checkpoint_files import latest_checkpoint
from pipeline.training.checkpoints import AtomicCheckpointIO, Checkpoints
from pipeline.training.devices import (
    device_name,
    loss_scaler,
    mixed_precision,
    precision_name,
    prepare_device,
    training_dtype,
)
from pipeline.training.module import Pretraining
from pipeline.training.recorder import Recorder


def pretrain(
    folder: Path,
    context: JobContext,
    *,
    model: ModelConfig,
    config: PretrainConfig,
    seed: int,
    threads: int,
    tokenizer: Path,
    tokens: Path,
) -> None:
    """Pretrain a model, resuming from a checkpoint in `folder` if there is one.

    The job writes the weights, a copy of the tokenizer and `pretraining.json` to `folder`.
    """
    device = prepare_device(context, threads)
    train_store = TokenStore(tokens, "train")
    vocabulary = Tokenizer(tokenizer).size
    if not registry.family(model.family).causal:
        vocabulary += NUM_SPECIAL_TOKENS
    network = build_model(model, vocabulary, seed)
    may_look_ahead = bool(plugin_parts(model)) and registry.family(model.family).causal
    if may_look_ahead:
        require_causal(network, config.length)
    network.configure_blocks(context.compute.recompute, context.compute.compile)
    module = Pretraining(network, build_objective(train_store, config, seed), config, seed)

    held_out = build_objective(TokenStore(tokens, "valid"), config, seed=0)  # every seed is validated on the same text
    held_out_batches = [held_out.held_out_batch(step) for step in range(config.valid_batches)]
    recorder = Recorder(module, held_out_batches, folder, context)
    checkpoints = Checkpoints(folder / "checkpoints", context.compute.checkpoint_seconds)
    # Only rank 0 looks for a checkpoint, because looking deletes the damaged ones.
    resume = latest_checkpoint(checkpoints.folder) if ranks.rank() == 0 else None
    resume = ranks.all_gather_object(resume)[0]
    fit(module, device, [recorder, checkpoints], resume, training_dtype(device, context.compute))
    if ranks.rank() != 0:
        return

    if may_look_ahead:  # again, since a weight that started at zero may have hidden it
        with torch.compiler.set_stance("force_eager"):
            require_causal(network, config.length)
    with mixed_precision(device, context.compute), torch.compiler.set_stance("force_eager"):
        micro_batch_bytes = activation_bytes(module.to(device))
    # More ranks may have made the micro-batches smaller. The summary gives the figure of a run on one rank.
    single_rank_bytes = micro_batch_bytes * module.num_micro_batches // config.accumulate
    held_out_targets = torch.cat([batch["targets"][batch["targets"] >= 0] for batch in held_out_batches])
    summary = {
        "model": model.model_dump(),
        "pretrain": config.model_dump(),
        "parameters": count_parameters(network),
        "vocabulary": network.vocabulary,
        "activation_bytes": single_rank_bytes,
        "tokens": config.steps * config.batch * config.length,
        "corpus_tokens": len(train_store.tokens),
        "words_cut": train_store.words_cut,
        "device": device_name(device),
        "precision": precision_name(device, context.compute),
        "ranks": ranks.world_size(),
        "held_out_loss": recorder.history[-1]["held_out_loss"],
        "unigram_loss": train_store.unigram_loss(held_out_targets.numpy()),
        "weights": {step: recorder.weights_file(step) for step in recorder.snapshot_steps},
        "history": recorder.history,
    }
    shutil.copytree(tokenizer, folder / "tokenizer", dirs_exist_ok=True, copy_function=shutil.copyfile)
    write_json(folder / "pretraining.json", summary)


def activation_bytes(module: Pretraining) -> int:
    """Return the bytes that one micro-batch saves for its backward pass, without the weights.

    Transformer-XL's Table 10 compares models for which this is equal.
    """
    saved_by_address: dict[int, torch.Tensor] = {}

    def record_saved(tensor: torch.Tensor) -> torch.Tensor:
        # A saved output that kept its graph would refer to itself, in a cycle that Python cannot collect.
        detached = tensor.detach()
        saved_by_address[detached.untyped_storage().data_ptr()] = detached
        return detached

    micro_batch = module.local_micro_batches(module.objective.batch(1))[0]  # step 0 would discard the memory
    memory = [layer.clone() for layer in module.memories[0]]
    with torch.autograd.graph.saved_tensors_hooks(record_saved, lambda tensor: tensor):
        module.train().loss(micro_batch, memory)
    for parameter in module.parameters():
        saved_by_address.pop(parameter.untyped_storage().data_ptr(), None)
    return sum(tensor.untyped_storage().nbytes() for tensor in saved_by_address.values())


def _precision_plugin(device: torch.device, dtype: torch.dtype) -> Precision:
    if dtype == torch.float16:
        return MixedPrecision("16-mixed", device.type, loss_scaler(device, dtype))
    return MixedPrecision("bf16-mixed", device.type) if dtype == torch.bfloat16 else Precision()


def _device_arguments(device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
    """Return the arguments of Lightning's Trainer that depend on the device and the number of ranks."""
    plugins = [AtomicCheckpointIO(), _precision_plugin(device, dtype)]
    if ranks.world_size() == 1:
        return {
            "devices": [device.index] if device.type == "cuda" else 1,
            # Naming the environment keeps Lightning from treating a Slurm allocation as a distributed launch.
            "plugins": [*plugins, LightningEnvironment()],
        }
    return {
        "devices": ranks.local_world_size(),
        "num_nodes": ranks.world_size() // ranks.local_world_size(),
        "plugins": [*plugins, TorchElasticEnvironment()],
        # An encoder's next-sentence head may have no gradient, and then the optimiser must leave it alone.
        "strategy": DDPStrategy(find_unused_parameters=True),
        "use_distributed_sampler": False,
    }


def fit(
    module: Pretraining,
    device: torch.device,
    callbacks: list[pl.Callback],
    resume: Path | None,
    dtype: torch.dtype = torch.float32,
) -> None:
    """Run Lightning's training loop, without its logging, progress bar and checkpointing."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        # Lightning warns about data loaders, resuming in mid-epoch and srun. None of that applies here.
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        pl.Trainer(
            accelerator=device.type,
            **_device_arguments(device, dtype),
            max_steps=module.config.steps,
            accumulate_grad_batches=len(module.local_indices),
            callbacks=callbacks,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        ).fit(module, ckpt_path=resume, weights_only=True)
