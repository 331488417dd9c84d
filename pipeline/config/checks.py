"""Refuse settings that are each valid but cannot work together."""

from pipeline.common.errors import one_of, require
from pipeline.config.catalogue import catalogue
from pipeline.config.columns import available_columns
from pipeline.config.merge import row_finetune
from pipeline.config.registry import FAMILIES, OBJECTIVES
from pipeline.config.settings import Optimisation, Params, Profile, Run, Study


def check_names(params: Params) -> None:
    """DVC makes its stages from the top-level `studies` and `runs`, so a profile cannot add or move any."""
    one_of(params.profile, params.profiles, "profile", "one of `profiles`")
    require("plan" not in params.studies, "studies.plan", "needs another name: the plan files use this one.")
    for name, run in params.runs.items():
        one_of(run.study, params.studies, f"runs.{name}.study", "a study")
    for profile_name, profile in params.profiles.items():
        key = f"profiles.{profile_name}"
        for name in profile.studies:
            one_of(name, params.studies, f"A key of {key}.studies", "a top-level study")
        for name, run in profile.runs.items():
            one_of(name, params.runs, f"A key of {key}.runs", "a top-level run")
            stays = "study" not in run.model_fields_set or run.study == params.runs[name].study
            require(stays, f"{key}.runs.{name}.study", "cannot differ by profile. Add another run.")


def check_profile(profile: Profile) -> None:
    for name, run in profile.runs.items():
        if run.enabled:
            _check_run(run, f"runs.{name}")
    for name, study in profile.studies.items():
        if study.enabled:
            _check_data(study, f"studies.{name}")
            _check_rows(profile, name)
            _check_claims(study, f"studies.{name}")


def _check_run(run: Run, key: str) -> None:
    model, pretrain = run.model, run.pretrain
    key = f"{key} (with studies.{run.study}):"
    one_of(model.family, FAMILIES, f"{key} model.family", "a model family")
    one_of(pretrain.objective, OBJECTIVES, f"{key} pretrain.objective", "an objective")
    if model.family != "lstm":
        _check_divides(model.heads, f"{key} model.heads", model.width, "model.width")
    _check_length(pretrain.length, f"{key} pretrain.length", model.context)
    _check_batch(pretrain, f"{key} pretrain")
    require(
        pretrain.snapshots <= pretrain.steps,
        f"{key} pretrain.snapshots",
        f"is {pretrain.snapshots}, more than pretrain.steps. The nearest valid value is {pretrain.steps}.",
    )


def _check_divides(part: int, key: str, whole: int, whole_key: str) -> None:
    best = min((n for n in range(1, min(whole, 2 * part) + 1) if whole % n == 0), key=lambda n: abs(n - part))
    problem = f"is {part}, which does not divide {whole_key} ({whole}). The nearest valid value is {best}."
    require(best == part, key, problem)


def _check_batch(settings: Optimisation, key: str) -> None:
    _check_divides(settings.accumulate, f"{key}.accumulate", settings.batch, "the batch")


def _check_length(length: int, key: str, context: int) -> None:
    problem = f"is {length}, longer than model.context. The nearest valid value is {context}."
    require(length <= context, key, problem)


def _check_data(study: Study, key: str) -> None:
    known = catalogue()
    one_of(study.paper, known.papers, f"{key}.paper", "a paper")
    one_of(study.corpus.source, known.corpora, f"{key}.corpus.source", "a corpus")
    trainable = [name for name, task in known.tasks.items() if not task.zero_shot_only]
    with_heuristic = [name for name, task in known.tasks.items() if task.heuristic]
    with_files = [name for name in trainable if known.tasks[name].source and name not in study.tasks]
    for field, names, valid, what in (
        ("tasks", study.tasks, trainable, "a task to fine-tune on"),
        ("optional_tasks", study.optional_tasks, with_files, "a task with files, outside `tasks`"),
        ("zero_shot.tasks", study.zero_shot.tasks, with_heuristic, "a task with a zero-shot heuristic"),
        ("layer_transfer.tasks", study.layer_transfer.tasks, study.tasks, "one of the study's tasks"),
    ):
        for name in names:
            one_of(name, valid, f"An entry of {key}.{field}", what)
            require(names.count(name) == 1, f"{key}.{field}", f"lists '{name}' twice.")
    require(study.tasks, f"{key}.tasks", "is empty. Name at least one task, such as word-order.")


def _check_rows(profile: Profile, name: str) -> None:
    study, key = profile.studies[name], f"studies.{name}"
    require(study.rows, f"{key}.rows", "is empty. Add a row, or set `enabled: false` on the study.")
    runs = [run_name for run_name, run in profile.runs.items() if run.study == name and run.enabled]
    lengths, labels = {}, set()
    for row_name, row in study.rows.items():
        row_key = f"{key}.rows.{row_name}"
        one_of(row.run, runs, f"{row_key}.run", "an enabled run of this study")
        run, finetune = profile.runs[row.run], row_finetune(profile, row)
        _check_batch(finetune, f"{row_key}: finetune")
        require(
            finetune.length <= run.pretrain.length,
            f"{row_key}: finetune.length",
            f"is {finetune.length}, longer than pretrain.length, so it would use untrained positions. "
            f"The nearest valid value is {run.pretrain.length}.",
        )
        require(
            isinstance(finetune.transfer, str) or finetune.transfer <= run.model.layers,
            f"{row_key}: finetune.transfer",
            f"is {finetune.transfer}, more than model.layers. The nearest valid value is {run.model.layers}.",
        )
        label = row.label or row_name
        require(label not in labels, f"{row_key}.label", f"is '{label}', which another row has too.")
        labels.add(label)
        lengths[row_name] = finetune.length
    problem = f"differ in finetune.length ({lengths}). A table's rows must see the same text: state it once."
    require(len(set(lengths.values())) == 1, f"{key}.rows", problem)
    if study.layer_transfer.tasks:
        one_of(study.layer_transfer.row, study.rows, f"{key}.layer_transfer.row", "an enabled row")


def _check_claims(study: Study, key: str) -> None:
    paper = catalogue().papers[study.paper]
    tasks = {name: catalogue().tasks[name] for name in study.tasks}
    columns = {*tasks, *available_columns(tasks, paper)}
    for name, claim in study.claims.items():
        claim_key = f"{key}.claims.{name}"
        one_of(claim.better, study.rows, f"{claim_key}.better", "an enabled row")
        one_of(claim.worse, study.rows, f"{claim_key}.worse", "an enabled row")
        require(claim.better != claim.worse, claim_key, "compares a row with itself.")
        one_of(claim.column, columns, f"{claim_key}.column", "a column that the study's tasks fill")
        if claim.paper_column:
            valid = paper.tables[paper.ablation].columns
            one_of(claim.paper_column, valid, f"{claim_key}.paper_column", f"a column of {paper.ablation}")
