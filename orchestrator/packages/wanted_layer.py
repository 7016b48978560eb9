"""The layer above the frameworks: `apt`, `pip`, `dependencies` and the row's `packages`."""

import os
from collections.abc import Mapping

from orchestrator.backend_context import BackendContext
from orchestrator.errors import NotBuilt
from orchestrator.packages.declared.build_query import BuildQuery
from orchestrator.packages.declared.wanted import Wanted
from orchestrator.packages.layer import FORMAT, PackageLayer
from orchestrator.plan.cell import normalised
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.plan.verdicts import utc_today
from orchestrator.util.digests import digest

_MOST_SHOWN = 3


def wanted_layer(
    spec: EnvironmentSpec, wanted: Wanted, newest: Mapping[str, str], settings_digest: str, context: BackendContext
) -> PackageLayer:
    """`newest` is what `latest` and `nightly` among the row's `packages` are today, by name."""
    try:
        read = digest(FORMAT, wanted.requirements.digest(), settings_digest)
    except OSError as error:
        raise NotBuilt(f"pip: {error}", "config") from error
    query = _query(spec, wanted, context)
    has_nightly = any(axis.version == "nightly" for axis in spec.packages)  # It may keep its version from day to day.
    if_any = [
        wanted.lock and wanted.lock.entries,
        query and query.digest(),
        wanted.mixes_indexes,
        wanted.tied_to_indexes,
        newest,
        has_nightly and utc_today(),
    ]
    held = [build.distribution for build in spec.builds]
    companions = [name for build in spec.builds for name in build.companions]
    return PackageLayer(
        kind="packages",
        label=_label(spec),
        digest=digest(read, sorted(spec.apt), held, *companions, *filter(None, if_any)),
        requirements=wanted.requirements,
        apt=spec.apt,
        held=spec.builds,
        lock=wanted.lock,
        axes=spec.packages,
        newest=tuple((name, release) for name, release in newest.items() if release),
        query=query,
        mixes_indexes=wanted.mixes_indexes,
        tied_to_indexes=wanted.tied_to_indexes,
    )


def _label(spec: EnvironmentSpec) -> str:
    parts = [f"{axis.axis} {axis.version}" for axis in spec.packages]
    if spec.dependencies:
        parts.append("the project's dependencies")
    words = [*spec.apt, *(line for line in spec.pip if "://" not in line)]
    if words:
        parts.append(" ".join(words[:_MOST_SHOWN]) + (" …" if len(words) > _MOST_SHOWN else ""))
    return ", ".join(parts) or "packages"


def _query(spec: EnvironmentSpec, wanted: Wanted, context: BackendContext) -> BuildQuery | None:
    if wanted.to_ask is None:
        return None
    frameworks = {build.distribution for build in spec.builds}
    needed = [each for each in wanted.to_ask.build_requirements() if normalised(each.name) not in frameworks]
    return BuildQuery(
        source=context.sources.of(spec.source),
        folder=os.path.relpath(wanted.to_ask.folder, context.root / spec.source.root),
        extras=wanted.extras_to_ask,
        build_requirements=tuple(map(str, needed)),
        variables=tuple((name, change.value) for name, change in spec.install_env if change.value is not None),
    )
