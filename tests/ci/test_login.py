"""A job's login to the registry must not lose the runner's engine, nor stay behind on the runner."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from support import needs

from orchestrator.backends.docker.engine.endpoint import find_endpoint
from orchestrator.ci.systems import gitlab
from orchestrator.scaffold.pipelines import pipeline_file


def github_login():
    steps = yaml.safe_load(pipeline_file("github", Path("matrix.yaml")))["jobs"]["test"]["steps"]
    (script,) = (step["run"] for step in steps if step.get("name") == "Log in to the registry")
    return f'docker() {{ cat > "$DOCKER_CONFIG/password"; }}\n{script}'


def gitlab_login():
    script = gitlab.pipeline([], [], "")[".hwmatrix"]["before_script"][-1]
    return f'{script}\nenv | grep ^DOCKER_CON > "$GITHUB_ENV"'


@pytest.mark.parametrize("login", [github_login, gitlab_login])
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
    job = {"RUNNER_TEMP": tmp_path, "GITHUB_ENV": tmp_path / "env", "REGISTRY_PASSWORD": "sesame"}
    job |= {"DOCKER_AUTH_CONFIG": json.dumps({"auths": {"registry.invalid": {"auth": "sesame"}}})}
    subprocess.run(["bash", "-eo", "pipefail", "-c", login()], cwd=tmp_path, env=os.environ | job, check=True)
    for line in (tmp_path / "env").read_text().splitlines():
        monkeypatch.setenv(*line.split("=", 1))
    assert Path(os.environ["DOCKER_CONFIG"]).is_relative_to(tmp_path)
    assert find_endpoint() == engine
    assert not any("sesame" in path.read_text() for path in home.rglob("*") if path.is_file())
