"""A row's facts: its axes, what the catalog says of its hardware, and what its recipes choose."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import structs

from orchestrator.hardware.model import Hardware
from orchestrator.plan.cell import Facts
from orchestrator.plan.frameworks.builds import Fit, fit
from orchestrator.plan.matrix.vocabulary import TOOLKITS, Vocabulary

Axes = dict[str, str]


class Platform(NamedTuple):
    """What all rows with the same frameworks, hardware, toolkit and Python have in common."""

    hardware: Hardware
    fit: Fit
    facts: Facts


class FactFinder:
    """Works out rows' facts, asking the recipes once for each platform."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._frameworks = [name for name in vocabulary.axes if name in vocabulary.recipes]
        #: The axes that decide a row's platform.
        self.platform_axes = ("hardware", *TOOLKITS.values())
        if self._frameworks:
            self.platform_axes += ("python", "framework", *self._frameworks)
        # Sharing these tuples among cells keeps a large plan small.
        known = (*vocabulary.axes.values(), vocabulary.catalog, ["latest"])
        self._alone = {value: (value,) for values in known for value in values}
        self._platforms: dict[tuple[str | None, ...], Platform] = {}

    def vendor(self, axes: Mapping[str, str | None]) -> str:
        return self.vocabulary.catalog[axes.get("hardware") or "cpu"].vendor

    def foreign_toolkits(self, axes: Mapping[str, str | None]) -> list[str]:
        """The toolkit axes that the row has, though they are another vendor's."""
        return [name for vendor, name in TOOLKITS.items() if axes.get(name) and vendor != self.vendor(axes)]

    def platform(self, axes: Axes) -> Platform:
        key = tuple(map(axes.get, self.platform_axes))
        if (platform := self._platforms.get(key)) is None:
            platform = self._platforms[key] = self._find_platform(axes)
        return platform

    def platform_on(self, axes: Axes, driver: str) -> Platform:
        """The row's platform as if the file gave `driver` for its hardware."""
        return self._find_platform(axes, driver)

    def of_row(self, axes: Axes, platform: Platform | None = None) -> Facts:
        return self._declared(axes) | (platform or self.platform(axes)).facts

    def before_fitting(self, axes: Axes) -> Facts:
        """What is known of a row without asking the recipes."""
        return self._declared(axes) | self._given(axes)

    def _declared(self, axes: Axes) -> Facts:
        return {name: self._alone[value] for name, value in axes.items()}

    def _given(self, axes: Axes) -> Facts:
        facts = dict(self.vocabulary.hardware_facts[axes.get("hardware", "cpu")])
        installed = [name for name in self._frameworks if name in axes]
        if installed:
            facts["framework"] = tuple(sorted(installed, key=lambda name: name != axes.get("framework")))
        return facts

    def _find_platform(self, axes: Axes, driver: str | None = None) -> Platform:
        hardware = self.vocabulary.catalog[axes.get("hardware", "cpu")]
        facts = self._given(axes)
        frameworks = {name: axes[name] for name in facts.get("framework", ())}
        toolkit_axis = TOOLKITS.get(hardware.vendor, "")
        card = structs.replace(hardware, driver=driver) if driver else hardware
        found = fit(frameworks, self.vocabulary.recipes, card, axes.get(toolkit_axis), axes.get("python"))
        if found.toolkit and toolkit_axis not in axes:
            facts[toolkit_axis] = (found.toolkit,)
        facts |= {name: (version,) for name, version in found.bundles.items() if name not in self.vocabulary.axes}
        return Platform(hardware, found, facts)
