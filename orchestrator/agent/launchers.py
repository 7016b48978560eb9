"""The ways to start a command as several ranks."""

from __future__ import annotations

import os
import re
import shlex
import socket
import sys
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from .plugin.hwmatrix_pytest import protocol
from .processes import Stopped, Supervisor, find_program
from .rank_log import RankLog

if TYPE_CHECKING:
    from .peers import Peers

# A failed rank lingers, since mpirun would otherwise kill the others before the real error is known.
_MPI_RANK = f"""
export RANK="$OMPI_COMM_WORLD_RANK"
export LOCAL_RANK="$RANK" ROLE_RANK="$RANK" {protocol.RANK_VARIABLE}="$RANK"
_exits=$1; exec >>"$2/rank-$RANK.log" 2>&1; shift 2
"$@"; _code=$?
echo "$RANK $_code" >>"$_exits"
[ $_code = 0 ] || sleep 60
exit $_code
"""


class Launcher(ABC):
    def __init__(self, supervisor: Supervisor, out: str, count: int, pin: bool, node: int = 0, nodes: int = 1) -> None:
        """`count` ranks are started here, and as many on each other node."""
        self.supervisor = supervisor
        self.out = out
        self.node, self.nodes = node, nodes
        self.count = count * nodes
        self.own_ranks = range(count * node, count * (node + 1))
        self.shares = _share_cpus(_cpus_by_core(), count) if pin else []
        #: One for each of its own ranks, in order, and then any of the launcher's own.
        self.logs = [RankLog(os.path.join(out, f"rank-{rank}.log"), f"[rank {rank}] ") for rank in self.own_ranks]
        #: Those of its own that count as having failed, though they have not ended.
        self.given_up: list[int] = []

    @abstractmethod
    def start(self, argv: list[str], env: dict[str, str]) -> None: ...

    @abstractmethod
    def _own_exits(self) -> dict[int, int]: ...

    def exits(self) -> dict[int, int]:
        """The exit codes of the ranks that have ended, earliest first."""
        return {**self._own_exits(), **dict.fromkeys(self.given_up, 1)}

    def share(self, kind: str, own: list[Any]) -> list[Any]:
        """Gives all such news, that of other nodes too."""
        return own

    @abstractmethod
    def finished(self) -> bool: ...

    def tail(self, rank: int) -> str:
        return self.logs[rank].tail()

    def last_look(self) -> dict[int, int]:
        """As `exits`, and brings every rank's `tail` up to date."""
        exits = self.exits()
        for log in self.logs:
            log.catch_up()
        return exits

    def own_failure(self) -> tuple[int | None, int, str] | None:
        """A failure that no rank's exit code shows: the rank if known, an exit code and the output."""
        return None

    def _master(self) -> tuple[str, int]:
        """Where rank 0 is to listen."""
        with socket.socket() as probe:
            probe.bind(("", 0))
            return "127.0.0.1", probe.getsockname()[1]

    def _world(self) -> dict[str, str]:
        """By torchrun's names."""
        host, port = self._master()
        place = {"NNODES": self.nodes, "NODE_RANK": self.node, "MASTER_ADDR": host, "MASTER_PORT": port}
        world = {
            **place,
            **dict.fromkeys(("WORLD_SIZE", "ROLE_WORLD_SIZE"), self.count),
            "LOCAL_WORLD_SIZE": len(self.own_ranks),
            "GROUP_RANK": self.node,
            "GROUP_WORLD_SIZE": self.nodes,
            "ROLE_NAME": "default",
        }
        if self.nodes > 1 and len(self.own_ranks) == 1:
            # The defaults of torchrun's own options. Without them, each node's would make a world of its own.
            world.update((f"PET_{name}", value) for name, value in place.items())
        return {name: str(value) for name, value in world.items()}


class EnvLauncher(Launcher):
    def start(self, argv: list[str], env: dict[str, str]) -> None:
        env = {**env, **self._world()}
        self._ranks = {}
        for local, (rank, log) in enumerate(zip(self.own_ranks, self.logs)):
            own = {**dict.fromkeys(("RANK", "ROLE_RANK", protocol.RANK_VARIABLE), str(rank)), "LOCAL_RANK": str(local)}
            cpus = self.shares[local] if self.shares else None
            self._ranks[self.supervisor.spawn(argv, {**env, **own}, log, cpus)] = rank

    def _own_exits(self) -> dict[int, int]:
        return {self._ranks[pid]: code for pid, code in self.supervisor.exits.items() if pid in self._ranks}

    def finished(self) -> bool:
        return len(self.exits()) == self.count


class NodeLauncher(EnvLauncher):
    """Starts one node's ranks, and answers for those of all the nodes. So each node comes to the same blame."""

    def __init__(self, supervisor: Supervisor, out: str, count: int, pin: bool, peers: Peers) -> None:
        super().__init__(supervisor, out, count, pin, peers.node, peers.count)
        self._peers = peers
        self._told: dict[int, int] = {}
        self._shared: set[tuple[str, Any]] = set()
        self._tails: dict[int, str] = {}

    def exits(self) -> dict[int, int]:
        for rank, code in super().exits().items():
            if self._told.get(rank) != code:
                self._told[rank] = code
                self._peers.tell("exit", [rank, code, self._own_tail(rank) if code else ""])
        return self._entered(self._peers.heard("exit"))

    def share(self, kind: str, own: list[Any]) -> list[Any]:
        for news in own:
            if (kind, news) not in self._shared:
                self._shared.add((kind, news))
                self._peers.tell(kind, news)
        return self._peers.heard(kind)

    def tail(self, rank: int) -> str:
        return self._tails.get(rank, "")

    def last_look(self) -> dict[int, int]:
        running = [[rank, self._own_tail(rank)] for rank in self.own_ranks if rank not in self._told]
        of_nodes, exits = self._peers.gather(running, then="exit")
        self._tails.update(pair for pairs in of_nodes for pair in pairs)
        return self._entered(exits)

    def _entered(self, exits: list[tuple[int, int, str]]) -> dict[int, int]:
        self._tails.update((rank, tail) for rank, _, tail in exits)
        return {rank: code for rank, code, _ in exits}

    def _own_tail(self, rank: int) -> str:
        log = self.logs[self.own_ranks.index(rank)]
        log.catch_up()
        return log.tail()

    def _master(self) -> tuple[str, int]:
        ports, _ = self._peers.gather(super()._master()[1])
        return self._peers.host, ports[0]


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

    def _own_exits(self) -> dict[int, int]:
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
