"""Run sweeps and tuning through their stages."""

import math
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.config.params import parse
from pipeline.config.settings import FinetuneConfig, PretrainConfig
from pipeline.reporting.sweeps import target_notes
from pipeline.tracking.replay import replay
from tests.helpers import (
    LEAN,
    ROOT,
    RUN_STAGES,
    compile_latex,
    interrupt,
    needs_latex,
    plan_file,
    run_stages,
    save_params,
    search_mlflow_runs,
    study,
    write_made_up_corpus,
    write_params,
)
from tests.seeds import run

SWEEPS = Path("reports/smoke/sweeps")
WORK = Path("work/smoke/gpt1")


def write_sweep(*changes, **sweep):
    write_params(Path(), LEAN, *changes)
    sweep = {"study": "gpt1", "run": "gpt1-lstm", "column": "word-order"} | sweep
    save_params(Path(), parse(Path("params.yaml")) | {"sweeps": {"mine": sweep}})


def read_points(name="mine"):
    return pd.read_csv(SWEEPS / name / "sweep.csv", keep_default_na=False)


def count_finished_jobs(kind):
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
def test_a_killed_sweep_ends_with_the_trials_and_the_table_of_an_uninterrupted_one(lean, sweep):
    write_sweep(**sweep)
    run_stages(lean, ["sweep@mine"])
    files = [
        WORK / "sweeps/mine/trials.json",
        *(SWEEPS / "mine" / name for name in ("sweep.csv", "README.md", "sweep.png")),
    ]
    uninterrupted = [file.read_bytes() for file in files]
    states = [trial["state"] for trial in read_json(files[0])["searches"][0]["trials"]]
    assert states == (["complete", "failed", "complete"] if "grid" in sweep else ["complete"] * 4)
    assert ("Failed: gpt1-lstm, pretrain.lr 1e+30" in uninterrupted[2].decode()) == ("grid" in sweep)

    shutil.rmtree("work/.store")
    shutil.rmtree(files[0].parent)  # as DVC does
    Path("optuna.log").unlink()
    status, _ = interrupt(lean, "sweep@mine", lambda: count_finished_jobs("pretrain") > 2, signal.SIGKILL)
    assert status == -signal.SIGKILL
    assert not files[0].exists()
    assert run("join", "sweep@mine") == {"trials": len(states)}
    assert not files[0].exists()
    run_stages(lean, ["sweep@mine"])
    assert [file.read_bytes() for file in files] == uninterrupted

    runs = search_mlflow_runs(lean, "gpt1", "tags.trial != ''")
    values = [run.data.metrics["trial/word-order"] for run in runs if run.info.status == "FINISHED"]
    assert len(runs) == len(states)
    assert sorted(values) == pytest.approx(sorted(read_points().value), rel=1e-5)


@pytest.mark.rounds
def test_tuning_recovers_from_a_bad_learning_rate_and_later_stages_use_the_chosen_settings(lean, monkeypatch):
    longer = study(pretrain={"steps": 60}, probes={"train": 200})
    learning_rates = [1e-4, 1e-3, 3e-3, 1e-2, 2e-2, 3e-2]
    write_sweep(longer, {"seeds": 1}, grid={"pretrain": {"lr": learning_rates}})
    run_stages(lean, ["tasks@gpt1", "sweep@mine"])
    grid_losses = [
        read_json(path)["held_out_loss"] for path in WORK.glob("sweeps/mine/*/seed-1/pretraining/pretraining.json")
    ]

    tuned = study(tuning={"pretrain": {"trials": 12}, "finetune": {"trials": 2}}, claims={})
    bad_learning_rate = {
        "seeds": 1,
        "runs": {"gpt1-lstm": {"pretrain": {"lr": 1e-5}}, "gpt1-transformer": {"enabled": False}},
    }
    disabled = {"enabled": False}
    lstm_only = study(
        rows=dict.fromkeys(["full", "no-pretraining", "no-aux-lm"], disabled),
        claims=dict.fromkeys(["pretraining-helps", "transformer-beats-lstm", "aux-lm-helps"], disabled),
    )
    write_sweep(longer, tuned, bad_learning_rate, lstm_only, grid={"model": {"inner": [24]}})
    (WORK / "tasks/word-order/test.parquet").rename("hidden")  # tuning must not read the test split
    run_stages(lean, ["pretrain@gpt1-lstm"])
    assert run("join", "evaluate@gpt1-lstm") == {"trials": 2}
    Path("hidden").rename(WORK / "tasks/word-order/test.parquet")
    run_stages(lean, ["evaluate@gpt1-lstm", "report@gpt1"])
    loss = read_json(WORK / "models/gpt1-lstm/seed-1/pretraining.json")["held_out_loss"]
    print(f"tuned {loss:.4f}; best of the grid {min(grid_losses):.4f}; worst {max(grid_losses):.4f}")
    assert len(grid_losses) == len(learning_rates)
    assert loss < 1.02 * min(grid_losses)
    assert max(grid_losses) > 1.5 * loss

    results = WORK / "results/gpt1-lstm"
    chosen_pretrain = read_json(results / "tuning-pretrain.json")["chosen"]
    chosen_finetune = read_json(results / "tuning-finetune.json")["chosen"]
    pretrain_job = read_json(results / "seed-1/pretraining/job.json")["identity"]
    finetune_job = read_json(results / "seed-1/rows/lstm/word-order/job.json")["identity"]
    assert chosen_pretrain.items() <= pretrain_job["pretrain"].items()
    assert chosen_pretrain.keys() == {"lr", "warmup"}
    assert (
        chosen_finetune["lstm"]["word-order"].items() <= FinetuneConfig(**finetune_job["finetune"]).model_dump().items()
    )
    seeds = {read_json(path)["identity"]["seed"] for path in Path("work/.store").glob("*/*/job.json")}
    assert seeds == {1, 2001, 2002}
    assert not list(Path("work/.store").glob("*/*.unfinished"))
    text = Path("reports/smoke/gpt1/README.md").read_text()
    assert f"lr {chosen_pretrain['lr']:.3g}, warmup" in text
    assert "![What was chosen](tuning.png)" in text
    assert re.search("Warning: for gpt1-lstm, pretraining the best lr, .* lies on the edge", text)

    before = count_finished_jobs("pretrain"), count_finished_jobs("finetune")
    run_stages(lean, ["sweep@mine"])  # its one point is the tuned run
    assert (
        count_finished_jobs("pretrain"),
        count_finished_jobs("finetune"),
    ) == before
    assert read_points().study_row.tolist() == ["LSTM w/ aux LM"]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{lean}/other.db")
    assert replay() == 1 + 12 + 2 + 1 + 2  # the last two are those of the row and the study
    assert replay() == 0


@pytest.mark.rounds
def test_a_space_of_choices_is_searched_exhaustively_if_the_trials_are_enough_and_its_time_is_counted(lean):
    learning_rates = [1e-4, 3e-2, 3.0]  # The best is inside, so the grid does not widen.
    tuning = {
        "pretrain": {"trials": 5, "space": {"lr": learning_rates}},
        "finetune": {"trials": 1, "space": {"lr": [0.5e-3]}},
    }
    write_params(lean, LEAN, study(tasks=["word-order", "adjacent"], tuning=tuning | {"tasks": ["adjacent"]}))
    run_stages(lean, ["tasks@gpt1", *RUN_STAGES, "report@gpt1"])
    identities = [
        read_json(path)["identity"] for path in sorted(WORK.glob("results/gpt1-lstm/seed-1/rows/lstm/*/job.json"))
    ]
    assert [identity["finetune"]["lr"] for identity in identities] == [0.5e-3, 8e-3]  # word order keeps the stated rate
    record = read_json(WORK / "results/gpt1-lstm/tuning-pretrain.json")
    trials = record["searches"][0]["trials"]
    assert [(trial["settings"], trial["state"]) for trial in trials] == [
        ({"lr": lr}, "complete") for lr in learning_rates
    ]
    assert record["chosen"] == min(trials, key=lambda trial: trial["value"])["settings"]
    jobs = pd.read_csv("reports/smoke/gpt1/compute.csv")
    assert jobs.kind.value_counts().to_dict() == {"tuning": 2 * 3 + 4 * 2, "pretraining": 2 * 2, "evaluation": 4 * 4}
    assert jobs.tokens.sum() == 4 * 20 * 8 * 32
    assert jobs.seconds.sum() > 0


def test_a_stage_that_is_not_tuned_imports_no_optuna_and_leaves_torch_to_its_workers(lean):
    modules = "stages.pretrain, stages.evaluate, pipeline.launch.run_jobs"  # the last is imported once there is work
    code = f"import sys, {modules}; print(*{{name.partition('.')[0] for name in sys.modules}})"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "pipeline" in imported
    assert not {"optuna", "torch", "mlflow"} & set(imported)


@pytest.fixture(scope="module")
def txl_sweeps(tmp_path_factory):
    """Return a workspace in which two runs of Transformer-XL's study were trained, and then its sweeps were run."""
    folder = tmp_path_factory.mktemp("shipped")
    names = ["memory-txl", "attention-length", "lstm-vs-transformer"]
    sizes = [{"run": run, "model": {"width": width}} for run in ("txl", "txl-lstm") for width in (8, 16)]
    smaller_sweeps = {"memory-txl": {"grid": {"model": {"memory": [0, 8]}}}, "lstm-vs-transformer": {"points": sizes}}
    smaller_sweeps["attention-length"] = {
        "run": ["txl", "txl-vaswani"],
        "grid": {"perplexity": {"length": [8, 16, 24]}},
    }
    write_params(
        folder,
        {"sweeps": smaller_sweeps, "studies": {"txl": {"corpus": {"held_out": 0.15}}}},
        studies=["txl"],
        sweeps=names,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LM_ABLATE_DATA", str(write_made_up_corpus(folder / "data")))
        stages = [f"{stage}@txl" for stage in ("download", "tasks", "tokenizer", "tokenize", "pretrain", "evaluate")]
        run_stages(folder, [*stages, "pretrain@txl-vaswani", *(f"sweep@{name}" for name in names)])
    return folder


def test_a_point_that_equals_a_run_is_that_run_and_is_marked(txl_sweeps, monkeypatch):
    monkeypatch.chdir(txl_sweeps)
    # The sweep over attention length trains no new model.
    assert count_finished_jobs("pretrain") == 2 * (2 + 1 + 3)  # per seed: 2 runs, 1 without memory, 3 sizes
    memory, lengths, sizes = map(read_points, ("memory-txl", "attention-length", "lstm-vs-transformer"))
    assert memory.study_row.tolist() == ["128M / no recurrence / Ours / Full", "128M / recurrence / Ours / Full"]
    assert memory.paper.tolist() == [29.59, 27.02]
    assert memory.against_base[1] == "base"
    assert memory.gap[0] == pytest.approx(math.log(memory.value[1] / memory.value[0]), abs=1e-5)
    assert lengths[lengths.study_row != ""]["perplexity.length"].tolist() == [16, 8]
    assert sizes.against_base.tolist().count("base") == 1  # so the gaps compare the backbones
    shares = re.search(
        r"alone: run (\d+)%, perplexity.length (\d+)%", (SWEEPS / "attention-length/README.md").read_text()
    )
    assert int(shares[1]) > 95
    assert int(shares[2]) < 5
    assert sizes.value[1] == memory.value[1] == lengths.value[1]
    assert sizes.flops[1] > sizes.flops[0]
    totals = pd.concat(
        map(pd.read_parquet, Path("work/smoke/txl/results/txl").glob("*/perplexity/full/totals.parquet"))
    )
    totals = totals[(totals.split == "test") & (totals.length == 24)]
    assert lengths.value[2] == pytest.approx(math.exp(totals.nll.sum() / totals.tokens.sum()), rel=1e-5)


def test_a_point_that_does_not_get_its_k_or_its_span_says_so():
    assert target_notes(PretrainConfig(length=42, k=12), ["pretrain.k"]) == [
        "K = 12 gives 4 targets in 42 tokens, or one in 10.5."
    ]
    (note,) = target_notes(PretrainConfig(length=42, k=6, span=5), ["pretrain.k", "pretrain.span"])
    assert note.startswith("A span of 5 is cut to 4,")


@needs_latex
def test_the_latex_tables_compile(txl_sweeps, tmp_path):
    compile_latex(tmp_path, "".join(path.read_text() for path in sorted((txl_sweeps / SWEEPS).glob("*/*.tex"))))


@pytest.mark.parametrize("profile", ["smoke", "quick", "small"])
def test_every_shipped_sweep_is_planned_and_has_a_point_of_the_papers(tmp_path, profile):
    params = parse(ROOT / "params.yaml") | {"profile": profile}
    save_params(tmp_path, params)
    run_stages(tmp_path, [])
    study_rows = {
        name: read_json(tmp_path / plan_file(f"sweep@{name}", profile))["study_rows"] for name in params["sweeps"]
    }
    assert study_rows["k"] == {"2": "- span-based pred"}
    assert len(study_rows) == 6
    if profile != "smoke":
        assert all(study_rows.values())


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
