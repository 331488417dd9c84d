"""Refuse the user's own corpus, tasks and plugins where they clash with the project's, or cannot be found."""

import re

from pipeline.common.errors import UserError, one_of, require
from pipeline.config.catalogue import catalogue
from pipeline.config.columns import own_tasks
from pipeline.config.fingerprints import own_path
from pipeline.config.plans import HELD_OUT
from pipeline.config.plugins import read_plugins
from pipeline.config.registry import OBJECTIVES, POSITIONS
from pipeline.config.settings import NAME, Corpus, Profile


def check_own(profile: Profile) -> None:
    plugins, known = read_plugins(profile.plugins), catalogue()
    for name in sorted(plugins.positions.keys() & POSITIONS.keys() | plugins.objectives.keys() & OBJECTIVES.keys()):
        raise UserError(f"A plugin adds '{name}', which this project has too. Give it another name.")
    papers = known.papers.values()
    taken = {column for task in known.tasks.values() for column in task.columns}
    taken |= {column for paper in papers for table in paper.tables.values() for column in table.columns}
    taken |= {column for paper in papers for column in (*paper.averages, *paper.perplexities)}
    taken |= {column for paper in papers for columns in paper.columns.values() for column in columns}
    tasks = own_tasks(profile)
    for name, task in tasks.items():
        key, title = f"tasks.{name}", task.title or name
        require(re.fullmatch(NAME, name), f"The task '{name}'", "needs a name of letters, digits, - and _.")
        require(name.lower() not in (*known.tasks, HELD_OUT), key, "has the name of one of the project's. Rename it.")
        free = title not in taken and title not in known.tasks and (title == name or title not in tasks)
        require(free, f"{key}.title", f"is '{title}', which another column or task has. Give it one of its own.")
        taken.add(title)
        if name in plugins.tasks:
            require(not (task.file or task.test), key, "comes from a plugin, so it can have no `file` or `test`.")
        else:
            require(task.file, f"{key}.file", "is missing. Name the file of examples.")
        same = task.test and own_path(task.test).resolve() == own_path(task.file).resolve()
        require(not same, f"{key}.test", "is its `file` too. Leave it out for a split.")
    for group in ("studies", "runs", "sweeps", "tasks"):
        _check_distinct(list(getattr(profile, group)), group)
    for name, study in profile.studies.items():
        _check_distinct(list(study.rows), f"studies.{name}.rows")


def _check_distinct(names: list[str], key: str) -> None:
    folded = [name.lower() for name in names]
    for name in (name for name in names if folded.count(name.lower()) > 1):
        raise UserError(f"{key}.{name} differs from another name by case alone, so some systems give them one folder.")


def check_corpus(corpus: Corpus, key: str) -> None:
    require(corpus.revision or not corpus.dataset, f"{key}.revision", "is missing. Name the data set's commit or tag.")
    require(corpus.dataset or not corpus.revision, f"{key}.revision", "has no effect without `dataset`.")
    if not (corpus.files or corpus.dataset):
        one_of(corpus.source, catalogue().corpora, f"{key}.source", "a corpus of the catalogue (yours goes in `files`)")
        for name in ("column", "encoding", "delimiter", "quoted", "header", "sheet"):
            unchanged = getattr(corpus, name) == getattr(Corpus(), name)
            require(unchanged, f"{key}.{name}", "has no effect without `files` or `dataset`.")
