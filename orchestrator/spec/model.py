"""matrix.yaml as it is written. The schema and the reference are generated from these types."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct, field

from orchestrator.errors import Cause, Place
from orchestrator.spec.types import OTHER_KEYS, Text
from orchestrator.tables import BACKENDS

Texts = tuple[Text, ...]


def doc(description: str) -> Meta:
    return Meta(description=description)


class Located(Struct, frozen=True, kw_only=True):
    place: Place | None = None
    #: Every key that was written, in order. It tells `timeout: null` from no `timeout`.
    places: dict[str, Place] = {}


class HardwareEntry(Struct, frozen=True, kw_only=True):
    """A card to add to the catalog, or changes to one that is in it."""

    like: Annotated[str | None, doc("The catalog entry to start from.")] = None
    vendor: Annotated[
        Literal["nvidia", "amd", "cpu"] | None, doc("The maker, which decides device flags and builds.")
    ] = None
    family: Annotated[str | None, doc("Such as `ampere`, `cdna` or `navi`.")] = None
    cc: Annotated[str | None, doc("NVIDIA compute capability, such as `8.0`.")] = None
    gfx: Annotated[str | None, doc("AMD target, such as `gfx942`.")] = None
    features: Annotated[tuple[str, ...] | None, doc("Values of the fact `feature`, such as `bf16`.")] = None
    first_toolkit: Annotated[str | None, doc("The oldest CUDA or ROCm that supports the GPU.")] = None
    last_toolkit: Annotated[str | None, doc("The newest CUDA or ROCm that supports the GPU.")] = None
    arch: Annotated[str | None, doc("The machine's processor, if the GPU always comes with the same kind.")] = None
    driver: Annotated[
        str | None,
        doc("Your oldest NVIDIA driver, such as `535`. Rows with no `cuda` get a toolkit that it can run."),
    ] = None
    match: Annotated[tuple[str, ...] | None, doc("Words of the model name that `hwmatrix doctor` prints.")] = None
    place: Place | None = None


class ImageEntry(Located, frozen=True, kw_only=True):
    """A base: an image's name, or a Dockerfile that is built here."""

    name: Annotated[Text | None, doc("An image's name. `${VAR}` and `${VAR:-default}` expand.")] = None
    dockerfile: Annotated[Text | None, doc("Instead of `name`: a Dockerfile's path, relative to matrix.yaml.")] = None
    args: Annotated[dict[str, Text], doc("Build arguments.")] = {}
    target: Annotated[Text | None, doc("The stage to build; by default the last.")] = None
    context: Annotated[Text | None, doc("The folder that the Dockerfile copies from, relative to matrix.yaml.")] = None
    entrypoint: Annotated[bool, doc("Start builds and tests through the image's entrypoint.")] = False


class SourceEntry(Struct, frozen=True, kw_only=True):
    """The copy of the project that a cell runs in."""

    root: Annotated[Text | None, doc("The folder to copy, relative to matrix.yaml, such as `../..`.")] = None
    path: Annotated[Text | None, doc("The path of the copy in a container.")] = None
    include: Annotated[Texts, doc("Paths to copy even if git ignores them, or `.git` itself.")] = ()
    exclude: Annotated[Texts, doc("Paths to leave out.")] = ()


class DependenciesEntry(Located, frozen=True, kw_only=True):
    """Which of the project's own dependencies to install, beside those that it always needs."""

    groups: Annotated[Texts, doc("Names in `[dependency-groups]`. They add up.")] = ()
    extras: Annotated[Texts, doc("Names of the project's extras. They add up.")] = ()
    lock: Annotated[Text | None, doc("The path of a `uv.lock`, `poetry.lock`, `pdm.lock` or `pylock.toml`.")] = None
    project: Annotated[
        Text | None, doc("The folder of `pyproject.toml` or `setup.py`; by default that of matrix.yaml.")
    ] = None


class WordChange(Struct, frozen=True, kw_only=True):
    """A change to a variable that holds words, such as compiler flags."""

    append: Annotated[Texts, doc("Words to add at the end.")] = ()
    remove: Annotated[Texts, doc("Words to take out.")] = ()


class Forwarded(Struct, frozen=True, kw_only=True):
    """A variable of the machine that is no secret."""

    name: Annotated[Text, doc("The host's variable to copy. Its value is not masked.")] = field(name="from")


class RetryPattern(Struct, frozen=True, kw_only=True):
    """A failure that the built-in patterns do not know."""

    pattern: Annotated[Text, doc("A regular expression to look for in the output.")]
    cause: Annotated[Cause, doc("The cause that it shows.")]


class RetryEntry(Located, frozen=True, kw_only=True):
    """When and how often a cell is tried again."""

    attempts: Annotated[
        int | None, Meta(ge=1, description="The most attempts at a cell, counting the first; 3 by default.")
    ] = None
    wait: Annotated[Text | None, doc("The pause before the first retry, such as `10s`.")] = None
    causes: Annotated[tuple[Cause, ...] | None, doc("The causes to retry, in place of the default ones.")] = None
    tests: Annotated[
        Literal["unfinished", "all"] | None,
        doc("What a retry runs: only the tests that have not passed (`unfinished`, the default), or `all`."),
    ] = None
    patterns: Annotated[
        dict[Text, Cause] | tuple[RetryPattern, ...] | None,
        doc("Regular expressions of your own: `PATTERN: CAUSE`, or a list of `{pattern, cause}`."),
    ] = None


class SlurmEntry(Located, frozen=True, kw_only=True):
    """What a cell asks of Slurm, beside its GPUs, CPUs, memory and time."""

    partition: Annotated[Text | None, doc("One partition, or several joined by commas.")] = None
    account: Annotated[Text | None, doc("The account to charge.")] = None
    qos: Annotated[Text | None, doc("The quality of service.")] = None
    constraint: Annotated[Text | None, doc("Features that the node must have.")] = None
    gres: Annotated[
        Text | None, doc("The cluster's name for the GPU, with no count; by default `gpu:{{hardware}}`.")
    ] = None
    options: Annotated[Texts, doc("Other `sbatch` options, each as `--name` or `--name=value`. They add up.")] = ()


class KubernetesEntry(Located, frozen=True, kw_only=True):
    """What a cell asks of Kubernetes, beside its GPUs, CPUs, memory and time."""

    namespace: Annotated[Text | None, doc("By default that of the kubeconfig's context.")] = None
    queue: Annotated[Text | None, doc("A LocalQueue of Kueue, which then decides when the cell starts.")] = None
    resource: Annotated[
        Text | None, doc("The cluster's name for the GPU; by default `nvidia.com/gpu` or `amd.com/gpu`.")
    ] = None
    node_selector: Annotated[
        dict[Text, Texts] | None,
        doc("`LABEL: value`, or a list of values; `{}` for any node. By default the nodes that have the hardware."),
    ] = None
    pod: Annotated[
        dict[Text, Any] | None, doc("Merged into the pod's spec. The commands run in the container `cell`.")
    ] = None


Variables = dict[Text, Text | WordChange | Forwarded | None]


class Layer(Located, frozen=True, kw_only=True):
    """Settings, which are the same in `defaults`, a suite and a rule."""

    run: Annotated[Texts | None, doc("A command, or a list of them. Each runs in its own `bash -eo pipefail`.")] = None
    image: Annotated[
        Text | ImageEntry | None, doc("The base image: a name or a Dockerfile. By default the recipe chooses it.")
    ] = None
    apt: Annotated[Texts, doc("System packages to install on the base image. They add up.")] = ()
    conda: Annotated[
        Texts, doc("An `environment.yml`, or conda specs, to install before Python packages. They add up.")
    ] = ()
    pip: Annotated[Texts, doc("Lines of a requirements file, such as `numpy<2` or `-r FILE`. They add up.")] = ()
    dependencies: Annotated[
        bool | DependenciesEntry | None,
        doc("Installs the project's own dependencies: `true`, or `groups`, `extras` and `lock`. Merged by key."),
    ] = None
    install: Annotated[Texts | None, doc("Commands that build the project. They run once per image, with no GPU.")] = (
        None
    )
    install_from: Annotated[
        Texts | None, doc("`install` runs again only when files that match these globs change. `!` excludes.")
    ] = None
    install_env: Annotated[Variables, doc("Variables for `install`, written as in `env`. Merged by name.")] = {}
    prepare: Annotated[
        Texts | None, doc("Commands that put test data in `$HWMATRIX_DATA`, once per suite and image, with no GPU.")
    ] = None
    source: Annotated[
        SourceEntry | None,
        doc("Which files a cell gets. By default those that git tracks, and new ones that it does not ignore."),
    ] = None
    workdir: Annotated[
        Text | None, doc("The folder of the source in which commands start. By default that of matrix.yaml.")
    ] = None
    cache: Annotated[
        bool | Text | None,
        doc("Keeps the folder `$HWMATRIX_CACHE` between runs: `true`, or a size limit (by default `10G`)."),
    ] = None
    env: Annotated[
        Variables,
        doc("Variables, each a value, `null` to unset, `{append: WORD}` or `{from: HOST_NAME}`. Merged by name."),
    ] = {}
    pass_env: Annotated[Texts, doc("Host variables to pass as secrets, masked in all output. They add up.")] = ()
    mounts: Annotated[Texts, doc("`HOST:PATH[:rw]`, read-only by default; `HOST` may use `${VAR}`. They add up.")] = ()
    artifacts: Annotated[
        Texts | None,
        doc("Globs of files to keep, as well as those in `$HWMATRIX_OUT`. JUnit XML files are read as test results."),
    ] = None
    gpus: Annotated[
        Text | None, doc("How many GPUs: 1 (default), N, `all`, a fraction to share one, or 0. Ignored on `cpu`.")
    ] = None
    exclusive: Annotated[bool | None, doc("If `true`, no other cell runs on the machine at the same time.")] = None
    cpus: Annotated[Text | None, doc("A limit on CPUs, such as `4` or `0.5`.")] = None
    memory: Annotated[Text | None, doc("A limit on host memory, such as `16G`.")] = None
    shm: Annotated[Text | None, doc("The size of `/dev/shm`, such as `2G`.")] = None
    network: Annotated[
        Literal["bridge", "host", "none"] | None, doc("The container's network: `bridge` (default), `host` or `none`.")
    ] = None
    ranks: Annotated[Text | None, doc("How many processes run the commands: N or `per-gpu`.")] = None
    nodes: Annotated[
        Text | None,
        doc("How many machines the cell runs on. `gpus`, `ranks`, `cpus` and `memory` are for each."),
    ] = None
    join_timeout: Annotated[
        Text | None, doc("With `nodes`: how long the nodes wait for each other to start; by default `10m`.")
    ] = None
    workers: Annotated[
        Text | None, doc("How many pytest-xdist workers run the tests, each on one of the GPUs: N or `per-gpu`.")
    ] = None
    launcher: Annotated[
        Literal["env", "mpi"] | None,
        doc("What starts the ranks: `mpi`, or `env` (default), which only sets `RANK`, `WORLD_SIZE` and so on."),
    ] = None
    affinity: Annotated[
        Literal["app", "container", "launcher"] | None,
        doc("What pins processes to CPUs: `app` (your program; the default), `container` or `launcher`."),
    ] = None
    timeout: Annotated[
        Text | None, doc("The time limit of each attempt, not counting the wait for a GPU: `90`, `20m`, `2h`.")
    ] = None
    test_timeout: Annotated[
        Text | None,
        doc("The time limit of each pytest test, such as `5m`. A slower test fails, and the rest still run."),
    ] = None
    canary: Annotated[
        Texts | None, doc("Commands that must pass on the cell's GPUs first, for a project that has no recipe.")
    ] = None
    min_tests: Annotated[Text | None, doc("The cell fails if fewer tests ran. Skipped ones do not count.")] = None
    split: Annotated[
        Text | None, doc("Divides the tests into chunks that run at once. Give their number (`8`) or length (`10m`).")
    ] = None
    retry: Annotated[RetryEntry | None, doc("When and how often a cell is tried again. Merged by key.")] = None
    runner: Annotated[Texts | None, doc("The labels of the CI runner that should run the cell.")] = None
    slurm: Annotated[SlurmEntry | None, doc("Options for `run --on slurm`. Merged by key.")] = None
    kubernetes: Annotated[KubernetesEntry | None, doc("Options for `run --on kubernetes`. Merged by key.")] = None
    docker: Annotated[
        dict[Text, Any], doc("Other keyword arguments of the Docker SDK's `containers.create`. Merged by key.")
    ] = {}


class Suite(Layer, frozen=True, kw_only=True):
    """Commands to run on every row that `when` holds for."""

    when: Annotated[Text | None, doc("A condition for the rows to run on; by default every row.")] = None
    tier: Annotated[Text | None, doc("A level, `L0`, `L1` and so on, for use in selections.")] = None
    paths: Annotated[
        Texts, doc("With `--changed`, the suite runs only if a file that matches these globs changed. `!` excludes.")
    ] = ()


class Rule(Layer, frozen=True, kw_only=True):
    """Settings, and at most one verdict, for some cells."""

    when: Annotated[Text | None, doc("A condition for the cells to apply to; by default every cell.")] = None
    tests: Annotated[Texts | None, doc("The pytest ids that the verdict is for; `*` and `?` are wildcards.")] = None
    skip: Annotated[Text | None, doc("Do not run. The value is the reason.")] = None
    quarantine: Annotated[Text | None, doc("Run and report, but never fail the run. The value is the reason.")] = None
    xfail: Annotated[Text | None, doc("Expect a failure or a crash. The value is the reason.")] = None
    flaky: Annotated[Text | None, doc("Retry a failure in a fresh container. The value is the reason.")] = None
    until: Annotated[date | None, doc("The last day (UTC) on which the verdict applies.")] = None
    strict: Annotated[bool, doc("With `xfail`, an unexpected pass counts as a failure.")] = False
    prune: Annotated[bool | None, doc("`false` keeps rows that would otherwise be pruned.")] = None


#: An entry of `include` or `exclude`. Only `framework` and `packages` may hold a mapping.
RowEntry = dict[Text, Text | dict[Text, Text] | None]


class Block(Located, frozen=True, kw_only=True):
    """Axes whose product gives rows."""

    framework: Annotated[
        dict[Text, Texts] | Texts | None,
        doc("Frameworks with their versions; each row gets one. A plain list of names means `latest`."),
    ] = None
    #: With a list, it is an axis of the user's own that happens to have this name.
    packages: Annotated[
        dict[Text, tuple[Text | None, ...]] | tuple[Text | None, ...],
        doc("Packages with their versions, `latest` or `nightly`. Each package is an axis."),
    ] = ()
    exclude: Annotated[tuple[Text | RowEntry, ...], doc("Rows to remove: conditions, or mappings of values.")] = ()
    include: Annotated[tuple[RowEntry, ...], doc("Values to add to rows, or new rows, as in GitHub Actions.")] = ()
    axes: Annotated[
        dict[Text, tuple[Text | None, ...]],
        OTHER_KEYS,
        doc("An axis, with a value or a list. The value `null` gives a row without this axis."),
    ] = {}


class Profile(Struct, frozen=True, kw_only=True):
    """A named selection."""

    select: Annotated[Text | None, doc("A selection; by default every cell.")] = None
    cover: Annotated[int | None, Meta(ge=1, description="Reduces the selection to a cover, as `--cover` does.")] = None


if TYPE_CHECKING:
    BackendName = str
else:
    BackendName = Literal[tuple(BACKENDS)]


class Spec(Located, frozen=True, kw_only=True):
    """A test matrix for hwmatrix."""

    backend: Annotated[
        tuple[BackendName, ...],
        doc("The backend, or a list of which the first that works is used; by default `docker`."),
    ] = ("docker",)
    matrix: Annotated[tuple[Block, ...], doc("The axes. A list of such mappings gives the rows of them all.")] = ()
    defaults: Annotated[Layer | None, doc("Settings for every cell.")] = None
    suites: Annotated[
        dict[Text, Suite | Texts], doc("The suites, by name. Each is a command, or a mapping of settings.")
    ] = {}
    rules: Annotated[tuple[Rule, ...], doc("Settings and verdicts for some cells.")] = ()
    hardware: Annotated[
        dict[str, HardwareEntry], doc("Hardware to add to the catalog, or to change in it, by name.")
    ] = {}
    profiles: Annotated[dict[Text, Text | Profile], doc("Named selections.")] = {}
    ignore_changes: Annotated[
        Texts, doc("With `--changed`, a change to files that match these globs does not run every suite. `!` excludes.")
    ] = ()
