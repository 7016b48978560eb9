"""What every command that builds or runs cells starts from."""

import logging
import platform
import socket
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from orchestrator import tables
from orchestrator.attempts.attempt import Bench
from orchestrator.attempts.events import LoggedProgress, Progress
from orchestrator.attempts.jobs import need_of
from orchestrator.backend_context import BackendContext
from orchestrator.backends.api import Backend, create_backend
from orchestrator.errors import Cancelled
from orchestrator.hardware.discovery.machine import usable_cpus
from orchestrator.history.project_history import History
from orchestrator.leases.pool import Lease, Pool, hold_run
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell, secret_names
from orchestrator.plan.verdicts import utc_today
from orchestrator.project import Project
from orchestrator.run.building.build_steps import BuildSteps
from orchestrator.run.folder import BUILD_LOGS, DEBUG_LOG
from orchestrator.run.options import RunOptions
from orchestrator.source.snapshot import Sources, original
from orchestrator.util.debug_log import debug_log
from orchestrator.util.secrets import Secrets
from orchestrator.version import VERSION

_MOST_BUILDS = 4
_POLL_SECONDS = 0.2
_log = logging.getLogger(__name__)


class RunSession:
    """A project with a command's options, its view, its secrets and its means of stopping."""

    def __init__(self, project: Project, options: RunOptions, progress: Progress) -> None:
        self.project = project
        self.options = options
        self.progress = LoggedProgress(progress)
        self.run_id = uuid.uuid4().hex[:12]
        #: By notice, the shorter form in which the closing summary repeats it.
        self.recaps: dict[str, str] = {}
        self.today = utc_today()
        self.out = options.out or (project.root / ".hwmatrix").resolve()
        #: Where mounts start from, and whose history this is. The project may be a copy of it.
        self.checkout = original(project.root)
        self.history = History(self.checkout / project.file.name, self.notice)
        self.stop = threading.Event()
        self.interrupted = False
        self.secrets = Secrets()
        at_once = min(_MOST_BUILDS, options.jobs or usable_cpus())
        self.steps = BuildSteps(self.out / BUILD_LOGS, self.secrets, self.progress, self.stop, at_once)
        #: Backends, threads and leases, which a run lets go of before its results are final.
        self.resources = ExitStack()
        #: What lasts until the reports are written.
        self.until_the_end = ExitStack()
        self._sources: dict[Path, Sources] = {}

    def interrupt(self) -> None:
        _log.debug("a signal asks to stop")
        self.interrupted = True
        self.stop.set()

    def notice(self, text: str) -> None:
        self.steps.notice(text)

    def notice_with_reason(self, fact: str, reason: str) -> None:
        """The results keep both. The closing summary recalls only the fact, since the reason has been printed."""
        text = self.secrets.mask_text(f"{fact}: {reason}")
        self.recaps[text] = fact
        self.notice(text)

    def conceal_secrets_of(self, cells: Iterable[Cell]) -> None:
        for name in secret_names(cells):
            self.secrets.add(machine_settings().environ.get(name, ""))

    def hold(self) -> None:
        """From now on other runs see that this one is alive, and leave its containers and processes be."""
        self.resources.enter_context(hold_run(self.run_id))

    def lease_to_the_end(self, pool: Pool, cell: Cell) -> Lease:
        """Waits for it, and holds it as long as the session's resources. Raises `Cancelled`."""
        request = pool.request(need_of(cell), cell.id)
        while not (lease := request.poll()):
            self.progress.waiting(cell.id, request.blockers())
            if self.stop.wait(_POLL_SECONDS):
                request.cancel()
                raise Cancelled
        self.resources.callback(lease.release)
        return lease

    def sources(self, root: Path) -> Sources:
        """The same for all who ask, so that the results name the very files that cells get."""
        if root not in self._sources:
            self._sources[root] = Sources(root, self.out)
            self.resources.callback(lambda: self._sources.pop(root).close())
        return self._sources[root]

    def context(self, copy: Path | None = None) -> BackendContext:
        """With `copy`, a copy of the project that other machines can see, environments are built from it for them."""
        root = copy or self.project.root
        return BackendContext(
            root=root,
            run_id=self.run_id,
            steps=self.steps,
            sources=self.sources(root),
            stop=self.stop,
            rebuild=self.options.rebuild,
            refresh=self.options.refresh,
            pull=self.options.pull,
            for_other_machines=copy is not None,
        )

    def bench(self, backend: Backend) -> Bench:
        """What `run_attempt` needs."""
        return Bench(
            backend=backend,
            out=self.out,
            args=self.options.args,
            today=self.today,
            secrets=self.secrets,
            progress=self.progress,
        )

    def unopened_backend(self, name: str | None = None) -> Backend:
        """For questions that need no engine. By default it is the first of the options'."""
        return create_backend(name or self.options.backends[0], self.context())

    def unopened_backends(self) -> list[Backend]:
        return [self.unopened_backend(name) for name in self.options.backends]


def image_backends(backends: Iterable[Backend]) -> tuple[str, ...]:
    """Those that build the images of these."""
    return tuple(dict.fromkeys(filter(None, (backend.builder.image_backend for backend in backends))))


@contextmanager
def open_session(
    project: Project, options: RunOptions, progress: Progress, cells: Iterable[Cell] = ()
) -> Iterator[RunSession]:
    """The secrets of `cells` are masked from the first line of the debug log."""
    session = RunSession(project, options, progress)
    with session.until_the_end, session.resources:
        session.conceal_secrets_of(cells)
        if options.out:
            session.until_the_end.enter_context(debug_log(options.out / DEBUG_LOG, session.secrets))
        _log.debug("hwmatrix %s, Python %s, on %s", VERSION, platform.python_version(), socket.gethostname())
        _log.debug("session %s of %s: %s", session.run_id, project.file, options)
        yield session


def backends_without_project(progress: Progress, names: Iterable[str] = tables.BACKENDS) -> list[Backend]:
    """Unopened, for questions about the machine alone."""
    root, stop = Path.cwd(), threading.Event()
    steps = BuildSteps(root / ".hwmatrix" / BUILD_LOGS, Secrets(), progress, stop, at_once=1)
    context = BackendContext(root=root, run_id="", steps=steps, sources=Sources(root), stop=stop)
    return [create_backend(name, context) for name in names]
