"""What planning yields. Facts are already filled in; {{source}}, {{out}} and {{args}} are left for the run."""

import re
from collections.abc import Iterable
from datetime import date
from typing import Any, Literal

from msgspec import Struct

from orchestrator.errors import RETRIED_CAUSES, Cause, Place
from orchestrator.hardware.model import Hardware
from orchestrator.spec.conditions import Condition

VerdictKind = Literal["skip", "quarantine", "xfail", "flaky"]
#: Every fact is a tuple, since `framework` and `feature` can hold several values.
Facts = dict[str, tuple[str, ...]]


def normalised(name: str) -> str:
    """A package's name as indexes spell it. `packaging` has this too, but listing should not pay for its import."""
    return re.sub(r"[-_.]+", "-", name).lower()


def version_pin(version: str) -> str:
    """What follows a package's name to ask for a version: 1.26 is the newest 1.26.*."""
    return f"=={version}.*" if re.fullmatch(r"\d+(\.\d+)?", version) else f"=={version}"


class Base(Struct, frozen=True, kw_only=True):
    """An image's name, or a Dockerfile: relative to the project, or to the built-in images/ if `builtin`."""

    #: May hold ${VAR}.
    name: str | None = None
    dockerfile: str | None = None
    args: tuple[tuple[str, str], ...] = ()
    target: str | None = None
    context: str | None = None
    #: Whether commands go through the image's entrypoint.
    entrypoint: bool = False
    builtin: bool = False

    @property
    def toolkit(self) -> str | None:
        """The GPU libraries that a built-in base holds, such as "CUDA 11.2"."""
        args = dict(self.args) if self.builtin else {}
        for argument, title in (("CUDA", "CUDA"), ("ROCM", "ROCm")):
            if argument in args:
                return f"{title} {args[argument]}"
        return None


class FrameworkBuild(Struct, frozen=True, kw_only=True):
    """One framework as a row installs it: a recipe's entry for that version, vendor and toolkit."""

    framework: str
    #: As the file gives it: a number, `latest`, `nightly` or `preinstalled`.
    version: str
    #: The distribution that carries the version, with its extras: "jax[cuda12]".
    package: str
    #: Everything to install, the package first. Empty when preinstalled.
    requirements: tuple[str, ...]
    #: Installed too if they resolve with the rest. They hold the toolkit's wheels to the minor that the row names.
    preferred: tuple[str, ...] = ()
    #: Normalised names of the packages that come from `index` whenever anything installs them.
    companions: tuple[str, ...] = ()
    index: str | None = None
    find_links: tuple[str, ...] = ()
    #: Whether the default index has a build that serves when `index` is out of reach.
    default_index_serves: bool = False
    base: Base | None = None
    apt: tuple[str, ...] = ()
    #: Shell commands that mend the installed packages.
    after_install: tuple[str, ...] = ()
    #: The module to import.
    module: str | None = None
    #: Variables for every cell; for one that holds a GPU; and for one that shares it.
    env: tuple[tuple[str, str], ...] = ()
    gpu_env: tuple[tuple[str, str], ...] = ()
    shared_gpu_env: tuple[tuple[str, str], ...] = ()
    #: Python that computes on each of the first $HWMATRIX_GPUS devices, or fails.
    canary: str | None = None
    min_driver: str | None = None
    #: The processors that it has wheels for. Empty: any, as far as is known.
    hosts: tuple[str, ...] = ()

    @property
    def distribution(self) -> str:
        """The normalised name of `package`, without its extras."""
        return normalised(self.package.strip().partition("[")[0])


class PackageAxis(Struct, frozen=True, kw_only=True):
    """One of a row's axes from `packages`."""

    axis: str
    #: As the file gives it: a number, `latest` or `nightly`.
    version: str

    @property
    def distribution(self) -> str:
        return normalised(self.axis)

    @property
    def moves(self) -> bool:
        return self.version in ("latest", "nightly")

    @property
    def requirement(self) -> str:
        return self.distribution + ("" if self.moves else version_pin(self.version))


class EnvChange(Struct, frozen=True, kw_only=True):
    """What becomes of a variable: `value` or `unset` replaces the image's, then words are removed and appended."""

    value: str | None = None
    unset: bool = False
    remove: tuple[str, ...] = ()
    append: tuple[str, ...] = ()
    #: The machine's variable that gives `value`, once the cell is admitted.
    forwarded: str | None = None


class Mount(Struct, frozen=True, kw_only=True):
    """A folder or file of the host that a cell sees."""

    #: May hold ${VAR} and ~, and may be relative to the project.
    host: str
    path: str
    writable: bool = False


class Source(Struct, frozen=True, kw_only=True):
    """Which of the project's files a cell gets, and where."""

    #: From the folder of matrix.yaml. The patterns start here.
    root: str = "."
    #: The way back: the folder of matrix.yaml, from the root. Admission fills it in.
    project: str = "."
    path: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


class Dependencies(Struct, frozen=True, kw_only=True):
    """Which of the project's own dependencies a cell gets. Paths are relative to matrix.yaml."""

    project: str = "."
    groups: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    lock: str | None = None


class Retry(Struct, frozen=True, kw_only=True):
    """When and how often a cell is tried again."""

    attempts: int = 3
    #: The first pause in seconds; None leaves it to the cause.
    wait: float | None = None
    #: None is the causes that are retried by default.
    causes: tuple[Cause, ...] | None = None
    tests: Literal["unfinished", "all"] = "unfinished"
    #: The user's regular expressions, each with its cause.
    patterns: tuple[tuple[str, Cause], ...] = ()

    def covers(self, cause: Cause) -> bool:
        return cause in (RETRIED_CAUSES if self.causes is None else self.causes)


class Slurm(Struct, frozen=True, kw_only=True):
    """What a cell asks of Slurm, beside its GPUs, CPUs, memory and time."""

    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    #: With no count. None is `gpu:` and the hardware's name.
    gres: str | None = None
    options: tuple[str, ...] = ()


class Kubernetes(Struct, frozen=True, kw_only=True):
    """What a cell asks of Kubernetes, beside its GPUs, CPUs, memory and time."""

    #: None is the one that the kubeconfig names.
    namespace: str | None = None
    queue: str | None = None
    #: None is the vendor's whole GPU.
    resource: str | None = None
    #: By label, its allowed values. None leaves it to the labels that the nodes are found to have.
    node_selector: dict[str, tuple[str, ...]] | None = None
    #: Merged into the pod's spec, where a None deletes.
    pod: dict[str, Any] = {}


class Split(Struct, frozen=True, kw_only=True):
    """So many chunks, or else chunks of about so many seconds."""

    count: int = 0
    seconds: float = 0.0


class Settings(Struct, frozen=True, kw_only=True):
    """`defaults`, the suite and the rules, merged for one cell. Sizes are bytes and times are seconds."""

    run: tuple[str, ...] = ()
    image: Base | None = None
    apt: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    dependencies: Dependencies | None = None
    install: tuple[str, ...] = ()
    #: None is the whole source.
    install_from: tuple[str, ...] | None = None
    install_env: dict[str, EnvChange] = {}
    prepare: tuple[str, ...] = ()
    source: Source = Source()
    #: From the source's root. None is `source.project`.
    workdir: str | None = None
    #: The limit of the lasting cache, if there is one.
    cache: int | None = None
    env: dict[str, EnvChange] = {}
    pass_env: tuple[str, ...] = ()
    mounts: tuple[Mount, ...] = ()
    artifacts: tuple[str, ...] = ()
    #: Always 0 on the CPU.
    gpus: float | Literal["all"] = 1
    exclusive: bool = False
    cpus: float | None = None
    memory: int | None = None
    shm: int | None = None
    network: Literal["bridge", "host", "none"] = "bridge"
    ranks: int | Literal["per-gpu"] | None = None
    #: None differs from 1 only in that the commands get no rank's variables.
    nodes: int | None = None
    join_timeout: float = 600.0
    launcher: Literal["env", "mpi"] = "env"
    affinity: Literal["app", "container", "launcher"] = "app"
    timeout: float | None = None
    test_timeout: float | None = None
    workers: int | Literal["per-gpu"] | None = None
    canary: tuple[str, ...] = ()
    min_tests: int = 0
    split: Split | None = None
    retry: Retry = Retry()
    runner: tuple[str, ...] = ()
    slurm: Slurm = Slurm()
    kubernetes: Kubernetes = Kubernetes()
    docker: dict[str, Any] = {}

    @property
    def start_folder(self) -> str:
        return self.workdir or self.source.project

    @property
    def node_count(self) -> int:
        return self.nodes or 1


class Verdict(Struct, frozen=True, kw_only=True):
    """A rule's verdict, on a cell that its `when` holds for or may hold for."""

    kind: VerdictKind
    reason: str
    place: Place
    #: Patterns of test ids; empty for the whole cell.
    tests: tuple[str, ...] = ()
    until: date | None = None
    strict: bool = False
    #: Set if the rule uses run-time facts, to be tried once they are known.
    pending: Condition | None = None


class Pins(Struct, frozen=True, kw_only=True):
    """Versions, by normalised name, that overrule those of the recipe and the file. Planning sets none."""

    #: For whichever of these packages get installed, as far as they can still be had.
    recorded: tuple[tuple[str, str], ...] = ()
    #: Installed last, with the dependencies that they need, or the build fails.
    forced: tuple[tuple[str, str], ...] = ()
    #: What `latest` stood for in an earlier run, to name the layers that it had.
    latest: tuple[tuple[str, str], ...] = ()
    #: The id of an earlier run's image. If it is here, its packages are used as they are.
    image: str | None = None


class ForBaseline(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a cell runs when it is compared with a baseline. Planning sets none of it."""

    #: Whether pytest's failed tests stop neither the other tests nor the later commands.
    goes_on: bool = False


class OnlyTests(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The tests that pytest is narrowed to. A test must be among both kinds, where both are given."""

    #: From --test.
    patterns: tuple[str, ...] = ()
    #: The tests and files that failed in another run.
    ids: tuple[str, ...] = ()


class Cut(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a cell's tests go to its chunks. It is fixed before the first of them starts."""

    count: int
    #: A `Deal` as text. With none, the chunks are even by count.
    deal: str = ""
    #: From 1, where only that chunk is meant.
    index: int | None = None


class Cell(Struct, frozen=True, kw_only=True):
    """One row and one suite: what has an id, and gets a result."""

    id: str
    #: What the file declared, and `suite`.
    axes: dict[str, str]
    facts: Facts
    suite: str
    hardware: Hardware
    #: The row's CUDA or ROCm, declared or chosen.
    toolkit: str | None = None
    python: str | None = None
    builds: tuple[FrameworkBuild, ...] = ()
    packages: tuple[PackageAxis, ...] = ()
    settings: Settings
    #: In file order, expired ones too.
    verdicts: tuple[Verdict, ...] = ()
    pins: Pins = Pins()
    for_baseline: ForBaseline = ForBaseline()
    only: OnlyTests | None = None
    #: Set by a `chunk:` word, or by the run.
    cut: Cut | None = None

    @property
    def chunk(self) -> tuple[int, int] | None:
        """Index and count, if it stands for one chunk of the cell."""
        return (self.cut.index, self.cut.count) if self.cut and self.cut.index else None

    @property
    def row(self) -> dict[str, str]:
        """Its axes without `suite`."""
        return {name: value for name, value in self.axes.items() if name != "suite"}


def secret_names(cells: Iterable[Cell]) -> set[str]:
    return {name for cell in cells for name in cell.settings.pass_env}


class Pruned(Struct, frozen=True, kw_only=True):
    """A row that the recipes or the catalog say cannot work."""

    axes: dict[str, str]
    facts: Facts
    reason: str


class Part(Struct, frozen=True):
    """Shard or CI job `index` (from 1) of `count`, which together run the plan named by `digest`."""

    index: int
    count: int
    digest: str


class LeftOut(Struct, frozen=True):
    """A suite that `--changed` does not select."""

    suite: str
    #: The ids of the cells that would have been selected. Empty in a matrix that is too large to list.
    cells: tuple[str, ...]
    reason: str


class Selection(Struct, frozen=True, kw_only=True):
    """The cells that a command line or a profile picks."""

    cells: tuple[Cell, ...]
    pruned: tuple[Pruned, ...] = ()
    #: Whether it names hardware or ids, so that a missing GPU is an error.
    picks_hardware: bool = False
    cover: int | None = None
    #: How many cells were selected before `cover` thinned them, where that was counted.
    uncovered_count: int | None = None
    #: How many it left, in all shards together.
    covered_count: int | None = None
    part: Part | None = None
    #: For each thing that was asked for by name, the ids of its cells. One of them must run.
    asked_for: tuple[tuple[str, ...], ...] = ()
    not_selected: tuple[LeftOut, ...] = ()
    #: What a run of it is to point out.
    notices: tuple[str, ...] = ()
