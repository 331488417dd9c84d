"""`lm-ablate plan`, `run` and `train`, through real DVC and torchrun."""

import json
import math
import os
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
from pipeline.config.graph import Graph
from pipeline.config.params import parse
from pipeline.config.planner import make_plans
from pipeline.config.settings import Compute
from pipeline.launch import pace, parallel
from pipeline.launch.estimate import estimate, in_words
from pipeline.launch.loads import Work
from pipeline.training.checkpoints import latest_checkpoint
from pipeline.workspace import create
from tests.helpers import (
    ENCODERS,
    MODELS,
    command,
    edit_params,
    environment,
    free_port,
    run_stages,
    run_study,
    wait_for,
)
from tests.saving import lines, save
from tests.stages.test_faults import workspace


def ours(folder, *arguments, status=0):
    """What the command printed as JSON, and its other output."""
    said = command(folder, "pipeline.cli", *arguments, "--json", status=status)
    return (None if status else json.loads(said.splitlines()[-1])), said


def outputs(folder):
    files = [*folder.glob("work/smoke/*/models/*/*/*.safetensors"), *folder.glob("reports/smoke/*/results.csv")]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_the_graph_is_dvcs(tmp_path):
    create(tmp_path)
    with chdir(tmp_path), Repo() as repo:
        graph = Graph(make_plans(tmp_path / "params.yaml")[1])
        edges = {(a.addressing, b.addressing) for a, b in repo.index.graph.edges if b.addressing != "plan"}
    assert edges == {(stage, need) for stage, needs in graph.needs.items() for need in needs}
    assert graph.wanted(["gpt1"])[-1] == "report@gpt1" and len(graph.wanted(["gpt1"])) == 13
    assert "sweep@k" in graph.wanted(["k"]) and "sweep@k" not in graph.wanted(["xlnet"])
    assert sorted(s for chain in parallel.chains(graph, graph.wanted([])) for s in chain) == sorted(graph.plans)
    for name, message in (("gtp1", "The nearest is 'gpt1'"), ("txl-ptb", "not enabled under profile quick")):
        with pytest.raises(UserError, match=message):
            graph.wanted([name])


def test_a_plan_counts_what_the_stages_then_do(tmp_path):
    with chdir(workspace(tmp_path, ["causal", "permutation"], steps=4)):
        found = estimate([], "h100")
        assert [run["stale"] for run in found["runs"]] == [True, True] and "13 stages are stale" in in_words(found)
        assert not list(tmp_path.glob("work/smoke/mine/*")) and found["bytes"] > 0
        with pytest.raises(UserError, match="The nearest is 'h100'"):
            estimate([], "h10")
        run_stages(tmp_path, [f"{stage}@mine" for stage in ("download", "tokenizer", "tokenize")])
        run_stages(tmp_path, ["pretrain@causal", "pretrain@permutation"])
    for run in found["runs"]:
        made = read_json(tmp_path / f"work/smoke/mine/models/{run['name']}/seed-1/pretraining.json")
        assert run["tokens"] == made["tokens"] and run["flops"] > 6 * run["tokens"] * run["parameters"]
        assert run["parameters"] - made["parameters"] == (400 + 3 * (run["name"] != "causal") - made["vocabulary"]) * (
            16 + (run["name"] != "causal")
        )


@pytest.mark.parametrize("kind", ["pretrain", "finetune", "read"])
@pytest.mark.parametrize("family", MODELS | ENCODERS)
def test_a_plan_can_time_inputs_that_fill_the_context_on_a_few_characters(family, kind):
    model = (MODELS | ENCODERS)[family].model_copy(update={"context": 32})
    objective = {"txl": "segments", "xlnet": "permutation", "bert": "masked"}.get(family, "causal")
    config = {"batch": 4, "accumulate": 2} | ({"objective": objective} if kind == "pretrain" else {})
    work = Work(kind, model.model_dump_json(), 40, "" if kind == "read" else json.dumps(config), 32)
    assert 0 < pace.seconds_a_token(work, Compute(device="cpu"), 1, 0) < math.inf


@pytest.mark.slow
def test_all_of_the_default_profile_can_be_timed(tmp_path):
    create(tmp_path)
    found = ours(tmp_path, "plan")[0]
    assert found["profile"] == "quick" and all(run["seconds"] > 0 for run in found["runs"])


@pytest.mark.slow
def test_stages_side_by_side_are_all_recorded_and_give_the_results_of_one_at_a_time(tmp_path):
    names = ["causal", "recurrent", "permutation"]
    for name in ("plain", "parallel"):
        folder = workspace(tmp_path / name, names, steps=20)
        edit_params(folder, {"runs": {"wide": {"study": "mine", "model": {"width": 24}}}})
    run_study(tmp_path / "plain", "mine")
    assert ours(folder, "plan")[0]["seconds"] > 0
    assert len(ours(folder, "run", "--jobs", 4)[0]["stages"]) == 21
    assert len(parse(folder / "dvc.lock")["stages"]) == 23 and outputs(folder) == outputs(tmp_path / "plain") != {}
    assert json.loads(command(folder, "dvc", "status", "--json")).keys() == {"plan", "summary"}
    assert ours(folder, "run")[0] == {"stages": []}

    edit_params(folder, {"runs": {"wide": {"pretrain": {"lr": 1e30}}, "causal": {"finetune": {"lr": 0.01}}}})
    assert {run["name"] for run in ours(folder, "plan", "--device", 100)[0]["runs"] if run["stale"]} == {
        "wide",
        "causal",
    }
    said = ours(folder, "run", status=2)[1]
    assert "Traceback" not in said and "Lower pretrain.lr" in said.splitlines()[-1]
    assert {run["name"] for run in ours(folder, "plan", "--device", 100)[0]["runs"] if run["stale"]} == {"wide"}


def test_four_stages_launched_together_all_end_in_the_lock_file(tmp_path):
    """With stand-ins for their commands, each of which waits until all four have begun."""
    folder = workspace(tmp_path, ["causal"], steps=4)
    edit_params(folder, {"runs": {name: {"study": "mine"} for name in "bcd"}})
    (folder / "wait.py").write_text(
        "import pathlib, sys, time\n"
        "pathlib.Path(f'{sys.argv[1]}.begun').touch()\n"
        "deadline = time.time() + 120\n"
        "while len(list(pathlib.Path().glob('*.begun'))) < 4:\n"
        "    assert time.time() < deadline and not time.sleep(0.05)\n"
    )
    stages = {"plan": parse(folder / "dvc.yaml")["stages"]["plan"]}
    stages["pretrain"] = {"foreach": "${runs}", "do": {"cmd": "python wait.py ${key}", "outs": ["${key}.begun"]}}
    (folder / "dvc.yaml").write_text(json.dumps({"stages": stages}))
    with chdir(folder), (folder / "log").open("w") as log:
        graph = Graph(make_plans(folder / "params.yaml")[1])
        wanted = [stage for stage in graph.plans if stage.startswith("pretrain")]
        parallel.run_chains(graph, wanted, parallel.Calls(4, folder, log), None)
    assert sorted(parse(folder / "dvc.lock")["stages"]) == sorted(wanted) and len(wanted) == 4
    assert json.loads(command(folder, "dvc", "status", "--json", *wanted)) == {}


def two_nodes(folder, run):
    launch = ["--nnodes=2", "--nproc-per-node=1", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return [
        subprocess.Popen(
            [
                sys.executable,
                "-m",
                "torch.distributed.run",
                *launch,
                f"--node-rank={n}",
                "-m",
                "pipeline.cli",
                "train",
                run,
            ],
            cwd=folder,
            env=environment(),
        )
        for n in range(2)
    ]


def finish(nodes):
    try:
        assert [node.wait(400) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()


@pytest.mark.slow
@pytest.mark.parametrize("run", ["causal", "recurrent", "permutation"])
def test_two_nodes_train_as_one_process_resume_after_a_kill_and_repeat_no_example(tmp_path, run):
    one, whole, killed = folders = [workspace(tmp_path / name, [run], steps=150) for name in ("one", "whole", "killed")]
    for folder in folders:
        for name, count in (("train", 40), ("test", 5)):
            save(folder / f"{name}.jsonl", lines({"text": f"the {name} dog {n}", "label": n % 2} for n in range(count)))
        study = {"model": {"dropout": 0.0}, "pretrain": {"epsilon": 1e-4}, "tasks": ["five", "word-order"]}
        tasks = {"five": {"file": "train.jsonl", "test": "test.jsonl"}}
        edit_params(folder, {"seeds": 1, "tasks": tasks, "studies": {"mine": study}})
        if folder == one:
            assert f"`dvc repro tune-tasks@{run}` prepares it" in ours(folder, "train", run, status=2)[1]
        data = [f"{stage}@mine" for stage in ("download", "tasks", "tokenizer", "tokenize")]
        run_stages(folder, [*data, f"tune@{run}", f"tune-tasks@{run}"])
    finish(two_nodes(whole, run))
    nodes = two_nodes(killed, run)
    wait_for(lambda: list(killed.glob("work/.store/pretrain/*/checkpoints/*.ckpt")))
    for process in [each for node in map(psutil.Process, (n.pid for n in nodes)) for each in (*node.children(), node)]:
        with suppress(psutil.NoSuchProcess):
            os.kill(process.pid, signal.SIGKILL)
    assert [node.wait() for node in nodes] and latest_checkpoint(
        next(killed.glob("work/.store/pretrain/*/checkpoints"))
    )
    finish(two_nodes(killed, run))

    for folder in folders:
        before = set(folder.glob("work/.store/*/*/timings.json"))
        run_study(folder, "mine")
        assert folder == one or set(folder.glob("work/.store/*/*/timings.json")) == before  # it only links them
    assert outputs(killed) == outputs(whole) != {}
    results = [folder / f"work/smoke/mine/results/{run}/seed-1" for folder in (one, whole)]
    single, double = (read_json(each / "pretraining/pretraining.json") for each in results)
    assert double["ranks"] == 2 and double["history"] == [pytest.approx(line, abs=1e-5) for line in single["history"]]
    single, double = (pd.read_parquet(each / f"rows/{run}/five/predictions.parquet") for each in results)
    assert len(double) == 5 and double.equals(single)
