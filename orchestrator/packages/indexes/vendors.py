"""Which index a build comes from: its vendor's, or the default one where that is out of reach and would serve."""

from collections.abc import Sequence
from typing import NamedTuple

import requests

from orchestrator.packages.indexes.settings import IndexSettings, context_folder
from orchestrator.plan.cell import FrameworkBuild
from orchestrator.util.memo import Memo

_TIMEOUT = 5
#: An index that is served from a bucket, as PyTorch's is, says 403 for what it lacks.
_NO_SUCH_PACKAGE = (403, 404)


class Page(NamedTuple):
    """An index's answer about one package."""

    #: After any redirects, since the page's links are relative to it.
    url: str
    #: None if the index lacks the package, or did not answer.
    html: bytes | None = None
    #: Why it did not answer.
    failure: str | None = None


class VendorIndexes:
    """Asks each vendor's index once whether it is in reach, and gives uv the flags that follow."""

    def __init__(self, settings: IndexSettings) -> None:
        self._settings = settings
        self._pages: Memo[Page] = Memo()

    def flags(self, builds: Sequence[FrameworkBuild]) -> list[str]:
        if self._settings.no_index:
            return ["--no-index"]
        indexes = dict.fromkeys(b.index for b in builds if b.index and not self._falls_back(b))
        # The vendor's build must win even where the default index has a newer one.
        strategy = ["--index-strategy", "first-index"] if indexes else []
        return [*(word for index in indexes for word in ("--index", index)), *strategy]

    def choices(self, builds: Sequence[FrameworkBuild], name: str) -> list[list[str]]:
        """Flags to try in turn. A vendor's index has only a few releases of what is not its own."""
        own = [build for build in builds if name == build.distribution or name in build.companions]
        if own:
            return [self.flags(own)]
        vendors, default = self.flags(builds), self.flags(())
        return [default] if vendors == default else [vendors, default]

    def notices(self, builds: Sequence[FrameworkBuild]) -> list[str]:
        return [
            f"{build.index} was out of reach, so {build.framework} comes from the default index"
            for build in builds
            if self._falls_back(build)
        ]

    def page(self, build: FrameworkBuild, name: str) -> Page:
        url = f"{(build.index or '').rstrip('/')}/{name}/"
        return self._pages.get(url, lambda: self._fetch(url))

    def _falls_back(self, build: FrameworkBuild) -> bool:
        return bool(build.index) and build.default_index_serves and self.page(build, build.distribution).html is None

    def _fetch(self, url: str) -> Page:
        with context_folder(self._settings.files) as context:
            env = self._settings.env(str(context))
            proxies = {name.removesuffix("_proxy"): env[name] for name in ("http_proxy", "https_proxy") if name in env}
            try:
                proxies = {} if requests.utils.should_bypass_proxies(url, None) else proxies
                answer = requests.get(url, timeout=_TIMEOUT, proxies=proxies, verify=env.get("SSL_CERT_FILE", True))
            except requests.RequestException as error:
                return Page(url, failure=f"{type(error).__module__}.{type(error).__name__}")
        if answer.ok:
            return Page(answer.url, answer.content)
        if answer.status_code in _NO_SUCH_PACKAGE:
            return Page(url)
        return Page(url, failure=f"HTTP {answer.status_code} {answer.reason}")
