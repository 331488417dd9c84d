"""Compares the released GPT-2's scores on each item of WSC273 with those of lm-evaluation-harness.

Run `python -m benchmarks.harness` in the environment that `make harness` builds. The harness runs its own WSC273 task,
on the XML file that we read.
"""

import json
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import lm_eval
import numpy as np
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from pipeline import api
from pipeline.config.catalogue import catalogue
from pipeline.data.io.archives import open_bytes
from pipeline.data.io.downloads import fetch

MODEL = "openai-community/gpt2"


def write_items(path: Path) -> None:
    """Write WSC273 as JSON lines, with the fields that the harness's task expects."""
    (file,) = fetch(catalogue().sources["wsc273"]).values()
    with open_bytes(file.path) as xml, path.open("w", encoding="utf-8") as output:
        for schema in ElementTree.parse(xml).findall("schema")[:273]:
            before, pronoun, after = (
                " ".join(schema.findtext(f"text/{name}", "").split()) for name in ("txt1", "pron", "txt2")
            )
            item = {
                "text": f"{before} {pronoun} {after}",
                "pronoun": pronoun,
                "pronoun_loc": len(before) + 1,
                "options": [" ".join(answer.text.split()) for answer in schema.findall("answers/answer")],
                "label": int("B" in schema.findtext("correctAnswer")),
            }
            print(json.dumps(item), file=output)


def run_harness(model: HFLM, folder: Path, task_file: str, **changes: str) -> list[dict]:
    """Run one of the harness's tasks on `items.jsonl` in `folder`, and return its record of each item."""
    task = {
        "include": str(Path(lm_eval.__file__).parent / "tasks" / task_file),
        "task": "local",
        "dataset_path": "json",
        "dataset_name": None,
        "dataset_kwargs": {"data_files": {"test": str(folder / "items.jsonl")}},
    }
    (folder / "local.yaml").write_text(json.dumps(task | changes))
    manager = TaskManager(include_path=str(folder), include_defaults=False)
    results = lm_eval.simple_evaluate(model, tasks=["local"], task_manager=manager, bootstrap_iters=0)
    return sorted(results["samples"]["local"], key=lambda sample: sample["doc_id"])


def main() -> None:
    ours = api.evaluate(MODEL, "wsc273").predictions
    harness_model = HFLM(MODEL, device="cpu", batch_size=16)
    with tempfile.TemporaryDirectory() as folder:
        write_items(Path(folder, "items.jsonl"))
        for column, delimiter in (("partial-two-spaces", " "), ("partial", "")):  # the harness's default is " "
            samples = run_harness(harness_model, Path(folder), "wsc273/default.yaml", target_delimiter=delimiter)
            accuracy = np.array([100 * sample["acc"] for sample in samples])
            scores = np.array([[response[0] for response in sample["filtered_resps"]] for sample in samples])
            gaps = np.abs(scores - np.stack(ours[f"{column} log-probabilities"])).max(1)
            agreeing = (ours[column] == accuracy).sum()
            print(
                f"{column}: ours {ours[column].mean():.2f}, theirs {accuracy.mean():.2f} with delimiter {delimiter!r}. "
                f"Of {len(samples)} items {agreeing} agree; largest gap {gaps.max():.1e} nats."
            )
            for index in np.flatnonzero(gaps > 1e-2):
                print(f"  item {index + 1} differs by {gaps[index]:.2f} nats: {samples[index]['arguments']}")


if __name__ == "__main__":
    main()
