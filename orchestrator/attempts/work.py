"""What an executor is asked for, and what it gives an attempt to run on."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.attempts.jobs import need_of
from orchestrator.backends.job import Environment
from orchestrator.hardware.model import Gpu
from orchestrator.judging.attempt_record import AttemptRecord, JudgedTest
from orchestrator.leases.pool import Need
from orchestrator.plan.cell import Cell


def cell_folder(out: Path, cell: str) -> Path:
    return out / "cells" / cell


def name_of(cell: Cell) -> str:
    """As a run shows it."""
    return "{} chunk {}/{}".format(cell.id, *cell.chunk) if cell.chunk else cell.id


@dataclass(frozen=True, slots=True)
class Work:
    """One attempt that is to be made."""

    #: Or one chunk of it.
    cell: Cell
    environment: Environment
    #: Which run of a repeated cell it belongs to, from 1.
    repeat: int | None = None
    earlier: tuple[AttemptRecord, ...] = ()
    #: The tests that had finished when a run with the same inputs was stopped.
    taken_up: tuple[JudgedTest, ...] = ()
    #: Hears now and then, in another thread, of the tests that have finished.
    checkpoint: Callable[[Sequence[JudgedTest]], None] | None = None

    def __str__(self) -> str:
        run = f" of run {self.repeat}" if self.repeat else ""
        return f"{self.name} (attempt {self.number}{run})"

    @property
    def name(self) -> str:
        return name_of(self.cell)

    @property
    def number(self) -> int:
        return len(self.earlier) + 1

    @property
    def nodes(self) -> tuple[str, ...]:
        """Those of a cluster that the earlier attempts were on, the latest last."""
        nodes = [record.attempt.node for record in self.earlier if record.attempt and record.attempt.node]
        return tuple(reversed(dict.fromkeys(reversed(nodes))))

    @property
    def need(self) -> Need:
        """The cell's own, but away from GPUs that failed it, and alone on its GPU if memory ran out."""
        need = need_of(self.cell)
        for record in self.earlier:
            if record.attempt and record.attempt.cause == "device":
                need = dataclasses.replace(need, avoid=need.avoid.union(record.attempt.gpus))
            if record.attempt and record.attempt.cause == "oom" and record.setting and record.setting.shared_gpu:
                need = dataclasses.replace(need, whole=True)
        return need

    def folder(self, out: Path) -> Path:
        """For its log and artifacts, in the run's folder."""
        run = f"run-{self.repeat}" if self.repeat else ""
        chunk = f"chunk-{self.cell.chunk[0]}" if self.cell.chunk else ""
        return cell_folder(out, self.cell.id) / run / chunk / f"attempt-{self.number}"

    def after(self, records: Sequence[AttemptRecord]) -> "Work":
        return dataclasses.replace(self, earlier=(*self.earlier, *records))


@dataclass(frozen=True)
class Allocation:
    """The GPUs that an attempt has."""

    gpus: tuple[Gpu, ...] = ()
    #: Whether other cells may be given the same GPU.
    shared: bool = False
    #: A process that inherits these keeps the lease if hwmatrix dies.
    descriptors: tuple[int, ...] = ()
