"""One layer of an environment's packages."""

from dataclasses import dataclass
from typing import Literal

from orchestrator.packages.declared.build_query import BuildQuery
from orchestrator.packages.declared.conda import CondaEnvironment
from orchestrator.packages.declared.lock import Lock
from orchestrator.packages.indexes.settings import nested_folder
from orchestrator.packages.requirements import Requirements
from orchestrator.plan.cell import FrameworkBuild, PackageAxis, Pins

NO_PINS = Pins()
#: In every digest. Raise it when the same inputs would now give another layer.
FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class PackageLayer:
    """One step of installing, which environments share if its digest and those below it are equal."""

    kind: Literal["conda", "python", "framework", "packages"]
    label: str
    digest: str
    requirements: Requirements
    apt: tuple[str, ...]
    #: Installed by this layer, and already there.
    builds: tuple[FrameworkBuild, ...] = ()
    held: tuple[FrameworkBuild, ...] = ()
    tools: tuple[str, ...] = ()
    pins: Pins = NO_PINS
    #: Whether it only puts `pins` in place of what the layers below installed.
    enforces: bool = False
    #: Followed as far as the rest allows. `pins` overrule it.
    lock: Lock | None = None
    #: The row's `packages`, and by name the newest release of those that are `latest` or `nightly`.
    axes: tuple[PackageAxis, ...] = ()
    newest: tuple[tuple[str, str], ...] = ()
    conda: CondaEnvironment | None = None
    query: BuildQuery | None = None
    #: Whether to take the best release from any index, as pip does.
    mixes_indexes: bool = False
    #: A pyproject.toml with the requirements that may come from one index only.
    tied_to_indexes: str = ""

    @property
    def installs_packages(self) -> bool:
        return bool(self.requirements.wanted or self.query or self.enforces)

    @property
    def has_pins(self) -> bool:
        return self.pins != NO_PINS or self.lock is not None

    @property
    def project_folder(self) -> str:
        """Where its requirements and their files lie, among those that the build is handed."""
        return nested_folder("project", self.requirements.files)
