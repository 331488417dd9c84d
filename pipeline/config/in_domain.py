"""Tell which benchmarks a run was pretrained on. Its scores on those are not zero-shot."""

from pipeline.config.catalogue import catalogue
from pipeline.config.catalogue.entries import Task
from pipeline.config.settings import CorpusConfig


def is_in_domain(task: Task, corpus: CorpusConfig | None) -> bool:
    """Return whether a task is the test text of the benchmark that is this corpus. A released model's is None.

    WikiText's editions count as one benchmark, since they have the same test articles and the same spacing.
    """
    if task.kind != "text" or corpus is None or corpus.files or corpus.dataset:
        return False
    are_both_wikitext = task.layout.reader == catalogue().corpora[corpus.source].reader == "wikitext"
    return task.source == corpus.source or are_both_wikitext


def in_trained_form(tasks: dict[str, Task], corpus: CorpusConfig | None) -> dict[str, Task]:
    """Return the tasks without the de-tokenisers of those in the domain, since pretraining reads that text as it is."""
    return {
        name: task.model_copy(update={"detokeniser": ""}) if is_in_domain(task, corpus) else task
        for name, task in tasks.items()
    }
