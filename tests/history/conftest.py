import pytest
from support.history import Repository


@pytest.fixture
def repository(tmp_path, monkeypatch, capsys):
    return Repository(tmp_path / "lib", monkeypatch, capsys)
