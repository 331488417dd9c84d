"""Describe in words how a zero-shot figure was measured."""

import pandas as pd

from pipeline.config.catalogue.entries import Column, Task
from pipeline.evaluation.metrics import metric

SUMMARY_SYSTEMS = {
    "hint": "the first three sentences of 100 tokens drawn with top-k 2, after TL;DR:",
    "no-hint": "the first three sentences of 100 tokens drawn with top-k 2, with no cue",
    "lede": "the article's first three sentences",
    "random": "three of the article's sentences at random",
}


def describe_protocol(task: Task, column: Column, predictions: pd.DataFrame) -> str:
    """Return the description of one column of a task, for captions and for `lm-ablate evaluate`."""
    if not task.prompted:
        return f"zero-shot {task.heuristic} heuristic"
    metric_protocol = metric(column.metric).protocol
    if metric_protocol:
        return metric_protocol
    if task.kind == "text":
        return _text_protocol(task, predictions)
    return {
        "last-word": "per last word",
        "dialogue": "a greedy answer, after the right answers to the earlier turns",
        "question": f"a greedy answer, after {len(task.primers)} solved examples",
        "translation": f"sacreBLEU of the first greedy sentence, after {len(task.primers)} solved examples",
        "summary": f"ROUGE F1 with stemming, of {SUMMARY_SYSTEMS.get(column.subset)}",
    }[task.kind]


def _text_protocol(task: Task, predictions: pd.DataFrame) -> str:
    if task.layout.reader == "bytes":
        unit = "byte"
    elif task.layout.line_ends:
        unit = "word or line end"
    else:
        unit = "word"
    phrases = [f"per {unit} of the original text"]
    if task.detokeniser:
        phrases.append("de-tokenised")
    phrases.append("by article" if task.layout.reader == "wikitext" else "as one running text")
    phrases.append(predictions.reading.iloc[0])
    return ", ".join(phrases)
