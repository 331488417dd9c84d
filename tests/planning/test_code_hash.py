"""Which edits of the source change which jobs' keys. test_hash_coverage.py checks that the hash misses nothing."""

from contextlib import chdir
from functools import cache
from unittest.mock import patch

import pytest

from pipeline.config import registry
from pipeline.config.catalogue import catalogue
from pipeline.config.catalogue.entries import Task
from pipeline.config.modules import source_file
from pipeline.config.plans import EvaluatePlan, PretrainPlan
from pipeline.config.settings import FinetuneConfig, ModelConfig, PretrainConfig, ScoringConfig, SpeedConfig
from pipeline.evaluation.base import evaluator
from pipeline.evaluation.task_evaluator import task_key
from pipeline.planning import code_hash
from pipeline.planning.planner import make_plans
from tests.helpers import WITH_SLICES, write_params

PRETRAINING = "pretraining"
LSTM_RUNS = {"gpt1-lstm", "txl-lstm"}


def job_codes():
    """Return the code hash of each kind of job, by its run and by its evaluator or PRETRAINING."""
    codes = {}
    for plan in make_plans().graph.plans.values():
        if isinstance(plan, PretrainPlan):
            codes[plan.run, PRETRAINING] = plan.job_code
        elif isinstance(plan, EvaluatePlan):
            codes |= {(plan.run, name): code for name, code in plan.job_code.items()}
    return codes


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code-hash")
    write_params(folder, WITH_SLICES, studies=["gpt1", "gpt2", "txl", "xlnet"])
    return folder


@pytest.fixture(scope="module")
def unedited(workspace):
    with chdir(workspace):
        return job_codes()


@pytest.fixture
def codes_after(workspace, tmp_path, monkeypatch):
    """A function that replaces text in a module, as the hash reads it, and returns `job_codes()`."""
    monkeypatch.chdir(workspace)
    read_module = code_hash._module

    def codes_after_edit(module, old, new):
        source = source_file(module).read_text()
        assert old in source
        (tmp_path / "edited.py").write_text(source.replace(old, new))
        edited = code_hash._Module(module, tmp_path / "edited.py")
        with (
            patch.object(code_hash, "_module", lambda name: edited if name == module else read_module(name)),
            patch.object(code_hash, "_remembered_reachable_from", cache(code_hash._reachable_from)),
        ):
            return job_codes()

    return codes_after_edit


@pytest.fixture
def changed_by(unedited, codes_after):
    """A function that makes such an edit, and returns the jobs whose hash it changes."""
    return lambda *edit: {job for job, code in codes_after(*edit).items() if code != unedited[job]}


def pretrainings(jobs):
    return {run for run, kind in jobs if kind == PRETRAINING}


def test_these_studies_use_every_family_and_every_evaluator(workspace, unedited, monkeypatch):
    monkeypatch.chdir(workspace)
    assert {run.model.family for run in make_plans().profile.runs.values()} == set(registry.built_in("FAMILIES"))
    assert {kind for _, kind in unedited} == {PRETRAINING, *registry.built_in("EVALUATORS")}


@pytest.mark.parametrize(
    ("module", "old", "new"),
    [
        ("pipeline.training.meter", "the loss is {loss} at step {step}.", "at step {step + 1} the loss is {loss}."),
        ("pipeline.training.module", "ranks cannot share.", "ranks cannot split."),
        ("pipeline.data.io.archives", "is not a whole tar archive.", "is damaged."),
        ("pipeline.data.io.archives", "is not a file.", "is missing."),
        ("pipeline.models.attention", "Multi-head self-attention", "Attention with several heads"),
        ("pipeline.models.attention", "# [B, H, T, d]", "# by head"),
    ],
    ids=["raise", "require", "raise-in-archives", "require-in-archives", "docstring", "comment"],
)
def test_rewording_a_message_or_a_comment_changes_no_job(changed_by, module, old, new):
    assert changed_by(module, old, new) == set()


@pytest.mark.parametrize(
    ("module", "line"),
    [
        ("pipeline.training.module", "        self.first_step = 0\n"),
        ("pipeline.data.io.archives", "        self.bytes_left -= size\n"),
    ],
)
def test_rewording_a_message_in_a_local_variable_changes_no_job(codes_after, module, line):
    def codes_with(problem):
        check = f"        problem = f'{problem}'\n        require(self, 'A setting', problem)\n"
        return codes_after(module, line, line + check)

    assert codes_with("is {self}.") == codes_with("has the wrong value, {self!r}.")


def test_changing_the_condition_of_an_error_changes_every_pretraining(changed_by, unedited):
    changed = changed_by("pipeline.training.module", "config.batch % self.num_micro_batches == 0", "config.batch > 0")
    assert pretrainings(changed) == pretrainings(unedited)


def test_changing_the_reader_of_archives_changes_no_job(changed_by):
    assert changed_by("pipeline.data.io.archives", "MAX_UNPACK_RATIO = 100", "MAX_UNPACK_RATIO = 200") == set()


def test_editing_the_lstm_changes_all_of_its_jobs_and_no_transformers(changed_by, unedited):
    changed = changed_by("pipeline.models.lstm.model", "parameter.size(1) ** -0.5", "parameter.size(0) ** -0.5")
    assert changed == {(run, kind) for run, kind in unedited if run in LSTM_RUNS}


def test_editing_attention_changes_every_transformers_jobs_and_not_the_lstms(changed_by, unedited):
    changed = changed_by("pipeline.models.attention", "self.dropout if self.training else 0.0", "self.dropout")
    assert changed == {(run, kind) for run, kind in unedited if run not in LSTM_RUNS}


@pytest.mark.parametrize("name", registry.built_in("EVALUATORS"))
def test_editing_an_evaluators_job_changes_only_the_jobs_that_call_it(changed_by, unedited, name):
    job = evaluator(name).job
    module, _, function = job.partition(":")
    changed = changed_by(module, f"def {function}(", f"@staticmethod\ndef {function}(")
    assert changed == {(run, kind) for run, kind in unedited if kind != PRETRAINING and evaluator(kind).job == job}


def test_the_hash_follows_a_job_into_the_data_and_into_values_derived_from_settings(changed_by, unedited):
    changed = changed_by("pipeline.data.tokens", "class TokenStore", "@staticmethod\nclass TokenStore")
    assert pretrainings(changed) == pretrainings(unedited)
    changed = changed_by("pipeline.config.window", "def reuse_length(", "@staticmethod\ndef reuse_length(")
    assert pretrainings(changed) == {run for run in pretrainings(unedited) if run.startswith("xlnet")}


def test_a_method_of_the_settings_is_hashed_and_a_new_setting_is_not(changed_by, unedited):
    declaration = "class ModelConfig(Frozen):\n"
    assert changed_by("pipeline.config.settings", declaration, f"{declaration}    norm: str = ''\n") == set()
    method = "    def depth(self):\n        return self.layers\n"
    assert changed_by("pipeline.config.settings", declaration, declaration + method) == set(unedited)


OPTIMISER_DEFAULTS = {
    "batch": 32,
    "accumulate": 1,
    "lr": 1e-3,
    "warmup": 0.1,
    "weight_decay": 0.01,
    "clip": 1.0,
    "epsilon": 1e-8,
}
DEFAULTS = {
    ModelConfig: {
        "family": "gpt1",
        "layers": 2,
        "width": 96,
        "heads": 4,
        "inner": 384,
        "context": 64,
        "dropout": 0.1,
        "init_std": 0.02,
        "init_waves": False,
        "head_width": None,
        "attention_dropout": None,
        "pre_norm": False,
        "positions": "relative",
        "norm": "layernorm",
        "activation": "",
        "feed_forward": "",
        "attention": "",
        "block": "",
        "options": {},
        "memory": 0,
        "adaptive": {"cutoffs": [], "shrink": 1, "width": None, "tie_tables": True, "tie_projections": True},
    },
    PretrainConfig: {
        **OPTIMISER_DEFAULTS,
        "objective": "causal",
        "loss": "full",
        "steps": 1000,
        "length": 64,
        "snapshots": 4,
        "valid_batches": 16,
        "schedule": "cosine",
        "cooldown": 0.2,
        "optimizer": "adamw",
        "betas": [0.9, 0.999],
        "options": {},
        "k": 6,
        "span": 5,
        "word_starts": True,
        "scored_targets": None,
        "reuse": None,
        "perm_size": None,
        "cut": "sentence",
        "bidirectional": True,
        "next_sentence": False,
        "short_start": 0,
    },
    FinetuneConfig: {
        **OPTIMISER_DEFAULTS,
        "epochs": 3,
        "length": 64,
        "examples": None,
        "windows": None,
        "lm_weight": 0.5,
        "head_dropout": 0.1,
        "summary": "last",
        "layer_decay": 1,
        "transfer": "all",
    },
    ScoringConfig: {
        "lengths": [],
        "same_length": True,
        "clamp": None,
        "clamp_ratio": None,
        "segment": 64,
        "stride": 1,
        "streams": 16,
    },
    SpeedConfig: {"row": "", "lengths": [], "repeats": 5},
    Task: {
        "labels": [],
        "heuristic": None,
        "zero_shot_only": False,
        "own": False,
        "unanswerable": False,
        "detokeniser": "",
        "layout": {"reader": "documents", "line_ends": False},
        "languages": [],
        "primers": [],
        "interleaved": False,
        "probe": "",
        "source": "",
        "reader": "tsv",
        "header": [],
        "fields": {},
        "only": {},
        "skip_label": None,
        "train": [],
        "test": [],
        "dev": [],
    },
}


@pytest.mark.parametrize("settings", DEFAULTS, ids=lambda settings: settings.__name__)
def test_no_default_has_changed(settings):
    """A job's key leaves out the defaults, so a changed default would pass old results off as new.

    Add a new setting to this table. Never change a value in it.
    """
    assert settings.model_construct().model_dump() == DEFAULTS[settings]


def test_the_hash_of_a_module_is_the_same_in_every_version_of_python(tmp_path, monkeypatch):
    """Versions of Python parse and print these lines differently. The expected hash is that of 3.11, 3.12 and 3.13."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lines.py").write_text("def f(x, n):\n    return f\"{x['a']:.{n}f} {x:>{n}}\", 0, False, ''\n")
    assert code_hash.code_hash("lines:f") == "f2d1c668820739ed"


def test_a_prompted_tasks_key_holds_its_columns_as_the_first_release_wrote_them():
    columns = task_key(catalogue().tasks["lambada"])["columns"]
    assert {tuple(column) for column in columns.values()} == {("metric", "subset", "main")}
