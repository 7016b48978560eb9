"""One start of a cell's commands. The SDK call, --dry-run and every backend derive from it."""

import re
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.hardware.model import Gpu, Vendor
from orchestrator.plan.cell import Cut, EnvChange, Mount
from orchestrator.plan.environment import BuildCommands

_ONLY_PYTEST = re.compile(r"(python[\d.]* +-m +)?pytest( [^;&|`(\n]*)?")


class Environment(Struct, frozen=True, kw_only=True):
    """What a builder has made for a cell: everything up to `install`, and the data from `prepare`."""

    #: The image, or the folder of a virtual environment.
    name: str
    #: Changes whenever the packages, the source or what `install` built do.
    id: str
    base: str | None = None
    base_id: str | None = None
    python: str | None = None
    #: Installed distributions by normalised name.
    packages: dict[str, str] = {}
    #: Those that were there before `install`, if it has one.
    before_install: dict[str, str] = {}
    #: The backend's handle on what `prepare` made.
    data: str | None = None
    #: The backend's handle on the source.
    source: str = ""
    #: The digest of the source, where the handle is its path in an image that does not hold it.
    snapshot: str = ""
    #: Its name in the registry, by digest, if it was published for a cluster.
    published: str | None = None
    #: Whether jobs start through the image's entrypoint.
    keeps_entrypoint: bool = False


class TestRule(Struct, frozen=True):
    __test__ = False

    kind: Literal["skip", "quarantine", "xfail", "flaky"]
    reason: str
    patterns: tuple[str, ...]


class Workers(Struct, frozen=True, kw_only=True):
    """pytest-xdist's."""

    count: int
    #: How many GPUs they are dealt to, and the variable that chooses among those.
    gpus: int
    variable: str


class Meeting(Struct, frozen=True, kw_only=True):
    """How the agents of a cell's nodes find each other."""

    #: From 0. None in a pod, which learns it from Kubernetes.
    node: int | None
    nodes: int
    #: Nodes listen only to those who know it.
    token: str
    #: Seconds.
    patience: float
    #: Where the first node listens. None and 0 leave that to it, and it says where once it does.
    host: str | None = None
    port: int = 0


class Instructions(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the agent is to do, which reaches it as JSON in $HWMATRIX_JOB."""

    timeout: float | None = None
    #: Changes that depend on the image's own value, which only the agent sees. Backends fill this in.
    env: dict[str, EnvChange] = {}
    #: Python programs that must succeed before the commands.
    canaries: tuple[str, ...] = ()
    #: Shell commands that must too. They may still hold {{source}} and {{out}}.
    canary_commands: tuple[str, ...] = ()
    #: The distributions, and `python`, whose versions are to be recorded.
    versions: tuple[str, ...] = ()
    #: Whether the run's own arguments pick out some tests, so that one pytest of several may be left with none.
    narrowed: bool = False
    #: Which of the tests are this job's, if it is one chunk of a cell.
    chunk: Cut | None = None
    #: If there are any, pytest runs only the tests that match one.
    patterns: tuple[str, ...] = ()
    test_timeout: float | None = None
    workers: Workers | None = None
    #: On this node.
    ranks: int | None = None
    meeting: Meeting | None = None
    launcher: Literal["env", "mpi"] = "env"
    #: Whether the launcher pins ranks to CPUs.
    pin_ranks: bool = False
    artifacts: tuple[str, ...] = ()
    #: The first that matches a test applies.
    rules: tuple[TestRule, ...] = ()
    #: Whether compilers go through ccache, if it is there.
    ccache: bool = False
    #: The size that $HWMATRIX_CACHE is trimmed to. Backends fill this in.
    cache_limit: int | None = None
    #: The source, if the commands may install from it and it is a copy. Backends fill this in.
    installs_from: str | None = None
    #: Whether the agent may put its .pth file into the interpreter, which only a container allows.
    own_interpreter: bool = False


class Cache(Struct, frozen=True):
    """A folder that outlasts the job."""

    #: Among a project's jobs, those with one key share it.
    key: str
    limit: int


class Job(Struct, frozen=True, kw_only=True):
    cell: str
    environment: Environment
    #: These and `env` may still hold {{source}} and {{out}}, and commands {{args}}.
    commands: tuple[str, ...]
    args: tuple[str, ...] = ()
    #: Where they start, from the top of the source.
    workdir: str = "."
    #: That top, from the project's folder.
    source_root: str = "."
    cache: Cache | None = None
    env: dict[str, EnvChange] = {}
    #: Names of host variables, whose values are masked in the log.
    secrets: tuple[str, ...] = ()
    #: With absolute host paths.
    mounts: tuple[Mount, ...] = ()
    #: The hardware's vendor, also when `gpus` is empty.
    vendor: Vendor = "cpu"
    gpus: tuple[Gpu, ...] = ()
    #: Locks that a process outside a container inherits, so that they last as long as it does.
    lease_descriptors: tuple[int, ...] = ()
    cpus: float | None = None
    cpuset: str | None = None
    memory: int | None = None
    shm: int | None = None
    network: Literal["bridge", "host", "none"] = "bridge"
    docker: dict[str, Any] = {}
    instructions: Instructions = Instructions()
    #: Files for the agent, by path under $HWMATRIX_OUT, too large for a variable.
    files: dict[str, bytes] = {}
    #: Whether to start a shell on the user's terminal instead, with the commands in its history.
    interactive: bool = False
    #: Whether it is the commands themselves that get the terminal then.
    skips_shell: bool = False
    #: Whether to work in the project's own folder, and not in a copy.
    in_place: bool = False
    is_install: bool = False

    def meeting_at(self, host: str | None, port: int = 0, **changes: Any) -> "Job":
        assert self.instructions.meeting
        meeting = replace(self.instructions.meeting, host=host, port=port, **changes)
        return replace(self, instructions=replace(self.instructions, meeting=meeting))

    @property
    def builds_in_source(self) -> bool:
        """Whether a command may install the project, for later commands or for the cells."""
        return self.is_install or any("install" in command for command in self.commands[:-1])

    @property
    def only_runs_pytest(self) -> bool:
        """Whether it is sure that the commands themselves install nothing."""
        return not self.interactive and all(_ONLY_PYTEST.fullmatch(command.strip()) for command in self.commands)


def job_of(commands: BuildCommands, *, is_install: bool = False) -> Job:
    """`install` or `prepare`, which has no environment of its own yet."""
    return Job(
        cell="",
        environment=Environment(name="", id=""),
        commands=commands.commands,
        workdir=commands.workdir,
        env=dict(commands.env),
        secrets=commands.secrets,
        mounts=commands.mounts,
        instructions=Instructions(ccache=is_install),
        is_install=is_install,
    )


class JobExit(Struct, frozen=True, kw_only=True):
    """How a job ended, as seen from outside."""

    #: 128 + N for signal N.
    exit_code: int
    #: Whether the backend had to end it because the agent did not.
    timed_out: bool = False
    oom_killed: bool = False
