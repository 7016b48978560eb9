"""A connection between two agents, which carries lines of JSON and never makes either wait."""

from __future__ import annotations

import ipaddress
import json
import socket
from contextlib import suppress
from typing import Any

_CONNECT_SECONDS = 2
#: The kernel gives up a peer that has been silent for a minute, as after a power cut. A busy agent still answers.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 20, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 4, "TCP_USER_TIMEOUT": 60_000}
_LONGEST_GREETING = 1024


class Link:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in {**_KEEP_ALIVE, "TCP_NODELAY": 1}.items():
            with suppress(OSError):  # Sandboxes lack some of them.
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        self._socket = connection
        self._unsent = self._unread = b""
        self.is_open = True

    @property
    def is_flushed(self) -> bool:
        return not (self.is_open and self._unsent)

    def send(self, message: dict[str, Any]) -> None:
        self.send_line(json.dumps(message).encode())

    def send_line(self, line: bytes) -> None:
        self._unsent += line + b"\n"
        self._flush()

    def receive(self) -> list[dict[str, Any]]:
        self._flush()
        while self._read():
            pass
        *lines, self._unread = self._unread.split(b"\n")
        return [json.loads(line) for line in lines]

    def first_line(self) -> bytes | None:
        """Of a peer who may be anybody, so little is read."""
        self._read()
        line, is_whole, rest = self._unread.partition(b"\n")
        if not is_whole and len(line) < _LONGEST_GREETING:
            return None
        self._unread = rest
        return line

    def close(self) -> None:
        self.is_open = False
        self._socket.close()

    def _flush(self) -> None:
        with suppress(OSError):  # If the peer is gone, reading finds that out, after its last words.
            while self._unsent:
                self._unsent = self._unsent[self._socket.send(self._unsent) :]

    def _read(self) -> bool:
        try:
            data = self._socket.recv(1 << 16)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        self._unread += data
        if not data:
            self.close()
        return bool(data)


def listen(host: str, port: int) -> socket.socket:
    """On every interface, since a machine may know its own name by another address than its peers do."""
    listener = socket.socket(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0])
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host if _is_loopback(host) else "", port))
        listener.listen(socket.SOMAXCONN)
    except OSError:
        listener.close()
        raise
    listener.setblocking(False)
    return listener


def connect(host: str, port: int) -> Link:
    return Link(socket.create_connection((host, port), _CONNECT_SECONDS))


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return False
