"""The node's port, to which the API server passes on `pods/log` and `pods/exec`."""

import base64
import hashlib
import http.server
import json
import ssl
import struct
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

from docker.errors import APIError
from docker.models.containers import Container

if TYPE_CHECKING:
    from stand_in_node.nodes import StandInNodes

#: Of RFC 6455.
_WEBSOCKET_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_STDOUT, _RESULT = b"\x01", b"\x03"


class NodeServer(http.server.ThreadingHTTPServer):
    """Answers only the API server, which it knows by its certificate."""

    request_queue_size = 64

    def __init__(self, nodes: "StandInNodes", certificate: Path, key: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.nodes = nodes
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def handle_error(self, *_: object) -> None:
        """An API server that is stopped drops its connections."""


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: NodeServer

    def do_GET(self) -> None:
        url, nodes = urlsplit(self.path), self.server.nodes
        _, verb, namespace, name, _ = url.path.split("/")
        pod = nodes.pods.get((namespace, name))
        if pod is None or pod.container is None or pod.node in nodes.cut_off:
            self.send_error(500 if pod and pod.node in nodes.cut_off else 404)
            return
        try:
            if verb == "exec":
                self._execute(pod.container, parse_qs(url.query)["command"])
            else:
                self._send_log(pod.container)
        except APIError:
            self.send_error(404)

    def _send_log(self, container: Container) -> None:
        """A node serves only the newest file of a rotated log."""
        log = container.logs()
        log = log[len(log) - len(log) % self.server.nodes.log_bytes :]
        self.send_response(200)
        self.send_header("content-length", str(len(log)))
        self.end_headers()
        self.wfile.write(log)

    def _execute(self, container: Container, command: list[str]) -> None:
        output = container.exec_run(command, stderr=False, stream=True).output
        accept = hashlib.sha1(self.headers["sec-websocket-key"].encode() + _WEBSOCKET_GUID).digest()
        self.send_response(101)
        self.send_header("upgrade", "websocket")
        self.send_header("connection", "Upgrade")
        self.send_header("sec-websocket-accept", base64.b64encode(accept).decode())
        self.send_header("sec-websocket-protocol", "v4.channel.k8s.io")
        self.end_headers()
        self.close_connection = True
        room = self.server.nodes.stream_bytes
        # All of it is read whatever happens, since the engine cannot end a container whose output is waiting.
        for chunk in output:
            assert isinstance(chunk, bytes)
            if room > 0:
                with suppress(OSError):
                    self._send_frame(_STDOUT + chunk[:room])
            room -= len(chunk)
        # Even after a cut, as real streams have been seen to.
        self._send_frame(_RESULT + json.dumps({"status": "Success"}).encode())
        with suppress(OSError):
            self.wfile.write(b"\x88\x00")

    def _send_frame(self, payload: bytes) -> None:
        size = len(payload)
        if size < 126:
            length = struct.pack("!B", size)
        else:
            length = struct.pack("!BH", 126, size) if size < 1 << 16 else struct.pack("!BQ", 127, size)
        self.wfile.write(b"\x82" + length + payload)

    def log_message(self, *_: object) -> None:
        pass
