import pytest


@pytest.fixture
def in_empty_workspace(tmp_path, monkeypatch):
    """Run the test in an empty folder, so that the repository's params.yaml plays no part."""
    monkeypatch.chdir(tmp_path)
