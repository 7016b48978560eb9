"""A package's releases, as uv sees them through the indexes that a cell's build would use."""

from packaging.version import Version

from orchestrator.backend_context import LOOK_UP, BackendContext, Log
from orchestrator.errors import BackendError, Cancelled
from orchestrator.packages.indexes.settings import context_folder
from orchestrator.packages.layers import Packages
from orchestrator.packages.uv import NoRelease, newest_release
from orchestrator.plan.environment import EnvironmentSpec


def list_releases(
    context: BackendContext, spec: EnvironmentSpec, name: str, ends: tuple[Version, Version], python: str
) -> list[Version]:
    """The releases between two ends, oldest first, with none that is yanked and no pre-release.

    Source releases count only if none has a wheel.
    """
    packages = Packages(context)

    def look_up(log: Log) -> list[Version]:
        lister = _Lister(context, packages, spec, python, log)
        for flags in (["--only-binary", ":all:"], []):
            choices = packages.vendors.choices(spec.builds, name)
            found: set[Version] = set()
            for index in choices:
                found.update(lister.walk(name, ends, [*flags, *index]))
            if found:
                return sorted(found)
        raise BackendError(f"no index lists a release of {name} from {min(ends)} to {max(ends)}", cause="config")

    return context.steps.once(f"releases-{name}", f"the releases of {name}", spec.retry, look_up, action=LOOK_UP)


class _Lister:
    """uv has no command that lists versions, but it will name the newest below any other."""

    def __init__(
        self, context: BackendContext, packages: Packages, spec: EnvironmentSpec, python: str, log: Log
    ) -> None:
        self._context = context
        self._packages = packages
        self._sources = packages.sources(spec)
        self._python = python
        self._log = log

    def walk(self, name: str, ends: tuple[Version, Version], flags: list[str]) -> list[Version]:
        found: list[Version] = []
        with context_folder(self._packages.context_files(None, {})) as context:
            env = self._packages.settings.process_env(context)
            env = {key: value for key, value in env.items() if key not in ("UV_CONSTRAINT", "UV_OVERRIDE")}
            top = f"<={max(ends)}"
            while release := self._newest(name, f">={min(ends)},{top}", flags, env):
                found.append(release)
                top = f"<={release},!={release}"
        return found

    def _newest(self, name: str, bounds: str, flags: list[str], env: dict[str, str]) -> Version | None:
        if self._context.stop.is_set():
            raise Cancelled
        flags = ["--no-deps", "--resolution", "highest", "--prerelease", "disallow", *self._sources.flags, *flags]
        lines, said = [*self._sources.lines, name + bounds], list[bytes]()
        try:
            return Version(newest_release(name, lines, self._python, flags, env, self._context.root, said.append))
        except NoRelease:
            return None
        except BackendError:
            self._log(b"".join(said))
            raise
