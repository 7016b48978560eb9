"""Looking an image up, where the registry hands out tokens, as Docker Hub's, GitHub's and NVIDIA's do."""

import base64
import hashlib
import http.server
import json
import threading
from types import SimpleNamespace

import pytest

from orchestrator.backends.apptainer.registry import PROCESSOR, Reference, look_up
from orchestrator.errors import BackendError

MANIFEST = {"config": {"digest": "sha256:c"}}
PLATFORMS = {"sha256:other": "s390x", "sha256:ours": PROCESSOR}
HELD = {
    "/v2/team/app/manifests/1": {
        "manifests": [{"digest": name, "platform": {"architecture": kind}} for name, kind in PLATFORMS.items()]
    },
    "/v2/team/app/manifests/sha256:ours": MANIFEST,
    "/v2/team/app/manifests/garbled": ["no", "manifest"],
}


class WithTokens(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        shown = self.headers["Authorization"]
        if self.path == "/token?service=tests&scope=repository%3Ateam%2Fapp%3Apull":
            is_known = shown == f"Basic {base64.b64encode(b'me:password').decode()}"
            self.answer(200 if is_known else 401, {"token": "granted"})
        elif self.path == "/storage":
            self.answer(400 if shown else 200, {"config": {"Env": ["A=b"]}, "rootfs": {"diff_ids": []}})
        elif shown != "Bearer granted":
            realm = f"http://{self.headers['Host']}/token"
            self.answer(401, {}, {"WWW-Authenticate": f'Bearer realm="{realm}",service="tests"'})
        elif self.path.endswith("/blobs/sha256:c"):
            self.answer(307, {}, {"Location": "/storage"})
        else:
            self.answer(200 if self.path in HELD else 404, HELD.get(self.path))

    def answer(self, code, body, headers=()):
        self.send_response(code)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *words):
        pass


@pytest.fixture
def host(monkeypatch, tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), WithTokens) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        login = {"auths": {host: {"auth": base64.b64encode(b"me:password").decode()}}}
        (tmp_path / "docker-config.json").write_text(json.dumps(login))
        monkeypatch.setenv("APPTAINER_CONFIGDIR", str(tmp_path))
        monkeypatch.setenv("APPTAINER_NO_HTTPS", "1")
        yield host
        server.shutdown()


def test_this_processors_image_is_found_with_apptainers_login(host):
    concealed = []
    steps = SimpleNamespace(conceal=concealed.append)
    listed = look_up(f"{host}/team/app:1", steps)
    assert (listed.details["Id"], listed.details["Config"]) == ("sha256:c", {"Env": ["A=b"]})
    assert listed.uri == f"docker://{host}/team/app@sha256:{hashlib.sha256(json.dumps(MANIFEST).encode()).hexdigest()}"
    assert listed.env == {"APPTAINER_DOCKER_USERNAME": "me", "APPTAINER_DOCKER_PASSWORD": "password"}
    assert "password" in concealed
    assert look_up(f"{host}/team/app:2", steps) is None
    with pytest.raises(BackendError, match="does not answer as a registry should"):
        look_up(f"{host}/team/app:garbled", steps)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("ubuntu", ("docker.io", "library/ubuntu", "latest")),
        ("rocm/pytorch:7.0", ("docker.io", "rocm/pytorch", "7.0")),
        ("localhost:5000/a/b", ("localhost:5000", "a/b", "latest")),
        ("nvcr.io/nvidia/jax:25.01@sha256:ab", ("nvcr.io", "nvidia/jax", "sha256:ab")),
    ],
)
def test_names_are_read_as_docker_reads_them(name, parts):
    assert Reference.parse(name) == parts
