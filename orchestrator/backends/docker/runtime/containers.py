"""The life of one container, with every call ready for a connection that breaks."""

import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any

from docker.errors import APIError
from docker.models.containers import ContainerCollection

from orchestrator.backends.api import BackendError, BuildContext, Cancelled, Log, MissingMount
from orchestrator.backends.docker.engine.connection import Engine, retrying, troubles
from orchestrator.backends.docker.runtime.arguments import CellMount
from orchestrator.backends.job import JobExit
from orchestrator.leases.pool import lock_dir_id, run_is_alive

RUN_LABEL = "hwmatrix.run"
LOCKS_LABEL = "hwmatrix.locks"
CELL_LABEL = "hwmatrix.cell"
#: How an engine that goes down leaves its containers.
_ENDED_BY_ENGINE = (137, 143, 255)
_FRAME_HEADER_BYTES = 8
_STDOUT, _STDERR = 1, 2


class Containers:
    def __init__(self, engine: Engine, context: BuildContext) -> None:
        self._engine = engine
        self._context = context
        self._made_any = False
        self._leftovers: set[Container] = set()
        self._removals = ThreadPoolExecutor(thread_name_prefix="remove")

    @contextmanager
    def create(self, arguments: dict[str, Any], cell: str = "", *, may_linger: bool = False) -> Iterator["Container"]:
        """One that `may_linger` is removed in the background, since that takes seconds after a large install."""
        if self._context.stop.is_set():
            raise Cancelled
        self._made_any = True
        container = Container(self._engine, f"hwmatrix-{uuid.uuid4().hex[:16]}", self._context.stop)
        labels = {**arguments.get("labels", {}), RUN_LABEL: self._context.run_id, LOCKS_LABEL: lock_dir_id()}
        labels |= {CELL_LABEL: cell} if cell else {}
        try:
            container.create({**arguments, "labels": labels})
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
        for each in self._list(f"{RUN_LABEL}={run}", CELL_LABEL):
            if each["State"] == "created":
                # Not forced, so it fails if the container has started meanwhile.
                self._engine.find("remove a container", partial(self._engine.api.remove_container, each["Id"], v=True))
            elif each["State"] not in ("exited", "dead"):
                running.add(each["Labels"][CELL_LABEL])
        return running

    def _labelled(self, *labels: str) -> list[tuple[str, str]]:
        return [(each["Id"], each["Labels"].get(RUN_LABEL, "")) for each in self._list(*labels)]

    def _list(self, *labels: str) -> list[dict[str, Any]]:
        filters = {"label": list(labels)}
        return self._engine.call(
            "list containers", lambda: list(self._engine.api.containers(all=True, filters=filters))
        )


class _Maker(ContainerCollection):
    """The SDK's `create` ends by inspecting the container, which nothing here needs."""

    def get(self, container_id: str) -> Any:
        return None


class Container:
    def __init__(self, engine: Engine, name: str, stop: threading.Event) -> None:
        self._engine = engine
        self.name = name
        self._stop = stop
        self._logged = 0
        self._tail = b""
        self._has_terminal = False
        self._was_cut = False
        self._timed_out = False

    def create(self, arguments: dict[str, Any]) -> None:
        self._has_terminal = bool(arguments.get("tty"))

        def create() -> None:
            try:
                _Maker(self._engine.client).create(**{**arguments, "name": self.name})
            except TypeError as error:
                raise BackendError(f"docker: {error}", cause="config") from error
            except APIError as error:
                missing = str(error.explanation).partition("bind source path does not exist: ")[2]
                if any(isinstance(m, CellMount) and m["Source"] == missing for m in arguments.get("mounts", ())):
                    raise MissingMount(f"the mount {missing} does not exist on the engine's machine") from error
                if error.status_code != 409 or self.name not in str(error):  # Else an earlier try got through.
                    raise

        self._engine.call("create a container", create)

    def put(self, folder: str, archive: IO[bytes]) -> None:
        def put() -> None:
            archive.seek(0)
            self._engine.api.put_archive(self.name, folder, archive)

        self._engine.call("copy files into a container", put)

    @contextmanager
    def get(self, path: str) -> Iterator[IO[bytes] | None]:
        """A tar archive of `path`, or None if there is no such path."""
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
        """`log` gets both streams, unless there is a `stderr`."""
        self._start()
        ended = threading.Event()
        threading.Thread(target=self._watch, args=(ended, limit), daemon=True).start()
        try:
            state = self._follow({_STDOUT: log, _STDERR: stderr or log})
        finally:
            ended.set()
        if self._stop.is_set():
            raise Cancelled
        explained = self._timed_out or state["OOMKilled"]
        if self._was_cut and state["ExitCode"] in _ENDED_BY_ENGINE and not explained:
            raise BackendError("the container ended while the Docker engine was away", cause="engine")
        return JobExit(exit_code=state["ExitCode"], timed_out=self._timed_out, oom_killed=state["OOMKilled"])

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

    def _start(self) -> None:
        for attempt in retrying(lambda error: isinstance(error, BackendError) and error.cause == "engine"):
            with attempt, troubles("start the container"):
                # A start whose answer was lost may have run to its end, and must not run again.
                if attempt.retry_state.attempt_number == 1 or self._state()["Status"] == "created":
                    self._engine.api.start(self.name)

    def _watch(self, ended: threading.Event, limit: float | None) -> None:
        deadline = time.monotonic() + (float("inf") if limit is None else limit)
        while not ended.wait(0.2):
            self._timed_out = time.monotonic() > deadline
            if self._timed_out or self._stop.is_set():
                with suppress(BackendError), troubles("kill a container"):
                    self._engine.api.kill(self.name)

    def _follow(self, logs: dict[int, Log]) -> dict[str, Any]:
        """A stream's end proves nothing: only the container's state does."""
        while True:
            complete = False
            try:
                with troubles("read a container's output"):
                    self._read(logs, follow=True)
                    state: dict[str, Any] = self._engine.api.inspect_container(self.name)["State"]
                complete = True
            except BackendError:
                self._was_cut = True
                state = self._state()
            if not state["Running"]:
                break
            if self._stop.wait(0.2):
                raise Cancelled
        # Engines before 23 can end a followed log short of its last lines.
        last = self._engine.call(
            "read a container's output", lambda: b"".join(chunk for _, chunk in self._output(tail=1))
        )
        if not complete or not self._tail.endswith(last):
            self._engine.call("read a container's output", lambda: self._read(logs, follow=False))
        return state

    def _read(self, logs: dict[int, Log], *, follow: bool) -> None:
        """From the start, passing on only what is new."""
        position = 0
        for stream, chunk in self._output(follow=int(follow)):
            position += len(chunk)
            if position > self._logged:
                self._tail = chunk
                new, self._logged = chunk[self._logged - position :], position
                logs.get(stream, logs[_STDOUT])(new)

    def _output(self, **options: int) -> Iterator[tuple[int, bytes]]:
        """Not the SDK's `logs`, which ends a stream that was cut as if it had finished."""
        api = self._engine.api
        url = f"{api.base_url}/v{api.api_version}/containers/{self.name}/logs"
        with api.get(url, params={"stdout": 1, "stderr": 1, **options}, stream=True, timeout=None) as response:
            if not response.ok:
                raise APIError(response.reason, response, response.text)
            if self._has_terminal:
                yield from ((_STDOUT, chunk) for chunk in response.iter_content(None))
                return
            while header := response.raw.read(_FRAME_HEADER_BYTES):
                yield header[0], response.raw.read(int.from_bytes(header[4:], "big"))
