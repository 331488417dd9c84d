"""How a zero-shot figure was measured, in words."""

import pandas as pd

from pipeline.config.catalogue.entries import Column, Task

METRICS = {
    "last-word": "every token of the last word is the likeliest, with no filter",
    "last-token": "only the word's last token is checked, with its earlier ones revealed",
    "stop-word-filter": "every token of the last word is the likeliest, once scikit-learn's English stop words are "
    "forbidden as its first",
    "full": "the candidate that makes itself and the rest of the sentence likeliest",
    "partial": "the candidate that makes the rest of the sentence likeliest",
    "partial-two-spaces": "partial scoring with two spaces before the rest, as in lm-evaluation-harness",
    "confident-exact": "exact match on the 1% of the greedy answers that are likeliest, and at least two",
}
SYSTEMS = {
    "hint": "the first three sentences of 100 tokens drawn with top-k 2, after TL;DR:",
    "no-hint": "the first three sentences of 100 tokens drawn with top-k 2, with no cue",
    "lede": "the article's first three sentences",
    "random": "three of the article's sentences at random",
}


def protocol_of(task: Task, column: Column, predictions: pd.DataFrame) -> str:
    if not task.prompted:
        return f"zero-shot {task.heuristic} heuristic"
    if column.metric in METRICS:
        return METRICS[column.metric]
    if task.kind == "text":
        unit = "byte" if task.layout.reader == "bytes" else "word" + " or line end" * task.layout.line_ends
        steps = [f"per {unit} of the original text", *["de-tokenised"] * bool(task.detokeniser)]
        steps.append("by article" if task.layout.reader == "wikitext" else "as one running text")
        return ", ".join([*steps, predictions.reading.iloc[0]])
    return {
        "last-word": "per last word",
        "dialogue": "a greedy answer, after the right answers to the earlier turns",
        "question": f"a greedy answer, after {len(task.primers)} solved examples",
        "translation": f"sacreBLEU of the first greedy sentence, after {len(task.primers)} solved examples",
        "summary": f"ROUGE F1 with stemming, of {SYSTEMS.get(column.subset)}",
    }[task.kind]
