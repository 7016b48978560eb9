"""A job's login to the registry must not lose the runner's engine, nor stay behind on the runner."""

import base64
import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import needs

from orchestrator.backends.docker.engine.endpoint import find_endpoint
from orchestrator.ci.pipeline.login import logged_in
from orchestrator.ci.systems import gitlab

LOGIN = base64.b64encode(b":sesame").decode()


@contextmanager
def by_password(folder, monkeypatch):
    monkeypatch.setenv("HWMATRIX_REGISTRY", "registry.invalid/team")
    monkeypatch.setenv("HWMATRIX_REGISTRY_PASSWORD", "sesame")
    with logged_in(folder):
        assert "HWMATRIX_REGISTRY_PASSWORD" not in os.environ
        yield
    assert not list(folder.glob("docker-*"))


@contextmanager
def by_gitlabs_variable(folder, monkeypatch):
    script = gitlab.pipeline([], [], "")[".hwmatrix"]["before_script"][-1] + "\nenv | grep ^DOCKER_CON"
    monkeypatch.setenv("DOCKER_AUTH_CONFIG", json.dumps({"auths": {"registry.invalid": {"auth": LOGIN}}}))
    for line in subprocess.check_output(["bash", "-eo", "pipefail", "-c", script], cwd=folder, text=True).splitlines():
        monkeypatch.setenv(*line.split("=", 1))
    yield


@pytest.mark.parametrize("login", [by_password, by_gitlabs_variable])
@pytest.mark.parametrize("has_context", [True, False])
def test_the_runners_engine_is_still_found(tmp_path, monkeypatch, login, has_context):
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    home = tmp_path / "the runner"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    if has_context:
        docker = needs.program("docker")
        for argv in (["create", "rootless", "--docker", f"host=unix://{tmp_path}/own.sock"], ["use", "rootless"]):
            subprocess.run([docker, "context", *argv], check=True, capture_output=True)
    engine = find_endpoint()
    assert engine.address.endswith("own.sock") == has_context
    with login(tmp_path, monkeypatch):
        config = Path(os.environ["DOCKER_CONFIG"], "config.json")
        assert config.is_relative_to(tmp_path)
        assert json.loads(config.read_text())["auths"] == {"registry.invalid": {"auth": LOGIN}}
        assert find_endpoint() == engine
    assert not any(LOGIN in path.read_text() for path in home.rglob("*") if path.is_file())
