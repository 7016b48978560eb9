"""Which index a build comes from: its vendor's, or the default one where that is out of reach and would serve."""

import re
from collections.abc import Sequence

import requests
from packaging.utils import canonicalize_name

from orchestrator.packages.indexes.settings import IndexSettings, kit_folder
from orchestrator.plan.cell import FrameworkBuild
from orchestrator.util.memo import Memo


class VendorIndexes:
    def __init__(self, settings: IndexSettings) -> None:
        self._settings = settings
        self._reachable: Memo[bool] = Memo()

    def flags(self, builds: Sequence[FrameworkBuild]) -> list[str]:
        if self._settings.no_index:
            return ["--no-index"]
        indexes = dict.fromkeys(b.index for b in builds if b.index and not self._falls_back(b))
        # The vendor's build must win even where the default index has a newer one.
        strategy = ["--index-strategy", "first-index"] if indexes else []
        return [*(word for index in indexes for word in ("--index", index)), *strategy]

    def choices(self, builds: Sequence[FrameworkBuild], name: str) -> list[list[str]]:
        """Flags to try in turn. A vendor's index has only a few releases of what is not its own."""
        if own := [build for build in builds if distribution(build) == name]:
            return [self.flags(own)]
        vendors, default = self.flags(builds), self.flags(())
        return [default] if vendors == default else [vendors, default]

    def notices(self, builds: Sequence[FrameworkBuild]) -> list[str]:
        return [
            f"{build.index} was out of reach, so {build.framework} comes from the default index"
            for build in builds
            if self._falls_back(build)
        ]

    def _falls_back(self, build: FrameworkBuild) -> bool:
        index = build.index
        if index is None or not build.default_index_serves:
            return False
        return not self._reachable.get(index, lambda: self._answers(f"{index.rstrip('/')}/{distribution(build)}/"))

    def _answers(self, url: str) -> bool:
        with kit_folder(self._settings.files) as kit:
            env = self._settings.env(str(kit))
            proxies = {name.removesuffix("_proxy"): env[name] for name in ("http_proxy", "https_proxy") if name in env}
            try:
                proxies = {} if requests.utils.should_bypass_proxies(url, None) else proxies
                verify = env.get("SSL_CERT_FILE", True)
                with requests.get(url, timeout=5, stream=True, proxies=proxies, verify=verify) as answer:
                    return answer.ok
            except requests.RequestException:
                return False


def distribution(build: FrameworkBuild) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", build.package.strip())[0])
