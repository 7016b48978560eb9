"""Whatever PATH finds. Nothing is installed, so a cell runs only if what it asks for is already there."""

from functools import cached_property
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.api import Builder, Runtime
from orchestrator.backends.job import Job
from orchestrator.backends.local import edits, trees
from orchestrator.backends.local.builder import TreeBuilder
from orchestrator.backends.local.runtime import ProcessRuntime
from orchestrator.backends.local.trees import Built
from orchestrator.errors import NotBuilt
from orchestrator.machine_settings import expanded, machine_settings
from orchestrator.packages.declared.markers import holds
from orchestrator.packages.declared.wanted import Wanted
from orchestrator.packages.installed import Installed
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.source.checkout import marks_of_repository, repository_top
from orchestrator.source.snapshot import original
from orchestrator.util import build_locks, paths
from orchestrator.util.digests import digest


def create(context: BackendContext) -> tuple[Builder, Runtime]:
    runtime = ProcessRuntime(context, "host", activation=lambda tree: {})
    return HostBuilder(context, runtime), runtime


class HostBuilder(TreeBuilder):
    @cached_property
    def _found(self) -> Installed:
        return Installed.here(dict(machine_settings().environ))

    @cached_property
    def _latest_installs(self) -> Path:
        """Lists the trees whose `install` ran last in any clone of the project."""
        root = original(self._context.root)
        top = repository_top(root)
        name = digest(marks_of_repository(top)[-1], bytes(root.relative_to(top)), self._found.prefix)
        return machine_settings().home / "host-installs" / name

    @cached_property
    def _installs_of_this_run(self) -> set[str]:
        return set()

    def _install(self, spec: EnvironmentSpec, job: Job, below: Path, tree: Path, log: Log) -> Built:
        self._installs_of_this_run.add(tree.name)
        paths.write_atomically(self._latest_installs, " ".join(self._installs_of_this_run).encode())
        return super()._install(spec, job, below, tree, log)

    def _still_serves(self, spec: EnvironmentSpec, tree: Path, built: Built, parent: str) -> bool:
        """`install` can write to the host's own Python, so a later one may have undone it."""
        if (tree / "source").is_dir():
            latest = self._latest_installs.read_text().split() if self._latest_installs.exists() else []
            if tree.name not in latest:
                return False
            self._installs_of_this_run.add(tree.name)
        return super()._still_serves(spec, tree, built, parent)

    def refusal(self, spec: EnvironmentSpec) -> str | None:
        if spec.pins.forced:
            return "the host backend installs nothing, so it cannot try another release; use --backend venv"
        if spec.conda:
            return "the host backend installs nothing, so it cannot install `conda` packages; use --backend venv"
        if self._context.for_other_machines and not (spec.install or spec.prepare):
            return None  # Only that machine knows what it has.
        if not self._found.has_python(spec.python):
            return f"the cell needs Python {spec.python}, and the host has {self._found.python or 'none'}"
        for build in spec.builds:
            if build.version in ("latest", "nightly"):
                return (
                    f"the host backend cannot tell whether its {build.framework} is the {build.version} one; "
                    f"write `preinstalled` as the version, or use --backend venv"
                )
        for package in (package for package in spec.packages if package.moves):
            return (
                f"the host backend cannot tell whether its {package.axis} is the {package.version} one; "
                f"write `preinstalled` as the version, or use --backend venv"
            )
        try:
            wanted = self._packages.wanted(spec)
        except NotBuilt as error:
            return str(error)
        frameworks = [build.requirements[0] for build in spec.builds if build.requirements]
        unmet = filter(None, map(self._unmet, frameworks + wanted.requirements.wanted))
        return self._beyond_checking(wanted) or next(unmet, None) or self._unlike_the_lock(wanted)

    def _beyond_checking(self, wanted: Wanted) -> str | None:
        if wanted.folders:
            return (
                f"the host backend installs nothing, "
                f"so it cannot install the folder '{wanted.folders[0]}'; use --backend venv"
            )
        if wanted.to_ask:
            return "the host backend cannot check dependencies that only the project's build knows; use --backend venv"
        return None

    def _unlike_the_lock(self, wanted: Wanted) -> str | None:
        if wanted.lock is None:
            return None
        has = self._found.packages
        for name, version in wanted.lock.differences(has, self._found.python).items():
            return f"{wanted.lock.path} has {name} {version}, and the host {has[name]}; this backend installs nothing"
        return None

    def _unmet(self, line: str) -> str | None:
        try:
            requirement = Requirement(line.split(" --")[0])
        except InvalidRequirement:
            requirement = None
        if requirement is None or requirement.url:
            return "the host backend installs nothing, and cannot tell whether a required file or URL is installed"
        if not holds(requirement.marker, self._found.python):
            return None
        version = self._found.packages.get(canonicalize_name(requirement.name))
        if version and requirement.specifier.contains(version, prereleases=True):
            return None
        return f"the cell needs {requirement}, and the host has {version or 'none'}; this backend installs nothing"

    def _name(self, spec: EnvironmentSpec, *, dry: bool) -> Path:
        return trees.tree("host", self._found)

    def _packages_for(self, spec: EnvironmentSpec, tree: Path) -> Built:
        return Built(id=digest(self._found), inventory=self._found)

    def _places_of_packages(self) -> list[str]:
        user = expanded(machine_settings().environ.get("PYTHONUSERBASE") or "~/.local")
        return [*filter(None, [self._found.prefix]), str(user / "lib"), str(user / "bin")]

    def _lineage(self, below: Path) -> str:
        """Not the host's packages, which `install` changes."""
        return digest(self._found.python, self._found.prefix, str(original(self._context.root)))

    def _stands_on(self, built: Built, parent: str) -> bool:
        return built.inventory == self._found if built.named else super()._stands_on(built, parent)

    def _take_up_edits(self, spec: EnvironmentSpec, tree: Path) -> None:
        """An editable install in the host's Python leads to the tree itself, and not to an attempt's copy."""
        super()._take_up_edits(spec, tree)
        with build_locks.building(str(tree), self._context.stop):
            edits.lay_in_place(tree, self._sources.of(spec.source))

    def _enforce_pins(self, spec: EnvironmentSpec, tree: Path, log: Log) -> None:
        """The host's packages are not hwmatrix's to change."""
