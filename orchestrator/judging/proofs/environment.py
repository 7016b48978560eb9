"""The right environment: every version that a cell's id names is the one that is installed."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import InvalidVersion

from orchestrator.backends.job import Environment
from orchestrator.judging.job_records import JobRecords
from orchestrator.packages.installed import Installed
from orchestrator.plan.cell import Cell
from orchestrator.plan.frameworks.installed import installed_toolkit
from orchestrator.spec.versions import overlap

PYTHON = "python"


class NamedVersion(NamedTuple):
    """A package whose version is a part of the cell's id."""

    axis: str
    #: As the file gives it, such as `2.12` or `latest`.
    version: str
    #: Its normalised name.
    distribution: str
    #: What hwmatrix installs for it.
    requirement: str


def named_versions(cell: Cell) -> list[NamedVersion]:
    """Every axis that installs a package belongs here."""
    frameworks = [
        NamedVersion(build.framework, build.version, build.distribution, build.requirements[0])
        for build in cell.builds
        if build.requirements
    ]
    packages = [NamedVersion(each.axis, each.version, each.distribution, each.requirement) for each in cell.packages]
    return frameworks + packages


def names_to_check(cell: Cell) -> tuple[str, ...]:
    """What the agent and the plugin are to report the versions of."""
    distributions = tuple(named.distribution for named in named_versions(cell))
    return (*distributions, PYTHON) if PYTHON in cell.axes else distributions


def wrong_when_built(cell: Cell, environment: Environment) -> str | None:
    built = Installed(python=environment.python, packages=environment.packages)
    wrong = next(_differences(cell, environment, built), None)
    if wrong is None:
        return None
    if not cell.settings.install:
        return f"{wrong} in its environment; take out whatever else asks for that version"
    return (
        f"{wrong} after `install`; install with --no-deps, leave out the versions that the project"
        " does not support, or write `preinstalled` if it builds the framework itself"
    )


def wrong_when_run(cell: Cell, environment: Environment, records: JobRecords) -> str | None:
    for at_the_end in filter(None, [records.installed, *(node.installed for node in records.nodes)]):
        if wrong := next(_differences(cell, environment, at_the_end), None):
            return f"{wrong} when its commands have ended; they must leave it as it is, so install with --no-deps"
    # One pytest may lack a package on purpose, to test what the project does without it.
    seen = [session.installed for session in records.sessions if session.installed]
    anywhere = {name: version for installed in seen for name, version in installed.packages.items()}
    unwatched = {name: version for name, version in environment.packages.items() if name not in names_to_check(cell)}
    for installed in seen:
        packages = {**unwatched, **anywhere, **installed.packages}
        if wrong := next(_differences(cell, environment, Installed(installed.python, packages=packages)), None):
            return f"{wrong} where pytest ran; start it with the cell's own Python, not through `uv run`, tox or a venv"
    for path, packages in records.venvs.items():
        in_venv = Installed(environment.python, packages={**environment.packages, **packages})
        if wrong := next(_differences(cell, environment, in_venv), None):
            return f"{wrong} in {path}; start the tests with the cell's own Python, not through `uv run`, tox or a venv"
    return None


def _differences(cell: Cell, environment: Environment, installed: Installed) -> Iterator[str]:
    if PYTHON in cell.axes and not installed.has_python(cell.python):
        yield f"the cell is named for Python {cell.python}, but has {installed.python or 'none'}"
    for named in named_versions(cell):
        version = installed.packages.get(named.distribution)
        if version is None or not _is_meant(named, version, cell, environment):
            has = f"{named.distribution} {version}" if version else f"no {named.distribution}"
            yield f"the cell is named for {named.axis} {named.version}, but has {has}"
    yield from _other_toolkit(cell, environment.before_install or environment.packages, installed.packages)


def _is_meant(named: NamedVersion, version: str, cell: Cell, environment: Environment) -> bool:
    if named.distribution in dict(cell.pins.recorded + cell.pins.forced):
        return version == environment.packages.get(named.distribution)  # `repro` and `bisect` overrule the id.
    if named.version in ("latest", "nightly"):
        return version == (environment.before_install or environment.packages).get(named.distribution)
    try:
        return Requirement(named.requirement).specifier.contains(version, prereleases=True)
    except InvalidVersion:
        return False


def _other_toolkit(cell: Cell, before: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    """The same release of a framework comes in a build for each toolkit."""
    axis = next((axis for axis in ("cuda", "rocm") if axis in cell.axes), None)
    was, toolkit = installed_toolkit(cell, before), installed_toolkit(cell, now)
    if axis and was and toolkit != was and not (toolkit and overlap(toolkit, cell.axes[axis])):
        yield f"the cell is named for {axis} {cell.axes[axis]}, but has a build for {toolkit or 'neither toolkit'}"
