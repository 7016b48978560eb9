"""Runs a command in a session of its own, and leaves none of its processes behind."""

import os
import re
import select
import signal
import subprocess
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.job import JobExit
from orchestrator.errors import BackendError, Cancelled
from orchestrator.leases.pool import lock_dir_id

#: Finds a cell's processes even after they have left its session: LOCKS/RUN/ATTEMPT.
OWNER = "HWMATRIX_OWNER"
_OWNER_ENTRY = re.compile(rb"(?:^|\0)" + OWNER.encode() + rb"=([^\0]*)")


def run_process(
    context: BackendContext,
    words: Sequence[str],
    env: Mapping[str, str],
    folder: Path,
    log: Log,
    *,
    limit: float | None = None,
    descriptors: Sequence[int] = (),
    cpuset: str | None = None,
    unwanted: threading.Event | None = None,
) -> JobExit:
    """Once `unwanted` is set, the command gets SIGTERM."""
    owner = f"{lock_dir_id()}/{context.run_id}/{uuid.uuid4().hex}"
    try:
        with _pinned(cpuset):
            process = subprocess.Popen(
                words,
                cwd=folder,
                env={**env, "PWD": str(folder), OWNER: owner},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                pass_fds=descriptors,
            )
    except OSError as error:
        raise BackendError(f"cannot start {words[0]}: {error}", cause="host") from error
    assert process.stdout
    deadline, timed_out = time.monotonic() + (float("inf") if limit is None else limit), False
    with process:
        try:
            while process.poll() is None and not timed_out and not context.stop.is_set():
                if _relay(process.stdout.fileno(), log, 0.1) == b"":
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(0.1)
                timed_out = time.monotonic() > deadline
                if unwanted and unwanted.is_set():
                    unwanted.clear()
                    process.terminate()
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            _kill(lambda found: found == owner, session=process.pid)
        while _relay(process.stdout.fileno(), log, 0):
            pass
    if context.stop.is_set():
        raise Cancelled
    code = process.returncode
    return JobExit(exit_code=code if code >= 0 else 128 - code, timed_out=timed_out)


def end_runs(chosen: Callable[[str], bool]) -> None:
    """Kill what is left of these runs, among those that share this lock directory."""
    ours = f"{lock_dir_id()}/"
    _kill(lambda owner: owner.startswith(ours) and chosen(owner.removeprefix(ours).rpartition("/")[0]))


def _relay(descriptor: int, log: Log, seconds: float) -> bytes | None:
    """None if nothing came in time, and empty at the end of the output."""
    waiting = select.poll()
    waiting.register(descriptor, select.POLLIN)
    if not waiting.poll(seconds * 1000):
        return None
    if chunk := os.read(descriptor, 1 << 16):
        log(chunk)
    return chunk


def _kill(is_owned: Callable[[str], bool], session: int | None = None) -> None:
    killed: set[int] = set()
    while found := set(_processes(is_owned, session)) - killed:  # One may fork meanwhile.
        for pid in found:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        killed |= found


def _processes(is_owned: Callable[[str], bool], session: int | None) -> Iterator[int]:
    for pid in map(int, filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ())):
        with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as environ:
            owner = _OWNER_ENTRY.search(environ.read())
            if pid != os.getpid() and (os.getsid(pid) == session or (owner and is_owned(os.fsdecode(owner[1])))):
                yield pid


@contextmanager
def _pinned(cpuset: str | None) -> Iterator[None]:
    """Pins the calling thread, whose children inherit that."""
    if cpuset is None:
        yield
        return
    before = os.sched_getaffinity(0)
    spans = (span.split("-") for span in cpuset.split(","))
    wanted = {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}
    os.sched_setaffinity(0, wanted & before or before)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
