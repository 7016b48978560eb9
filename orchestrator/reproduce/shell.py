"""A terminal in a cell: the environment, lease and Job of a run, with a shell for its commands."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from orchestrator.backends.api import Backend, BackendError, BuildContext, MissingMount, NotBuilt
from orchestrator.backends.job import Environment
from orchestrator.errors import MACHINE_CAUSES, Exit, HwmatrixError, InputError, MachineError
from orchestrator.executors.local.dispatcher import Dispatcher, Shortfall
from orchestrator.leases.pool import Lease, Pool, hold_run
from orchestrator.plan.cell import Cell, EnvChange
from orchestrator.plan.verdicts import facts_at_run_time, in_force, utc_today
from orchestrator.project import Project
from orchestrator.reproduce.cells import advice_on_hardware
from orchestrator.results.record import CellResult, Device
from orchestrator.run.admission import triage
from orchestrator.run.events import Progress
from orchestrator.run.jobs import make_job, need_of
from orchestrator.run.scheduler import image_of


class NoShell(HwmatrixError):
    exit_code = Exit.FAILED


@dataclass(frozen=True)
class CellShell:
    """A cell that is built and holds its GPUs."""

    backend: Backend
    cell: Cell
    environment: Environment
    lease: Lease

    def as_result(self) -> CellResult:
        return CellResult(
            id=self.cell.id,
            backend=self.backend.name,
            facts=self.cell.facts,
            image=image_of(self.environment),
            packages=self.environment.packages,
            devices=[Device(id=g.id, model=g.model, driver=g.driver, firmware=g.firmware) for g in self.lease.gpus],
        )

    def open_shell(self, args: Sequence[str], out: Path, *, in_place: bool) -> int:
        """The shell's exit code. There is no canary, so that a cell whose canary fails can be looked into."""
        facts = facts_at_run_time(self.cell, self.environment.packages, self.lease.gpus)
        rules = in_force(self.cell, utc_today(), facts).tests
        job = make_job(self.cell, self.environment, self.lease.gpus, args=args, rules=rules, canary=False)
        # A container's root would otherwise leave bytecode in the checkout that its owner cannot remove.
        tidy = {"PYTHONDONTWRITEBYTECODE": EnvChange(value="1")} if in_place else {}
        job = replace(
            job,
            interactive=True,
            in_place=in_place,
            env=tidy | job.env,
            lease_descriptors=tuple(self.lease.descriptors),
            instructions=replace(job.instructions, timeout=None, ranks=None),
        )
        try:
            return self.backend.run(job, lambda output: None, out).exit_code
        except (BackendError, MissingMount) as trouble:
            raise MachineError(f"{self.cell.id}: {trouble}") from trouble


@contextmanager
def open_shell(
    project: Project, cell: Cell, names: Sequence[str], context: BuildContext, progress: Progress, *, in_place: bool
) -> Iterator[CellShell]:
    # A rule that skips the cell is no reason to keep anyone from looking at it.
    cell = replace(cell, verdicts=tuple(verdict for verdict in cell.verdicts if verdict.tests))
    with hold_run(context.run_id):
        found = triage(project, [cell], names, context, utc_today())
        with closing(found.backend) as backend:
            if not found.runnable:
                advice = advice_on_hardware(project, cell, remote=backend.remote)
                raise MachineError("\n".join(filter(None, [f"{cell.id}: {found.settled[cell.id].reason}", advice])))
            if in_place and backend.remote:
                raise InputError("--mount: the engine is on another machine, which cannot see this checkout")
            cell = found.runnable[0]
            environment = _provide(backend, cell)
            lease = _wait_for_lease(found.pool, cell, context, progress)
            try:
                yield CellShell(backend, cell, environment, lease)
            finally:
                lease.release()


def _provide(backend: Backend, cell: Cell) -> Environment:
    try:
        return backend.provide(cell)
    except MissingMount as missing:
        raise MachineError(f"{cell.id}: {missing}") from missing
    except NotBuilt as failure:
        error = MachineError if failure.cause in MACHINE_CAUSES else NoShell
        log = f"\nThe log is {failure.log}" if failure.log else ""
        raise error(f"{cell.id} was not built ({failure.cause}): {failure}{log}") from failure


def _wait_for_lease(pool: Pool, cell: Cell, context: BuildContext, progress: Progress) -> Lease:
    dispatcher = Dispatcher(pool, None, 1, context.stop, progress.waiting)
    granted = dispatcher.ask(need_of(cell), cell.id)
    dispatcher.serve(until=granted.done)
    try:
        return granted.result()
    except Shortfall as shortfall:
        raise MachineError(f"{cell.id}: {shortfall}") from shortfall
