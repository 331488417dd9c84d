"""The plans of one study, and of one run."""

from typing import Any

from pipeline.common.hashing import digest, file_sha256
from pipeline.config import plans
from pipeline.config.catalogue import catalogue
from pipeline.config.code import ROOT, code_hash
from pipeline.config.columns import (
    corpus_of,
    layout_of,
    optional_files,
    own_tasks,
    perplexity_columns,
    source_of,
    tasks_of,
)
from pipeline.config.fingerprints import fingerprint, matching, own_file, own_path
from pipeline.config.folders import own_files, package_files
from pipeline.config.merge import row_finetune, row_scoring
from pipeline.config.plugins import read_plugins
from pipeline.config.registry import ABSOLUTE, EXCHANGED, FAMILIES, GPTS, OBJECTIVES, POSITIONS, RELEASED
from pipeline.config.settings import Model, Pretrain, Profile, Run, Study

STUDY_STAGES = ("download", "tokenizer", "tokenize", "tasks", "report")
RUN_STAGES = ("pretrain", "evaluate")
FIRST_SEED, FIRST_PILOT_SEED = 1, 1001


def _seeds(profile: Profile, fresh: bool = False) -> list[int]:
    first = (FIRST_PILOT_SEED if profile.pilot else FIRST_SEED) + plans.FRESH * fresh
    return list(range(first, first + profile.seeds))


def _fine_tuned(study: Study) -> list[str]:
    known = catalogue()
    return study.tasks + [t for t in study.optional_tasks if own_files(known.sources[known.tasks[t].source])]


def study_plans(profile_name: str, profile: Profile, name: str) -> dict[str, plans.Plan]:
    study = profile.studies[name]
    if not study.enabled:
        return {f"{name}.{s}": plans.Plan(enabled=False, profile=profile_name, study=name) for s in STUDY_STAGES}

    def common(stage: str, *plugins: str) -> dict[str, Any]:
        return {"profile": profile_name, "study": name, "code": code_hash(f"stages.{stage}", *plugins)}

    corpus, stated = corpus_of(study.corpus), study.corpus
    tasks = tasks_of(profile, study, _fine_tuned(study) + study.zero_shot.tasks)
    task_sources = {task.source: source_of(tasks.values(), task.source) for task in tasks.values() if task.source}
    whole = {} if stated.files or stated.dataset else {stated.source: catalogue().sources[stated.source]}
    sources, optional = whole | task_sources | whole, optional_files(tasks.values())  # the corpus comes first
    files = [path for source in sources.values() for path in (package_files(source) | own_files(source)).values()]
    files += matching(stated.files, f"studies.{name}.corpus.files") if stated.files and not stated.dataset else []
    own = {key: task for key, task in own_tasks(profile).items() if key in tasks}
    named = {f"tasks.{key}.{field}": getattr(task, field) for key, task in own.items() for field in ("file", "test")}
    plugins = {key: target for key, target in read_plugins(profile.plugins).tasks.items() if key in own}
    return {
        f"{name}.download": plans.DownloadPlan(
            **common("download"),
            corpus=stated.model_copy(update={"title": ""}),
            reader=corpus.reader,
            sources=sources,
            optional=optional,
            fingerprint=fingerprint(files),
        ),
        f"{name}.tokenizer": plans.TokenizerPlan(**common("tokenizer"), tokenizer=study.tokenizer),
        f"{name}.tokenize": plans.Plan(**common("tokenize")),
        f"{name}.tasks": plans.TasksPlan(
            **common("tasks", *plugins.values()),
            tasks=tasks,
            sources=task_sources,
            optional=optional,
            own=own,
            plugins=plugins,
            fingerprint=fingerprint(own_file(file, key) for key, file in named.items() if file),
            probes=study.probes,
            held_out=bool(perplexity_columns(layout_of(study))),
            characters=study.perplexity.characters,
            line_ends=corpus.line_ends,
            pilot=profile.pilot,
        ),
        f"{name}.report": report_plan(profile_name, profile, name),
    }


def _settings_digest(profile: Profile, study: Study, runs: dict[str, Run]) -> str:
    """A claim's wording has no part in it, nor has a setting at its default, which may be newer than a report."""
    own = study.model_dump(exclude_defaults=True, exclude={"claims": {"__all__": {"says", "remark"}}})
    top = profile.model_dump(exclude_defaults=True, include={"seeds", "pilot", "threads"})
    tasks = {
        name: task.model_dump(exclude_defaults=True) for name, task in profile.tasks.items() if name in study.tasks
    }
    return digest(top, own, tasks, {name: run.model_dump(exclude_defaults=True) for name, run in runs.items()})


def report_plan(profile_name: str, profile: Profile, name: str) -> plans.ReportPlan:
    study = profile.studies[name]
    fine_tuned, corpus = _fine_tuned(study), corpus_of(study.corpus)
    runs = {key: run for key, run in profile.runs.items() if run.study == name and run.enabled}
    return plans.ReportPlan(
        profile=profile_name,
        study=name,
        code=code_hash("stages.report"),
        paper=study.paper,
        layout=layout_of(study),
        published=file_sha256(ROOT / "pipeline/reporting/published.csv"),
        settings=_settings_digest(profile, study, runs),
        corpus=corpus.title + ", with its sentences shuffled" * study.corpus.shuffle_sentences,
        tokenizer=study.tokenizer.kind,
        recl=study.recl,
        speed=study.speed,
        attention_maps=study.attention_maps,
        rows={
            key: plans.ReportRow(run=row.run, label=row.label or key, shown=row.shown)
            for key, row in study.rows.items()
        },
        runs=list(runs),
        fresh=[key for key, run in runs.items() if run.fresh_seeds],
        tasks=tasks_of(profile, study, fine_tuned),
        left_out=[task for task in study.optional_tasks if task not in fine_tuned],
        claims=study.claims,
        seeds=_seeds(profile),
        pilot=profile.pilot,
    )


def _row_plan(profile: Profile, study: Study, name: str) -> plans.RowPlan:
    row, curve, recl = study.rows[name], study.layer_transfer, study.recl
    run, scoring = profile.runs[row.run], row_scoring(study, row)
    trained = run.trained_length
    contexts = recl.grid if any(name in group for group in recl.groups) else []
    clamp = scoring.clamp or (max(1, round(scoring.clamp_ratio * trained)) if scoring.clamp_ratio else None)
    absolute = run.model.family in GPTS or run.model.positions in ABSOLUTE
    return plans.RowPlan(
        finetune=row_finetune(profile, row),
        tasks=_fine_tuned(study),
        layer_tasks=curve.tasks if name == curve.row else [],
        scoring=scoring.model_copy(update={"lengths": [], "clamp": clamp, "clamp_ratio": None}),
        lengths=sorted({trained, *scoring.lengths}) if perplexity_columns(layout_of(study)) else [],
        contexts=sorted({min(length, trained) if absolute else length for length in contexts}),
        speed=study.speed if study.speed.lengths and name == study.speed.row else None,
        attention=name in study.attention_maps,
    )


def run_plans(profile_name: str, profile: Profile, name: str) -> dict[str, plans.Plan]:
    run = profile.runs[name]
    study = profile.studies[run.study]
    common: dict[str, Any] = {"profile": profile_name, "study": run.study, "run": name}
    if not run.enabled:
        return {f"{name}.{stage}": plans.Plan(enabled=False, **common) for stage in RUN_STAGES}

    common |= {"released": run.released, "seeds": _seeds(profile, run.fresh_seeds), "threads": profile.threads}
    rows = {key: _row_plan(profile, study, key) for key, row in study.rows.items() if row.run == name}
    plugins = read_plugins(profile.plugins)
    model = [FAMILIES[run.model.family]]
    model += [(POSITIONS | plugins.positions)[run.model.positions]] if run.model.family == "txl" else []
    baseline = [POSITIONS["al-rfou"]] * any(row.speed for row in rows.values())
    objective = (OBJECTIVES | plugins.objectives)[
        EXCHANGED[run.model.family] if run.released else run.pretrain.objective
    ]
    tuned = [group for group in ("pretrain", "finetune") if getattr(study.tuning, group).trials]
    tuned = [group for group in tuned if not (group == "pretrain" and run.released)]
    if run.released:
        files = sorted(path for path in own_path(run.released).glob("*") if path.is_file())
        made: dict[str, Any] = {"model": Model(family=run.model.family), "pretrain": Pretrain()}
        made |= {"code": code_hash(RELEASED, *model), "fingerprint": fingerprint(files)}
    else:
        made = {"model": run.model, "pretrain": run.pretrain, "code": code_hash("stages.pretrain", *model, objective)}
    return {
        f"{name}.pretrain": plans.PretrainPlan(**common, **made, tuned="pretrain" in tuned),
        f"{name}.evaluate": plans.EvaluatePlan(
            **common,
            code=code_hash("stages.evaluate", *model, *baseline, *[objective] * ("cloze" in study.tasks)),
            paper=study.paper,
            rows=rows,
            tasks=tasks_of(profile, study, _fine_tuned(study) + study.zero_shot.tasks),
            model=run.model,
            zero_shot=study.zero_shot,
            prompting=study.prompting,
            perplexities=perplexity_columns(layout_of(study)),
            trained_length=run.trained_length,
            tuned=tuned,
        ),
    }
