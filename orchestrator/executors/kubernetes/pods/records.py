"""Gets the record that `agent/pod.py` seals, and decides whether it counts. A stream's end proves nothing."""

import base64
import binascii
import io
import json
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import IO

import msgspec

from orchestrator.agent import pod as agent_pod
from orchestrator.backend_context import Log
from orchestrator.backends.job import JobExit
from orchestrator.errors import BackendError, Cause
from orchestrator.executors.kubernetes.cluster.api import Api, Object, Rejected, Unreachable, core_path
from orchestrator.executors.kubernetes.pods.manifests import HOLD_SECONDS, MOST_INLINE_BYTES, POD_FOLDER
from orchestrator.executors.kubernetes.pods.states import Loss, container_status, end_state, loss_of_pod
from orchestrator.plan.settings.kubernetes import CONTAINER
from orchestrator.util.paths import write_inside

#: More than a pod ever writes to its log.
_MOST_LOG_BYTES = 16 << 20


class Seal(msgspec.Struct, frozen=True):
    size: int
    sha256: str


class End(msgspec.Struct, frozen=True):
    """How the agent ended, as the pod's first process saw it."""

    exit_code: int
    timed_out: bool
    #: Whether the pod was told to stop while the commands ran.
    was_stopped: bool
    started: float
    seconds: float
    #: NVIDIA_VISIBLE_DEVICES, as the device plugin set it.
    gpus: str


@dataclass(frozen=True)
class Record:
    """An archive that matches its seal. It is in no named file, since secrets in it are not masked yet."""

    archive: IO[bytes]
    seal: Seal
    end: End

    def unpack(self, log: Log, out: Path) -> None:
        with _reading(self.archive) as tar:
            for member in tar:
                content = tar.extractfile(member) if member.isreg() else None
                if content and member.name == agent_pod.LOG:
                    while block := content.read(1 << 20):
                        log(block)
                elif content and member.name.startswith(f"{agent_pod.OUT}/"):
                    write_inside(out, member.name.removeprefix(f"{agent_pod.OUT}/"), content)


@dataclass(frozen=True, kw_only=True)
class PodEnding:
    """What became of one pod. It has an `exit`, or a `loss` and perhaps some of its output.

    One that was given up for what befell another of its cell's nodes has neither.
    """

    exit: JobExit | None = None
    loss: Loss | None = None
    node: str | None = None
    record: Record | None = None
    #: When its commands began, in seconds since the epoch, and how long they ran.
    started: float | None = None
    seconds: float = 0.0
    #: What the container's log held, for when there is no record.
    log: bytes = b""
    #: Whether the node cut the record out of the log, as one does that rotates logs early.
    was_rotated: bool = False


def fetch(api: Api, pod: Object, folder: Path) -> Record | None:
    """The record that waits in a running pod, which is then let go. None if there is none yet."""
    archive = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    seal, size = None, -1
    # It goes on from where the stream was cut, for as long as that gets it any further.
    while archive.tell() > size and (seal is None or archive.tell() < seal.size):
        size = archive.tell()
        seal = (
            _receive(_run_in(api, pod, f"cat {agent_pod.SEAL} && tail -c +{size + 1} {agent_pod.RECORD}"), archive)
            or seal
        )
    record = _checked(archive, seal)
    if record is None:
        archive.close()
    return record


def release(api: Api, pod: Object) -> None:
    for _ in _run_in(api, pod, f": >{agent_pod.RELEASED}"):
        pass


def output_so_far(api: Api, pod: Object) -> bytes:
    with suppress(Rejected, Unreachable):
        return _split(_log_of(api, pod), None)[0]
    return b""


def timed(ending: PodEnding, pod: Object) -> PodEnding:
    """By its record, or else to the second by its node's account."""
    if ending.record:
        return replace(ending, started=ending.record.end.started, seconds=ending.record.end.seconds)
    state = end_state(pod) or container_status(pod)["state"].get("running") or {}
    if not (started := _epoch(state.get("startedAt"))):
        return ending
    return replace(
        ending, started=started, seconds=max(0.0, (_epoch(state.get("finishedAt")) or time.time()) - started)
    )


def _epoch(stamp: str | None) -> float | None:
    return datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp() if stamp else None


def read_ending(api: Api, pod: Object, fetched: Record | None, *, is_gone: bool) -> PodEnding:
    """A result counts only if the container's end state and the record agree."""
    state, node = end_state(pod) or {}, pod["spec"].get("nodeName")
    seal = _seal_in(state.get("message", ""))
    log, record, unread = b"", fetched, None
    if record is None and state and not is_gone:
        try:
            log, record = _read_log(api, pod, seal)
        except Rejected as refusal:
            unread = refusal
            is_gone = refusal.status == 404 and str(refusal).startswith("pods ")
    was_killed = state.get("reason") == "OOMKilled"
    if record and record.seal == seal and record.end.exit_code == state["exitCode"] and not record.end.was_stopped:
        ended = JobExit(exit_code=state["exitCode"], timed_out=record.end.timed_out, oom_killed=was_killed)
        return PodEnding(exit=ended, node=node, record=record)
    loss = loss_of_pod(pod, is_gone=is_gone)
    if loss is None and was_killed and seal is None:
        # Where the whole container is killed, there is nobody left to write a record.
        return PodEnding(exit=JobExit(exit_code=state["exitCode"], oom_killed=True), node=node, log=log)
    was_rotated = not (loss or unread or record) and seal is not None and seal.size <= MOST_INLINE_BYTES
    loss = loss or _why_no_record(state, seal if record is None else None, unread, f"the pod on {node}")
    return PodEnding(loss=loss, node=node, record=record, log=log, was_rotated=was_rotated)


def _why_no_record(state: Object, seal: Seal | None, unread: Rejected | None, which: str) -> Loss:
    if state.get("reason") in ("StartError", "ContainerCannotRun"):
        said = state.get("message", "")
        cause: Cause = "config" if "executable file not found" in said else "host"
        return Loss(cause, f"{which} could not start its container: {said}")
    if unread:
        return Loss("engine", f"the log of {which} cannot be read: {unread}")
    if seal and seal.size > MOST_INLINE_BYTES:
        waited = f"{HOLD_SECONDS // 60} minutes"
        return Loss("engine", f"the output of {which} ({seal.size >> 20} MiB) was not fetched within {waited}")
    if seal:
        return Loss("engine", f"the log of {which} no longer holds its whole record")
    return Loss("engine", f"{which} ended without a result (exit code {state.get('exitCode', 'unknown')})")


def _path(pod: Object) -> str:
    return core_path(pod["metadata"]["namespace"], f"pods/{pod['metadata']['name']}")


def _log_of(api: Api, pod: Object) -> bytes:
    return api.read("GET", f"{_path(pod)}/log", container=CONTAINER, limitBytes=_MOST_LOG_BYTES)


def _read_log(api: Api, pod: Object, seal: Seal | None) -> tuple[bytes, Record | None]:
    """A stream that was cut looks like a short log, so it is read again for as long as it comes back longer."""
    size = -1
    while True:
        whole = _log_of(api, pod)
        log, record = _split(whole, seal)
        if record or len(whole) <= size:
            return log, record
        size = len(whole)


def _run_in(api: Api, pod: Object, script: str) -> Iterator[bytes]:
    return api.execute(_path(pod), CONTAINER, ["sh", "-c", f"cd {POD_FOLDER} && {script}"])


def _receive(stream: Iterator[bytes], archive: IO[bytes]) -> Seal | None:
    """Adds what follows the first line to the archive, and gives the seal that is on that line."""
    head = b""
    for chunk in stream:
        head += chunk
        if b"\n" in head:
            break
    line, _, rest = head.partition(b"\n")
    archive.write(rest)
    archive.writelines(stream)
    return _seal_in(line)


def _seal_in(text: str | bytes) -> Seal | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text, type=Seal)
    return None


def _split(whole: bytes, seal: Seal | None) -> tuple[bytes, Record | None]:
    """The output that came before the record, and the record."""
    log, mark, encoded = whole.rpartition(agent_pod.MARK)
    if not mark:
        # What rotation leaves of a record is of no use, and no secret in it could be masked.
        return (b"" if seal and seal.size <= MOST_INLINE_BYTES else whole), None
    with suppress(binascii.Error):
        return log, _checked(io.BytesIO(base64.b64decode(encoded.partition(b"\n")[0])), seal)
    return log, None


def _checked(archive: IO[bytes], seal: Seal | None) -> Record | None:
    if seal is None or Seal(**agent_pod.seal_of(archive)) != seal:
        return None
    with suppress(BackendError, msgspec.ValidationError, ValueError), _reading(archive) as tar:
        first = tar.next()
        if first and first.name == agent_pod.END and (content := tar.extractfile(first)):
            return Record(archive, seal, msgspec.convert(json.loads(content.read(1 << 20)), End))
    return None


@contextmanager
def _reading(archive: IO[bytes]) -> Iterator[tarfile.TarFile]:
    archive.seek(0)
    try:
        with tarfile.open(fileobj=archive, mode="r:gz") as tar:
            yield tar
    except (tarfile.TarError, EOFError) as error:
        raise BackendError(f"the pod's record is broken: {error}", cause="engine") from error
    except OSError as error:
        raise BackendError(f"cannot keep the pod's output: {error}") from error
