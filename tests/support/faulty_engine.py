"""A Unix socket in front of the real engine, which can break calls, record them, and drop device requests."""

import http.client
import json
import os
import re
import select
import socket
import socketserver
import tempfile
import threading
from collections import Counter
from contextlib import contextmanager, suppress

#: Refused with a 500; dropped before the engine hears it; dropped after the engine has acted; cut in the answer.
FAULTS = ("error", "drop", "lose-answer", "cut-answer")
#: One more fault, "cut-later", ends an answer without a word after this many bytes.
CUT_LATER_BYTES = 200_000
_ERROR = b'{"message":"ttrpc: closed"}'


def kind_of(method, path):
    """Such as "POST /containers/start"."""
    parts = re.sub(r"^/v[\d.]+", "", path.partition("?")[0]).strip("/").split("/")
    named = len(parts) > 1 and parts[-1].isalpha()
    return f"{method} /{parts[0]}" + (f"/{parts[-1]}" if named else "/ID" if len(parts) > 1 else "")


class _Call(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.socket(socket.AF_UNIX) as engine:
            self._relay(self.request, engine)

    def _relay(self, client, engine):
        data = b""
        while b"\r\n\r\n" not in data:
            if not (more := client.recv(65536)):
                return
            data += more
        head, _, body = data.partition(b"\r\n\r\n")
        kind = kind_of(*head.decode().split()[:2])
        if kind == "POST /containers/create":
            head, body = self._created(client, head, body)
        fault = self.server.choose(kind)
        with self.server.lock:
            self.server.calls[kind] += 1
            if fault:
                self.server.faults[kind] += 1
        if fault == "error":
            client.sendall(
                b"HTTP/1.1 500 Error\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(_ERROR), _ERROR)
            )
        if fault in ("error", "drop"):
            return
        if b"Upgrade" not in head:
            # One call a connection, so that each is seen.
            head = re.sub(rb"\r\nConnection: [^\r]*", b"", head) + b"\r\nConnection: close"
        engine.connect(self.server.engine)
        engine.sendall(head + b"\r\n\r\n" + body)
        if kind == "GET /info" and self.server.info:
            client.sendall(self._with_more_info(engine))
            return
        answered = 0
        while True:
            for source in select.select([client, engine], [], [])[0]:
                data = source.recv(1 << 20)
                if not data or (fault == "lose-answer" and source is engine):
                    return
                if fault == "cut-later" and source is engine and answered + len(data) > CUT_LATER_BYTES:
                    client.sendall(data[: CUT_LATER_BYTES - answered])
                    return
                answered += len(data) if source is engine else 0
                if fault == "cut-answer" and source is engine:
                    client.sendall(data[: max(data.find(b"\r\n\r\n") + 4, len(data) - 20)])
                    return
                (engine if source is client else client).sendall(data)

    def _with_more_info(self, engine):
        answer = http.client.HTTPResponse(engine)
        answer.begin()
        body = json.dumps(json.load(answer) | self.server.info).encode()
        return b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)

    def _created(self, client, head, body):
        length = int(re.search(rb"Content-Length: (\d+)", head)[1])
        while len(body) < length:
            body += client.recv(65536)
        config = json.loads(body)
        if config["Cmd"] != ["/absent"]:  # That one only asks whether the engine has the toolkit.
            self.server.created.append(json.loads(body))
        self.server.edit(config["HostConfig"])
        if self.server.without_gpus:
            config["HostConfig"].pop("DeviceRequests", None)
            config["HostConfig"].pop("Ulimits", None)
        body = json.dumps(config).encode()
        return re.sub(rb"Content-Length: \d+", b"Content-Length: %d" % len(body), head), body


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128


@contextmanager
def faulty_engine(project, choose=lambda kind: None, *, without_gpus=False, edit=lambda host_config: None, info=None):
    """Points the project at the proxy. `choose` is given each call's kind, and gives one of FAULTS or None.

    `edit` may change what a new container asks for, as an engine's own configuration does. `info` is added to
    what the engine says about itself.
    """
    with tempfile.TemporaryDirectory() as folder, _Server(f"{folder}/engine.sock", _Call) as server:
        before = dict(project.env)
        address = (os.environ | before).get("DOCKER_HOST", "unix:///var/run/docker.sock")
        server.engine = address.removeprefix("unix://")
        server.choose, server.without_gpus, server.edit, server.info = choose, without_gpus, edit, info
        server.calls, server.faults, server.created, server.lock = Counter(), Counter(), [], threading.Lock()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        project.env["DOCKER_HOST"] = f"unix://{server.server_address}"
        try:
            yield server
        finally:
            del project.env["DOCKER_HOST"]
            project.env |= {name: value for name, value in before.items() if name == "DOCKER_HOST"}
            server.shutdown()
