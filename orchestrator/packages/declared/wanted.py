"""All that a cell asks for on top of its frameworks, read from the project's files."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from orchestrator.errors import NotBuilt
from orchestrator.packages.declared.conda import CondaEnvironment, read_conda
from orchestrator.packages.declared.lock import Lock, read_lock, says_what_to_install
from orchestrator.packages.declared.projects import Projects
from orchestrator.packages.declared.pyproject import Pyproject
from orchestrator.packages.requirements import Requirements, SourceFolder
from orchestrator.plan.cell import Dependencies, FrameworkBuild
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.plan.frameworks.installed import is_toolkit_wheel


@dataclass(frozen=True, kw_only=True)
class Wanted:
    conda: CondaEnvironment | None
    #: The row's `packages`, `pip` and `dependencies` together.
    requirements: Requirements
    #: Installed once the source is there. Their dependencies are among `requirements`, where those can be read.
    folders: tuple[SourceFolder, ...]
    #: Without the packages that the row chooses.
    lock: Lock | None
    #: The project whose build has to be asked for more, and for which extras.
    to_ask: Pyproject | None
    extras_to_ask: tuple[str, ...]
    #: Whether `pip` adds an index. pip takes the best release from any, where uv stops at the first that has the name.
    mixes_indexes: bool
    #: A pyproject.toml with those of `requirements` that may come from one index only. Empty if there are none.
    tied_to_indexes: str


def read_wanted(spec: EnvironmentSpec, root: Path) -> Wanted:
    """Raises `NotBuilt`."""
    try:
        return _read(spec, root)
    except OSError as error:
        raise NotBuilt(f"pip: {error}", "config") from error


def _read(spec: EnvironmentSpec, root: Path) -> Wanted:
    chosen, lock = spec.dependencies, None
    frameworks = {build.framework for build in _installed_builds(spec)}  # conda knows PyTorch by this name.
    conda, beside_conda = read_conda(spec, root, frameworks | _of_the_row(spec)) if spec.conda else (None, [])
    lines = [*(package.requirement for package in spec.packages), *beside_conda, *spec.pip]
    if chosen and chosen.lock and says_what_to_install(chosen.lock):
        lock = _overruled(read_lock(root, chosen, chosen.lock), spec)
        lines += [line for _, line in lock.wanted]
        chosen = _not_in(lock, chosen)
    elif chosen:
        _require_a_project(root, chosen)
    listed = Requirements(lines, root)
    top = (root / spec.source.root).resolve()
    projects = Projects(root, top, _of_the_row(spec), [build.distribution for build in _installed_builds(spec)])
    projects.add(chosen, listed.folders)
    _require_in_the_copy([root / folder.path for folder in projects.folders], top)
    _require_in_the_copy([projects.to_ask.folder] if projects.to_ask else [], top)
    if chosen and chosen.lock and lock is None:  # After the project, which has better words for a wrong name.
        lock = _overruled(read_lock(root, chosen, chosen.lock), spec)
    return Wanted(
        conda=conda,
        requirements=Requirements([*lines, *dict.fromkeys(projects.lines)], root) if projects.lines else listed,
        folders=tuple(projects.folders),
        lock=lock,
        tied_to_indexes=projects.tied_to_indexes(),
        to_ask=projects.to_ask,
        extras_to_ask=tuple(sorted(projects.extras_to_ask)),
        mixes_indexes=any(line.startswith("--extra-index-url") for line in listed.sources),
    )


def _require_a_project(root: Path, chosen: Dependencies) -> None:
    folder = root / chosen.project
    if not any((folder / name).is_file() for name in ("pyproject.toml", "setup.py")):
        remedy = "name its folder with `dependencies: {project: FOLDER}`, or use `pip: [-r FILE]`"
        raise NotBuilt(f"dependencies: there is no pyproject.toml or setup.py in {folder}; {remedy}", "config")


def _require_in_the_copy(folders: list[Path], top: Path) -> None:
    for folder in map(Path.resolve, folders):
        if not folder.is_relative_to(top):
            remedy = "start the copy further up, with `source: {root: ..}`"
            raise NotBuilt(f"the folder {folder} is to be built, but cells get only {top}; {remedy}", "config")


def _not_in(lock: Lock, chosen: Dependencies) -> Dependencies:
    """A pylock.toml may stand alone, so the extras and groups that it knows need be in no pyproject.toml."""
    extras = tuple(extra for extra in chosen.extras if extra not in lock.extras)
    return replace(chosen, extras=extras, groups=tuple(group for group in chosen.groups if group not in lock.groups))


def _installed_builds(spec: EnvironmentSpec) -> list[FrameworkBuild]:
    """Not a `preinstalled` one, which may well come from the lock or from conda."""
    return [build for build in spec.builds if build.requirements]


def _of_the_row(spec: EnvironmentSpec) -> set[str]:
    """The packages whose release or build the row decides."""
    of_builds = {name for build in _installed_builds(spec) for name in (build.distribution, *build.companions)}
    return of_builds | {package.distribution for package in spec.packages}


def _overruled(lock: Lock, spec: EnvironmentSpec) -> Lock:
    """What else conflicts with the row is given up as it is installed."""

    def belongs_to_a_build(name: str) -> bool:
        return bool(_installed_builds(spec)) and is_toolkit_wheel(name)

    of_the_row = _of_the_row(spec)
    entries = [entry for entry in lock.entries if entry.name not in of_the_row and not belongs_to_a_build(entry.name)]
    wanted = [(name, line) for name, line in lock.wanted if not belongs_to_a_build(name)]
    return lock._replace(entries=tuple(entries), wanted=tuple(wanted))
