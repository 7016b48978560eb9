"""Makes a build's companions, such as torchvision, come from the build's index, and nothing else with them.

A vendor's index also holds a few old releases of common packages, so it cannot simply come first. uv is instead given
a local index that has only the companions' pages, whose links still lead to the vendor.
"""

import html
from collections.abc import Iterator, Mapping, Sequence

from orchestrator.packages.indexes.settings import Files, IndexSettings
from orchestrator.packages.indexes.vendors import Page, VendorIndexes
from orchestrator.plan.cell import FrameworkBuild


class Companions:
    """Where the companions of some builds come from."""

    def __init__(self, settings: IndexSettings, vendors: VendorIndexes) -> None:
        self._settings = settings
        self._vendors = vendors

    def index_files(self, builds: Sequence[FrameworkBuild]) -> Files:
        """Each build's local index, among the files that an installation is handed."""
        files: Files = {}
        for build in builds:
            for name, page in self._pages([build]):
                if page.html is not None:
                    base = f'<base href="{html.escape(page.url)}">\n'
                    files[f"{index_folder(build)}/{name}/index.html"] = base.encode() + page.html
        return files

    def out_of_reach(self, builds: Sequence[FrameworkBuild]) -> dict[str, str]:
        """The companions whose index did not answer, each with the reason. Only a wrong build of them could be had."""
        return {name: page.failure for name, page in self._pages(builds) if page.failure}

    def links(self, builds: Sequence[FrameworkBuild]) -> list[str]:
        """The vendors' pages, for `--find-links`. pip has no order of indexes, but prefers 1.0+cu126 to 1.0."""
        return [page.url for _, page in self._pages(builds) if page.html is not None]

    def _pages(self, builds: Sequence[FrameworkBuild]) -> Iterator[tuple[str, Page]]:
        if self._settings.no_index:
            return
        for build in builds:
            if not build.companions:
                continue
            own = self._vendors.page(build, build.distribution)
            for name in build.companions:
                if own.html is None:
                    yield name, Page(own.url, failure=own.failure or f"it does not list {build.distribution}")
                else:
                    yield name, self._vendors.page(build, name)


def index_folder(build: FrameworkBuild) -> str:
    return f"companions/{build.framework}"


def from_their_vendors(builds: Sequence[FrameworkBuild], installed: Mapping[str, str]) -> list[FrameworkBuild]:
    """Without the builds that fell back to the default index, whose versions have no local part such as +cu126."""
    return [build for build in builds if not build.default_index_serves or "+" in installed.get(build.distribution, "")]
