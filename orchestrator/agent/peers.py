"""The agents of a cell's nodes meet over TCP. The first passes every message on to all, so all hear one order."""

from __future__ import annotations

import json
import socket
import time
from contextlib import suppress
from typing import Any, Callable

from .links import Link, connect, listen
from .plugin.hwmatrix_pytest import protocol
from .processes import TIMED_OUT, Stopped, Supervisor, say

#: The exit code of a node that misses another: EX_TEMPFAIL.
PEER_MISSING = 75
_CONNECT_PAUSE = 0.25


class PeerMissing(Stopped):
    """This node must stop through no fault of its own. `kind` is "absent" or "lost"."""

    def __init__(self, kind: str, reason: str) -> None:
        super().__init__(reason, PEER_MISSING)
        self.kind = kind


class Peers:
    """All of a cell's nodes, as one of them sees them. Every method but `leave` raises `Stopped`."""

    def __init__(self, meeting: dict[str, Any], env: dict[str, str], supervisor: Supervisor) -> None:
        self.node: int = meeting["node"] if meeting["node"] is not None else int(env["JOB_COMPLETION_INDEX"])
        self.count: int = meeting["nodes"]
        #: Where every node reaches the first.
        self.host: str = meeting["host"] or _own_address()
        self._port: int = meeting["port"]
        self._token: str = meeting["token"]
        self._patience: float = meeting["patience"]
        self._supervisor = supervisor
        #: By node. The first has a link to each of the others, and they have only the one to it.
        self._links: dict[int, Link] = {}
        self._heard: list[dict[str, Any]] = []
        #: How many `gather`s are over. Messages carry it, since one node may be a step ahead.
        self._round = 0

    def meet(self) -> None:
        self._deadline = time.monotonic() + self._patience
        if self.node == 0:
            self._let_the_others_in()
        else:
            self._join_the_first()

    def tell(self, kind: str, value: object) -> None:
        """To all the nodes, this one too."""
        message = {"kind": kind, "node": self.node, "round": self._round, "value": value}
        if self.node == 0:
            self._pass_on(message)
        else:
            self._links[0].send(message)

    def heard(self, kind: str) -> list[Any]:
        """What has been told since the last `gather`, the earliest first."""
        self._exchange()
        self._raise_if_one_is_gone()
        return [message["value"] for message in self._of_this_round(kind)]

    def gather(self, value: object, then: str = "") -> tuple[list[Any], list[Any]]:
        """Waits for every node's value. Gives them by node, with all that was told as `then` before them."""
        self.tell("gather", value)
        while True:
            self._exchange()
            given = {message["node"]: message["value"] for message in self._of_this_round("gather")}
            if len(given) < self.count:
                self._raise_if_one_is_gone()
            elif all(link.is_flushed for link in self._links.values()):
                break
            self._supervisor.pause()
        told = [message["value"] for message in self._of_this_round(then)]
        self._round += 1
        return [given[node] for node in range(self.count)], told

    def leave(self, timed_out: bool) -> None:
        """Before its ranks are ended, so that the other nodes hear of it sooner than their own ranks do."""
        if timed_out and self._links:
            self.tell("timeout", None)
        for link in self._links.values():
            link.close()

    def _let_the_others_in(self) -> None:
        listener = self._keep_trying(lambda: listen(self.host, self._port), "node 0 cannot listen")
        say(f"{protocol.WAITING_AT} {self.host} port {listener.getsockname()[1]}")
        strangers: list[Link] = []
        with listener:
            while len(self._links) < self.count - 1:
                with suppress(BlockingIOError, ConnectionError):
                    strangers.append(Link(listener.accept()[0]))
                strangers = [link for link in strangers if not self._is_dealt_with(link)]
                self.heard("")
                if time.monotonic() > self._deadline:
                    self._give_up()
                self._supervisor.pause()
        for link in strangers:
            link.close()
        self.tell("begin", None)

    def _is_dealt_with(self, link: Link) -> bool:
        """Takes it in or turns it away, once it has said who it is."""
        greeting = link.first_line()
        if greeting is None and link.is_open:
            return False
        absent = {self._greeting(node): node for node in range(1, self.count) if node not in self._links}
        if greeting in absent:
            self._links[absent[greeting]] = link
            link.send_line(self._greeting(0))
        else:
            link.close()
        return True

    def _give_up(self) -> None:
        absent = [str(node) for node in range(1, self.count) if node not in self._links]
        which = f"nodes {', '.join(absent)}" if len(absent) > 1 else f"node {absent[0]}"
        self.tell("absent", f"{which} did not come within the `join_timeout` of {self._patience:g} s")
        self._raise_if_one_is_gone()

    def _join_the_first(self) -> None:
        self._links[0] = self._keep_trying(self._call_the_first, "node 0 was not reached")
        while not self.heard("begin"):
            if time.monotonic() > self._deadline:
                raise PeerMissing("absent", f"not every node came within the `join_timeout` of {self._patience:g} s")
            self._supervisor.pause()

    def _call_the_first(self) -> Link:
        """On a machine's own network, another cell's meeting or any other program may have the port for now."""
        link = connect(self.host, self._port)
        link.send_line(self._greeting(self.node))
        answer = None
        while answer is None and link.is_open and time.monotonic() < self._deadline:
            self._supervisor.pause()
            answer = link.first_line()
        if answer != self._greeting(0):
            link.close()
            raise ConnectionError(f"what listens on port {self._port} did not answer as this cell's node 0")
        return link

    def _greeting(self, node: int) -> bytes:
        return json.dumps([self._token, node]).encode()

    def _keep_trying(self, call: Callable[[], Any], what: str) -> Any:
        """A pod's name resolves some time after it has started, and its peers may start much later."""
        while True:
            try:
                return call()
            except OSError as error:
                if time.monotonic() > self._deadline:
                    within = f"within the `join_timeout` of {self._patience:g} s"
                    raise PeerMissing("absent", f"{what} at {self.host} {within}: {error}") from None
            again = time.monotonic() + _CONNECT_PAUSE
            while time.monotonic() < again:
                self._supervisor.pause()

    def _exchange(self) -> None:
        for node, link in list(self._links.items()):
            was_open = link.is_open
            messages = link.receive()
            if was_open and not link.is_open:
                messages.append({"kind": "lost", "node": node, "round": None, "value": node})
            for message in messages:
                if self.node == 0:
                    self._pass_on(message)
                else:
                    self._heard.append(message)

    def _pass_on(self, message: dict[str, Any]) -> None:
        self._heard.append(message)
        for link in self._links.values():
            link.send(message)

    def _of_this_round(self, kind: str) -> list[dict[str, Any]]:
        return [message for message in self._heard if message["kind"] == kind and message["round"] == self._round]

    def _raise_if_one_is_gone(self) -> None:
        for message in self._heard:
            if message["kind"] == "timeout":
                raise Stopped(f"timed out, as node {message['node']} did", TIMED_OUT)
            if message["kind"] == "absent":
                raise PeerMissing("absent", message["value"])
            if message["kind"] == "lost":
                raise PeerMissing("lost", f"the connection to node {message['node']} was lost")


def _own_address() -> str:
    """A container's name means nothing to its neighbours, but its address does."""
    with suppress(socket.gaierror):
        return socket.gethostbyname(socket.gethostname())
    return "127.0.0.1"  # The engine gave it none, so its containers share the machine's network.
