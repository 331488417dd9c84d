"""Refuse studies, rows, claims and tasks that cannot work together. Each evaluator checks its own settings."""

import re
import unicodedata

from pipeline.common.errors import UserError, one_of, require
from pipeline.common.files import file_stem
from pipeline.config import registry
from pipeline.config.catalogue import catalogue
from pipeline.config.columns import (
    column_metrics,
    evaluator_columns,
    known_tasks,
    layout_of,
    perplexity_columns,
    prompted_tasks,
    tasks_of,
    user_tasks,
)
from pipeline.config.fingerprints import workspace_path
from pipeline.config.layers import overlay
from pipeline.config.merge import row_finetune, row_scoring, runs_of
from pipeline.config.options import checked_options
from pipeline.config.papers import HELD_OUT_COLUMNS, PACKAGED, SIZE_COLUMNS, paper, paper_folders
from pipeline.config.plans import HELD_OUT
from pipeline.config.plugins import RECORD_TABLES, read_plugins
from pipeline.config.profiles import profile_names
from pipeline.config.settings import NAME, CorpusConfig, Params, Profile, Run, Study, TokenizerConfig, UserTask
from pipeline.config.validation import check_run
from pipeline.evaluation.base import evaluators
from pipeline.evaluation.metrics import metric
from pipeline.planning.claim_checks import check_claim

# These folders lie beside those of the studies.
RESERVED_NAMES = {"plan", "sweeps", "metrics", "plots", "summary", "measurements"}


def check_names(params: Params) -> None:
    """DVC makes its stages from the top-level `studies`, `runs` and `sweeps`, so a profile cannot add or move any."""
    one_of(params.profile, profile_names(params), "profile", "a packaged profile or one of `profiles`")
    for name in params.studies:
        require(
            name not in RESERVED_NAMES,
            f"studies.{name}",
            "needs another name: a folder beside the studies' has this one.",
        )
    for name, sweep in params.sweeps.items():
        one_of(sweep.study, params.studies, f"sweeps.{name}.study", "a study")
    for name, run in params.runs.items():
        one_of(run.study, params.studies, f"runs.{name}.study", "a study")
        _check_released(overlay(Run, run, params.profiles.get(params.profile, Profile()).runs.get(name, Run())), name)
    for profile_name, profile in params.profiles.items():
        key = f"profiles.{profile_name}"
        require(not profile.plugins, f"{key}.plugins", "cannot differ by profile. List them at the top level.")
        for name in profile.studies:
            one_of(name, params.studies, f"A key of {key}.studies", "a top-level study")
        for name, sweep in profile.sweeps.items():
            one_of(name, params.sweeps, f"A key of {key}.sweeps", "a top-level sweep")
            stays = sweep.study in ("", params.sweeps[name].study)
            require(stays, f"{key}.sweeps.{name}.study", "cannot differ by profile. Add another sweep.")
        for name, run in profile.runs.items():
            one_of(name, params.runs, f"A key of {key}.runs", "a top-level run")
            stays = "study" not in run.model_fields_set or run.study == params.runs[name].study
            require(stays, f"{key}.runs.{name}.study", "cannot differ by profile. Add another run.")


def _check_released(stated: Run, name: str) -> None:
    ignored = [f"model.{key}" for key in sorted(stated.model.model_fields_set - {"family"})]
    ignored += [f"pretrain.{key}" for key in sorted(stated.pretrain.model_fields_set)]
    ignored += sorted(stated.model_fields_set & {"corpus", "tokenizer", "match_parameters"})
    if stated.released and ignored:
        raise UserError(f"runs.{name}.{ignored[0]} has no effect on a released model. Take it out.")


def check_profile(profile: Profile) -> None:
    _check_plugins(profile)
    _check_user_tasks(profile)
    for group in ("studies", "runs", "sweeps", "tasks"):
        _check_distinct(list(getattr(profile, group)), group)
    for name, run in profile.runs.items():
        if run.enabled:
            check_run(run, read_plugins(profile.plugins), f"runs.{name}")
            if run.has_own_corpus:
                _check_corpus(run.corpus, f"runs.{name}.corpus")
            if run.has_own_tokenizer:
                _check_tokenizer(run.tokenizer, f"runs.{name}.tokenizer")
    for name, study in profile.studies.items():
        _check_distinct(list(study.rows), f"studies.{name}.rows")
        if study.enabled:
            key = f"studies.{name}"
            _check_paper(study, key)
            _check_corpus(study.corpus, f"{key}.corpus")
            _check_tokenizer(study.tokenizer, f"{key}.tokenizer")
            _check_tasks(profile, study, key)
            _check_rows(profile, name)
            _check_slice_names(profile, study, key)
            _check_paste_columns(profile, study, key)
            for evaluator in evaluators():
                evaluator.check(profile, name)
            for claim_name, claim in study.claims.items():
                check_claim(profile, name, claim_name, claim)


def _check_plugins(profile: Profile) -> None:
    ours = {table: set(entries) for table, entries in registry.CODE_TABLES.items()}
    ours |= {table: set(registry.built_in(table)) for table in RECORD_TABLES}
    ours["POSITIONS"] -= registry.REPLACEABLE_POSITIONS
    for table, added in read_plugins(profile.plugins).items():
        for name in added:
            if name in ours.get(table, ()):
                raise UserError(f"A plugin adds '{name}', which this project has too. Give it another name.")


def as_printed(name: str) -> str:
    """Return a label as a reader of a table sees it: two that differ only in spaces or invisible signs look alike."""
    visible = (sign for sign in unicodedata.normalize("NFC", name) if unicodedata.category(sign) != "Cf")
    return " ".join("".join(visible).split())


def _known_columns() -> set[str]:
    columns = {column for task in catalogue().tasks.values() for column in task.columns} | evaluator_columns().keys()
    columns |= HELD_OUT_COLUMNS.keys()
    for folder in paper_folders().values():
        if folder.path.parent == PACKAGED:  # a workspace's own paper may name the user's columns
            layout = folder.layout
            columns |= {column for table in layout.tables.values() for column in table.columns}
            columns |= {column for of_task in layout.columns.values() for column in of_task}
            columns |= layout.averages.keys() | layout.perplexities.keys()
    return columns


def _check_user_tasks(profile: Profile) -> None:
    tasks, of_plugins, taken = user_tasks(profile), read_plugins(profile.plugins)["TASKS"], _known_columns()
    for name, task in tasks.items():
        key, title = f"tasks.{name}", as_printed(task.title or name)
        require(re.fullmatch(NAME, name), f"The task '{name}'", "needs a name of letters, digits, - and _.")
        is_ours = name.lower() in (*catalogue().tasks, HELD_OUT)
        require(not is_ours, key, "has the name of one of the project's. Rename it.")
        is_taken = title in taken or title in catalogue().tasks or (title != name and title in tasks)
        require(
            not is_taken, f"{key}.title", f"is '{title}', which another column or task has. Give it one of its own."
        )
        taken.add(title)
        if task.metric:
            one_of(task.metric, registry.modules("METRICS"), f"{key}.metric", "a metric")
        if task.options:
            _check_metric_options(task, key)
        if name in of_plugins:
            require(not (task.file or task.test), key, "comes from a plugin, so it can have no `file` or `test`.")
        else:
            require(task.file, f"{key}.file", "is missing. Name the file of examples.")
        if task.test and workspace_path(task.test).resolve() == workspace_path(task.file).resolve():
            raise UserError(f"{key}.test is its `file` too. Leave it out for a split.")


def _check_metric_options(task: UserTask, key: str) -> None:
    declared = metric(task.metric).declared_options() if task.metric else {}
    for name in task.options:
        one_of(name, declared, f"{key}.options has a key that", "a setting of its `metric`")
    checked_options(declared, task.options, f"{key}.options")


def _check_distinct(names: list[str], key: str) -> None:
    folded = [name.lower() for name in names]
    for name in names:
        problem = "differs from another name by case alone, so some systems give them one folder."
        require(folded.count(name.lower()) == 1, f"{key}.{name}", problem)


def _check_paper(study: Study, key: str) -> None:
    one_of(study.paper, paper_folders(), f"{key}.paper", "a paper")
    layout = paper(study.paper)
    if study.table:
        main_tables = [name for name, table in layout.tables.items() if not table.beside]
        one_of(study.table, main_tables, f"{key}.table", "a table that a study can fill")
    for column in study.columns:
        valid = {*HELD_OUT_COLUMNS, *layout.perplexities, *evaluator_columns()}
        one_of(column, valid, f"An entry of {key}.columns", "a figure on held-out text or a column of an evaluator")


def _check_slice_names(profile: Profile, study: Study, key: str) -> None:
    if not study.slices:
        return
    layout = layout_of(study.model_copy(update={"slices": {}}))
    taken = _known_columns() | {*known_tasks(profile), *SIZE_COLUMNS, *layout.tables[layout.ablation].columns}
    taken |= {as_printed(task.title) for task in user_tasks(profile).values() if task.title}
    stems = {file_stem(name) for name in taken}  # DVC's metrics tell columns apart by these
    for name in study.slices:
        require(file_stem(name), f"{key}.slices", f"has the name '{name}', which needs a letter or a digit.")
        problem = "reads like another column or task. Give it a name of its own."
        require(file_stem(name) not in stems, f"{key}.slices.{name}", problem)
        stems.add(file_stem(name))


def _check_paste_columns(profile: Profile, study: Study, key: str) -> None:
    tasks = tasks_of(profile, study, study.tasks + study.optional_tasks)
    valid = {*SIZE_COLUMNS, *tasks, *column_metrics(tasks, layout_of(study))}
    for column in study.paste_columns:
        one_of(column, valid, f"An entry of {key}.paste_columns", "a column of the study")


def _check_corpus(corpus: CorpusConfig, key: str) -> None:
    require(corpus.revision or not corpus.dataset, f"{key}.revision", "is missing. Name the data set's commit or tag.")
    require(corpus.dataset or not corpus.revision, f"{key}.revision", "has no effect without `dataset`.")
    if not (corpus.files or corpus.dataset):
        one_of(corpus.source, catalogue().corpora, f"{key}.source", "a corpus of the catalogue (yours goes in `files`)")
        for name in ("column", "encoding", "delimiter", "quoted", "header", "sheet"):
            unchanged = getattr(corpus, name) == getattr(CorpusConfig(), name)
            require(unchanged, f"{key}.{name}", "has no effect without `files` or `dataset`.")


def _check_tokenizer(tokenizer: TokenizerConfig, key: str) -> None:
    ignored = {
        "normalise": tokenizer.kind != "bpe" and tokenizer.normalise != "none",
        "vocabulary": tokenizer.kind == "byte" and tokenizer.vocabulary,
        "min_count": tokenizer.kind not in ("word", "character") and tokenizer.min_count > 1,
    }
    for name, is_ignored in ignored.items():
        require(not is_ignored, f"{key}.{name}", f"has no effect on the kind {tokenizer.kind}. Leave its default.")


def _check_tasks(profile: Profile, study: Study, key: str) -> None:
    known = known_tasks(profile)
    with_a_column = [name for name, task in known.items() if not task.zero_shot_only]
    with_files = [name for name in with_a_column if known[name].source and name not in study.tasks]
    with_a_heuristic = [name for name, task in known.items() if task.heuristic]
    fine_tuned = set(study.tasks) - {"cloze", *prompted_tasks(study)}
    for setting, names, valid, what in (
        ("tasks", study.tasks, with_a_column, "a task that fills a column"),
        ("optional_tasks", study.optional_tasks, with_files, "a task with files, outside `tasks`"),
        ("zero_shot.tasks", study.zero_shot.tasks, with_a_heuristic, "a task with a zero-shot heuristic"),
        ("layer_transfer.tasks", study.layer_transfer.tasks, fine_tuned, "a task that the study fine-tunes on"),
    ):
        for name in names:
            one_of(name, valid, f"An entry of {key}.{setting}", what)
            require(names.count(name) == 1, f"{key}.{setting}", f"lists '{name}' twice.")
    has_a_column = study.tasks or study.columns or study.slices or perplexity_columns(layout_of(study))
    require(
        has_a_column, f"{key}.tasks", "is empty. Name a task such as word-order, or set `columns: [held-out loss]`."
    )


def _check_rows(profile: Profile, name: str) -> None:
    study, key = profile.studies[name], f"studies.{name}"
    any_shown = any(row.shown for row in study.rows.values())
    require(any_shown, f"{key}.rows", "has none to show. Add a row, or set `enabled: false` on the study.")
    labels = set()
    for row_name, row in study.rows.items():
        row_key, label = f"{key}.rows.{row_name}", row.label or row_name
        one_of(row.run, runs_of(profile, name), f"{row_key}.run", "an enabled run of this study")
        require(as_printed(label), f"{row_key}.label", "is blank. Give it some text, or leave it out.")
        problem = f"is '{label}', which another row has too, white space aside."
        require(as_printed(label) not in labels, f"{row_key}.label", problem)
        labels.add(as_printed(label))
        if profile.runs[row.run].released:
            is_timed = study.speed.lengths and row_name == study.speed.row
            has_lengths = row_scoring(study, row).lengths or any(row_name in group for group in study.recl.groups)
            problem = "is released, and is scored at its own length alone: no perplexity.lengths, recl or speed."
            require(not (is_timed or has_lengths), row_key, problem)
    lengths = {row_name: row_finetune(profile, row).length for row_name, row in study.rows.items()}
    problem = f"differ in finetune.length ({lengths}). A table's rows must see the same text: state it once."
    require(len(set(lengths.values())) == 1, f"{key}.rows", problem)
    if study.layer_transfer.tasks:
        one_of(study.layer_transfer.row, study.rows, f"{key}.layer_transfer.row", "an enabled row")
