"""Look one version of a framework up in its recipe's tables, for one card and Python."""

from collections.abc import Sequence

from msgspec import Struct

from orchestrator.hardware.drivers import is_too_old
from orchestrator.hardware.model import Hardware
from orchestrator.plan.frameworks.kernels import PLATFORMS, TITLES, min_driver, missing_target, toolkit_problem
from orchestrator.spec.recipe import GpuBuild, Install, Platform, Recipe, Release, ends
from orchestrator.spec.versions import is_before, overlap, sort_key


class Wanted(Struct, frozen=True):
    """A framework as a row asks for it."""

    name: str
    recipe: Recipe
    version: str
    hardware: Hardware
    python: str | None

    @property
    def title(self) -> str:
        return self.recipe.title or self.name

    @property
    def platform(self) -> Platform:
        return PLATFORMS[self.hardware.vendor]


class Entry(Struct, frozen=True):
    """What the tables hold for a version."""

    wanted: Wanted
    #: None if they do not know the version.
    release: Release | None
    #: The release's builds by toolkit, or, unless `certain`, those of its nearest neighbour.
    builds: dict[str, GpuBuild]
    certain: bool
    #: Where `latest` had to pass over newer releases: the first of them.
    below: str | None = None

    def toolkits(self) -> list[str]:
        """The toolkits worth trying for a row that names none."""
        from_default_index = any(build.default_index_serves for build in self.builds.values())
        if from_default_index and not self.certain and self.wanted.version != "nightly":
            return []  # whatever the default index has is a safer choice than a neighbour's toolkit
        return [build.built_with or toolkit for toolkit, build in self.builds.items()]

    def build_for(self, toolkit: str | None) -> tuple[str, GpuBuild] | None:
        """The newest of the builds that serve `toolkit`, preferring one that runs on the card."""
        serving = [item for item in self.builds.items() if toolkit and overlap(item[0], toolkit)]
        return max(serving, key=lambda item: (not self._missing(item[1]), sort_key(item[0])), default=None)

    def suits(self, toolkit: str) -> bool:
        """Whether a listed build, certain or not, serves this toolkit and card."""
        found = self.build_for(toolkit)
        return not self.card_problem(toolkit) and bool(found and not self._missing(found[1]))

    def is_built_for_a_minor(self, toolkit: str | None) -> bool:
        """Whether the toolkit's build is for that minor alone, and not for its whole major version."""
        found = self.build_for(toolkit)
        return found is not None and "." in found[0]

    def default_python(self, toolkit: str | None) -> str | None:
        """The Python for a row that names none, if this build lacks some of its release's."""
        found = self.build_for(toolkit) if self.certain else None
        return found[1].python[0] if found and found[1].python else None

    def card_problem(self, toolkit: str | None) -> str | None:
        """Why the toolkit cannot drive the card. SASS for an earlier card of its major does: CUDA 11.2 on Ada."""
        found = self.build_for(toolkit) if self.certain and self.wanted.platform == "cuda" else None
        if found and "." in found[0] and self._kernels(found[1]) and not self._missing(found[1]):
            return None
        return toolkit_problem(self.wanted.hardware, toolkit)

    def min_driver(self, toolkit: str | None) -> str | None:
        """The oldest driver that runs the build for this toolkit."""
        wanted = self.wanted
        if wanted.version == "preinstalled":
            return None
        stated = [layer.min_driver for layer in self.layers(toolkit) if layer.min_driver]
        if stated:
            return stated[-1]
        return min_driver(toolkit) if toolkit and wanted.platform == "cuda" else None

    def runs_on_driver(self, toolkit: str | None, driver: str | None) -> bool:
        return not is_too_old(driver, self.min_driver(toolkit))

    def layers(self, toolkit: str | None) -> list[Install]:
        """The recipe's installation keys that apply, the most specific last."""
        wanted = self.wanted
        layers: list[Install] = [wanted.recipe, wanted.recipe.install_for(wanted.platform)]
        if self.release and wanted.platform == "cpu":
            layers.append(self.release.cpu)
        found = self.build_for(toolkit)
        if found and self.certain:
            layers.append(found[1])
        if wanted.version == "nightly":
            nightly = (wanted.recipe.nightly or {}).get(wanted.platform, Install(pip=("--pre",)))
            layers += [Install(default_index_serves=False), nightly]
        return layers

    def for_driver(self, driver: str) -> "Entry":
        """The same entry, or for `latest` that of the newest release with a build that the driver runs."""
        wanted = self.wanted
        if wanted.version != "latest" or not self.certain:
            return self
        below = None
        for span, release in reversed(wanted.recipe.releases.items()):
            if not has_python(release, wanted.python):
                continue
            entry = Entry(wanted, release, release.builds(wanted.platform) or {}, certain=True, below=below)
            if any(entry.suits(toolkit) and entry.runs_on_driver(toolkit, driver) for toolkit in entry.toolkits()):
                return entry
            below = ends(span)[0]
        return self

    def problem(self, toolkit: str | None) -> str | None:
        if self.wanted.version == "preinstalled":
            return None
        return self._platform_problem() or self._python_problem() or self._build_problem(toolkit)

    @property
    def _label(self) -> str:
        return f"{self.wanted.title} {self.wanted.version}"

    def _missing(self, build: GpuBuild) -> str | None:
        return missing_target(self._kernels(build), self.wanted.hardware)

    def _kernels(self, build: GpuBuild) -> tuple[str, ...]:
        return build.aarch64_kernels if self.wanted.hardware.arch == "aarch64" else build.kernels

    def _platform_problem(self) -> str | None:
        wanted, recipe = self.wanted, self.wanted.recipe
        kind = TITLES[wanted.platform]
        if wanted.platform not in recipe.platforms:
            others = _listed([TITLES[platform] for platform in recipe.platforms])
            return f"{wanted.title} has no {kind} build" + (f"; it has builds for {others}" if others else "")
        if wanted.version == "nightly" and recipe.nightly is not None and wanted.platform not in recipe.nightly:
            return f"{wanted.title} has no nightly {kind} build; use latest"
        return self._host_problem(recipe.install_for(wanted.platform).hosts or recipe.hosts)

    def _host_problem(self, hosts: tuple[str, ...] | None) -> str | None:
        hardware, kind = self.wanted.hardware, TITLES[self.wanted.platform]
        if not hosts or hardware.arch is None or hardware.arch in hosts:
            return None
        return f"{self._label} has no {kind} build for {hardware.name}'s {hardware.arch} host, only for {hosts[0]}"

    def _python_problem(self) -> str | None:
        wanted = self.wanted
        if self.release is None or has_python(self.release, wanted.python):
            return None
        problem = f"{self._label} has no wheel for Python {wanted.python}, only for {self.release.python}"
        other = next((span for span, release in self._neighbours() if has_python(release, wanted.python)), None)
        return f"{problem}; {wanted.title} {other} has" if other else problem

    def _build_problem(self, toolkit: str | None) -> str | None:
        if not self.certain:
            return None
        kind = TITLES[self.wanted.platform]
        if not self.builds:
            return f"{self._label} has no {kind} build{self._way_out()}"
        found = self.build_for(toolkit)
        if toolkit is None or (found is None and self._may_be_newer_than_the_tables(toolkit)):
            return None
        if found is None:
            listed = _listed(list(self.builds))
            return f"{self._label} has no {kind} {toolkit} build, only {listed}{self._way_out(toolkit, 'works')}"
        if target := self._missing(found[1]):
            return f"{self._label} for {kind} {toolkit} has no {target} kernels{self._way_out(toolkit)}"
        python, pythons = self.wanted.python, found[1].python
        if python and pythons and not any(overlap(python, listed) for listed in pythons):
            return f"{self._label} for {kind} {toolkit} has no wheel for Python {python}, only for {_listed(pythons)}"
        return self._host_problem(found[1].hosts)

    def _may_be_newer_than_the_tables(self, toolkit: str) -> bool:
        newest = self.release is next(reversed(self.wanted.recipe.releases.values()))
        return self.wanted.version == "latest" and newest and all(is_before(known, toolkit) for known in self.builds)

    def _way_out(self, toolkit: str | None = None, verb: str = "has") -> str:
        """The end of a message: the nearest toolkit, or else release, that runs on the card."""
        wanted, kind = self.wanted, TITLES[self.wanted.platform]
        if working := self._working(toolkit):
            return f"; {kind} {working} {verb}"
        for span, release in self._neighbours():
            other = Entry(wanted, release, release.builds(wanted.platform) or {}, certain=True)
            if has_python(release, wanted.python) and (working := other._working(toolkit)):
                return f"; {wanted.title} {span} for {kind} {working} {verb}"
        return f"; no known release runs on {wanted.hardware.name}"

    def _working(self, near: str | None) -> str | None:
        """The suitable toolkit that comes next from `near`, or else the newest."""
        working = sorted(filter(self.suits, self.toolkits()), key=sort_key)
        later = [toolkit for toolkit in working if near and not is_before(toolkit, near)]
        return next(iter(later or reversed(working)), None)

    def _neighbours(self) -> list[tuple[str, Release]]:
        return _nearest_first(self.wanted.recipe, self.release)


def look_up(wanted: Wanted) -> Entry:
    if wanted.version == "preinstalled":
        return Entry(wanted, None, {}, certain=False)
    release = _release(wanted)
    if release is not None and (builds := release.builds(wanted.platform)) is not None:
        return Entry(wanted, release, builds, certain=True)
    guesses = (other.builds(wanted.platform) for _, other in _nearest_first(wanted.recipe, release or _closest(wanted)))
    return Entry(wanted, release, next(filter(None, guesses), {}), certain=False)


def _release(wanted: Wanted) -> Release | None:
    newest_first = reversed(wanted.recipe.releases.items())
    if wanted.version == "latest":
        return next((release for _, release in newest_first if has_python(release, wanted.python)), None)
    if not wanted.version[:1].isdecimal():
        return None
    return next((release for span, release in newest_first if _within(wanted.version, span)), None)


def _closest(wanted: Wanted) -> Release | None:
    """For a version that the tables lack: the next release, or else the last."""
    releases = wanted.recipe.releases
    later = (release for span, release in releases.items() if is_before(wanted.version, ends(span)[0]))
    return next(later, None) or next(reversed(releases.values()), None)


def _nearest_first(recipe: Recipe, centre: Release | None) -> list[tuple[str, Release]]:
    numbered = list(enumerate(recipe.releases.items()))
    start = next((number for number, (_, release) in numbered if release is centre), 0)
    return [item for _, item in sorted(numbered, key=lambda pair: (abs(pair[0] - start), -pair[0]))]


def _within(version: str, span: str) -> bool:
    first, last = ends(span)
    return not is_before(version, first) and not (last and is_before(last, version))


def has_python(release: Release, python: str | None) -> bool:
    return python is None or release.python is None or _within(python, release.python)


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
