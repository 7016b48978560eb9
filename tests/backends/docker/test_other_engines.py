"""Engines and Slurm releases that the integration tests do not have, played by what their sources say they answer."""

import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from orchestrator.backend_context import BackendContext
from orchestrator.backends.api import create_backend
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.building import prune
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.job import Environment, Job
from orchestrator.errors import BackendError, BackendUnavailable
from orchestrator.executors.slurm.client import Client
from orchestrator.hardware.model import Gpu
from orchestrator.source.snapshot import Sources

PODMAN = {"ApiVersion": "1.41", "Components": [{"Name": "Podman Engine", "Version": "5.4.2"}]}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        path = urlsplit(self.path).path.removeprefix(f"/v{self.server.answers['/version']['ApiVersion']}")
        self.server.bodies[path] = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_known = path in self.server.answers
        body = json.dumps(self.server.answers[path]).encode() if is_known else b"Not Found\n"
        self.send_response(200 if is_known else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *arguments):
        pass


@pytest.fixture
def played(tmp_path_factory, monkeypatch):
    """Docker 29, which refuses the API of 20.10."""
    folder = tmp_path_factory.mktemp("engine")
    (folder / "config.json").write_text("{}")
    monkeypatch.setenv("DOCKER_CONFIG", str(folder))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/s")
    with ThreadingUnixStreamServer(f"{folder}/s", Handler) as server:
        server.config, server.bodies = folder / "config.json", {}
        server.answers = {"/version": {"ApiVersion": "1.52"}, "/info": {}, "/containers/json": []}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def context(tmp_path):
    def once(key, label, retry, work, **options):
        return work(lambda output: None)

    steps = SimpleNamespace(once=once, conceal=lambda secret: None, notice=lambda text: None)
    return BackendContext(root=tmp_path, run_id="0a1b", steps=steps, sources=Sources(tmp_path), stop=threading.Event())


@pytest.mark.parametrize("entry", [{"auth": "hunter2"}, {"auth": "aHVudGVyMg=="}, {"auth": ""}, {"auth": 5}, "hunter2"])
def test_a_damaged_login_is_not_a_silent_engine(played, entry):
    played.config.write_text(json.dumps({"auths": {"registry.example.com": entry}}))
    with closing(Engine()) as engine, pytest.raises(BackendUnavailable) as caught:
        assert engine.version
    assert str(caught.value).startswith(f"a login in {played.config} is damaged;")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(("options", "limits"), [(None, ["memlock"]), (["name=cgroupns", "name=rootless"], [])])
def test_only_an_engine_that_may_is_asked_to_lift_the_lock_limit(played, context, options, limits):
    played.answers["/info"] = {"SecurityOptions": options}
    gpu = Gpu(id="GPU-0a1b", hardware=None, vendor="nvidia")
    environment = Environment(name="a", id="a", source="/workspace")
    job = Job(cell="a", environment=environment, commands=("true",), vendor="nvidia", gpus=(gpu,))
    with closing(create_backend("docker", context)) as backend, pytest.raises(BackendError, match="create a container"):
        backend.runtime.run(job, lambda output: None, context.root)
    asked = json.loads(played.bodies["/containers/create"])["HostConfig"]
    assert [limit["Name"] for limit in asked.get("Ulimits", ())] == limits


@pytest.mark.parametrize("prefix", ["", "localhost/", "docker.io/library/"])
def test_prune_knows_its_images_however_the_engine_lists_them(played, prefix):
    labels = {layout.KIND: "source"}
    played.answers["/images/json"] = [
        {"Id": "sha256:01", "RepoTags": [f"{prefix}hwmatrix-source:0a"], "Labels": labels},
        {"Id": "sha256:02", "RepoTags": [f"{prefix}mine:1"], "Labels": labels},
        {"Id": "sha256:03", "RepoTags": None, "Labels": None},
    ]
    played.answers |= {"/images/hwmatrix-source:0a": [], "/images/mine:1": [], "/volumes": {"Volumes": None}}
    assert prune.prune(None) == ["hwmatrix-source:0a"]


@pytest.mark.parametrize(("printed", "code"), [("23296", 91), ("91:0", 91), ("9", 0), ("0:9", 0)])
def test_exit_codes_of_old_and_new_slurm(tmp_path, monkeypatch, printed, code):
    for name in ("sbatch", "squeue", "scancel", "scontrol"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho 'run-1|7|0|FAILED|n1|{printed}|None|'\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    [task] = Client(threading.Event(), print, 0, {}).tasks("run-")
    assert task.exit_code == code
