"""WSC273 item by item: the released GPT-2 here and in lm-evaluation-harness, which has to be installed.

python -m benchmarks.harness. The harness's own task is given the same XML file, in the fields of its data set.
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
from pipeline.data.sources import fetch, open_bytes

MODEL = "openai-community/gpt2"


def write_items(path: Path) -> None:
    (file,) = fetch(catalogue().sources["wsc273"]).values()
    with open_bytes(file.path) as xml, path.open("w", encoding="utf-8") as out:
        for schema in ElementTree.parse(xml).findall("schema")[:273]:
            parts = [" ".join(schema.findtext(f"text/{name}", "").split()) for name in ("txt1", "pron", "txt2")]
            item = {"text": " ".join(parts), "pronoun": parts[1], "pronoun_loc": len(parts[0]) + 1}
            item["options"] = [" ".join(answer.text.split()) for answer in schema.findall("answers/answer")]
            print(json.dumps(item | {"label": int("B" in schema.findtext("correctAnswer"))}), file=out)


def theirs(model: HFLM, folder: Path, delimiter: str) -> list[dict]:
    task = {"include": str(Path(lm_eval.__file__).parent / "tasks/wsc273/default.yaml"), "task": "local"}
    task |= {"dataset_path": "json", "dataset_name": None, "target_delimiter": delimiter}
    task["dataset_kwargs"] = {"data_files": {"test": str(folder / "items.jsonl")}}
    (folder / "local.yaml").write_text(json.dumps(task))
    manager = TaskManager(include_path=str(folder), include_defaults=False)
    found = lm_eval.simple_evaluate(model, tasks=["local"], task_manager=manager, bootstrap_iters=0)
    return sorted(found["samples"]["local"], key=lambda sample: sample["doc_id"])


def main() -> None:
    ours, model = api.evaluate(MODEL, "wsc273").predictions, HFLM(MODEL, device="cpu", batch_size=16)
    with tempfile.TemporaryDirectory() as folder:
        write_items(Path(folder, "items.jsonl"))
        for column, delimiter in (("partial-two-spaces", " "), ("partial", "")):  # " " is its default
            samples = theirs(model, Path(folder), delimiter)
            right = np.array([100 * sample["acc"] for sample in samples])
            scores = np.array([[each[0] for each in sample["filtered_resps"]] for sample in samples])
            gaps = np.abs(scores - np.stack(ours[f"{column} log-probabilities"])).max(1)
            print(
                f"{column}: ours {ours[column].mean():.2f}, theirs {right.mean():.2f} with delimiter {delimiter!r}. "
                f"Of {len(right)} items {(ours[column] == right).sum()} agree; largest gap {gaps.max():.1e} nats."
            )
            for n in np.flatnonzero(gaps > 1e-2):
                print(f"  item {n + 1} differs by {gaps[n]:.2f} nats: {samples[n]['arguments']}")


if __name__ == "__main__":
    main()
