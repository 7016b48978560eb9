"""The first process of a Kubernetes pod: starts the agent, and hands its log and output over as one sealed record.

A small record goes at the end of the container's log. A larger one waits in the pod until it has been fetched.
It is run by its path, so it imports nothing of the agent.
"""

from __future__ import annotations

import base64
import glob
import hashlib
import io
import json
import os
import select
import signal
import subprocess
import sys
import tarfile
import time
import zlib
from contextlib import suppress
from typing import Any

#: In the record, in this order.
END, LOG, OUT = "end.json", "output.log", "out"
#: In the pod's own folder. The pod is not ready while the seal is there.
RECORD, SEAL, RELEASED = "record.tar.gz", "seal.json", "released"
#: The line after which the container's log holds the record, in base64.
MARK = b"\nhwmatrix: the record of this pod follows\n"

#: With a record of 4 MiB, this stays below the 10 MiB at which a node rotates the log.
_ECHOED_BYTES = 3 << 20
#: What a node adds to each line of a log.
_LINE_BYTES = 48
#: What is kept of each end of a longer log: a little less than the submitter keeps, so that it cuts no more.
_KEPT_BYTES = (16 << 20) - 64
#: Of the 30 seconds that an evicted pod has by default.
_HELD_ONCE_STOPPED = 15
#: Where GKE puts the driver.
_DRIVER = {"LD_LIBRARY_PATH": "/usr/local/nvidia/lib64", "PATH": "/usr/local/nvidia/bin"}


class Log:
    """Keeps the commands' output, and shows its beginning to `kubectl logs`."""

    def __init__(self, path: str) -> None:
        self._file = open(path, "wb")  # noqa: SIM115
        self._tail = bytearray()
        self._dropped = 0
        self._room = _ECHOED_BYTES

    def write(self, data: bytes) -> None:
        if self._room > 0:
            self._room -= len(data) + _LINE_BYTES * data.count(b"\n")
            _show(data if self._room > 0 else b"\nhwmatrix: the rest of the output is only in the run's own log\n")
        head = max(0, _KEPT_BYTES - self._file.tell())
        self._file.write(data[:head])
        self._tail += data[head:]
        excess = max(0, len(self._tail) - _KEPT_BYTES)
        del self._tail[:excess]
        self._dropped += excess

    def close(self) -> None:
        if self._dropped:
            self._file.write(b"\n[hwmatrix: %d bytes left out]\n" % self._dropped)
        self._file.write(self._tail)
        self._file.close()


class Pod:
    """Runs the job that the submitter wrote into a file, where the kubelet expands nothing."""

    def __init__(self, job: dict[str, Any]) -> None:
        self._job = job
        self._agent: subprocess.Popen[bytes] | None = None
        self._stopped_at: float | None = None
        signal.signal(signal.SIGTERM, self._stop)

    def run(self) -> int:
        self._unpack_files()
        started, log = time.time(), Log(self._path(LOG))
        end = self._run_agent(log)
        log.close()
        end.update(started=started, seconds=time.time() - started, gpus=os.environ.get("NVIDIA_VISIBLE_DEVICES", ""))
        seal = self._pack(end)
        with open(self._job["termination_log"], "w") as file:
            json.dump(seal, file)
        fits = seal["size"] <= self._job["most_inline_bytes"]
        if fits:
            with open(self._path(RECORD), "rb") as record:
                _show(MARK + base64.b64encode(record.read()) + b"\n")
        # The log of a pod that is being removed goes with it.
        if not fits or self._stopped_at is not None:
            self._hold(seal)
        return int(end["exit_code"])

    def _path(self, name: str) -> str:
        return os.path.join(self._job["folder"], name)

    def _stop(self, *_: object) -> None:
        self._stopped_at = self._stopped_at or time.monotonic()
        if self._agent:
            self._agent.terminate()

    def _unpack_files(self) -> None:
        packed = b""
        for part in sorted(glob.glob(os.path.join(self._job["files"], "part-*"))):
            with open(part, "rb") as source:
                packed += source.read()
        for name, text in json.loads(zlib.decompress(packed)).items() if packed else ():
            path = os.path.join(self._job["out"], name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as target:
                target.write(text.encode("latin-1"))

    def _variables(self) -> dict[str, str]:
        with open("/proc/self/environ", "rb") as file:  # Python adds LC_CTYPE to its own.
            pairs = [os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0") if entry]
        env = {name: value for name, _, value in pairs}
        env.update(self._job["env"])
        for name, folder in _DRIVER.items():
            if os.path.isdir(folder) and folder not in env.get(name, "").split(":"):
                env[name] = ":".join(filter(None, [env.get(name), folder]))
        return env

    def _run_agent(self, log: Log) -> dict[str, Any]:
        agent = self._agent = subprocess.Popen(
            self._job["argv"],
            cwd=self._job["workdir"],
            env=self._variables(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert agent.stdout
        if self._stopped_at is not None:
            agent.terminate()
        deadline = time.monotonic() + (self._job["time_limit"] or float("inf"))
        while agent.poll() is None and time.monotonic() < deadline:
            if not _relay(agent.stdout.fileno(), log, 0.2):
                with suppress(subprocess.TimeoutExpired):
                    agent.wait(0.05)
        timed_out = agent.poll() is None
        with suppress(OSError):
            os.killpg(agent.pid, signal.SIGKILL)
        code, was_stopped = agent.wait(), self._stopped_at is not None
        deadline = time.monotonic() + 5
        while _relay(agent.stdout.fileno(), log, 0) and time.monotonic() < deadline:
            pass
        return {"exit_code": code if code >= 0 else 128 - code, "timed_out": timed_out, "was_stopped": was_stopped}

    def _pack(self, end: dict[str, Any]) -> dict[str, Any]:
        """Gives the record's seal."""
        encoded, header = json.dumps(end).encode(), tarfile.TarInfo(END)
        header.size = len(encoded)
        with tarfile.open(self._path(RECORD), "w:gz", compresslevel=1, dereference=True) as tar:
            tar.addfile(header, io.BytesIO(encoded))
            tar.add(self._path(LOG), LOG)
            for folder, _, names in os.walk(self._job["out"]):
                for path in (os.path.join(folder, name) for name in names):
                    if os.path.isfile(path) and not os.path.islink(path):
                        tar.add(path, os.path.join(OUT, os.path.relpath(path, self._job["out"])))
        with open(self._path(RECORD), "rb") as record:
            return seal_of(record)

    def _hold(self, seal: dict[str, Any]) -> None:
        with open(self._path("draft"), "w") as file:
            file.write(json.dumps(seal) + "\n")
        os.rename(self._path("draft"), self._path(SEAL))
        deadline = time.monotonic() + self._job["hold_seconds"]
        while time.monotonic() < deadline and not os.path.exists(self._path(RELEASED)):
            if self._stopped_at is not None:
                deadline = min(deadline, self._stopped_at + _HELD_ONCE_STOPPED)
            time.sleep(0.1)


def seal_of(record: Any) -> dict[str, Any]:
    """The size and the checksum of an open file."""
    record.seek(0)
    hashed = hashlib.sha256()
    for block in iter(lambda: record.read(1 << 20), b""):
        hashed.update(block)
    return {"size": record.tell(), "sha256": hashed.hexdigest()}


def _show(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _relay(descriptor: int, log: Log, seconds: float) -> bool:
    """Whether there was any output."""
    data = os.read(descriptor, 1 << 16) if select.select([descriptor], [], [], seconds)[0] else b""
    log.write(data)
    return bool(data)


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as instructions:
        job = json.load(instructions)
    sys.exit(Pod(job).run())
