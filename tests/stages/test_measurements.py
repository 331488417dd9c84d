"""Measurements stand in for work/: reports are rebuilt from them, and a run goes on from them in any clone."""

import io
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

from pipeline.common.errors import UserError
from pipeline.measurements.files import MeasurementFolder
from pipeline.planning import stage_plans
from pipeline.workspace import create
from tests.helpers import ROOT, compile_latex, edit_params, git, jobs_done, run_stages, run_study, write_made_up_corpus
from tests.samples import zero_shot_data
from tests.saving import save
from tests.seeds import run, seed_folder
from tests.tiny import REPORT, mine, unload_plugins_on_exit, write_workspace

MEASUREMENTS = Path("reports/smoke/measurements")
TUNED = mine(tuning={"pretrain": {"trials": 2, "space": {"lr": [0.01, 0.03]}}, "finetune": {"trials": 1}})
SWEEP = {"study": "mine", "run": "tiny", "grid": {"finetune": {"batch": [8, 16]}}, "column": "reviews"}
OBJECTIVE = """
from pipeline.objectives.causal import Causal

class Same(Causal):
    version = 1

OBJECTIVES = {"same": Same}
"""


def tables():
    """Return the bytes of every table and CSV file of the reports."""
    files = [path for path in Path("reports").rglob("*") if path.suffix in (".csv", ".md", ".tex")]
    return {path: path.read_bytes() for path in files if "summary" not in path.parts and len(path.parts) > 3}


def measurement_names():
    return {path.name for path in MEASUREMENTS.glob("*/*.zip")}


def jobs_in_log():
    return set(jobs_done(Path("work/run.log").read_text()))


def clone_of(source, target, with_reports=False):
    """Copy what git would hold of a workspace, and optionally nothing of its reports but the measurements."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("work", "mlflow.db", "optuna.log", "dvc.lock"))
    for path in [] if with_reports else (target / "reports/smoke").iterdir():
        if path.name != "measurements":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    return target


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """A workspace in which a tuned study with a plugin, and a sweep, have been run through their stages."""
    folder = write_workspace(tmp_path_factory.mktemp("measured"), {"plugins": ["same"], "sweeps": {"batch": SWEEP}})
    edit_params(folder, TUNED | {"runs": {"tiny": {"pretrain": {"objective": "same"}}}})
    save(folder / "same.py", OBJECTIVE)
    create(folder)
    with unload_plugins_on_exit("same"), chdir(folder):
        run_study(folder, "mine")
        run_stages(folder, ["sweep@batch"])
        return folder, tables()


@pytest.fixture
def clone(measured, tmp_path, monkeypatch):
    monkeypatch.chdir(clone_of(measured[0], tmp_path / "clone"))
    with unload_plugins_on_exit("same"):
        yield Path.cwd()


def test_a_clone_rebuilds_every_table_byte_for_byte_and_has_nothing_left_to_run(measured, clone):
    rebuilt = run("report")
    assert rebuilt == {"reports": [str(REPORT), "reports/smoke/sweeps/batch"], "incomplete": [], "outdated": 0}
    assert tables() == measured[1] != {}
    assert "Sweep batch" in Path("reports/smoke/README.md").read_text()
    shown = run("show", "mine")
    assert (shown["stale"], shown["from_measurements"]) == ([], True)
    names = measurement_names()
    assert run("run", "--missing") == rebuilt
    assert jobs_in_log() == set()
    assert measurement_names() == names


def test_the_stages_measure_for_themselves_whatever_has_been_committed(clone, capsys):
    edit_params(clone, mine(tuning={"pretrain": {"trials": 0}, "finetune": {"trials": 0}}))
    run_study(clone, "mine")
    shutil.rmtree("work")
    names = measurement_names()
    capsys.readouterr()
    run_study(clone, "mine")
    assert len(jobs_done(capsys.readouterr().err)) == 2 + 2 * 2
    assert len(measurement_names() - names) == 2 + 2 * 2


@pytest.mark.parametrize(
    "edit",
    [
        lambda: edit_params(Path(), mine(pretrain={"steps": 13})),
        lambda: edit_params(Path(), mine(tokenizer={"min_count": 2})),
        lambda: edit_params(Path(), {"compute": {"precision": "bfloat16"}}),
        lambda: save(Path("text.jsonl"), Path("text.jsonl").read_text().replace("dog", "cat")),
        lambda: save(Path("reviews.csv"), Path("reviews.csv").read_text().replace("dog", "cat")),
    ],
    ids=["setting", "tokenizer", "precision", "corpus", "task"],
)
def test_no_measurement_of_other_settings_or_data_is_used(clone, edit):
    edit()
    assert run("report") == {"reports": [], "incomplete": [], "outdated": 0}


def test_measurements_of_other_code_are_used_only_once_they_are_accepted(measured, clone):
    save(clone / "same.py", OBJECTIVE.replace("version = 1", "version = 2"))
    rebuilt = run("report")
    assert rebuilt["reports"] == []
    assert rebuilt["outdated"] > 0
    shutil.rmtree("work")
    assert run("accept")["measurements"] == len(measurement_names())
    assert len(run("report")["reports"]) == 2
    assert (REPORT / "results.csv").read_bytes() == measured[1][REPORT / "results.csv"]
    assert "were kept with `lm-ablate accept`" in (REPORT / "README.md").read_text()


def test_measurements_that_arrive_after_their_code_was_accepted_are_kept_with_the_others(measured, clone):
    late = {path: path.read_bytes() for path in MEASUREMENTS.glob("mine/scratch-seed-2*")}
    for path in late:
        path.unlink()
    save(clone / "same.py", OBJECTIVE.replace("version = 1", "version = 2"))
    run("accept")
    for path, content in late.items():
        path.write_bytes(content)
    save(clone / "same.py", OBJECTIVE.replace("version = 1", "version = 3"))
    accepted = run("accept")
    assert (accepted["measurements"], accepted["refused"]) == (len(measurement_names()), [])
    run("report")
    assert (REPORT / "results.csv").read_bytes() == measured[1][REPORT / "results.csv"]


@pytest.mark.rounds
def test_evaluations_are_accepted_again_after_another_clone_has_trained_their_model_anew(clone, monkeypatch):
    save(clone / "same.py", OBJECTIVE.replace("version = 1", "version = 2"))
    run("accept")
    run_stages(clone, [*(f"{kind}@mine" for kind in ("download", "tokenizer", "tokenize")), "pretrain@tiny"])
    assert len(list(MEASUREMENTS.glob("mine/tiny-seed-1.*"))) == 2
    shutil.rmtree("work")
    evaluation_code = stage_plans.evaluation_code
    monkeypatch.setattr(stage_plans, "evaluation_code", lambda *arguments: f"{evaluation_code(*arguments)} edited")
    assert run("accept")["refused"] == []
    assert run("report")["outdated"] == 0


def test_no_measurement_is_accepted_of_code_that_is_seen_to_give_other_results(tmp_path, monkeypatch):
    monkeypatch.chdir(write_workspace(tmp_path, {"plugins": ["same"]} | mine(pretrain={"objective": "same"})))
    create(tmp_path)
    faulty = "def loss(self, *inputs):\n        loss, memory = super().loss(*inputs)\n        return -loss, memory"
    save(tmp_path / "same.py", OBJECTIVE.replace("version = 1", faulty))
    with unload_plugins_on_exit("same"):
        run_study(tmp_path, "mine")
        save(tmp_path / "same.py", OBJECTIVE)
        edit_params(tmp_path, {"seeds": 1})
        run_stages(tmp_path, ["pretrain@tiny"])
        edit_params(tmp_path, {"seeds": 2})
        shutil.rmtree("work")
        accepted = run("accept")
    assert (accepted["measurements"], accepted["reports"]) == (0, [])
    assert accepted["refused"][0].startswith("5 measurements of mine under smoke")


def test_a_damaged_measurement_counts_as_missing_and_the_table_says_so(clone, capsys):
    for path in MEASUREMENTS.glob("mine/scratch-seed-2*"):
        path.write_bytes(path.read_bytes()[:500])
    assert run("report")["incomplete"] == [str(REPORT)]
    assert "This table is incomplete. scratch lacks reviews (seed 2)." in (REPORT / "table.md").read_text()
    assert pd.read_csv(REPORT / "claims.csv").verdict.tolist() == ["withheld"]


def contents():
    """Return every file of every measurement, with its tables as text."""
    found = {}
    for file in MeasurementFolder("smoke").all():
        for path in file.unpack(Path("work/unpacked")).iterdir():
            content = repr(pd.read_parquet(path).to_dict()) if path.suffix == ".parquet" else path.read_bytes()
            found[file.path, file.header.model_dump_json(), path.name] = content
    return found


def test_packed_measurements_lose_nothing_and_give_the_same_tables(measured, clone):
    names, loose = measurement_names(), contents()
    packed = run("pack", "smoke")
    assert (packed["measurements"], measurement_names()) == (len(names), set())
    assert contents() == loose
    assert run("run", "--missing")["incomplete"] == []
    assert jobs_in_log() == set()
    assert tables() == measured[1]
    assert run("pack", "smoke")["packs"] == []

    (pack,) = map(Path, packed["packs"])
    shutil.unpack_archive(pack, pack.parent, filter="data")
    assert (run("pack", "smoke")["packs"], measurement_names()) == ([], set())
    shutil.unpack_archive(pack, pack.parent, filter="data")
    pack.unlink()
    assert (measurement_names(), contents()) == (names, loose)


def test_a_file_beside_its_pack_is_deleted_only_if_the_pack_holds_the_same(clone):
    same, other, damaged = sorted(MEASUREMENTS.glob("mine/*.zip"))[:3]
    original = same.read_bytes()
    run("pack", "smoke")
    for path, content in {same: original, other: original, damaged: b"damaged"}.items():
        path.write_bytes(content)
    assert run("pack", "smoke")["packs"] == []
    assert measurement_names() == {other.name, damaged.name}


def test_later_measurements_get_a_pack_of_their_own_and_all_can_be_accepted(measured, clone):
    late = {path: path.read_bytes() for path in MEASUREMENTS.glob("mine/scratch-seed-2*")}
    total = len(measurement_names())
    for path in late:
        path.write_bytes(b"damaged")
    (first,) = run("pack", "smoke")["packs"]
    assert measurement_names() == {path.name for path in late}
    first_bytes = Path(first).read_bytes()
    for path, content in late.items():
        path.write_bytes(content)
    assert run("pack", "smoke")["measurements"] == len(late)
    assert Path(first).read_bytes() == first_bytes

    save(clone / "same.py", OBJECTIVE.replace("version = 1", "version = 2"))
    assert run("accept")["measurements"] == total
    run("report")
    assert (REPORT / "results.csv").read_bytes() == measured[1][REPORT / "results.csv"]


@pytest.mark.parametrize("damage", [lambda data: data[:-8], lambda data: data[:900] + b"x" + data[901:], lambda _: b""])
def test_a_damaged_pack_is_named_and_counts_as_missing(clone, capsys, damage):
    (pack,) = map(Path, run("pack", "smoke")["packs"])
    pack.write_bytes(damage(pack.read_bytes()))
    assert MeasurementFolder("smoke").all() == []
    assert f"{pack} is damaged" in capsys.readouterr().err


@pytest.mark.rounds
def test_only_the_missing_jobs_are_run_with_the_measured_winners_of_tuning(measured, clone):
    edit_params(clone, {"seeds": 3})
    assert run("run", "mine", "--missing")["incomplete"] == []
    assert jobs_in_log() == {"smoke tiny seed 3", "pretrained seed 3, reviews", "scratch seed 3, reviews"}
    assert run("run", "batch", "--missing")["reports"] == ["reports/smoke/sweeps/batch"]
    assert all("seed 3" in label for label in jobs_in_log())
    assert pd.read_csv("reports/smoke/sweeps/batch/sweep.csv").seeds.tolist() == [3, 3]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A workspace with two released models on stand-ins for published tasks, in which nothing has been run."""
    folder = tmp_path_factory.mktemp("released")
    data = zero_shot_data(write_made_up_corpus(tmp_path_factory.mktemp("data")))
    runs = {}
    for name, layers in (("one", 1), ("two", 2)):
        run("export", seed_folder(data / name, "gpt2", "byte-bpe", 48, layers=layers), folder / name)
        runs[name] = {"study": "sizes", "released": name, "model": {"family": "gpt2"}}
    study = {
        "paper": "gpt2",
        "perplexity": {"enabled": False},
        "tasks": ["lambada", "wmt14-en-fr"],
        "prompting": {"shards": {"lambada": 2}},
        "rows": {name: {"run": name} for name in runs},
        "claims": {"larger": {"better": "two", "worse": "one", "column": "LAMBADA PPL"}},
    }
    write_workspace(folder, {"studies": {"sizes": study, "mine": {"enabled": False}}, "runs": runs})
    create(folder)
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "Start")
    return folder, data


def test_two_clones_run_parts_merge_by_git_and_give_the_table_of_the_stages(released, tmp_path, monkeypatch):
    origin, data = released
    report = Path("reports/smoke/sizes")
    monkeypatch.setenv("LM_ABLATE_DATA", str(data))
    for name in ("first", "second", "stages"):
        git(tmp_path, "clone", str(origin), name)

    monkeypatch.chdir(tmp_path / "first")
    assert run("run", "sizes", "--row", "one", "--column", "LAMBADA PPL")["incomplete"] == [str(report)]
    assert jobs_in_log() == {"one", "one seed 1, lambada, shard 1 of 2", "one seed 1, lambada, shard 2 of 2"}
    assert "incomplete. two has not been run. one lacks WMT-14 En-Fr." in (report / "table3.md").read_text()
    assert pd.read_csv(report / "claims.csv").verdict.tolist() == ["not run"]
    next(MEASUREMENTS.glob("sizes/*shard-2-of-2*")).unlink()
    names = measurement_names()
    git(Path(), "add", str(MEASUREMENTS))
    git(Path(), "commit", "-m", "One shard")

    monkeypatch.chdir(tmp_path / "second")
    run("run", "sizes", "--column", "wmt14-en-fr")
    assert measurement_names().isdisjoint(names)
    git(Path(), "add", str(MEASUREMENTS))
    git(Path(), "commit", "-m", "Translation")
    git(Path(), "pull", "--no-rebase", "--no-edit", str(tmp_path / "first"))
    assert run("run", "--missing")["incomplete"] == []
    shards = {f"{row} seed 1, lambada, shard {number} of 2" for row, number in (("one", 2), ("two", 1), ("two", 2))}
    assert jobs_in_log() == shards

    monkeypatch.delenv("LM_ABLATE_DATA")
    shutil.rmtree("work")
    assert run("report")["reports"] == [str(report)]
    rebuilt = pd.read_csv(report / "results.csv")
    for path in MEASUREMENTS.glob("sizes/*seed-1*"):
        with zipfile.ZipFile(path) as archive:
            predictions = pd.read_parquet(io.BytesIO(archive.read("predictions.parquet")))
        assert "text" not in predictions
        assert "answer" not in predictions or predictions.answer.str.fullmatch("[0-9a-f]{8}").all()

    monkeypatch.setenv("LM_ABLATE_DATA", str(data))
    monkeypatch.chdir(tmp_path / "stages")
    edit_params(Path(), {"studies": {"sizes": {"prompting": {"shards": {"lambada": 1}}}}})
    run_study(Path(), "sizes")
    whole = pd.read_csv(report / "results.csv")
    pd.testing.assert_frame_equal(rebuilt, whole, rtol=1e-5)
    assert rebuilt["flags"].str.contains("stand-in").all()


def test_measurements_on_other_files_of_a_data_set_are_not_used(released, tmp_path, monkeypatch):
    origin, data = released
    git(tmp_path, "clone", str(origin), "clone")
    monkeypatch.chdir(tmp_path / "clone")
    monkeypatch.setenv("LM_ABLATE_DATA", str(shutil.copytree(data, tmp_path / "data")))
    run("run", "sizes", "--row", "one", "--column", "lambada")
    (lambada,) = (tmp_path / "data/lambada").iterdir()
    lambada.write_text(lambada.read_text().replace("dog", "cat"))
    assert run("report")["reports"] == []


@pytest.mark.rounds
def test_the_first_run_of_layer_transfer_has_a_point_for_every_layer_of_a_released_model(tmp_path, monkeypatch):
    run("export", seed_folder(tmp_path / "seed", "gpt1", layers=3), tmp_path / "deep")
    changes = {"seeds": 1, "runs": {"tiny": {"released": "deep", "model": {"family": "gpt1"}}}}
    monkeypatch.chdir(
        write_workspace(tmp_path, changes | mine(layer_transfer={"row": "pretrained", "tasks": ["reviews"]}))
    )
    create(tmp_path)
    run("run", "mine", "--column", "layers")
    assert pd.read_csv(REPORT / "results.csv").row.tolist()[-5:] == ["none", "0", "1", "2", "3"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mine", "--row", "scratsh"], "The nearest is 'scratch'"),
        (["mine", "--column", "review"], "The nearest is 'reviews'"),
        (["mine", "--seed", "3"], "is not one of this profile's"),
        (["batch", "--row", "scratch"], "need the name of one study"),
        (["--missing", "--slurm"], "cannot be used for a part"),
    ],
)
def test_a_wrong_selection_is_refused(clone, arguments, message):
    with pytest.raises(UserError, match=message):
        run("run", *arguments)


@pytest.mark.rounds
def test_the_committed_measurements_give_the_committed_tables_with_no_work_and_no_data(tmp_path, monkeypatch):
    """If this fails after a change that only rounds differently, run `lm-ablate accept` and `lm-ablate report`."""
    monkeypatch.chdir(tmp_path)
    create(tmp_path)
    committed = git(ROOT, "ls-files", "reports/*/measurements/*").split() if (ROOT / ".git").exists() else []
    if not committed:
        pytest.skip("this is no git clone, so it is not known which measurements are the committed ones")
    for name in committed:
        save(tmp_path / name, (ROOT / name).read_bytes())
    # A study has a report from its first whole evaluation on. Until then it has only its model's file, or some shards.
    measured = {f"reports/{parts[1]}/{parts[3]}" for name in committed if (parts := Path(name).parts)[3:-1]}
    rebuilt = run("report")
    measured |= {str(Path(name).parent) for name in git(ROOT, "ls-files", "reports/*/sweeps/*/README.md").split()}
    assert set(rebuilt["reports"]) == {report for report in measured if git(ROOT, "ls-files", report)}
    assert rebuilt["outdated"] == 0
    for path, content in tables().items():
        is_committed = (path.suffix == ".csv" or path.name == "README.md") and not path.match("small/*/curves.csv")
        if is_committed:
            assert content.decode() == git(ROOT, "show", f"HEAD:{path.as_posix()}"), path
    if shutil.which("pdflatex"):  # test_summary.py compiles the studies' own tables
        summaries = sorted(Path("reports").glob("*/summary/*.tex"))
        assert summaries
        compile_latex(tmp_path, r"\sloppy " + r"\clearpage ".join(path.read_text() for path in summaries))
