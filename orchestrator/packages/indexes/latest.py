"""Which release `latest` is today, or was when an index last answered."""

from orchestrator.backend_context import LOOK_UP, BackendContext, Log
from orchestrator.errors import BackendError
from orchestrator.packages.indexes.settings import IndexSettings, context_folder
from orchestrator.packages.indexes.vendors import VendorIndexes
from orchestrator.packages.requirements import Requirements
from orchestrator.packages.uv import newest_release
from orchestrator.plan.cell import FrameworkBuild
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.util.digests import digest
from orchestrator.util.disk_cache import recall, remember
from orchestrator.util.memo import Memo


class Latest:
    """Looks up the newest release that resolves for a build."""

    def __init__(self, context: BackendContext, settings: IndexSettings, vendors: VendorIndexes) -> None:
        self._context = context
        self._settings = settings
        self._vendors = vendors
        self._guesses: Memo[str] = Memo()

    def release(self, spec: EnvironmentSpec, build: FrameworkBuild, python: str, *, dry: bool) -> str:
        """The release to install. A dry run takes the last one seen, and with none and no index, nothing."""
        if settled := dict(spec.pins.latest).get(build.distribution):
            return settled
        key = digest(build.requirements, build.index, build.find_links, python, self._settings.digest)
        known = recall("latest", key)
        if dry:
            return known or self._guesses.get(key, lambda: self._guess(build, python, key))
        steps, label = self._context.steps, f"latest {build.framework}"

        def look_up(log: Log) -> str:
            try:
                return self._resolve(build, python, key, log, patient=known is None)
            except BackendError:
                if known is None:
                    raise
            steps.notice(f"cannot look up the {label}; using {known}, the last one seen")
            return known

        return steps.once(f"latest-{key}", f"the {label}", spec.retry, look_up, action=LOOK_UP, quick=True)

    def _guess(self, build: FrameworkBuild, python: str, key: str) -> str:
        try:
            return self._resolve(build, python, key, lambda output: None, patient=False)
        except BackendError:
            return ""

    def _resolve(self, build: FrameworkBuild, python: str, key: str, log: Log, *, patient: bool) -> str:
        for secret in self._settings.secrets:
            self._context.steps.conceal(secret)
        requirements = Requirements(
            [*build.requirements, *(f"-f {link}" for link in build.find_links)], self._context.root
        )
        lines, flags = requirements.lines, [*requirements.flags, *self._vendors.flags([build])]
        if self._context.looks_again:
            flags.append("--refresh")
        with context_folder(self._settings.files) as context:
            env = self._settings.process_env(context) | ({} if patient else {"UV_HTTP_RETRIES": "0"})
            if any(line.startswith("--extra-index-url") for line in requirements.sources):
                env.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
            if requirements.replaces_the_index:
                env.pop("UV_DEFAULT_INDEX", None)
            # With its dependencies: a framework's newest release may come weeks before its plugin for the row's GPU.
            release = newest_release(build.distribution, lines, python, flags, env, self._context.root, log)
        remember("latest", key, release)
        return release
