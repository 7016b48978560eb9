"""This machine's indexes and certificates, for a `pip install` among a cell's own commands."""

from functools import cached_property
from urllib.parse import urlsplit

from orchestrator.backend_context import BackendContext
from orchestrator.backends.job import Job
from orchestrator.packages.indexes.settings import Files, IndexSettings

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class CellIndexes:
    def __init__(self, context: BackendContext) -> None:
        self._context = context

    @cached_property
    def _settings(self) -> IndexSettings:
        settings = IndexSettings(self._context.root)
        for secret in settings.secrets:
            self._context.steps.conceal(secret)
        return settings

    def are_for(self, job: Job) -> bool:
        """Plain tests are spared the credentials, and the time that it takes to hand the files over."""
        settings = self._settings  # From here on they are masked, since a process may inherit them.
        if job.network == "none" and not settings.has_local_packages:
            return False
        return not job.only_runs_pytest

    @property
    def files(self) -> Files:
        return self._settings.files

    def env(self, folder: str, *, own_network: bool) -> dict[str, str]:
        """For `files` in that folder. A container with a network of its own cannot reach a proxy on loopback."""
        env = self._settings.env(folder)
        env.pop("UV_NO_CONFIG", None)  # `uv run` is to read the project's settings, as it does in the checkout.
        proxies = [name for name in env if name.lower() in ("http_proxy", "https_proxy", "all_proxy")]
        for name in proxies:
            if own_network and urlsplit(f"//{env[name].rpartition('://')[2]}").hostname in _LOOPBACK:
                del env[name]
        if proxies and own_network:
            env["no_proxy"] = env["NO_PROXY"] = ",".join(filter(None, [env.get("no_proxy"), *_LOOPBACK[:2]]))
        return env
