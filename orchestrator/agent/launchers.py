"""The two ways to start a command as several ranks."""

from __future__ import annotations

import os
import re
import shlex
import socket
import sys
from abc import ABC, abstractmethod

from .plugin.hwmatrix_pytest import protocol
from .processes import Stopped, Supervisor, find_program
from .rank_log import RankLog

# A failed rank lingers, since mpirun would otherwise kill the others before the real error is known.
_MPI_RANK = f"""
export RANK="$OMPI_COMM_WORLD_RANK"
export LOCAL_RANK="$RANK" {protocol.RANK_VARIABLE}="$RANK"
_exits=$1; exec >>"$2/rank-$RANK.log" 2>&1; shift 2
"$@"; _code=$?
echo "$RANK $_code" >>"$_exits"
[ $_code = 0 ] || sleep 60
exit $_code
"""


class Launcher(ABC):
    def __init__(self, supervisor: Supervisor, out: str, count: int, pin: bool) -> None:
        self.supervisor = supervisor
        self.out = out
        self.count = count
        self.shares = _share_cpus(_cpus_by_core(), count) if pin else []
        #: One for each rank, in order, and then any of the launcher's own.
        self.logs = [RankLog(os.path.join(out, f"rank-{rank}.log"), f"[rank {rank}] ") for rank in range(count)]

    @abstractmethod
    def start(self, argv: list[str], env: dict[str, str]) -> None: ...

    @abstractmethod
    def exits(self) -> dict[int, int]:
        """The exit codes of the ranks that have ended, earliest first."""

    @abstractmethod
    def finished(self) -> bool: ...

    def own_failure(self) -> tuple[int | None, int, str] | None:
        """A failure that no rank's exit code shows: the rank if known, an exit code and the output."""
        return None

    def _world(self) -> dict[str, str]:
        with socket.socket() as probe:
            probe.bind(("", 0))
            port = probe.getsockname()[1]
        size = str(self.count)
        return {"WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}


class EnvLauncher(Launcher):
    def start(self, argv: list[str], env: dict[str, str]) -> None:
        env = {**env, **self._world()}
        self._ranks = {}
        for rank, log in enumerate(self.logs):
            own = dict.fromkeys(("RANK", "LOCAL_RANK", protocol.RANK_VARIABLE), str(rank))
            cpus = self.shares[rank] if self.shares else None
            self._ranks[self.supervisor.spawn(argv, {**env, **own}, log, cpus)] = rank

    def exits(self) -> dict[int, int]:
        return {self._ranks[pid]: code for pid, code in self.supervisor.exits.items() if pid in self._ranks}

    def finished(self) -> bool:
        return len(self.exits()) == self.count


class MpiLauncher(Launcher):
    def start(self, argv: list[str], env: dict[str, str]) -> None:
        if not find_program("mpirun", env):
            raise Stopped("mpirun: command not found; 'launcher: mpi' needs Open MPI, as in 'apt: openmpi-bin'", 127)
        records = os.path.join(self.out, protocol.RECORDS)
        self._exits = os.path.join(records, "mpi-exits")
        open(self._exits, "w").close()
        self.logs.append(RankLog(os.path.join(records, "mpirun.log")))
        # Containers forbid the cross-memory attach that Open MPI 4 uses by default.
        defaults = {"OMPI_MCA_btl_vader_single_copy_mechanism": "none"}
        if not find_program("ssh", env):
            defaults["OMPI_MCA_plm_rsh_agent"] = "false"  # It insists on one, even for a single machine.
        mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", str(self.count)]
        # Through a file, since mpirun reads a ":" or an "--mca" among the arguments as its own.
        script = os.path.join(records, "mpi-rank.sh")
        arguments = " ".join(map(shlex.quote, [self._exits, self.out, *argv]))
        with open(script, "wb") as file:
            file.write(os.fsencode(f"{self._pinning()}set -- {arguments}{_MPI_RANK}"))
        self._mpirun = self.supervisor.spawn(
            [*mpirun, "/bin/sh", script], {**defaults, **env, **self._world()}, self.logs[-1]
        )

    def _pinning(self) -> str:
        """Shell lines that pin a rank. Open MPI's own binding would take CPUs outside the mask that it inherited."""
        program = "import os, sys; os.sched_setaffinity(os.getppid(), map(int, sys.argv[1:]))"
        pin = f"{shlex.quote(sys.executable)} -I -S -c '{program}'"
        return "".join(
            f'[ "$OMPI_COMM_WORLD_RANK" != {rank} ] || {pin} {" ".join(map(str, cpus))} || exit\n'
            for rank, cpus in enumerate(self.shares)
        )

    def exits(self) -> dict[int, int]:
        with open(self._exits) as file:
            return {int(rank): int(code) for rank, code in re.findall(r"(\d+) (\d+)\n", file.read())}

    def finished(self) -> bool:
        return self._mpirun in self.supervisor.exits

    def own_failure(self) -> tuple[int | None, int, str] | None:
        code = self.supervisor.exits.get(self._mpirun)
        if code is None or (code == 0 and len(self.exits()) == self.count):
            return None
        output = self.logs[-1].tail()
        for text in [output, *(log.tail() for log in self.logs[:-1])]:
            named = re.search(r"(?:invoked on|process) rank (\d+)", text)
            if named and int(named.group(1)) < self.count:
                rank = int(named.group(1))
                return rank, code or 1, output + self.logs[rank].tail()
        return None, code or 1, output


def _share_cpus(cpus: list[int], count: int) -> list[list[int]]:
    """Neighbouring CPUs for each rank; ranks share one only when there are too few."""
    bounds = [len(cpus) * rank // count for rank in range(count + 1)]
    return [cpus[low : max(high, low + 1)] for low, high in zip(bounds, bounds[1:])]


def _cpus_by_core() -> list[int]:
    """The kernel often numbers all cores before their second threads."""

    def place(cpu: int) -> list[int]:
        found = []
        for name in ("physical_package_id", "core_id"):
            try:
                with open(f"/sys/devices/system/cpu/cpu{cpu}/topology/{name}") as file:
                    found.append(int(file.read()))
            except (OSError, ValueError):
                found.append(0)
        return [*found, cpu]

    return sorted(os.sched_getaffinity(0), key=place)
