"""Refuse settings that are each valid but cannot work together."""

from pipeline.common.errors import UserError, one_of, require
from pipeline.config.catalogue import catalogue
from pipeline.config.check_own import check_corpus, check_own
from pipeline.config.check_runs import check_batch, check_fits, check_length, check_run
from pipeline.config.columns import available_columns, known_tasks, layout_of, perplexity_columns, tasks_of
from pipeline.config.merge import overlay, row_finetune, row_scoring
from pipeline.config.plugins import read_plugins
from pipeline.config.registry import ABSOLUTE, ENCODERS, GPTS
from pipeline.config.settings import Params, Profile, Row, Run, Study


def check_names(params: Params) -> None:
    """DVC makes its stages from the top-level `studies`, `runs` and `sweeps`, so a profile cannot add or move any."""
    one_of(params.profile, params.profiles, "profile", "one of `profiles`")
    for name in {"plan", "sweeps", "metrics", "plots", "summary"} & set(params.studies):
        raise UserError(f"studies.{name} needs another name: a folder beside the studies' has this one.")
    for name, sweep in params.sweeps.items():
        one_of(sweep.study, params.studies, f"sweeps.{name}.study", "a study")
    for name, run in params.runs.items():
        one_of(run.study, params.studies, f"runs.{name}.study", "a study")
        stated = overlay(Run, run, params.profiles[params.profile].runs.get(name, Run()))
        ignored = [f"model.{key}" for key in sorted(stated.model.model_fields_set - {"family"})]
        ignored += [f"pretrain.{key}" for key in sorted(stated.pretrain.model_fields_set)]
        for key in ignored if stated.released else []:
            raise UserError(f"runs.{name}.{key} has no effect on a released model. Take it out.")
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


def check_profile(profile: Profile) -> None:
    check_own(profile)
    plugins = read_plugins(profile.plugins)
    for name, run in profile.runs.items():
        if run.enabled:
            check_run(run, plugins, f"runs.{name}")
    for name, study in profile.studies.items():
        if study.enabled:
            key = f"studies.{name}"
            _check_text(study, key)
            _check_tasks(profile, study, key)
            _check_prompting(profile, study, key)
            _check_rows(profile, name)
            _check_directions(profile, study, key)
            _check_perplexity(profile, study, key)
            _check_claims(profile, study, key)


def _check_text(study: Study, key: str) -> None:
    known, tokenizer = catalogue(), study.tokenizer
    one_of(study.paper, known.papers, f"{key}.paper", "a paper")
    check_corpus(study.corpus, f"{key}.corpus")
    if study.table:
        mains = [name for name, table in known.papers[study.paper].tables.items() if not table.beside]
        one_of(study.table, mains, f"{key}.table", "a table that a study can fill")
    for name, used in (
        ("normalise", tokenizer.kind != "bpe" and tokenizer.normalise != "none"),
        ("vocabulary", tokenizer.kind == "byte" and tokenizer.vocabulary),
        ("min_count", tokenizer.kind not in ("word", "character") and tokenizer.min_count > 1),
    ):
        require(not used, f"{key}.tokenizer.{name}", f"has no effect on the kind {tokenizer.kind}. Leave its default.")


def _check_tasks(profile: Profile, study: Study, key: str) -> None:
    known = known_tasks(profile)
    trainable = [name for name, task in known.items() if not task.zero_shot_only]
    with_heuristic = [name for name, task in known.items() if task.heuristic]
    with_files = [name for name in trainable if known[name].source and name not in study.tasks]
    for field, names, valid, what in (
        ("tasks", study.tasks, trainable, "a task that fills a column"),
        ("optional_tasks", study.optional_tasks, with_files, "a task with files, outside `tasks`"),
        ("zero_shot.tasks", study.zero_shot.tasks, with_heuristic, "a task with a zero-shot heuristic"),
        (
            "layer_transfer.tasks",
            study.layer_transfer.tasks,
            set(study.tasks) - {"cloze", *_prompted(study)},
            "a task that the study fine-tunes on",
        ),
    ):
        for name in names:
            one_of(name, valid, f"An entry of {key}.{field}", what)
            require(names.count(name) == 1, f"{key}.{field}", f"lists '{name}' twice.")
    scored = study.tasks or perplexity_columns(layout_of(study))
    require(scored, f"{key}.tasks", "is empty. Name at least one task, such as word-order.")


def _prompted(study: Study) -> list[str]:
    known = catalogue().tasks
    return [name for name in study.tasks + study.optional_tasks if name in known and known[name].prompted]


def _check_prompting(profile: Profile, study: Study, key: str) -> None:
    prompted, known = _prompted(study), catalogue().tasks
    for name in study.prompting.first:
        one_of(name, prompted, f"A key of {key}.prompting.first", "one of GPT-2's tasks in this study")
    for name in prompted:
        problem = f"has {name}, which has no training data for a pilot to score. Take it out, or set pilot: false."
        require(known[name].probe or not profile.pilot, f"{key}.tasks", problem)
        for column in set(known[name].columns) & set(layout_of(study).perplexities):
            raise UserError(f"{key}.tasks has {name}, but in this paper's tables {column} is a corpus. Take it out.")


def _check_rows(profile: Profile, name: str) -> None:
    study, key = profile.studies[name], f"studies.{name}"
    runs = [run_name for run_name, run in profile.runs.items() if run.study == name and run.enabled]
    shown = any(row.shown for row in study.rows.values())
    require(shown, f"{key}.rows", "has none to show. Add a row, or set `enabled: false` on the study.")
    labels, fine_tuned = set(), set(study.tasks + study.optional_tasks) - set(_prompted(study))
    for row_name, row in study.rows.items():
        row_key = f"{key}.rows.{row_name}"
        one_of(row.run, runs, f"{row_key}.run", "an enabled run of this study")
        label = row.label or row_name
        require(label not in labels, f"{row_key}.label", f"is '{label}', which another row has too.")
        labels.add(label)
        if fine_tuned:
            _check_finetune(profile, row, row_key)
        if _prompted(study):
            problem = f"must be all, since {_prompted(study)[0]} is scored on the pretrained model."
            require(row_finetune(profile, row).transfer == "all", f"{row_key}: finetune.transfer", problem)
        if profile.runs[row.run].released:
            timed = study.speed.lengths and row_name == study.speed.row
            lengths = row_scoring(study, row).lengths or any(row_name in group for group in study.recl.groups)
            problem = "is released, and is scored at its own length alone: no perplexity.lengths, recl or speed."
            require(not (timed or lengths), row_key, problem)
    for run_name in runs if fine_tuned or study.zero_shot.tasks else []:
        model = profile.runs[run_name].model
        problem = "has absolute positions that padding would move, or an adaptive softmax, so it cannot run tasks."
        require(model.positions not in ABSOLUTE and not model.adaptive.cutoffs, f"runs.{run_name}", problem)
    used = {row_name: row_finetune(profile, row).length for row_name, row in study.rows.items()}
    problem = f"differ in finetune.length ({used}). A table's rows must see the same text: state it once."
    require(len(set(used.values())) == 1, f"{key}.rows", problem)
    if study.layer_transfer.tasks:
        one_of(study.layer_transfer.row, study.rows, f"{key}.layer_transfer.row", "an enabled row")


def _check_finetune(profile: Profile, row: Row, key: str) -> None:
    run, finetune = profile.runs[row.run], row_finetune(profile, row)
    check_batch(finetune, f"{key}: finetune")
    trained = run.trained_length
    if run.model.family in ENCODERS:
        trained = run.pretrain.length  # the memory has never lain to a token's right
        require(not finetune.lm_weight, f"{key}: finetune.lm_weight", "must be 0 for a model that sees the next token.")
    else:
        require(finetune.summary == "last", f"{key}: finetune.summary", "must be last for a causal model.")
    if not run.released:
        check_fits(finetune, trained, run.model, f"{key}:")


def _check_directions(profile: Profile, study: Study, key: str) -> None:
    """Perplexity and the zero-shot heuristics need a causal model; the cloze set needs one that reads both ways."""
    causal = study.zero_shot.tasks or _prompted(study) or perplexity_columns(layout_of(study))
    for name, run in profile.runs.items():
        if run.enabled and f"studies.{run.study}" == key:
            encoder, family = run.model.family in ENCODERS, f"runs.{name} is of the family {run.model.family},"
            require(not (encoder and causal), family, f"which has no perplexity and no zero-shot scores for {key}.")
            require(
                encoder or "cloze" not in study.tasks,
                family,
                f"which cannot fill a gap. Take cloze out of {key}.tasks.",
            )
    for name in study.attention_maps:
        one_of(name, study.rows, f"An entry of {key}.attention_maps", "an enabled row")
        require("cloze" in study.tasks, f"{key}.attention_maps", "draws on the cloze passages. Add cloze to `tasks`.")


def _check_perplexity(profile: Profile, study: Study, key: str) -> None:
    layout, recl, speed = layout_of(study), study.recl, study.speed
    columns = perplexity_columns(layout)
    if not columns:
        for name in ("perplexity", "recl", "speed"):
            unchanged = getattr(study, name) == getattr(Study(), name)
            require(unchanged, f"{key}.{name}", f"has no effect: {layout.ablation} holds no perplexity.")
        return
    for name, column in columns.items():
        if column.corpus:
            own = study.corpus.source == column.corpus and not study.corpus.shuffle_sentences
            own = own and not (study.corpus.files or study.corpus.dataset)
            require(own, f"{key}.corpus", f"must be {column.corpus}, unshuffled, for the column {name}.")
            require(study.tokenizer.normalise == "none", f"{key}.tokenizer.normalise", f"must be none for {name}.")
    for name, row in study.rows.items():
        if (model := profile.runs[row.run].model).family in GPTS:
            check_length(max(row_scoring(study, row).lengths, default=0), f"{key}.rows.{name}: a length", model)
    members = [name for group in recl.groups for name in group]
    for name in members:
        one_of(name, study.rows, f"An entry of {key}.recl.groups", "an enabled row")
        require(members.count(name) == 1, f"{key}.recl.groups", f"lists '{name}' twice.")
    least = recl.first + recl.step
    require(recl.longest >= least, f"{key}.recl.longest", f"leaves no step. The nearest valid value is {least}.")
    if speed.lengths:
        require(len(set(speed.lengths)) == len(speed.lengths), f"{key}.speed.lengths", "lists a length twice.")
        models = {name: profile.runs[row.run].model for name, row in study.rows.items()}
        recurrent = [name for name, model in models.items() if model.memory and model.family == "txl"]
        one_of(speed.row, recurrent, f"{key}.speed.row", "a Transformer row with a memory")
    for name, used, table in (("recl.groups", members, "Table 8"), ("speed.lengths", speed.lengths, "Table 9")):
        require(not used or table in layout.tables, f"{key}.{name}", f"fills {table}, which goes with Table 6.")


def _check_claims(profile: Profile, study: Study, key: str) -> None:
    layout = layout_of(study)
    tasks = tasks_of(profile, study, study.tasks)
    perplexities = {name: column for name, column in perplexity_columns(layout).items() if column.unit != "length"}
    columns = {*tasks, *available_columns(tasks, layout), *perplexities}
    for name, claim in study.claims.items():
        claim_key = f"{key}.claims.{name}"
        one_of(claim.better, study.rows, f"{claim_key}.better", "an enabled row")
        one_of(claim.worse, study.rows, f"{claim_key}.worse", "an enabled row")
        one_of(claim.column, columns, f"{claim_key}.column", "a column that the study fills")
        sides = [(claim.better, claim.column), (claim.worse, claim.worse_column or claim.column)]
        require(sides[0] != sides[1], claim_key, "compares a row with itself.")
        if claim.worse_column:
            first = perplexities.get(claim.column)
            alike = [each for each, column in perplexities.items() if first and column.unit == first.unit]
            one_of(claim.worse_column, alike, f"{claim_key}.worse_column", "a perplexity in the unit of `column`")
        for row_name, column_name in sides:
            if column_name in perplexities and perplexities[column_name].at == "longer":
                row = study.rows[row_name]
                trained = profile.runs[row.run].trained_length
                longer = max(row_scoring(study, row).lengths, default=0) > trained
                require(longer, claim_key, f"needs one of perplexity.lengths above {trained}, for {row_name}.")
        if claim.paper_column:
            valid = layout.tables[layout.ablation].columns
            one_of(claim.paper_column, valid, f"{claim_key}.paper_column", f"a column of {layout.ablation}")
