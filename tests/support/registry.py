"""Debian's docker-registry on loopback, behind a password, and a relay in front of it that can cut downloads."""

import base64
import http.client
import http.server
import io
import json
import os
import re
import shutil
import socket
import subprocess
import tarfile
import threading
import time
import uuid
from contextlib import contextmanager, suppress

import docker

from support import needs

USER, PASSWORD = "me", "correct-horse"
#: bcrypt, which is all that the registry reads, at its lowest cost.
_HTPASSWD = f"{USER}:$2b$04$9mwEClRpGfo8rO89y2XzluK2HOsXjoekXpk2CJuKKgt3ehVLFUbua\n"


class _Relay(http.server.BaseHTTPRequestHandler):
    def _relay(self):
        self.server.requests.append(f"{self.command} {self.path}")
        upstream = http.client.HTTPConnection("localhost")
        upstream.sock = socket.socket(socket.AF_UNIX)
        upstream.sock.connect(self.server.upstream)
        headers = {name: ", ".join(self.headers.get_all(name)) for name in self.headers if name != "Transfer-Encoding"}
        upstream.request(self.command, self.path, self._body(), headers)
        answer = upstream.getresponse()
        body = answer.read()
        upstream.close()
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        is_download = self.command == "GET" and "/blobs/" in self.path and answer.status < 300
        with suppress(OSError):
            self.wfile.write(body[: len(body) // 2] if is_download and self.server.cuts() else body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = _relay

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def handle_one_request(self):
        if self.rfile.peek(1)[:1] != b"\x16":  # The engine tries TLS first.
            super().handle_one_request()

    def log_message(self, *words):
        pass


class Registry(http.server.ThreadingHTTPServer):
    def __init__(self, folder, upstream):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.folder, self.upstream, self.requests = folder, upstream, []
        self.host = f"127.0.0.1:{self.server_port}"
        #: Whether to break off the next download halfway.
        self.cuts = lambda: False

    def env(self, password=PASSWORD, **config):
        """The variables of a machine on which `docker login` was run."""
        folder = self.folder / uuid.uuid4().hex
        folder.mkdir()
        auths = {self.host: {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}}
        (folder / "config.json").write_text(json.dumps({"auths": auths if password else {}, **config}))
        return {"DOCKER_CONFIG": str(folder), "HWMATRIX_REGISTRY": f"{self.host}/team"}

    def tags(self):
        return {path.name for path in self.folder.glob("data/**/team/hwmatrix/_manifests/tags/*")}

    def publish(self, name):
        """Moves an image, whose name starts with `host`, out of the engine and into the registry."""
        api = docker.from_env().api
        events = list(api.push(name, stream=True, decode=True, auth_config={"username": USER, "password": PASSWORD}))
        assert not any("error" in event for event in events), events
        api.remove_image(name)


@contextmanager
def running_registry(folder):
    program, upstream = needs.program("docker-registry"), f"/tmp/hwmatrix-registry-{uuid.uuid4().hex[:8]}.sock"
    (folder / "htpasswd").write_text(_HTPASSWD)
    config = {
        "version": 0.1,
        "log": {"level": "error", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "http": {"net": "unix", "addr": upstream},
        "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}},
    }
    (folder / "config.yml").write_text(json.dumps(config))
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen([program, "serve", folder / "config.yml"], stdout=log, stderr=log) as process,
        Registry(folder, upstream) as registry,
    ):
        try:
            while not os.path.exists(upstream):
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.02)
            threading.Thread(target=registry.serve_forever, args=(0.05,), daemon=True).start()
            yield registry
            registry.shutdown()
        finally:
            process.kill()
            with suppress(FileNotFoundError):
                os.unlink(upstream)


@contextmanager
def tiny_image(name, *more_programs):
    """A new image with little but `sh`, whose layers are pushed, pulled and committed in no time."""
    programs = [shutil.which(program) for program in ("sh", "cat", "mkdir", *more_programs)]
    linked = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        for program in programs:
            tar.add(program, f"bin/{os.path.basename(program)}")
        for library in set(re.findall(r"(/\S+) \(0x", linked)):
            tar.add(library)
        tar.addfile(tarfile.TarInfo(uuid.uuid4().hex))
    api = docker.from_env().api
    api.import_image_from_data(archive.getvalue(), *name.rsplit(":", 1))
    try:
        yield name
    finally:
        with suppress(docker.errors.APIError):
            api.remove_image(name)


def forget(folder):
    """Removes what was built or pulled for checkouts under `folder`, as if the next job had an engine of its own."""
    from orchestrator.backends.docker import layout
    from orchestrator.backends.docker.building import prune
    from orchestrator.backends.docker.engine.connection import Engine

    return prune.remove_matching(Engine(), lambda labels: labels.get(layout.CHECKOUT, "").startswith(f"{folder}/"))
