"""A terminal in a cell: the environment, lease and job of a run, with a shell for its commands."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from orchestrator.attempts.jobs import make_job, one_node_of, setting_of
from orchestrator.backends.api import Backend
from orchestrator.backends.job import Environment, Job
from orchestrator.errors import (
    MACHINE_CAUSES,
    BackendError,
    Exit,
    HwmatrixError,
    InputError,
    MachineError,
    MissingMount,
    NotBuilt,
)
from orchestrator.leases.pool import Lease
from orchestrator.plan.cell import Cell, EnvChange
from orchestrator.plan.environment import environment_spec
from orchestrator.plan.verdicts import facts_at_run_time, in_force
from orchestrator.reproduce.cells import advice_on_hardware
from orchestrator.results.record import CellResult
from orchestrator.run.session import RunSession
from orchestrator.run.sites import ThisMachine, open_backend


class NoShell(HwmatrixError):
    """The cell's own build failed."""

    exit_code = Exit.FAILED


@dataclass(frozen=True)
class CellShell:
    """A cell that is built and holds its GPUs."""

    session: RunSession
    backend: Backend
    cell: Cell
    environment: Environment
    lease: Lease
    #: Whether it works in the checkout, and not in a copy.
    in_place: bool

    @property
    def kept(self) -> Path:
        return self.session.out / "shell"

    def as_result(self) -> CellResult:
        setting = setting_of(self.backend.name, self.cell, self.environment, self.lease.gpus)
        return CellResult(
            id=self.cell.id,
            backend=setting.backend,
            facts=self.cell.facts,
            image=setting.image,
            packages=setting.packages,
            devices=setting.devices,
        )

    def welcome(self) -> list[str]:
        settings, gpus = self.cell.settings, ", ".join(gpu.id for gpu in self.lease.gpus)
        holding = f", holding {gpus}" if gpus else ""
        place = "the checkout itself" if self.in_place else "a private copy of the source"
        lines = [
            f"A shell in {self.cell.id}{holding}, on {place}.",
            f"Press the up arrow for the cell's commands. What you put in $HWMATRIX_OUT is kept in {self.kept}",
        ]
        if settings.node_count > 1:
            lines.append(f"A run starts each command on {settings.nodes} nodes; here it is one process on one node.")
        elif settings.ranks:
            lines.append(f"A run starts each command as ranks ({settings.ranks}); here it is one process.")
        if self.in_place and settings.install:
            lines.append("What `install` built inside the source tree is not in the checkout.")
        return lines

    def run(self, *, skips_shell: bool = False) -> int:
        """Gives the shell's exit code, or that of the cell's commands if they get the terminal themselves."""
        self.kept.mkdir(exist_ok=True)
        try:
            job = replace(self._job(), skips_shell=skips_shell)
            return self.backend.runtime.run(job, lambda output: None, self.kept).exit_code
        except (BackendError, MissingMount) as error:
            raise MachineError(f"{self.cell.id}: {error}") from error
        finally:
            shutil.rmtree(self.kept / ".hwmatrix", ignore_errors=True)

    def _job(self) -> Job:
        """There is no canary, so that a cell whose canary fails can be looked into."""
        facts = facts_at_run_time(self.cell, self.environment.packages, self.lease.gpus)
        rules = in_force(self.cell, self.session.today, facts).tests
        args = self.session.options.args
        job = make_job(self.cell, self.environment, self.lease.gpus, args=args, rules=rules, canary=False)
        # A container's root would otherwise leave bytecode in the checkout that its owner cannot remove.
        tidy = {"PYTHONDONTWRITEBYTECODE": EnvChange(value="1")} if self.in_place else {}
        return replace(
            job,
            interactive=True,
            in_place=self.in_place,
            env=tidy | job.env,
            lease_descriptors=tuple(self.lease.descriptors),
            instructions=replace(job.instructions, timeout=None, test_timeout=None, ranks=None),
        )


def open_shell(session: RunSession, cell: Cell, *, in_place: bool) -> CellShell:
    """The lease lasts as long as the session."""
    # A rule that skips the cell is no reason to keep anyone from looking at it.
    cell = replace(cell, verdicts=tuple(verdict for verdict in cell.verdicts if verdict.tests))
    machine = ThisMachine(session, needs_gpus=bool(cell.settings.gpus))
    backend, site, admitted, refusals, _ = open_backend(session, [one_node_of(cell)], machine.site_to_run)
    if refusals:
        lines = [f"{cell.id}: {refusals[cell.id].reason}", advice_on_hardware(session, cell)]
        raise MachineError("\n".join(filter(None, lines)))
    if in_place and backend.runtime.remote:
        raise InputError("--mount: the engine is on another machine, which cannot see this checkout")
    assert site.pool is not None
    [node] = admitted
    environment = _build(backend, node)
    lease = session.lease_to_the_end(site.pool, node)
    cell = replace(node, settings=replace(node.settings, nodes=cell.settings.nodes))
    return CellShell(session, backend, cell, environment, lease, in_place)


def _build(backend: Backend, cell: Cell) -> Environment:
    try:
        return backend.builder.build(environment_spec(cell))
    except MissingMount as missing:
        raise MachineError(f"{cell.id}: {missing}") from missing
    except NotBuilt as failure:
        error = MachineError if failure.cause in MACHINE_CAUSES else NoShell
        log = f"\nThe log is {failure.log}" if failure.log else ""
        raise error(f"{cell.id} was not built ({failure.cause}): {failure}{log}") from failure
