import os
import shutil

import pytest
import torch

from pipeline.config import settings
from pipeline.data.corpora.splits import Document
from pipeline.data.tokenizers.tokenizer import Tokenizer, train_tokenizer
from pipeline.data.tokens import write_tokens
from pipeline.models.kernels import onednn
from tests.helpers import DATA_STAGES, LEAN, made_up_text, run_stages, write_made_up_corpus, write_params

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture(autouse=True, scope="session")
def isolated(tmp_path_factory):
    """No test reads the user's data, cache or MLflow unless it asks to, and none sends telemetry."""
    for name in ("LM_ABLATE_DATA", "MLFLOW_TRACKING_URI", "DVC_ROOT"):
        os.environ.pop(name, None)
    os.environ["LM_ABLATE_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["DVC_SITE_CACHE_DIR"] = str(tmp_path_factory.mktemp("dvc"))
    os.environ |= {"DVC_NO_ANALYTICS": "true", "MLFLOW_DISABLE_TELEMETRY": "true"}
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def kernels_of_a_job():
    """Whatever the test before has left."""
    onednn.use(onednn.is_faster())
    torch.set_flush_denormal(False)  # or hypothesis refuses to draw floats


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    """A folder with `tokenizer` and `tokens` for some made-up text."""
    folder = tmp_path_factory.mktemp("prepared")
    for name in ("tokenizer", "tokens"):
        (folder / name).mkdir()
    texts = [made_up_text(seed) for seed in range(4)]
    documents = [Document("", text) for text in texts]
    train_tokenizer(texts[:3], settings.TokenizerConfig(vocabulary=420), folder / "tokenizer")
    write_tokens(documents[:3], Tokenizer(folder / "tokenizer"), folder / "tokens", "train")
    write_tokens(documents[3:], Tokenizer(folder / "tokenizer"), folder / "tokens", "valid")
    return folder


@pytest.fixture(scope="session")
def tokenizer(prepared):
    return Tokenizer(prepared / "tokenizer")


@pytest.fixture
def lean(tmp_path, monkeypatch):
    """The current folder: a workspace on made-up text, ready to pretrain."""
    monkeypatch.setenv("LM_ABLATE_DATA", str(write_made_up_corpus(tmp_path / "data")))
    monkeypatch.chdir(tmp_path)
    write_params(tmp_path, LEAN)
    run_stages(tmp_path, DATA_STAGES)
    return tmp_path


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not BROWSER:
        pytest.skip("neither Chromium nor Chrome is installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


def pytest_collection_modifyitems(items):
    """The long ones first, so that two workers end together."""
    items.sort(key=lambda item: item.path.parent.name != "stages")
