"""A remembered hash is used only for the source that it was computed from."""

from pathlib import Path

import pytest

from pipeline.planning import code_cache
from pipeline.planning.code_cache import remembered


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(code_cache, "PACKAGE_ROOT", tmp_path)
    monkeypatch.setattr(code_cache, "_first_source_digest", code_cache.source_digest)  # each call is a new process
    Path("work/.store").mkdir(parents=True)
    Path("pipeline").mkdir()
    Path("pipeline/model.py").write_text("one")
    return Path("pipeline/model.py")


def test_it_is_computed_once_for_each_version_of_the_source_and_again_if_it_is_damaged(source):
    computed = []

    def compute(name):
        computed.append(source.read_text())
        return {name: source.read_text()}

    assert remembered("model", compute) == remembered("model", compute) == {"model": "one"}
    source.write_text("two")
    assert remembered("model", compute) == {"model": "two"}
    (stored,) = Path("work/.store/code").glob("*/*")
    stored.write_text("{")
    assert remembered("model", compute) == {"model": "two"}
    assert computed == ["one", "two", "two"]


def test_nothing_is_kept_if_the_source_is_edited_meanwhile(source):
    def edit_and_compute(name):
        source.write_text("two")
        return {name: "two"}

    remembered("model", edit_and_compute)
    source.write_text("one")
    assert remembered("model", lambda name: {name: "one"}) == {"model": "one"}
