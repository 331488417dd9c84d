"""The plans of one study's stages, and of one run's."""

from typing import Any

from pipeline.common.hashing import digest, file_sha256
from pipeline.config import plans, registry
from pipeline.config.catalogue import catalogue
from pipeline.config.catalogue.entries import Source
from pipeline.config.columns import (
    corpus_of,
    has_papers_perplexity,
    layout_of,
    optional_files,
    perplexity_columns,
    source_of,
    tasks_of,
    user_tasks,
)
from pipeline.config.data_folder import files_in_data_folder, package_files
from pipeline.config.fingerprints import fingerprint, matching_files, workspace_file, workspace_path
from pipeline.config.in_domain import in_trained_form
from pipeline.config.merge import row_finetune, row_scoring, runs_of, slices_of_run
from pipeline.config.papers import paper_folders
from pipeline.config.parts import positions_of
from pipeline.config.plugin_files import changed_files
from pipeline.config.plugins import read_plugins
from pipeline.config.settings import CorpusConfig, ModelConfig, PretrainConfig, Profile, Run, Study
from pipeline.evaluation.base import evaluator, units_of
from pipeline.planning.code_hash import code_hash
from pipeline.planning.graph import DATA_STAGES
from pipeline.planning.job_code import (
    evaluation_code,
    model_targets,
    pretraining_code,
    pretraining_targets,
    released_code,
)

FIRST_SEED, FIRST_PILOT_SEED = 1, 1001


def _seeds(profile: Profile, fresh: bool = False) -> list[int]:
    first = FIRST_PILOT_SEED if profile.pilot else FIRST_SEED
    if fresh:
        first += plans.FRESH_SEED_OFFSET
    return list(range(first, first + profile.seeds))


def _table_tasks(study: Study) -> list[str]:
    """Return the study's tasks, and those of its optional tasks whose files are in the data folder."""
    known = catalogue()
    return study.tasks + [
        name for name in study.optional_tasks if files_in_data_folder(known.sources[known.tasks[name].source])
    ]


def study_plans(profile_name: str, profile: Profile, name: str) -> dict[str, plans.Plan]:
    study = profile.studies[name]
    if not study.enabled:
        disabled = plans.Plan(enabled=False, profile=profile_name, study=name)
        return {f"{kind}@{name}": disabled for kind in (*DATA_STAGES, "report")}
    common: dict[str, Any] = {"profile": profile_name, "study": name}
    tasks = _tasks_plan(profile_name, profile, name)
    tokenizer = plans.TokenizerPlan(**common, code=code_hash("stages.tokenizer"), tokenizer=study.tokenizer)
    runs = {key: run for key, run in runs_of(profile, name).items() if _own_data_folder(run)}
    own_data = {_own_data_folder(run): _own_data(profile_name, run, f"runs.{key}") for key, run in runs.items()}
    own_corpora = [data.corpus for data in own_data.values() if data.corpus]
    # Every source is fetched by the `download` stage, so that a missing one is reported first.
    sources = tasks.sources | {key: source for plan in own_corpora for key, source in plan.sources.items()}
    download = _download_plan(common, study.corpus, sources, f"studies.{name}")
    tokenize = plans.TokenizePlan(
        **common,
        code=code_hash("stages.tokenize"),
        fingerprint="".join(plan.fingerprint for plan in own_corpora),
        own_data=own_data,
    )
    return {
        f"download@{name}": download.model_copy(
            update={"code": code_hash("stages.download"), "optional": tasks.optional}
        ),
        f"tokenizer@{name}": tokenizer,
        f"tokenize@{name}": tokenize,
        f"tasks@{name}": tasks,
        f"report@{name}": report_plan(profile_name, profile, name),
    }


def _own_data_folder(run: Run) -> str:
    """Return the name of the folder of a run's own training text or tokenizer, or "" if it has neither."""
    if not (run.has_own_corpus or run.has_own_tokenizer):
        return ""
    corpus = run.corpus.model_dump(exclude_defaults=True, exclude={"title"}) if run.has_own_corpus else None
    return digest(corpus, run.tokenizer.model_dump(exclude_defaults=True) if run.has_own_tokenizer else None)


def _own_data(profile_name: str, run: Run, key: str) -> plans.OwnData:
    common = {"profile": profile_name, "study": run.study}
    return plans.OwnData(
        corpus=_download_plan(common, run.corpus, {}, key) if run.has_own_corpus else None,
        tokenizer=run.tokenizer if run.has_own_tokenizer else None,
    )


def _download_plan(
    common: dict[str, Any], corpus: CorpusConfig, other_sources: dict[str, Source], key: str
) -> plans.DownloadPlan:
    of_corpus = {} if corpus.files or corpus.dataset else {corpus.source: catalogue().sources[corpus.source]}
    # The corpus comes first, and keeps all of its files if a task reads some of them too.
    sources = of_corpus | {name: source for name, source in other_sources.items() if name not in of_corpus}
    files = [
        path for source in sources.values() for path in (package_files(source) | files_in_data_folder(source)).values()
    ]
    own_files = []
    if corpus.files and not corpus.dataset:
        own_files = list(matching_files(corpus.files, f"{key}.corpus.files"))
    return plans.DownloadPlan(
        **common,
        fingerprint=fingerprint(files + own_files),
        corpus_fingerprint=fingerprint(own_files),
        corpus=corpus.model_copy(update={"title": ""}),
        reader=corpus_of(corpus).reader,
        sources=sources,
        optional=[],
    )


def _tasks_plan(profile_name: str, profile: Profile, name: str) -> plans.TasksPlan:
    study = profile.studies[name]
    tasks = tasks_of(profile, study, _table_tasks(study) + study.zero_shot.tasks)
    of_user = {
        key: task.model_copy(update={"options": {}}) for key, task in user_tasks(profile).items() if key in tasks
    }
    plugins = {key: target for key, target in read_plugins(profile.plugins)["TASKS"].items() if key in of_user}
    fingerprints = {}
    for key, task in of_user.items():
        named = {"file": task.file, "test": task.test}
        files = [workspace_file(file, f"tasks.{key}.{setting}") for setting, file in named.items() if file]
        fingerprints[key] = changed_files(plugins[key]) if key in plugins else fingerprint(files)
    return plans.TasksPlan(
        profile=profile_name,
        study=name,
        code=code_hash("stages.tasks", *plugins.values()),
        fingerprint="".join(fingerprints.values()),
        tasks=tasks,
        sources={task.source: source_of(tasks.values(), task.source) for task in tasks.values() if task.source},
        optional=optional_files(tasks.values()),
        own=of_user,
        own_fingerprints=fingerprints,
        plugins=plugins,
        probes=study.probes,
        held_out=bool(perplexity_columns(layout_of(study)) or study.columns or study.slices),
        characters=study.perplexity.characters,
        line_ends=corpus_of(study.corpus).line_ends,
        pilot=profile.pilot,
    )


def scoring_modules() -> list[str]:
    """Return the modules that turn stored results into figures: those of all evaluators and metrics."""
    return sorted({*registry.modules("EVALUATORS").values(), *registry.modules("METRICS").values()})


def scoring_files() -> str:
    """Return a digest of the edited data files that the plugins among those modules read."""
    tables = ("EVALUATORS", "METRICS")
    return changed_files(*(f"{module}:{table}" for table in tables for module in registry.modules(table).values()))


def scoring_digest() -> str:
    return digest(code_hash(*scoring_modules()), scoring_files())


def _corpus_in_words(corpus: CorpusConfig) -> str:
    title = corpus_of(corpus).title
    return f"{title}, with its sentences shuffled" if corpus.shuffle_sentences else title


def _run_data(run: Run) -> plans.RunData:
    is_published = run.has_own_corpus and not (run.corpus.files or run.corpus.dataset)
    return plans.RunData(
        text=_corpus_in_words(run.corpus) if run.has_own_corpus else "",
        source=run.corpus.source if is_published else "",
        tokenizer=run.tokenizer if run.has_own_tokenizer else None,
        folder=_own_data_folder(run),
    )


def report_plan(profile_name: str, profile: Profile, name: str) -> plans.ReportPlan:
    study = profile.studies[name]
    paper, tasks, runs = paper_folders()[study.paper], _table_tasks(study), runs_of(profile, name)
    published = file_sha256(paper.published) if paper.published.exists() else ""
    plugin_files = scoring_files() + changed_files(f"{paper.report_module}:REPORT")
    return plans.ReportPlan(
        profile=profile_name,
        study=name,
        code=code_hash("stages.report", *scoring_modules(), *filter(None, [paper.report_module])),
        fingerprint=digest(published, layout_of(study).model_dump(exclude_defaults=True)) + plugin_files,
        paper=study.paper,
        layout=layout_of(study),
        corpus=_corpus_in_words(study.corpus),
        tokenizer=study.tokenizer.kind,
        vocabulary=study.tokenizer.vocabulary,
        recl=study.recl,
        speed=study.speed,
        attention_maps=study.attention_maps,
        rows={
            key: plans.ReportRow(run=row.run, label=row.label or key, shown=row.shown)
            for key, row in study.rows.items()
        },
        runs=list(runs),
        fresh=[key for key, run in runs.items() if run.fresh_seeds],
        tasks=tasks_of(profile, study, tasks),
        left_out=[task for task in study.optional_tasks if task not in tasks],
        claims=study.claims,
        seeds=_seeds(profile),
        pilot=profile.pilot,
        scales=list(study.scales),
        own_data={key: _run_data(run) for key, run in runs.items() if _own_data_folder(run)},
        matched={key: run.match_parameters for key, run in runs.items() if run.match_parameters},
        paste_columns=study.paste_columns,
    )


def _objective(run: Run) -> str:
    return registry.family(run.model.family).objectives[0] if run.released else run.pretrain.objective


def _plugin_files(run: Run) -> str:
    return changed_files(*model_targets(run.model), *pretraining_targets(_objective(run), run.pretrain.optimizer))


def pretrain_plan(profile_name: str, profile: Profile, name: str) -> plans.PretrainPlan:
    run = profile.runs[name]
    common: dict[str, Any] = {"profile": profile_name, "study": run.study, "run": name}
    common |= {"seeds": _seeds(profile, run.fresh_seeds), "threads": profile.threads}
    if run.released:
        code = released_code(run.model.family)
        files = sorted(path for path in workspace_path(run.released).glob("*") if path.is_file())
        return plans.PretrainPlan(
            **common,
            code=code,
            job_code=code,
            fingerprint=fingerprint(files),
            released=run.released,
            model=ModelConfig(family=run.model.family),
            pretrain=PretrainConfig(),
        )
    code = pretraining_code(run.model, run.pretrain.objective, run.pretrain.optimizer)
    return plans.PretrainPlan(
        **common,
        code=digest(code, code_hash("pipeline.training.jobs_of_plan")),
        job_code=code,
        fingerprint=_plugin_files(run),
        model=run.model,
        pretrain=run.pretrain,
        own_data=_own_data_folder(run),
        precision=profile.compute.precision,
    )


def evaluate_plan(profile_name: str, profile: Profile, name: str) -> plans.EvaluatePlan:
    run = profile.runs[name]
    study = profile.studies[run.study]
    tuned = ["pretrain"] if study.tuning.pretrain.trials and not run.released else []
    if study.tuning.finetune.trials:
        tuned.append("finetune")
    stated_corpus = run.corpus if run.has_own_corpus else study.corpus
    corpus = None if run.released else stated_corpus.model_copy(update={"title": ""})
    tokenizer = run.tokenizer if run.has_own_tokenizer else study.tokenizer
    plan = plans.EvaluatePlan(
        profile=profile_name,
        study=run.study,
        run=name,
        paper=study.paper,
        rows={key: _row_plan(profile, study, key) for key, row in study.rows.items() if row.run == name},
        tasks=in_trained_form(tasks_of(profile, study, _table_tasks(study) + study.zero_shot.tasks), corpus),
        columns=study.columns,
        slices=slices_of_run(profile, name),
        zero_shot=study.zero_shot,
        prompting=study.prompting,
        released=run.released,
        perplexities=perplexity_columns(layout_of(study)),
        trained_length=run.trained_length,
        model=run.model,
        seeds=_seeds(profile, run.fresh_seeds),
        threads=profile.threads,
        precision=profile.compute.precision,
        own_data=_own_data_folder(run),
        corpus=corpus,
        tokenizer=None if run.released else tokenizer,
        tuned=tuned,
    )
    used = {unit.evaluator for unit in units_of(plan)}
    if any(task.own for task in plan.tasks.values()):  # its kind is known only once its file has been read
        used.add("extraction")
    job_code = {key: evaluation_code(evaluator(key), run.model, _objective(run)) for key in sorted(used)}
    # These say which jobs there are. An edit to them reruns the stage, and only those jobs whose keys have changed.
    stage_code = code_hash("pipeline.evaluation.jobs_of_plan", *(registry.module_of("EVALUATORS", key) for key in used))
    files = _plugin_files(run) + changed_files(*(evaluator(key).job for key in sorted(used)))
    return plan.model_copy(update={"code": digest(job_code, stage_code), "job_code": job_code, "fingerprint": files})


def _row_plan(profile: Profile, study: Study, name: str) -> plans.RowPlan:
    row = study.rows[name]
    run, scoring = profile.runs[row.run], row_scoring(study, row)
    trained = run.trained_length
    contexts = study.recl.grid if any(name in group for group in study.recl.groups) else []
    if positions_of(run.model) in registry.ABSOLUTE_POSITIONS:
        contexts = sorted({min(length, trained) for length in contexts})
    clamp = scoring.clamp
    if not clamp and scoring.clamp_ratio:
        clamp = max(1, round(scoring.clamp_ratio * trained))
    # The papers' own perplexities slide their window by one token, which costs many times more.
    if not has_papers_perplexity(study) and study.columns and "stride" not in scoring.model_fields_set:
        scoring = scoring.model_copy(update={"stride": max(trained, *scoring.lengths, 2) // 2})
    return plans.RowPlan(
        finetune=row_finetune(profile, row),
        tasks=_table_tasks(study),
        layer_tasks=study.layer_transfer.tasks if name == study.layer_transfer.row else [],
        scoring=scoring.model_copy(update={"lengths": [], "clamp": clamp, "clamp_ratio": None}),
        lengths=sorted({trained, *scoring.lengths}) if perplexity_columns(layout_of(study)) else [],
        contexts=contexts,
        speed=study.speed if study.speed.lengths and name == study.speed.row else None,
        attention=name in study.attention_maps,
    )
