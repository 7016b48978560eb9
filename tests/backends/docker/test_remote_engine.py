"""Runs on an engine behind a real sshd and a TLS proxy."""

import getpass
import json
import os
import shutil
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import docker
import pytest
from support import needs
from support.registry import forget, tiny_image
from support.remote import MAX_SESSIONS, engine_socket, make_certificates, sshd, tls_proxy
from support.runs import by_suite, write_matrix
from support.waiting import wait_for

from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.engine.endpoint import find_endpoint, is_remote
from orchestrator.errors import BackendUnavailable

# A stand-in GPU needs no locked memory, which not every engine may grant.
MODEST = {"ulimits": [{"name": "memlock", "soft": 65536, "hard": 65536}]}


@pytest.fixture(scope="module")
def _server(tmp_path_factory, base_image):
    with sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
def ssh(_server, monkeypatch):
    monkeypatch.setenv("PATH", f"{_server.path}{os.pathsep}{os.environ['PATH']}")
    return _server


@pytest.fixture
def tls(tmp_path, base_image):
    """The variables of a GitLab job with Docker-in-Docker."""
    certificates = make_certificates(tmp_path / "certs")
    with tls_proxy(certificates) as address:
        yield {"DOCKER_HOST": address, "DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": str(certificates)}


def refusal(monkeypatch, **env):
    for name, value in env.items():
        monkeypatch.setenv(name, str(value))
    with closing(Engine()) as engine, pytest.raises(BackendUnavailable) as caught:
        assert engine.version
    assert "\n" not in str(caught.value)
    return str(caught.value)


def stand_in_gpu(project):
    """An AMD GPU is only device nodes. Runs know it by its node's path, which is spelt as in no other test."""
    node = "/dev/" + "".join("./" if bit == "1" else "/" for bit in f"{uuid.uuid4().int % 2**24:b}") + "null"
    path = project.root.parent / "inventory.yaml"
    path.write_text(json.dumps({"kfd": "/dev/zero", "gpus": [{"id": "card", "hardware": "mi300x", "render": node}]}))
    project.env["HWMATRIX_INVENTORY"] = path


def containers_of(out):
    if not (out / "results.json").exists():
        return []
    run = json.loads((out / "results.json").read_text())["run"]
    with closing(docker.from_env()) as client:
        return client.api.containers(filters={"label": [f"hwmatrix.run={run}", "hwmatrix.cell"]})


def release(container):
    with closing(docker.from_env()) as client:
        client.containers.get(container["Id"]).exec_run(["touch", "/tmp/go"])


def test_a_run_over_ssh_brings_back_its_results_and_leaves_no_process(docker_project, ssh):
    docker_project.write("data.txt", "from the laptop")
    suites = {
        "copy": "cp data.txt {{out}}",
        "huge": {"run": "true", "cpus": 100000},
        "gpu": {"run": "true", "when": "hardware = a100"},
    }
    write_matrix(docker_project, suites, backend="docker", matrix={"hardware": ["cpu", "a100"]})
    cells = docker_project.run(env={"DOCKER_HOST": "ssh://LabBox"})
    (artifact,) = cells["cpu-copy"]["attempts"][0]["artifacts"]
    assert (docker_project.out / artifact).read_text() == "from the laptop"
    assert f"has {docker.from_env().info()['NCPU']}" in cells["cpu-huge"]["reason"]
    assert cells["a100-gpu"]["status"] == "unavailable"
    assert "HWMATRIX_INVENTORY" in cells["a100-gpu"]["reason"]
    assert ssh.clients() == []


def test_calls_share_one_login_and_outgrow_the_limit_on_sessions(ssh, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"ssh://{getpass.getuser()}@127.0.0.1:{ssh.port}{engine_socket()}")
    before = ssh.logins()
    with closing(Engine()) as engine, ThreadPoolExecutor(3 * MAX_SESSIONS) as threads:
        for number in range(30):
            assert engine.find("look", lambda number=number: engine.api.inspect_volume(f"absent-{number}")) is None
        assert ssh.logins() == before + 1
        # Each stream keeps its session, and none is tried twice.
        streams = list(threads.map(lambda _: engine.api.events(), range(3 * MAX_SESSIONS)))
        assert len(ssh.clients()) > len(streams)
    assert ssh.clients() == []


def test_a_login_of_the_users_own_is_used_and_left_open(ssh, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "ssh://shared")
    subprocess.run(["ssh", "-T", "shared", "true"], stdin=subprocess.DEVNULL, check=True)
    try:
        before = ssh.logins()
        with closing(Engine()) as engine:
            assert engine.api.ping()
        assert ssh.logins() == before
    finally:
        subprocess.run(["ssh", "-O", "exit", "shared"], check=True)


@pytest.mark.parametrize(
    ("host", "words"),
    [
        ("unknown", "host key of unknown is not known; check and accept it with `ssh unknown`"),
        ("changed", "host key of changed has changed"),
        ("refusing", "refusing refused your ssh key"),
        ("me:secret@127.0.0.1", "write it as ssh://[USER@]HOST"),
        ("127.0.0.1:port", "write it as ssh://[USER@]HOST"),
        ("LabBox/no/such.sock", "/no/such.sock"),
    ],
)
def test_what_stops_ssh_is_said_in_one_sentence(ssh, monkeypatch, host, words):
    said = refusal(monkeypatch, DOCKER_HOST=f"ssh://{host}")
    assert words in said
    assert "secret" not in said
    assert ssh.clients() == []


def test_what_stops_tls_is_said_in_one_sentence(tls, tmp_path, monkeypatch):
    good, other = tmp_path / "certs", make_certificates(tmp_path / "other")
    assert "is not trusted" in refusal(monkeypatch, **tls | {"DOCKER_CERT_PATH": other})
    shutil.copy(good / "ca.pem", other)
    assert "refused your certificate" in refusal(monkeypatch)
    shutil.copy(good / "key.pem", other)
    assert "not a pair" in refusal(monkeypatch)
    (other / "cert.pem").unlink()
    assert "refused your certificate" in refusal(monkeypatch)
    (other / "ca.pem").unlink()
    assert f"cannot use {other}/ca.pem" in refusal(monkeypatch)


def test_contexts_are_chosen_as_the_docker_command_chooses_them(tls, ssh, tmp_path, monkeypatch):
    def command(*words):
        return subprocess.run([needs.program("docker"), "context", *words], check=True, capture_output=True).stdout

    def reached():
        assert find_endpoint().address == json.loads(command("inspect"))[0]["Endpoints"]["docker"]["Host"]
        with closing(Engine()) as engine:
            assert engine.api.ping()
        assert is_remote()
        return find_endpoint().address

    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    files = ",".join(f"{name}={tls['DOCKER_CERT_PATH']}/{name}.pem" for name in ("ca", "cert", "key"))
    command("create", "secure", "--docker", f"host={tls['DOCKER_HOST']},{files}")
    command("create", "lab", "--docker", "host=ssh://LabBox")
    monkeypatch.setenv("DOCKER_CONTEXT", "secure")
    assert reached() == tls["DOCKER_HOST"]
    command("use", "lab")
    assert reached() == tls["DOCKER_HOST"]
    assert "no Docker context 'typo'" in refusal(monkeypatch, DOCKER_CONTEXT="typo")
    monkeypatch.delenv("DOCKER_CONTEXT")
    assert reached() == "ssh://LabBox"
    monkeypatch.setenv("DOCKER_HOST", "ssh://other-name")
    assert reached() == "ssh://other-name"


def test_two_laptops_and_the_engines_own_machine_take_turns_on_one_gpu(docker_project, ssh, tls, tmp_path):
    project = docker_project
    stand_in_gpu(project)
    suites = {"long": "until test -e /tmp/go; do sleep 0.1; done", "short": "sleep 0.5"}
    write_matrix(project, suites, backend="docker", matrix={"hardware": "mi300x"}, docker=MODEST)
    other_authority = make_certificates(tmp_path / "web") / "ca.pem"
    people = {
        "ssh": ("long", {"DOCKER_HOST": "ssh://LabBox"}),
        # None of this machine's settings say anything of the engine's.
        "tls": ("short", tls | {"ROCR_VISIBLE_DEVICES": "", "REQUESTS_CA_BUNDLE": other_authority}),
        "local": ("short", {}),
    }
    runs = {}

    def start(name):
        suite, env = people[name]
        with open(tmp_path / f"{name}.log", "w") as log:
            env = env | {"HWMATRIX_LOCK_DIR": tmp_path / f"locks-{name}"}
            runs[name] = project.start("run", suite, "--out", tmp_path / name, env=env, stdout=log, stderr=log)

    def said(name):
        return (tmp_path / f"{name}.log").read_text()

    try:
        start("ssh")
        wait_for(lambda: containers_of(tmp_path / "ssh") or runs["ssh"].poll() is not None)
        assert runs["ssh"].poll() is None, said("ssh")
        (holder,) = containers_of(tmp_path / "ssh")
        details = docker.from_env().api.inspect_container(holder["Id"])
        assert [mount for mount in details["Mounts"] if mount["Type"] != "volume"] == []
        assert details["HostConfig"]["GroupAdd"] is None
        start("tls")
        start("local")
        for name in ("tls", "local"):
            wait_for(lambda name=name: "mi300x-long (" in said(name) or runs[name].poll() is not None)
            assert f"mi300x-long ({getpass.getuser()}@" in said(name)
        release(holder)
        assert {name: run.wait(300) for name, run in runs.items()} == dict.fromkeys(people, 0)
    finally:
        for run in runs.values():
            run.terminate()
            run.wait(60)
    attempts = [json.loads((tmp_path / name / "results.json").read_text())["cells"][0]["attempts"] for name in people]
    spans = sorted((each["started"], each["started"] + each["seconds"]) for (each,) in attempts)
    assert spans[0][1] <= spans[1][0] + 0.01
    assert spans[1][1] <= spans[2][0] + 0.01


def test_a_killed_run_leaves_no_ssh_and_the_next_one_clears_its_lease(docker_project, ssh):
    project = docker_project
    stand_in_gpu(project)
    project.env["DOCKER_HOST"] = "ssh://LabBox"
    suites = {"long": "until test -e /tmp/go; do sleep 0.1; done", "short": "sleep 0.5"}
    write_matrix(project, suites, backend="docker", matrix={"hardware": "mi300x"}, docker=MODEST)
    out = project.out.with_name("killed")
    with project.start("run", "long", "--out", out) as killed:
        wait_for(lambda: containers_of(out) or killed.poll() is not None)
        killed.kill()
    assert containers_of(out)
    wait_for(lambda: not ssh.clients(), seconds=60)
    assert by_suite(project.run("short"))["short"]["status"] == "passed"
    assert containers_of(out) == []
    posts = docker.from_env().api.volumes(filters={"label": "hwmatrix.post"})
    for folder in (out, project.out):
        assert json.loads((folder / "results.json").read_text())["run"] not in json.dumps(posts)


def test_a_mount_that_the_engines_machine_lacks_makes_the_cell_unavailable(docker_project, tls):
    lacking = {"run": "true", "mounts": "/no/such/folder:/data"}
    suites = {"runs": lacking, "prepares": lacking | {"prepare": "true"}, "other": "true"}
    write_matrix(docker_project, suites, backend="docker")
    for flags, code in (((), 0), (("--require-hardware", "--repeat", "2"), 3)):
        cells = by_suite(docker_project.run(*flags, env=tls, code=code))
        assert cells.pop("other")["status"] == "passed"
        for cell in cells.values():
            assert (cell["status"], cell["attempts"]) == ("unavailable", [])
            assert "/no/such/folder does not exist" in cell["reason"]


@pytest.mark.parametrize("way", ["ssh", "tls", "context"])
def test_buildkit_builds_on_the_engine_that_runs_the_cells(project, ssh, tls, tmp_path, way):
    needs.program("docker-buildx")
    env = {"ssh": {"DOCKER_HOST": "ssh://LabBox"}, "tls": tls}.get(way)
    if way == "context":
        env = {"DOCKER_CONFIG": str(tmp_path / "docker"), "DOCKER_HOST": None}
        for words in (["create", "lab", "--docker", "host=ssh://LabBox"], ["use", "lab"]):
            variables = {name: value for name, value in (os.environ | env).items() if value}
            subprocess.run(["docker", "context", *words], env=variables, check=True, capture_output=True)
    with tiny_image(f"tiny-{uuid.uuid4().hex[:8]}:1") as parent:
        project.write("Dockerfile", f"FROM {parent}\nRUN --mount=type=bind,target=/src cat /src/Dockerfile >/made\n")
        write_matrix(project, {"a": "cat /made"}, backend="docker", image={"dockerfile": "Dockerfile"})
        assert parent in project.log(project.run(env=env)["cpu-a"])
        forget(tmp_path)
