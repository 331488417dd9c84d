"""Run real jobs, and require that their code hashes cover every function of ours that they call."""

import ast
import json
import os
import shutil
import sys
from contextlib import chdir
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest

from pipeline.config import registry
from pipeline.evaluation.base import evaluator
from pipeline.jobs.store import Job, JobContext, execute
from pipeline.planning import job_code
from pipeline.planning.code_hash import IGNORED, code_hash, reachable_code
from pipeline.planning.planner import make_plans
from tests.helpers import LEAN, ROOT, WITH_SLICES, command, edit_params, run_stages, write_made_up_corpus, write_params
from tests.planning.stored_jobs import jobs_of, keys_of_pretrained_runs

# Between them these have every family, position scheme, objective and evaluator.
RUNS = {
    "gpt1-transformer": {"finetuning", "zero-shot"},
    "gpt1-lstm": {"finetuning", "zero-shot"},
    "gpt2-small": {"perplexity", "prompted", "slices"},
    "txl": {"perplexity", "context", "speed"},
    "txl-shaw": {"perplexity", "context"},
    "txl-vaswani": {"perplexity"},
    "txl-al-rfou": {"perplexity", "context"},
    **{name: {"perplexity"} for name in ("txl-rope", "txl-alibi", "txl-learned", "txl-none")},
    "txl-lstm": {"perplexity", "context"},
    "xlnet-k6": {"finetuning", "extraction", "cloze", "attention-maps", "running-cloze"},
    "xlnet-bert": {"finetuning", "extraction", "cloze", "attention-maps", "running-cloze"},
}
MORE_RUNS = {
    "rope": {"model": {"positions": "rope", "norm": "rmsnorm"}, "pretrain": {"optimizer": "muon"}},
    "alibi": {"model": {"positions": "alibi", "activation": "swiglu"}, "pretrain": {"optimizer": "sgd"}},
    "learned": {"model": {"positions": "learned", "memory": 0}, "pretrain": {"schedule": "wsd"}},
    "none": {"model": {"positions": "none"}, "pretrain": {"schedule": "constant"}},
}
STUDIES = ["gpt1", "gpt2", "txl", "xlnet"]
TINY = {"corpus": {"held_out": 0.15}, "pretrain": {"steps": 2, "snapshots": 1}, "probes": {"train": 20, "test": 20}}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A workspace on made-up text whose data stages have run."""
    folder = tmp_path_factory.mktemp("coverage")
    zero_shot = {"studies": {"gpt1": {"zero_shot": {"tasks": ["word-order", "continuation"]}}}}
    write_params(
        folder, LEAN, WITH_SLICES, zero_shot, {"seeds": 1, "studies": dict.fromkeys(STUDIES, TINY)}, studies=STUDIES
    )
    runs = {f"txl-{name}": {"study": "txl", **changes} for name, changes in MORE_RUNS.items()}
    rows = {name: {"run": name, "perplexity": {"lengths": []}} for name in runs}
    edit_params(folder, {"runs": runs, "studies": {"txl": {"rows": rows}}})
    with pytest.MonkeyPatch.context() as monkeypatch, chdir(folder):
        monkeypatch.setenv("LM_ABLATE_DATA", str(write_made_up_corpus(folder / "data")))
        kinds = ("download", "tasks", "tokenizer", "tokenize")
        run_stages(folder, [f"{kind}@{study}" for study in STUDIES for kind in kinds])
        yield folder


@pytest.fixture(scope="module")
def plans(workspace):
    return make_plans().graph.plans


@cache
def top_level_name(path, line):
    """Return the name of the function, class or variable whose definition holds this line."""
    statement = next(node for node in ast.parse(Path(path).read_text()).body if node.end_lineno >= line)
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name
    return ast.unparse(statement.targets[0] if isinstance(statement, ast.Assign) else statement.target)


def is_importing(frame):
    while frame and frame.f_code.co_name != "_find_and_load":
        frame = frame.f_back
    return frame is not None


def definitions_called_by(job):
    """Run a job in this process, and return the dotted names of our definitions whose code it ran."""
    package, run_job = str(ROOT / "pipeline"), Job.run
    modules_by_code = {}

    def note_call(frame, event, argument):
        code = frame.f_code
        is_new = event == "call" and code.co_filename.startswith(package) and code not in modules_by_code
        if is_new and not is_importing(frame):
            modules_by_code[code] = frame.f_globals["__name__"]

    def run_profiled(job, context):
        sys.setprofile(note_call)
        try:
            return run_job(job, context)
        finally:
            sys.setprofile(None)

    with patch.object(Job, "run", run_profiled):
        execute(job, JobContext())
    return {
        f"{module}.{top_level_name(code.co_filename, code.co_firstlineno)}" for code, module in modules_by_code.items()
    }


def hashed_definitions(output, plan):
    """Return the dotted names that the code hash in a job's key covers."""
    with patch.object(job_code, "code_hash", wraps=code_hash) as spy:
        if output.unit.evaluator:
            code = job_code.evaluation_code(evaluator(output.unit.evaluator), plan.model, plan.pretrain.objective)
        else:
            code = job_code.pretraining_code(plan.model, plan.pretrain.objective, plan.pretrain.optimizer)
    assert code == output.job.identity["code"]
    return set(reachable_code(*spy.call_args.args))


def is_ignored(name):
    return any(f"{name}.".startswith(f"{ignored}.") for ignored in IGNORED)


def test_the_runs_have_every_family_position_scheme_objective_and_evaluator(plans):
    pretrainings = [plans[f"pretrain@{run}"] for run in RUNS]
    assert {plan.model.family for plan in pretrainings} == set(registry.built_in("FAMILIES"))
    assert {plan.model.positions for plan in pretrainings} == set(registry.POSITIONS)
    assert {plan.pretrain.objective for plan in pretrainings} == set(registry.OBJECTIVES)
    assert {plan.pretrain.optimizer for plan in pretrainings} == set(registry.OPTIMIZERS)
    assert set().union(*RUNS.values()) == set(registry.built_in("EVALUATORS"))


@pytest.mark.parametrize("run", RUNS)
def test_the_hash_of_a_job_covers_every_function_that_it_calls(plans, run):
    evaluators, unhashed = set(), {}
    for output in jobs_of(run, plans):
        evaluators.add(output.unit.evaluator)
        if output.job.done:
            continue
        called = definitions_called_by(output.job)
        assert output.job.target.replace(":", ".") in called
        missed = {
            name for name in called - hashed_definitions(output, plans[f"pretrain@{run}"]) if not is_ignored(name)
        }
        if missed:
            unhashed[output.job.label] = sorted(missed)
    assert unhashed == {}
    assert evaluators - {""} == RUNS[run]


def test_a_new_setting_with_a_default_changes_no_jobs_key(workspace, plans, tmp_path):
    for run in RUNS:
        execute(next(jobs_of(run, plans)).job, JobContext())
    for package in ("pipeline", "stages"):
        shutil.copytree(ROOT / package, tmp_path / package)
    settings, declaration = tmp_path / "pipeline/config/settings.py", "class ModelConfig(Frozen):\n"
    assert declaration in settings.read_text()
    settings.write_text(settings.read_text().replace(declaration, f"{declaration}    new_setting: int = 3\n"))

    python_path = os.pathsep.join([str(tmp_path), str(ROOT)])
    keys = json.loads(command(workspace, "tests.planning.stored_jobs", PYTHONPATH=python_path))
    assert len(keys) > 2 * len(RUNS)
    assert keys == keys_of_pretrained_runs()
