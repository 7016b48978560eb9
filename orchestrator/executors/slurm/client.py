"""Slurm's own commands. None of them needs accounting."""

import logging
import os
import re
import shlex
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import tenacity

from orchestrator.errors import Cancelled, MachineError
from orchestrator.machine_settings import machine_settings

_PROGRAMS = ("sbatch", "squeue", "scancel", "scontrol")
_CALL_SECONDS = 90
_AWAY = re.compile(
    r"Unable to contact slurm controller|Socket timed out|Zero Bytes were transmitted|in standby mode"
    r"|Connection (refused|reset|timed out)|(Communication .*|Message (send|receive) )failure|Transport endpoint"
    r"|Unexpected (missing socket|message received)|Rate limit exceeded|is shutting down",
    re.IGNORECASE,
)
_FULL = re.compile(r"(Max|Grp)Submit|MaxJobCount|job queue full|temporarily (unable|unavailable|disabled)")
_NO_SUCH_NODE = "Requested node configuration is not available"
_ENDED = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "OUT_OF_MEMORY", "BOOT_FAIL"}
_ENDED |= {"DEADLINE"}
_COLUMNS = ("Name", "ArrayJobID", "ArrayTaskID", "State", "NodeList", "exit_code", "Partition", "Reason")
#: An array's script has a line for each task, and by default the controller takes 4 MB.
_MOST_TASKS = 10_000
#: They would narrow what is listed or cancelled, or describe the submitter's own allocation to its jobs.
_NOT_PASSED_ON = re.compile(
    r"SQUEUE_|SCANCEL_|SBATCH_(WAIT|ARRAY_INX)$|SLURM_(?!CONF|CLUSTERS$|JWT$|SACK_)|(CUDA|ROCR|HIP)_VISIBLE_DEVICES$"
)
_log = logging.getLogger(__name__)


class SlurmUnreachable(MachineError):
    """The controller gave no answer, so what was asked may or may not have been done."""


class SlurmRejected(Exception):
    """The controller said no."""

    @property
    def for_now(self) -> bool:
        """Whether it is only that too many jobs are queued."""
        return _FULL.search(str(self)) is not None


class Task(NamedTuple):
    """One element of a job array."""

    name: str
    array: str
    place: int
    state: str
    node: str
    exit_code: int
    #: While it is pending, all that it asked for.
    partitions: list[str]
    reason: str

    @property
    def ended(self) -> bool:
        return self.state in _ENDED


class Limits(NamedTuple):
    array_size: int
    #: For all users together, ended jobs too until the controller forgets them.
    job_count: int


class Partition(NamedTuple):
    is_default: bool
    minutes: int | None
    #: As Slurm abbreviates them, such as gpu[1-4].
    nodes: str


class Client:
    def __init__(
        self, stop: threading.Event, notice: Callable[[str], None], patience: float, env: Mapping[str, str]
    ) -> None:
        """`patience`: for how many seconds an absent controller is waited for. `env`: more variables for jobs."""
        if missing := [name for name in _PROGRAMS if not shutil.which(name)]:
            raise MachineError(
                f"there is no Slurm here ({', '.join(missing)} not on PATH); use a login node of the cluster, "
                "or add --dry-run to see the sbatch lines"
            )
        self._stop = stop
        self._notice = notice
        self._patience = patience
        self._env = {
            name: value for name, value in machine_settings().environ.items() if not _NOT_PASSED_ON.match(name)
        }
        self._env.update(env)
        if elsewhere := self._env.get("SBATCH_CLUSTERS"):
            self._env.setdefault("SLURM_CLUSTERS", elsewhere)  # So that squeue looks where sbatch submits.

    def limits(self) -> Limits:
        config = self._describe("config")

        def number(name: str, default: int) -> int:
            found = re.search(rf"\b{name}\s*=\s*(\d+)", config)
            return int(found[1]) if found else default

        size = number("MaxArraySize", 1001)
        if not size:
            raise MachineError("this cluster allows no job arrays (MaxArraySize=0); submit the lines of --dry-run")
        return Limits(min(size, number("max_array_tasks", size), _MOST_TASKS), number("MaxJobCount", 10_000))

    def partitions(self) -> dict[str, Partition]:
        rows = [dict(re.findall(r"(\w+)=(\S*)", line)) for line in self._describe("partition").splitlines()]
        return {
            name: Partition(row.get("Default") == "YES", _minutes(row.get("MaxTime", "")), row.get("Nodes", ""))
            for row in rows
            if (name := row.get("PartitionName"))
        }

    def node_names(self, abbreviated: str) -> list[str]:
        return self._describe("hostnames", abbreviated).split()

    def address_of(self, node: str) -> str:
        """Where the other nodes reach it. Its name in Slurm need not be that of a host."""
        found = re.search(r"\bNodeAddr=(\S+)", self._describe("node", node))
        return found[1] if found else node

    def count_on(self, node: str, gres: str) -> int:
        """How many it has of NAME or NAME:TYPE."""
        listed = re.search(r"\bGres=(\S+)", self._describe("node", node))
        counts = re.findall(rf"(?:^|,){re.escape(gres)}(?::[\w.+-]+)?:(\d+)(?=[,(]|$)", listed[1] if listed else "")
        return sum(map(int, counts))

    def objection(self, options: Sequence[str]) -> str | None:
        """Why such a job could not run on the nodes that are up. Nothing is submitted."""
        try:
            self._ask("sbatch", *options, "--test-only", "--wrap=true")
        except SlurmRejected as refusal:
            return None if refusal.for_now else str(refusal)
        return None

    def lasting_objection(self, options: Sequence[str]) -> str | None:
        """Only a real submission tells a node that is down or drained from one that does not exist."""
        objection = self.objection(options)
        if not objection or _NO_SUCH_NODE not in objection:
            return objection
        try:
            said = self._ask("sbatch", *options, "--parsable", "--chdir=/", "--output=/dev/null", "--wrap=true")
        except SlurmRejected as refusal:
            return None if refusal.for_now else objection
        self.cancel(re.findall(r"^\d+", said, re.MULTILINE)[-1:])
        return None

    def submit(self, options: Sequence[str], script: str) -> None:
        """Submits once only, since a call that raises `SlurmUnreachable` may have got through."""
        self._call("sbatch", *options, given=script)

    def tasks(self, prefix: str) -> list[Task]:
        """This user's tasks whose names start so, ended ones too, in one call."""
        columns = ",".join(f"{name}:|" for name in _COLUMNS)
        words = ("--noheader", "--all", "--array", "--states=all", f"--user={os.getuid()}", f"--Format={columns}")
        listing = self._ask("squeue", *words, must_work=True)
        rows = [line.removesuffix("|").split("|") for line in listing.splitlines() if line.startswith(prefix)]
        return [
            Task(name, array, int(place), state, node, _exit_code(status), partitions.split(","), " ".join(reason))
            for name, array, place, state, node, status, partitions, *reason in rows
            if place.isdecimal()
        ]

    def cancel(self, jobs: Iterable[str]) -> None:
        self._ask("scancel", "--quiet", *jobs, must_work=True)

    def _describe(self, *what: str) -> str:
        try:
            return self._ask("scontrol", "--all", "--oneliner", "show", *what)
        except SlurmRejected as refusal:
            raise MachineError(f"Slurm does not work here: {refusal}; 'sinfo' must work first") from None

    def _ask(self, *words: str, must_work: bool = False) -> str:
        """For calls that do no harm if they are made twice. One that `must_work` is tried again whatever it says."""

        def sleep(seconds: float) -> None:
            self._notice("the Slurm controller does not answer; waiting for it")
            if self._stop.wait(seconds):
                raise Cancelled

        def call() -> str:
            try:
                return self._call(*words)
            except SlurmRejected as refusal:
                raise SlurmUnreachable(f"{words[0]} fails: {refusal}") if must_work else refusal from None

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(SlurmUnreachable),
            stop=tenacity.stop_after_delay(self._patience),
            wait=tenacity.wait_exponential_jitter(max=30),
            sleep=sleep,
            reraise=True,
        )(call)

    def _call(self, *words: str, given: str = "") -> str:
        _log.debug("calling %s", shlex.join(words))
        try:
            # In a session of its own, so that Ctrl-C does not cut a submission short.
            done = subprocess.run(
                words,
                input=os.fsencode(given),
                capture_output=True,
                env=self._env,
                timeout=_CALL_SECONDS,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise SlurmUnreachable(f"the Slurm controller gave {words[0]} no answer in {_CALL_SECONDS} s") from None
        if not done.returncode:
            return done.stdout.decode(errors="replace")
        lines = (done.stderr or done.stdout).decode(errors="replace").strip().splitlines()
        said = "; ".join(re.sub(r"^\w+: (error: )?|^allocation failure: ", "", line) for line in lines)
        _log.debug("%s exited %d: %s", words[0], done.returncode, said)
        if _AWAY.search(said):
            raise SlurmUnreachable(f"the Slurm controller does not answer: {said}")
        raise SlurmRejected(said)


def _exit_code(text: str) -> int:
    """Older releases print the status of wait(2), and newer ones CODE:SIGNAL, or nothing if there is none."""
    code, colon, _ = text.partition(":")
    return int(code) if colon else int(code or 0) >> 8


def _minutes(text: str) -> int | None:
    match = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):\d+", text)
    return (int(match[1] or 0) * 24 + int(match[2])) * 60 + int(match[3]) if match else None
