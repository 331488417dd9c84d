"""A study runs without the library of a kind of tokenizer that it does not use."""

import os
from importlib import metadata

import pytest

from pipeline.common import provenance
from tests.helpers import LEAN, ROOT, command, study, write_made_up_corpus, write_params

TOKENIZE_SCRIPT = """
import sys
from pathlib import Path

from pipeline.config import settings
from pipeline.data.tokenizers.tokenizer import Tokenizer, train_tokenizer

for kind in sys.argv[1:]:
    Path(kind).mkdir()
    train_tokenizer(["the old dog"], settings.TokenizerConfig(kind=kind), Path(kind))
    tokenizer = Tokenizer(Path(kind))
    print(kind, tokenizer.decode(tokenizer.encode("the dog")))
"""
STUDY_SCRIPT = """
import sys
from pathlib import Path

from pipeline import api
from tests.helpers import run_stages

if __name__ == "__main__":
    for kind in sys.argv[1:]:
        run_stages(Path(kind))
        model = api.load(Path(kind, "work/smoke/gpt1/models/gpt1-transformer/seed-1"))
        print(kind, "scored", model.score("the old dog").words, "words")
"""
for_each_missing_library = pytest.mark.parametrize(
    ("library", "kinds"), [("tokenizers", ["bpe", "word", "byte"]), ("sentencepiece", ["byte-bpe"])]
)


def run_without(library, folder, script, kinds, **variables):
    """Run the script where importing the library fails, in worker processes too."""
    (folder / "broken").mkdir()
    (folder / "broken" / f"{library}.py").write_text("raise ImportError('this library is broken')")
    # Lightning's torchmetrics imports transformers if that is installed, and transformers imports `tokenizers`.
    (folder / "broken/transformers.py").write_text("AutoModel = AutoTokenizer = None")
    (folder / "script.py").write_text(script)
    return command(folder, "script", *kinds, PYTHONPATH=f"{folder / 'broken'}{os.pathsep}{ROOT}", **variables)


@for_each_missing_library
def test_a_tokenizer_is_trained_and_used_without_the_other_library(tmp_path, library, kinds):
    assert run_without(library, tmp_path, TOKENIZE_SCRIPT, kinds).splitlines() == [f"{kind} the dog" for kind in kinds]


@pytest.mark.rounds
@for_each_missing_library
def test_a_study_runs_without_the_other_library(tmp_path, library, kinds):
    for kind in kinds:
        (tmp_path / kind).mkdir()
        tokenizer = {"kind": kind, "normalise": "none", "vocabulary": 400 if "bpe" in kind else None}
        write_params(tmp_path / kind, LEAN, study(tokenizer=tokenizer), {"seeds": 1})
    printed = run_without(
        library, tmp_path, STUDY_SCRIPT, kinds, LM_ABLATE_DATA=str(write_made_up_corpus(tmp_path / "data"))
    )
    for kind in kinds:
        assert f"{kind} scored 3 words" in printed


def test_provenance_leaves_out_a_library_that_is_not_installed(monkeypatch):
    discover = metadata.Distribution.discover

    def without_sentencepiece(**query):
        return iter([]) if query.get("name") == "sentencepiece" else discover(**query)

    monkeypatch.setattr(metadata.Distribution, "discover", without_sentencepiece)
    versions = provenance.provenance()["versions"]
    assert "sentencepiece" not in versions
    assert versions["torch"] == metadata.version("torch")
