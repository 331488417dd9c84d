"""The plans of one study, and of one run."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pipeline.common.files import user_path
from pipeline.common.hashing import digest, file_sha256
from pipeline.config import plans
from pipeline.config.catalogue import catalogue
from pipeline.config.code import ROOT, code_hash
from pipeline.config.columns import layout_of, optional_files, perplexity_columns, source_of, tasks_of
from pipeline.config.folders import anchor, own_files, package_files
from pipeline.config.merge import row_finetune, row_scoring
from pipeline.config.registry import ABSOLUTE, EXCHANGED, FAMILIES, GPTS, OBJECTIVES, POSITIONS, RELEASED
from pipeline.config.settings import Model, Pretrain, Profile, Study

STUDY_STAGES = ("download", "tokenizer", "tokenize", "tasks", "report")
RUN_STAGES = ("pretrain", "evaluate")
FIRST_SEED, FIRST_PILOT_SEED = 1, 1001


def _seeds(profile: Profile) -> list[int]:
    first = FIRST_PILOT_SEED if profile.pilot else FIRST_SEED
    return list(range(first, first + profile.seeds))


def _fine_tuned(study: Study) -> list[str]:
    known = catalogue()
    return study.tasks + [t for t in study.optional_tasks if own_files(known.sources[known.tasks[t].source])]


def _fingerprint(paths: Iterable[Path]) -> str:
    """Sizes and times suffice: the stage then reads the contents, and only those rerun later stages."""
    return digest([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths])


def study_plans(profile_name: str, profile: Profile, name: str) -> dict[str, plans.Plan]:
    study, known = profile.studies[name], catalogue()
    if not study.enabled:
        return {f"{name}.{s}": plans.Plan(enabled=False, profile=profile_name, study=name) for s in STUDY_STAGES}

    def common(stage: str) -> dict[str, Any]:
        return {"profile": profile_name, "study": name, "code": code_hash(f"stages.{stage}")}

    fine_tuned, corpus, layout = _fine_tuned(study), known.corpora[study.corpus.source], layout_of(study)
    tasks = tasks_of(study, fine_tuned + study.zero_shot.tasks)
    task_sources = {task.source: source_of(tasks.values(), task.source) for task in tasks.values() if task.source}
    whole = {study.corpus.source: known.sources[study.corpus.source]}
    sources, optional = whole | task_sources | whole, optional_files(tasks.values())  # the corpus comes first
    return {
        f"{name}.download": plans.DownloadPlan(
            **common("download"),
            corpus=study.corpus,
            reader=corpus.reader,
            sources=sources,
            optional=optional,
            fingerprint=_fingerprint(p for s in sources.values() for p in (package_files(s) | own_files(s)).values()),
        ),
        f"{name}.tokenizer": plans.TokenizerPlan(**common("tokenizer"), tokenizer=study.tokenizer),
        f"{name}.tokenize": plans.Plan(**common("tokenize")),
        f"{name}.tasks": plans.TasksPlan(
            **common("tasks"),
            tasks=tasks,
            sources=task_sources,
            optional=optional,
            probes=study.probes,
            held_out=bool(perplexity_columns(layout)),
            characters=study.perplexity.characters,
            line_ends=corpus.line_ends,
            pilot=profile.pilot,
        ),
        f"{name}.report": report_plan(profile_name, profile, name),
    }


def report_plan(profile_name: str, profile: Profile, name: str) -> plans.ReportPlan:
    study = profile.studies[name]
    fine_tuned, corpus = _fine_tuned(study), catalogue().corpora[study.corpus.source]
    return plans.ReportPlan(
        profile=profile_name,
        study=name,
        code=code_hash("stages.report"),
        paper=study.paper,
        layout=layout_of(study),
        published=file_sha256(ROOT / "pipeline/reporting/published.csv"),
        corpus=corpus.title + ", with its sentences shuffled" * study.corpus.shuffle_sentences,
        tokenizer=study.tokenizer.kind,
        recl=study.recl,
        speed=study.speed,
        attention_maps=study.attention_maps,
        rows={
            key: plans.ReportRow(run=row.run, label=row.label or key, shown=row.shown)
            for key, row in study.rows.items()
        },
        runs=[key for key, run in profile.runs.items() if run.study == name and run.enabled],
        tasks=tasks_of(study, fine_tuned),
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

    common |= {"released": run.released, "seeds": _seeds(profile), "threads": profile.threads}
    rows = {key: _row_plan(profile, study, key) for key, row in study.rows.items() if row.run == name}
    model = [FAMILIES[run.model.family], *[POSITIONS[run.model.positions]] * (run.model.family == "txl")]
    baseline = [POSITIONS["al-rfou"]] * any(row.speed for row in rows.values())
    objective = OBJECTIVES[EXCHANGED[run.model.family] if run.released else run.pretrain.objective]
    tuned = [group for group in ("pretrain", "finetune") if getattr(study.tuning, group).trials]
    tuned = [group for group in tuned if not (group == "pretrain" and run.released)]
    if run.released:
        files = sorted(path for path in (anchor() / user_path(run.released)).glob("*") if path.is_file())
        made: dict[str, Any] = {"model": Model(family=run.model.family), "pretrain": Pretrain()}
        made |= {"code": code_hash(RELEASED, *model), "fingerprint": _fingerprint(files)}
    else:
        made = {"model": run.model, "pretrain": run.pretrain, "code": code_hash("stages.pretrain", *model, objective)}
    return {
        f"{name}.pretrain": plans.PretrainPlan(**common, **made, tuned="pretrain" in tuned),
        f"{name}.evaluate": plans.EvaluatePlan(
            **common,
            code=code_hash("stages.evaluate", *model, *baseline, *[objective] * ("cloze" in study.tasks)),
            paper=study.paper,
            rows=rows,
            tasks=tasks_of(study, _fine_tuned(study) + study.zero_shot.tasks),
            model=run.model,
            zero_shot=study.zero_shot,
            prompting=study.prompting,
            perplexities=perplexity_columns(layout_of(study)),
            trained_length=run.trained_length,
            tuned=tuned,
        ),
    }
