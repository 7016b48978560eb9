"""Starts processes, waits for them within the time limit, and ends every descendant."""

from __future__ import annotations

import os
import signal
import time
from contextlib import contextmanager
from typing import TYPE_CHECKING, Iterator

if TYPE_CHECKING:
    from .rank_log import RankLog

_STOP_SIGNALS: dict[int, str] = {signal.SIGTERM: "SIGTERM", signal.SIGINT: "SIGINT", signal.SIGHUP: "SIGHUP"}
_PR_SET_CHILD_SUBREAPER = 36
_TICK = 0.05
#: Seconds from TERM to KILL, and from KILL to giving up on a process that is stuck in a driver.
_GRACE = 2.0
TIMED_OUT = 124


class Stopped(Exception):
    """The cell must end now, whatever is running."""

    #: The event that a node of several notes it by.
    kind = "stopped"

    def __init__(self, reason: str, exit_code: int) -> None:
        super().__init__(reason)
        self.exit_code = exit_code
        self.timed_out = exit_code == TIMED_OUT


def emit(data: bytes, descriptor: int = 1) -> None:
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    except OSError:
        pass  # With nobody left to read, there is still clearing up to do.


def say(text: str) -> None:
    emit(f"hwmatrix: {text}\n".encode(errors="replace"), 2)


def find_program(name: str, env: dict[str, str]) -> str | None:
    paths = (os.path.join(folder, name) for folder in os.get_exec_path(env))
    return next((path for path in paths if os.access(path, os.X_OK)), None)


def shell_argv(env: dict[str, str]) -> list[str]:
    return ["bash", "-eo", "pipefail", "-c"] if find_program("bash", env) else ["/bin/sh", "-e", "-c"]


class Supervisor:
    """Signals stay blocked and are taken only in `pause`, so none can interrupt the clearing up."""

    def __init__(self, parent: int, timeout: float | None) -> None:
        self._parent = parent
        self._timeout = timeout
        self._started = time.monotonic()
        #: Exit codes by process id, in the order they were seen.
        self.exits: dict[int, int] = {}
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *_STOP_SIGNALS})
        _adopt_orphans()

    @contextmanager
    def before_the_clock_starts(self) -> Iterator[None]:
        timeout, self._timeout = self._timeout, None
        yield
        self._timeout, self._started = timeout, time.monotonic()

    def spawn(
        self, argv: list[str], env: dict[str, str], log: RankLog | None = None, cpus: list[int] | None = None
    ) -> int:
        pid = os.fork()
        if pid:
            self.exits.pop(pid, None)
            return pid
        try:
            for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            if log:
                os.dup2(log.descriptor, 1)
                os.dup2(log.descriptor, 2)
            if cpus:
                os.sched_setaffinity(0, cpus)
            os.execve(find_program(argv[0], env) or argv[0], argv, env)
        except FileNotFoundError:
            say(f"{argv[0]}: command not found")
        except (OSError, ValueError) as error:
            say(f"cannot start {argv[0]}: {error}")
        finally:
            os._exit(127)

    def run(self, argv: list[str], env: dict[str, str], log: RankLog | None = None) -> int:
        pid = self.spawn(argv, env, log)
        while pid not in self.exits:
            self.pause(busy=bool(log and log.relay()))
        return self.exits[pid]

    def pause(self, busy: bool = False) -> None:
        """Wait a moment, or until a child ends. Raises `Stopped`."""
        received = signal.sigtimedwait({signal.SIGCHLD, *_STOP_SIGNALS}, 0 if busy else _TICK)
        self._reap()
        if received and received.si_signo in _STOP_SIGNALS:
            raise Stopped(f"stopped by {_STOP_SIGNALS[received.si_signo]}", 128 + received.si_signo)
        if self._timeout is not None and time.monotonic() - self._started > self._timeout:
            raise Stopped(f"timed out after {self._timeout:g} s", TIMED_OUT)
        # PR_SET_PDEATHSIG would fire as soon as the parent's *thread* ended.
        if os.getppid() != self._parent:
            raise Stopped("stopped, since the run that started this cell is gone", 128 + signal.SIGHUP)

    def end_all(self) -> None:
        if self._reap():
            self._signal_all(signal.SIGTERM)
            self._signal_all(signal.SIGCONT)
        kill_at = time.monotonic() + _GRACE
        while self._reap() and time.monotonic() < kill_at + _GRACE:
            if time.monotonic() > kill_at:
                self._signal_all(signal.SIGKILL)
            signal.sigtimedwait({signal.SIGCHLD}, _TICK)

    def left_running(self) -> list[int]:
        return self.descendants() if self._reap() else []

    def descendants(self) -> list[int]:
        """Parents first, so that none outlives its children to report their end as a crash."""
        children: dict[int, list[int]] = {}
        for name in filter(str.isdigit, os.listdir("/proc")):
            try:
                with open(f"/proc/{name}/stat", "rb") as file:
                    parent = int(file.read().rpartition(b")")[2].split()[1])
            except (OSError, IndexError):
                continue
            children.setdefault(parent, []).append(int(name))
        found = children.pop(os.getpid(), [])
        for pid in found:
            found.extend(children.pop(pid, []))
        return found

    def _signal_all(self, number: int) -> None:
        for pid in self.descendants():
            send(pid, number)

    def _reap(self) -> bool:
        """Whether any child is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            self.exits[pid] = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def send(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except OSError:
        return  # It has just ended, or has become another user's.


def _adopt_orphans() -> None:
    """Make daemons our children, so that they can be found and ended."""
    if os.getpid() == 1:
        return
    try:
        import ctypes
    except ImportError:
        return  # Cut-down Pythons are found in containers, whose end clears up anyway.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
