"""`lm-ablate plan`, `run` and `train`, through real DVC and torchrun."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
from contextlib import chdir, suppress

import pandas as pd
import psutil
import pytest
from dvc.repo import Repo

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.config.params import parse
from pipeline.config.settings import ComputeConfig, PretrainConfig
from pipeline.launch import throughput
from pipeline.launch.estimate import estimate, in_words
from pipeline.launch.workload import Shape
from pipeline.planning.planner import make_plans
from pipeline.training.checkpoint_files import latest_checkpoint
from pipeline.workspace import create
from tests.helpers import (
    ENCODERS,
    MODELS,
    alive,
    command,
    edit_params,
    environment,
    free_port,
    jobs_done,
    run_stages,
    run_study,
    save_params,
    wait_for,
)
from tests.saving import lines, save
from tests.stages.test_faults import create_workspace


def cli_json(folder, *arguments):
    """Run `lm-ablate ... --json` in a subprocess. Return the parsed JSON and the complete output."""
    output = command(folder, "pipeline.cli", *arguments, "--json")
    return json.loads(output.splitlines()[-1]), output


def cli_error(folder, *arguments):
    """Run `lm-ablate ... --json` in a subprocess, check that it exits with status 2, and return its output."""
    return command(folder, "pipeline.cli", *arguments, "--json", status=2)


def weights_and_results(folder):
    files = [*folder.glob("work/smoke/*/models/*/*/*.safetensors"), *folder.glob("reports/smoke/*/results.csv")]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_the_stage_graph_matches_dvcs(tmp_path):
    create(tmp_path)
    edit_params(tmp_path, {"studies": {"intro": {"enabled": False}}})
    with chdir(tmp_path), Repo() as repo:
        graph = make_plans().graph
        edges = {(a.addressing, b.addressing) for a, b in repo.index.graph.edges if b.addressing != "plan"}
    assert edges == {(stage, need) for stage, needs in graph.needs.items() for need in needs}
    assert graph.stages_for(["gpt1"])[-1] == "report@gpt1"
    assert len(graph.stages_for(["gpt1"])) == 9
    assert "sweep@k" in graph.stages_for(["k"])
    assert "sweep@k" not in graph.stages_for(["xlnet"])
    for name, message in (("gtp1", "The nearest is 'gpt1'"), ("intro", "not enabled under profile quick")):
        with pytest.raises(UserError, match=message):
            graph.stages_for([name])


def test_a_plan_counts_what_the_stages_then_do(tmp_path):
    with chdir(create_workspace(tmp_path, ["causal", "permutation"], steps=4)):
        estimated = estimate([], "h100")
        assert [run.stale for run in estimated.runs] == [True, True]
        assert "9 stages are stale" in in_words(estimated)
        assert not list(tmp_path.glob("work/smoke/mine/*"))
        assert estimated.bytes > 0
        with pytest.raises(UserError, match="The nearest is 'h100'"):
            estimate([], "h10")
        run_stages(tmp_path, [f"{stage}@mine" for stage in ("download", "tokenizer", "tokenize")])
        run_stages(tmp_path, ["pretrain@causal", "pretrain@permutation"])
    for run in estimated.runs:
        record = read_json(tmp_path / f"work/smoke/mine/models/{run.name}/seed-1/pretraining.json")
        assert run.tokens == record["tokens"]
        assert run.flops > 6 * run.tokens * run.parameters
        # The corpus gives fewer pieces than were asked for. An encoder has three more tokens, and a bias for each.
        vocabulary, per_token = (400, 16) if run.name == "causal" else (403, 17)
        assert run.parameters - record["parameters"] == (vocabulary - record["vocabulary"]) * per_token


@pytest.mark.parametrize("family", MODELS | ENCODERS)
def test_a_plan_can_time_a_step_of_each_family(family):
    model = (MODELS | ENCODERS)[family].model_copy(update={"context": 32})
    objective = {"txl": "segments", "xlnet": "permutation", "bert": "masked"}.get(family, "causal")
    config = PretrainConfig(objective=objective, batch=4, accumulate=2, length=32)
    shape = Shape(model.model_dump_json(), config.model_dump_json(), 40)
    assert 0 < throughput.seconds_per_token(shape, ComputeConfig(device="cpu"), 1, 0) < math.inf


@pytest.mark.slow
def test_all_of_the_default_profile_can_be_timed(tmp_path):
    create(tmp_path)
    plan = cli_json(tmp_path, "plan")[0]
    assert plan["profile"] == "quick"
    assert all(run["seconds"] > 0 for run in plan["runs"])


@pytest.mark.rounds
def test_run_gives_the_results_of_dvc_and_leaves_it_nothing_to_do(tmp_path):
    sweep = {"study": "mine", "run": "causal", "grid": {"model": {"inner": [8, 32]}}, "column": "word-order"}
    for name in ("plain", "pooled"):
        folder = create_workspace(tmp_path / name, ["causal", "recurrent"], steps=20)
        edit_params(folder, {"sweeps": {"inner": sweep}, "studies": {"mine": {"tasks": ["word-order"]}}})
    run_study(tmp_path / "plain", "mine")
    assert len(cli_json(folder, "run")[0]["stages"]) == 10
    assert weights_and_results(folder) == weights_and_results(tmp_path / "plain") != {}
    assert json.loads(command(folder, "dvc", "status", "--json")).keys() == {"plan", "summary"}
    log = (folder / "work/run.log").read_text()
    assert len(jobs_done(log)) == 2 * (2 + 2 + 2)
    assert not jobs_done(log.partition("Running stage 'sweep@inner'")[2])
    assert cli_json(folder, "run")[0] == {"stages": []}

    # One run fails, and the other is recorded all the same.
    original = parse(folder / "params.yaml")
    changes = {"recurrent": {"pretrain": {"lr": 1e30}}, "causal": {"finetune": {"lr": 0.01}}}
    edit_params(folder, {"runs": changes})
    output = cli_error(folder, "run")
    assert "Traceback" not in output
    assert "Lower pretrain.lr" in output.splitlines()[-1]
    plan, _ = cli_json(folder, "plan", "--device", 100)
    assert {run["name"] for run in plan["runs"] if run["stale"]} == {"recurrent"}

    # With the store gone, the earlier results come from DVC's run cache.
    save_params(folder, original)
    shutil.rmtree(folder / "work/.store")
    assert not jobs_done(cli_json(folder, "run", "mine")[1])
    assert weights_and_results(folder) == weights_and_results(tmp_path / "plain")


@pytest.mark.rounds
def test_a_stopped_run_leaves_no_process_and_resumes(tmp_path):
    folder = create_workspace(tmp_path, ["causal"], steps=1500)
    edit_params(folder, {"studies": {"mine": {"tasks": ["word-order"], "finetune": {"epochs": 1}}}})
    arguments = [sys.executable, "-m", "pipeline.cli", "run"]
    with subprocess.Popen(arguments, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: list(folder.glob("work/.store/pretrain/*/checkpoints/*.ckpt")))
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.terminate()
    wait_for(lambda: not any(map(alive, children)), 30)
    assert process.returncode == 130
    assert "resumes from step" in cli_json(folder, "run")[1]


def start_two_nodes(folder, run):
    """Start `lm-ablate train` under torchrun as two local nodes, and return their processes."""
    torchrun = [sys.executable, "-m", "torch.distributed.run"]
    options = ["--nnodes=2", "--nproc-per-node=1", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    train = ["-m", "pipeline.cli", "train", run]
    return [
        subprocess.Popen([*torchrun, *options, f"--node-rank={rank}", *train], cwd=folder, env=environment())
        for rank in range(2)
    ]


def wait_for_success(nodes):
    try:
        assert [node.wait(400) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()


@pytest.mark.slow
@pytest.mark.parametrize("run", ["causal", "recurrent", "permutation"])
def test_two_nodes_train_as_one_process_resume_after_a_kill_and_repeat_no_example(tmp_path, run):
    folders = [create_workspace(tmp_path / name, [run], steps=150) for name in ("one", "whole", "killed")]
    single_process, uninterrupted, killed = folders
    for folder in folders:
        for name, count in (("train", 40), ("test", 5)):
            save(folder / f"{name}.jsonl", lines({"text": f"the {name} dog {n}", "label": n % 2} for n in range(count)))
        study = {"model": {"dropout": 0.0}, "pretrain": {"epsilon": 1e-4}, "tasks": ["five", "word-order"]}
        tasks = {"five": {"file": "train.jsonl", "test": "test.jsonl"}}
        edit_params(folder, {"seeds": 1, "tasks": tasks, "studies": {"mine": study}})
        if folder == single_process:
            assert "`dvc repro tokenize@mine tasks@mine` prepares it" in cli_error(folder, "train", run)
        data = [f"{stage}@mine" for stage in ("download", "tasks", "tokenizer", "tokenize")]
        run_stages(folder, data)
    wait_for_success(start_two_nodes(uninterrupted, run))
    nodes = start_two_nodes(killed, run)
    wait_for(lambda: list(killed.glob("work/.store/pretrain/*/checkpoints/*.ckpt")))
    processes = []
    for node in nodes:
        launcher = psutil.Process(node.pid)
        processes += [*launcher.children(), launcher]
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            os.kill(process.pid, signal.SIGKILL)
    for node in nodes:
        node.wait()
    assert latest_checkpoint(next(killed.glob("work/.store/pretrain/*/checkpoints")))
    wait_for_success(start_two_nodes(killed, run))

    for folder in folders:
        before = set(folder.glob("work/.store/*/*/timings.json"))
        run_study(folder, "mine")
        if folder != single_process:  # the stages only link the jobs that the two nodes finished
            assert set(folder.glob("work/.store/*/*/timings.json")) == before
    assert weights_and_results(killed) == weights_and_results(uninterrupted) != {}
    results = [folder / f"work/smoke/mine/results/{run}/seed-1" for folder in (single_process, uninterrupted)]
    single, double = (read_json(seed_folder / "pretraining/pretraining.json") for seed_folder in results)
    assert double["ranks"] == 2
    assert double["history"] == [pytest.approx(line, abs=1e-5) for line in single["history"]]
    single, double = (pd.read_parquet(seed_folder / f"rows/{run}/five/predictions.parquet") for seed_folder in results)
    assert len(double) == 5
    assert double.equals(single)
