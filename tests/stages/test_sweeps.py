"""Sweeps and tuning through their stages."""

import math
import re
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.config.params import parse
from pipeline.config.settings import Pretrain
from pipeline.reporting.sweeps import target_notes
from pipeline.tracking.replay import replay
from tests.helpers import (
    LEAN,
    ROOT,
    RUN_STAGES,
    command,
    compile_latex,
    interrupt,
    needs_latex,
    own_corpus,
    plan_file,
    run_stages,
    save_params,
    study,
    write_params,
)
from tests.seeds import run

SWEEPS, WORK = Path("reports/smoke/sweeps"), Path("work/smoke/gpt1")
OF_THE_LSTM = [f"{stage}@gpt1-lstm" for stage in ("tune", "pretrain", "tune-tasks", "evaluate")]


def write_sweep(*changes, **sweep):
    write_params(Path(), LEAN, *changes)
    sweep = {"study": "gpt1", "run": "gpt1-lstm", "column": "word-order"} | sweep
    save_params(Path(), parse(Path("params.yaml")) | {"sweeps": {"mine": sweep}})


def points(name="mine"):
    return pd.read_csv(SWEEPS / name / "sweep.csv", keep_default_na=False)


def stored(kind):
    return len([*Path("work/.store", kind).glob("*/timings.json")])


@pytest.mark.parametrize(
    "sweep",
    [
        {"grid": {"pretrain": {"lr": [1e-3, 1e30, 1e-2]}}},
        pytest.param(
            {
                "trials": 4,
                "space": {"pretrain": {"lr": {"low": 1e-3, "high": 0.1, "log": True}}, "finetune": {"epochs": [1, 2]}},
            },
            marks=pytest.mark.slow,
        ),
    ],
    ids=["grid", "search"],
)
@pytest.mark.rounds
def test_a_killed_sweep_ends_with_the_trials_and_the_table_of_an_unbroken_one(lean, sweep):
    write_sweep(**sweep)
    run_stages(lean, ["sweep@mine"])
    files = [
        WORK / "sweeps/mine/trials.json",
        *(SWEEPS / "mine" / name for name in ("sweep.csv", "README.md", "sweep.png")),
    ]
    unbroken = [file.read_bytes() for file in files]
    states = [trial["state"] for trial in read_json(files[0])["searches"][0]["trials"]]
    assert states == (["complete", "failed", "complete"] if "grid" in sweep else ["complete"] * 4)
    assert ("Failed: gpt1-lstm, pretrain.lr 1e+30" in unbroken[2].decode()) == ("grid" in sweep)

    shutil.rmtree("work/.store")
    shutil.rmtree(files[0].parent)  # as DVC does
    Path("optuna.log").unlink()
    status, _ = interrupt(lean, "sweep@mine", lambda: stored("pretrain") > 2, signal.SIGKILL)
    assert status == -signal.SIGKILL and not files[0].exists()
    assert run("join", "sweep@mine") == {"trials": len(states)} and not files[0].exists()
    run_stages(lean, ["sweep@mine"])
    assert [file.read_bytes() for file in files] == unbroken

    client = MlflowClient(f"sqlite:///{lean}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("gpt1").experiment_id], "tags.trial != ''")
    values = [run.data.metrics["trial/word-order"] for run in runs if run.info.status == "FINISHED"]
    assert len(runs) == len(states) and sorted(values) == pytest.approx(sorted(points().value), rel=1e-5)


@pytest.mark.rounds
def test_tuning_recovers_from_a_bad_rate_and_its_winners_flow_on(lean, monkeypatch):
    longer = study(pretrain={"steps": 60}, probes={"train": 200})
    rates = [1e-4, 1e-3, 3e-3, 1e-2, 2e-2, 3e-2]
    write_sweep(longer, {"seeds": 1}, grid={"pretrain": {"lr": rates}})
    run_stages(lean, ["tasks@gpt1", "sweep@mine"])
    grid = [read_json(path)["held_out_loss"] for path in WORK.glob("sweeps/mine/*/seed-1/pretraining/pretraining.json")]

    tuned = study(tuning={"pretrain": {"trials": 12}, "finetune": {"trials": 2}}, claims={})
    bad = {"seeds": 1, "runs": {"gpt1-lstm": {"pretrain": {"lr": 1e-5}}, "gpt1-transformer": {"enabled": False}}}
    off = {"enabled": False}
    alone = study(rows=dict.fromkeys(["full", "no-pretraining", "no-aux-lm"], off))
    alone["studies"]["gpt1"]["claims"] = dict.fromkeys(
        ["pretraining-helps", "transformer-beats-lstm", "aux-lm-helps"], off
    )
    write_sweep(longer, tuned, bad, alone, grid={"model": {"inner": [24]}})
    (WORK / "tasks/word-order/test.parquet").rename("hidden")  # nothing is chosen on it
    run_stages(lean, OF_THE_LSTM[:3])
    Path("hidden").rename(WORK / "tasks/word-order/test.parquet")
    run_stages(lean, [OF_THE_LSTM[3], "report@gpt1"])
    loss = read_json(WORK / "models/gpt1-lstm/seed-1/pretraining.json")["held_out_loss"]
    print(f"tuned {loss:.4f}; best of the grid {min(grid):.4f}; worst {max(grid):.4f}")
    assert len(grid) == len(rates) and loss < 1.02 * min(grid) and max(grid) > 1.5 * loss

    chosen = [read_json(WORK / f"tuned/gpt1-lstm/{group}/tuning.json")["chosen"] for group in ("pretrain", "finetune")]
    used = [
        read_json(WORK / f"results/gpt1-lstm/seed-1/{part}/job.json")["identity"]
        for part in ("pretraining", "rows/lstm/word-order")
    ]
    assert chosen[0].items() <= used[0]["pretrain"].items() and chosen[0].keys() == {"lr", "warmup"}
    assert chosen[1]["lstm"]["word-order"].items() <= used[1]["finetune"].items()
    seeds = {read_json(path)["identity"]["seed"] for path in Path("work/.store").glob("*/*/job.json")}
    assert seeds == {1, 2001, 2002} and not list(Path("work/.store").glob("*/*.unfinished"))
    text = Path("reports/smoke/gpt1/README.md").read_text()
    assert f"lr {chosen[0]['lr']:.3g}, warmup" in text and "![What was chosen](tuning.png)" in text
    assert re.search("Warning: for gpt1-lstm, pretraining the best lr, .* lies on the edge", text)

    before = stored("pretrain"), stored("finetune")
    run_stages(lean, ["sweep@mine"])  # its one point is the tuned run
    assert (stored("pretrain"), stored("finetune")) == before and points().study_row.tolist() == ["LSTM w/ aux LM"]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{lean}/other.db")
    assert (replay(), replay()) == (1 + 12 + 2 + 1, 0)


@pytest.mark.rounds
def test_a_space_of_choices_is_tried_whole_if_the_trials_are_enough_and_its_time_is_counted(lean):
    rates = [1e-4, 3e-3, 3e-2]
    tuning = {"pretrain": {"trials": 5, "space": {"lr": rates}}, "finetune": {"trials": 1, "space": {"lr": [0.5e-3]}}}
    write_params(lean, LEAN, study(tasks=["word-order", "adjacent"], tuning=tuning | {"tasks": ["adjacent"]}))
    run_stages(lean, ["tasks@gpt1", *RUN_STAGES, "report@gpt1"])
    used = [read_json(path)["identity"] for path in sorted(WORK.glob("results/gpt1-lstm/seed-1/rows/lstm/*/job.json"))]
    assert [each["finetune"]["lr"] for each in used] == [0.5e-3, 8e-3]  # word order keeps the stated rate
    record = read_json(WORK / "tuned/gpt1-lstm/pretrain/tuning.json")
    trials = record["searches"][0]["trials"]
    assert [(trial["settings"], trial["state"]) for trial in trials] == [({"lr": lr}, "complete") for lr in rates]
    assert record["chosen"] == min(trials, key=lambda trial: trial["value"])["settings"]
    jobs = pd.read_csv("reports/smoke/gpt1/compute.csv")
    assert jobs.kind.value_counts().to_dict() == {"tuning": 2 * 3 + 4 * 2, "pretraining": 2 * 2, "evaluation": 4 * 4}
    assert jobs.tokens.sum() == 4 * 20 * 8 * 32 and jobs.seconds.sum() > 0


def test_with_no_trials_the_stated_values_pass_through_without_optuna(lean):
    output = command(lean, "stages.tune", plan_file("tune@gpt1-lstm"), PYTHONPROFILEIMPORTTIME="1")
    assert not re.search(r"\b(optuna|torch|pandas|mlflow)\b", output)
    assert read_json(WORK / "tuned/gpt1-lstm/pretrain/tuning.json")["chosen"] == {"lr": 0.016, "warmup": 0.3}


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """Transformer-XL's sweeps, after two runs of its study."""
    folder, names = tmp_path_factory.mktemp("shipped"), ["memory-txl", "attention-length", "lstm-vs-transformer"]
    sizes = [{"run": run, "model": {"width": width}} for run in ("txl", "txl-lstm") for width in (8, 16)]
    fewer = {"memory-txl": {"grid": {"model": {"memory": [0, 8]}}}, "lstm-vs-transformer": {"points": sizes}}
    fewer["attention-length"] = {"run": ["txl", "txl-vaswani"], "grid": {"perplexity": {"length": [8, 16, 24]}}}
    write_params(
        folder, {"sweeps": fewer, "studies": {"txl": {"corpus": {"held_out": 0.15}}}}, studies=["txl"], sweeps=names
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LM_ABLATE_DATA", str(own_corpus(folder / "data")))
        stages = [f"{stage}@txl" for stage in ("download", "tasks", "tokenizer", "tokenize", "pretrain", "evaluate")]
        run_stages(folder, [*stages, "pretrain@txl-vaswani", *(f"sweep@{name}" for name in names)])
    return folder


def test_a_point_that_equals_a_run_is_that_run_and_is_marked(shipped, monkeypatch):
    monkeypatch.chdir(shipped)
    assert stored("pretrain") == 2 * (2 + 1 + 3)  # two runs, no memory, three sizes; no length retrains
    memory, lengths, sizes = map(points, ("memory-txl", "attention-length", "lstm-vs-transformer"))
    assert memory.study_row.tolist() == ["128M / no recurrence / Ours / Full", "128M / recurrence / Ours / Full"]
    assert memory.paper.tolist() == [29.59, 27.02] and memory.against_base[1] == "base"
    assert memory.gap[0] == pytest.approx(math.log(memory.value[1] / memory.value[0]), abs=1e-5)
    assert lengths[lengths.study_row != ""]["perplexity.length"].tolist() == [16, 8]
    assert sizes.against_base.tolist().count("base") == 1  # so the gaps compare the backbones
    shares = re.search(
        r"alone: run (\d+)%, perplexity.length (\d+)%", (SWEEPS / "attention-length/README.md").read_text()
    )
    assert int(shares[1]) > 95 > 5 > int(shares[2])
    assert sizes.value[1] == memory.value[1] == lengths.value[1] and sizes.flops[1] > sizes.flops[0]
    totals = pd.concat(
        map(pd.read_parquet, Path("work/smoke/txl/results/txl").glob("*/perplexity/full/totals.parquet"))
    )
    totals = totals[(totals.split == "test") & (totals.length == 24)]
    assert lengths.value[2] == pytest.approx(math.exp(totals.nll.sum() / totals.tokens.sum()), rel=1e-5)


def test_a_point_that_does_not_get_its_k_or_its_span_says_so():
    assert target_notes(Pretrain(length=42, k=12), ["pretrain.k"]) == [
        "K = 12 gives 4 targets in 42 tokens, or one in 10.5."
    ]
    [note] = target_notes(Pretrain(length=42, k=6, span=5), ["pretrain.k", "pretrain.span"])
    assert note.startswith("A span of 5 is cut to 4,")


@needs_latex
def test_the_latex_tables_compile(shipped, tmp_path):
    compile_latex(tmp_path, "".join(path.read_text() for path in sorted((shipped / SWEEPS).glob("*/*.tex"))))


@pytest.mark.parametrize("profile", ["smoke", "quick", "small"])
def test_every_shipped_sweep_is_planned_and_has_a_point_of_the_papers(tmp_path, profile):
    save_params(tmp_path, params := parse(ROOT / "params.yaml") | {"profile": profile})
    run_stages(tmp_path, [])
    marked = {name: read_json(tmp_path / plan_file(f"sweep@{name}", profile))["papers"] for name in params["sweeps"]}
    assert marked["k"] == {"2": "XLNet-Base (K=6)", "3": "XLNet-Base (K=7)"} and len(marked) == 6
    assert profile == "smoke" or all(marked.values())


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({}, "either a `grid`"),
        ({"grid": {"model": {"innr": [1]}}}, "nearest is 'inner'"),
        ({"grid": {"modle": {"inner": [1]}}}, "nearest is 'model'"),
        ({"grid": {"model": {"inner": 8}}}, "should be a list of values"),
        ({"grid": {"model": {"inner": [8, 8]}}}, "a value twice"),
        ({"points": [{"model": {"inner": 24}}, {}]}, "one point twice"),
        ({"points": [{"model": {"inner": 8}}], "grid": {"model": {"inner": [9]}}}, "State it once"),
        ({"points": [{"model": None}], "grid": {"model": {"inner": [9]}}}, "model should hold"),
        ({"grid": {"model": {1: [2]}}}, "unknown key"),
        (
            {"grid": {"model": {"heads": [2, 3]}}, "run": "gpt1-transformer"},
            "at gpt1-transformer, model.heads 3: .*divide",
        ),
        ({"grid": {"perplexity": {"length": [8]}}}, "sweeps.mine, at"),
        ({"grid": {"model": {"inner": [8]}}, "column": "PPL"}, "sweeps.mine.column is 'PPL'"),
        ({"grid": {"model": {"inner": [8]}}, "run": "lstm"}, "nearest is 'gpt1-lstm'"),
        ({"points": [{"model": {"inner": 8}}], "run": ""}, "run is missing"),
        ({"grid": {"model": {"inner": list(range(1, 50)), "width": list(range(1, 50))}}}, "2,401 points"),
        ({"space": {"pretrain": {"lr": {"low": 0.1, "high": 0.2}}}}, "needs a `space`, `trials`"),
        ({"trials": 2, "space": {"pretrain": {"lr": {"low": 0, "high": 0.2, "log": True}}}}, "above 0 with `log`"),
        ({"trials": 2, "space": {"pretrain": {"lr": {"low": 0.1}}}}, "lr: high is missing"),
        ({"trials": 2, "space": {"pretrain": {"warmup": {"low": 0.1, "high": 2.0}}}}, "warmup should be less than 1"),
    ],
)
def test_a_faulty_sweep_is_refused_before_anything_runs(tmp_path, monkeypatch, sweep, message):
    monkeypatch.chdir(tmp_path)
    write_sweep(**sweep)
    with pytest.raises(UserError, match=message):
        run_stages(tmp_path, [])


@pytest.mark.parametrize(
    ("tuning", "message"),
    [
        ({"finetune": {"trials": 2}}, "between the rows full and decayed. Take finetune.layer_decay out"),
        ({"pretrain": {"space": {"steps": [1, 2]}}}, "'steps', which is not a setting that can be tuned"),
        ({"finetune": {"trials": 2, "space": {"batch": {"low": 0.5, "high": 9.5}}}}, "batch should be a valid integer"),
        ({"tasks": ["word-ordr"]}, "tuning.tasks is 'word-ordr'.* The nearest is 'word-order'"),
    ],
)
def test_a_faulty_space_for_tuning_is_refused(tmp_path, tuning, message):
    write_params(
        tmp_path, study(tuning=tuning, rows={"decayed": {"run": "gpt1-transformer", "finetune": {"layer_decay": 0.5}}})
    )
    with pytest.raises(UserError, match=message):
        run_stages(tmp_path, [])


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("k", {"finetune": {"lr": [0.1]}}),
        ("k", {"perplexity": {"clamp": [4]}}),
        ("memory-txl", {"finetune": {"lr": [0.1]}}),
    ],
)
def test_a_setting_that_the_column_never_reads_is_refused(tmp_path, name, grid):
    write_params(tmp_path, {"sweeps": {name: {"grid": grid}}}, studies=["txl", "xlnet"], sweeps=[name])
    with pytest.raises(UserError, match="has no effect on the column"):
        run_stages(tmp_path, [])
