import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from support.project import Project

from orchestrator.machine_settings import machine_settings

pytest_plugins = [
    "support.apptainer",
    "support.engine",
    "support.kubernetes",
    "support.markers",
    "support.podman",
    "support.releases",
    "support.slurm",
]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

_INHERITED = (
    *("HWMATRIX_", "GITHUB_", "SLURM_", "KUBERNETES_", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
    *("PYTEST_ADDOPTS", "PYTEST_XDIST_"),
)


@pytest.fixture(autouse=True, scope="session")
def isolated_history(tmp_path_factory):
    """Also for the fixtures that are set up before any test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("HWMATRIX_HISTORY", raising=False)
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def isolated_machine(request, monkeypatch, tmp_path_factory):
    """No test sees the developer's settings, caches, history or locks."""
    _read_settings_again_after_changes(monkeypatch)
    for name in [name for name in os.environ if name.startswith(_INHERITED)]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Most tests start the command many times.
    monkeypatch.setenv("HWMATRIX_HOME", str(tmp_path_factory.getbasetemp() / "home"))
    monkeypatch.setenv("HWMATRIX_HISTORY", str(tmp_path_factory.mktemp("history") / "history.db"))
    monkeypatch.setenv("HWMATRIX_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("KUBECONFIG", "/this-test-has-no-cluster")
    if not request.node.get_closest_marker("engine"):
        monkeypatch.setenv("DOCKER_HOST", "unix:///this-test-has-no-engine-marker.sock")
    yield
    machine_settings.cache_clear()


def _read_settings_again_after_changes(monkeypatch):
    """hwmatrix reads the environment once, and tests change it as they go."""

    def forgetting(change):
        def changed(*arguments, **options):
            change(*arguments, **options)
            machine_settings.cache_clear()

        return changed

    monkeypatch.setenv, monkeypatch.delenv = forgetting(monkeypatch.setenv), forgetting(monkeypatch.delenv)


@pytest.fixture
def project(tmp_path):
    # Every test gets the characters that break careless quoting.
    return Project(tmp_path / "my project, v1:2", {})
