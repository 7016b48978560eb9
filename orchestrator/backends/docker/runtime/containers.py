"""The life of one container, with every call ready for a connection that breaks."""

import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import IO, Any

from docker.errors import APIError
from docker.models.containers import _create_container_args  # type: ignore[attr-defined]
from requests import Response

from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.docker.engine.connection import Engine, answer_or_raise, retrying, troubles
from orchestrator.backends.docker.runtime import streams
from orchestrator.backends.docker.runtime.arguments import CellMount
from orchestrator.backends.docker.runtime.attach import attached
from orchestrator.backends.job import JobExit
from orchestrator.errors import BackendError, Cancelled, MissingMount
from orchestrator.leases.pool import lock_dir_id, run_is_alive

RUN_LABEL = "hwmatrix.run"
LOCKS_LABEL = "hwmatrix.locks"
CELL_LABEL = "hwmatrix.cell"
#: How an engine that goes down leaves its containers.
_ENDED_BY_ENGINE = (137, 143, 255)
#: Docker's word, and Podman's for a container that has been attached to.
_NEVER_RAN = ("created", "initialized")
_POLL_SECONDS = 0.2
_CLEAN_UP_SECONDS = 30
_STARTING = "start the container"
_READING = "read a container's output"
_BOTH_STREAMS = {"stdout": 1, "stderr": 1}


class NotStarted(BackendError):
    """The engine refused to start the container, so nothing has run in it."""


class Containers:
    """Makes a run's containers, and removes them and those that dead runs left."""

    def __init__(self, engine: Engine, context: BackendContext) -> None:
        self._engine = engine
        self._context = context
        self._made_any = False
        self._leftovers: set[Container] = set()
        self._removals = ThreadPoolExecutor(thread_name_prefix="remove")

    @contextmanager
    def create(
        self, arguments: dict[str, Any], cell: str = "", *, interactive: bool = False, may_linger: bool = False
    ) -> Iterator["Container"]:
        """A container for the length of the block. An `interactive` one runs on the user's terminal.

        One that `may_linger` is removed in the background, since that takes seconds after a large install.
        """
        if self._context.stop.is_set():
            raise Cancelled
        self._made_any = True
        container = Container(self._engine, f"hwmatrix-{uuid.uuid4().hex[:16]}", self._context.stop)
        labels = {**arguments.get("labels", {}), RUN_LABEL: self._context.run_id, LOCKS_LABEL: lock_dir_id()}
        labels |= {CELL_LABEL: cell} if cell else {}
        try:
            container.create({**arguments, "labels": labels}, interactive=interactive)
            yield container
        finally:
            if may_linger and not self._context.stop.is_set():
                self._removals.submit(self._remove, container)
            else:
                self._remove(container)

    def _remove(self, container: "Container") -> None:
        try:
            container.remove()
        except BackendError:
            self._leftovers.add(container)

    def remove_leftovers(self) -> None:
        """Those given up while the engine was out of reach, which may still be computing."""
        for container in self._leftovers.copy():
            container.remove()
            self._leftovers.discard(container)

    def remove_orphans(self) -> None:
        for name, run in self._labelled(f"{LOCKS_LABEL}={lock_dir_id()}"):
            if run != self._context.run_id and not run_is_alive(run):
                Container(self._engine, name, self._context.stop).remove()

    def remove_own(self) -> None:
        self._removals.shutdown()
        own = (f"{RUN_LABEL}={self._context.run_id}", f"{LOCKS_LABEL}={lock_dir_id()}")
        for name, _ in self._labelled(*own) if self._made_any else ():
            Container(self._engine, name, self._context.stop).remove()

    def cells_running(self, run: str) -> set[str]:
        """Of another's run. Its containers that have not started are removed, so that they never do."""
        running = set()
        for listed in self._list(f"{RUN_LABEL}={run}", CELL_LABEL):
            if listed["State"] in _NEVER_RAN:
                # Not forced, so it fails if the container has started meanwhile.
                self._engine.find(
                    "remove a container", partial(self._engine.api.remove_container, listed["Id"], v=True)
                )
            elif listed["State"] not in ("exited", "dead"):
                running.add(listed["Labels"][CELL_LABEL])
        return running

    def _labelled(self, *labels: str) -> list[tuple[str, str]]:
        return [(listed["Id"], listed["Labels"].get(RUN_LABEL, "")) for listed in self._list(*labels)]

    def _list(self, *labels: str) -> list[dict[str, Any]]:
        filters = {"label": list(labels)}
        return self._engine.call(
            "list containers", lambda: list(self._engine.api.containers(all=True, filters=filters))
        )


class Container:
    """One container, from its creation to its removal."""

    def __init__(self, engine: Engine, name: str, stop: threading.Event) -> None:
        self._engine = engine
        self.name = name
        self._stop = stop
        self._is_interactive = False
        self._has_terminal = False
        self._was_cut = False
        self._timed_out = False

    def create(self, arguments: dict[str, Any], *, interactive: bool) -> None:
        self._is_interactive = interactive
        if interactive:
            arguments = arguments | {"tty": True, "stdin_open": True}
        self._has_terminal = bool(arguments.get("tty"))

        def create() -> None:
            try:
                self._engine.api.create_container(**self._request(arguments))
            except TypeError as error:
                raise BackendError(f"docker: {error}", cause="config") from error
            except APIError as error:
                _raise_if_a_mount_is_missing(error, arguments)
                if error.status_code != 409 or self.name not in str(error):  # Else an earlier try got through.
                    raise

        self._engine.call("create a container", create)

    def _request(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """What the SDK's `containers.create` would send. That knows no annotations, and makes a second call."""
        own = {"name": self.name, "log_config": streams.LOG_CONFIG, "version": self._engine.api.api_version}
        arguments = {"command": None} | arguments | own
        annotations = arguments.pop("annotations", None)
        request: dict[str, Any] = _create_container_args(arguments)
        if annotations:
            request["host_config"]["Annotations"] = annotations
        return request

    def put(self, folder: str, archive: IO[bytes]) -> None:
        def put() -> None:
            archive.seek(0)
            self._engine.api.put_archive(self.name, folder, archive)

        self._engine.call("copy files into a container", put)

    @contextmanager
    def get(self, path: str) -> Iterator[IO[bytes] | None]:
        """A tar archive of `path`, or None if there is no such path."""
        if self._engine.flavour.is_podman:
            self._wait_for_podmans_clean_up()
        with tempfile.TemporaryFile() as archive:

            def get() -> IO[bytes]:
                archive.seek(0)
                archive.truncate()
                archive.writelines(self._engine.api.get_archive(self.name, path)[0])
                archive.seek(0)
                return archive

            found = self._engine.find("copy files out of a container", get)
            if found is None:
                self._state()  # The container itself may be what is gone.
            yield found

    def run(self, log: Log, limit: float | None = None, *, stderr: Log | None = None) -> JobExit:
        """Starts it and waits for its end. `log` gets both streams, unless there is a `stderr`."""
        ended = threading.Event()
        with ExitStack() as connections:
            attachment = self._attach_and_start(connections)
            threading.Thread(target=self._watch, args=(ended, limit), daemon=True).start()
            connections.callback(ended.set)
            state = self._follow(attachment, streams.Relay(log, stderr or log))
        if self._stop.is_set():
            raise Cancelled
        explained = self._timed_out or state["OOMKilled"]
        if self._was_cut and state["ExitCode"] in _ENDED_BY_ENGINE and not explained:
            raise BackendError("the container ended while the Docker engine was away", cause="engine")
        return JobExit(exit_code=state["ExitCode"], timed_out=self._timed_out, oom_killed=state["OOMKilled"])

    def terminate(self) -> None:
        with suppress(BackendError), troubles("stop a container"):  # It may have ended, or not yet begun.
            self._engine.api.kill(self.name, "SIGTERM")

    def remove(self) -> None:
        def remove() -> None:
            try:
                self._engine.api.remove_container(self.name, v=True, force=True)
            except APIError as error:
                if error.status_code == 409:
                    raise BackendError("the removal of a container is still under way", cause="engine") from error
                raise

        self._engine.find("remove a container", remove)

    def _state(self) -> dict[str, Any]:
        found = self._engine.find("inspect a container", lambda: self._engine.api.inspect_container(self.name))
        if found is None:
            raise BackendError("the container vanished from the Docker engine", cause="engine")
        state: dict[str, Any] = found["State"]
        return state

    def _wait_for_podmans_clean_up(self) -> None:
        """It unmounts a container that has just ended, even under a copy, which then comes empty or in part.

        Only its own API tells `stopped` from `exited`, which follows that.
        """
        api = self._engine.api

        def status() -> str:
            answer = answer_or_raise(api.get(f"{api.base_url}/v4.0.0/libpod/containers/{self.name}/json"))
            return str(answer.json()["State"]["Status"])

        deadline = time.monotonic() + _CLEAN_UP_SECONDS
        while self._engine.find("inspect a container", status) == "stopped" and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS / 10)

    def _attach_and_start(self, connections: ExitStack) -> Response:
        """Gives the attachment to its output. Podman sets a container up as it attaches, so either call may refuse."""
        try:
            attachment = connections.enter_context(self._attach())
            if self._is_interactive:
                connections.enter_context(attached(self._engine, self.name))
            self._start()
        except BackendError as error:
            if error.cause is None and self._state()["Status"] in _NEVER_RAN:
                raise NotStarted(str(error)) from error
            raise
        return attachment

    def _attach(self) -> Response:
        @troubles(_STARTING)
        def attach() -> Response:
            parameters = {"stream": 1, **_BOTH_STREAMS}
            response = self._engine.api.post(self._url("attach"), params=parameters, stream=True, timeout=None)
            return answer_or_raise(response)

        return retrying(_lost_the_engine)(attach)

    def _start(self) -> None:
        for attempt in retrying(_lost_the_engine):
            with attempt, troubles(_STARTING):
                # A start whose answer was lost may have run to its end, and must not run again.
                if attempt.retry_state.attempt_number == 1 or self._state()["Status"] in _NEVER_RAN:
                    self._engine.api.start(self.name)

    def _watch(self, ended: threading.Event, limit: float | None) -> None:
        deadline = time.monotonic() + (float("inf") if limit is None else limit)
        while not ended.wait(_POLL_SECONDS):
            self._timed_out = time.monotonic() > deadline
            if self._timed_out or self._stop.is_set():
                with suppress(BackendError), troubles("kill a container"):
                    self._engine.api.kill(self.name)

    def _follow(self, attachment: Response, relay: streams.Relay) -> dict[str, Any]:
        """Passes all the output on, and gives the final state. A stream's end proves nothing: only that state does."""
        state = self._state_after(lambda: relay.pass_on(streams.frames(attachment, terminal=self._has_terminal)))
        if not (self._was_cut or state["Running"]):
            last_entries = partial(self._engine_log, tail=streams.LAST_ENTRIES)
            if self._engine.call(_READING, lambda: relay.ends_with(last_entries())):
                return state
        # The log is read only at the end: when it is followed, Podman and Docker before 23 can skip lines.
        while state["Running"]:
            if self._stop.wait(_POLL_SECONDS):
                raise Cancelled
            state = self._state_after(lambda: self._engine.api.wait(self.name))
        if not self._engine.call(_READING, lambda: relay.catch_up(self._engine_log())) and not self._stop.is_set():
            raise BackendError(
                "the connection to the Docker engine was cut, and its log no longer holds all of the output",
                cause="engine",
            )
        return state

    def _state_after(self, call: Callable[[], object]) -> dict[str, Any]:
        """Makes a call that lasts as long as the container, and notes if the connection broke meanwhile."""
        try:
            with troubles(_READING):
                call()
                state: dict[str, Any] = self._engine.api.inspect_container(self.name)["State"]
                return state
        except BackendError:
            self._was_cut = True
            return self._state()

    def _engine_log(self, **options: int) -> Iterator[streams.Frame]:
        response = self._engine.api.get(self._url("logs"), params=_BOTH_STREAMS | options, stream=True, timeout=None)
        return streams.frames(answer_or_raise(response), terminal=self._has_terminal)

    def _url(self, call: str) -> str:
        api = self._engine.api
        return f"{api.base_url}/v{api.api_version}/containers/{self.name}/{call}"


def _lost_the_engine(error: BaseException) -> bool:
    return isinstance(error, BackendError) and error.cause == "engine"


def _raise_if_a_mount_is_missing(error: APIError, arguments: dict[str, Any]) -> None:
    explanation = str(error.explanation)
    for mount in arguments.get("mounts", ()):
        if isinstance(mount, CellMount) and explanation.endswith(f"bind source path does not exist: {mount['Source']}"):
            raise MissingMount(f"the mount {mount['Source']} does not exist on the engine's machine") from error
