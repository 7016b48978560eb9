"""Choose a row's toolkit and the build of each of its frameworks, or say why there is none."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from msgspec import Struct, structs

from orchestrator.hardware.model import Hardware
from orchestrator.plan.cell import Base, FrameworkBuild, normalised
from orchestrator.plan.frameworks.kernels import PLATFORMS, TITLES, toolkit_problem
from orchestrator.plan.frameworks.releases import Entry, Wanted, look_up
from orchestrator.spec.recipe import PLACEHOLDER, Recipe, RecipeBase
from orchestrator.spec.versions import is_before, sort_key

T = TypeVar("T")

# The last line is what a result shows, so it is plain and holds the framework's own words.
_CANARY = """\
import os, sys, traceback
for gpu in range(int(os.environ.get("HWMATRIX_GPUS") or 1)):
    try:
        exec(compile({code!r}, "<canary>", "exec"), {{"__name__": "__main__", "gpu": gpu}})
    except Exception as error:
        traceback.print_exc()
        words = " ".join(str(error).split())[:500] or type(error).__name__
        sys.exit("%s cannot compute on the GPU (device %d): %s" % ({title!r}, gpu, words))
"""


class Fit(Struct, frozen=True):
    toolkit: str | None
    #: With a `problem`, these are the nearest guess, for a row that is kept all the same.
    builds: tuple[FrameworkBuild, ...]
    bundles: dict[str, str]
    problem: str | None
    #: For a row that names no Python, where a build needs a particular one.
    python: str | None = None


def fit(
    frameworks: Mapping[str, str],
    recipes: Mapping[str, Recipe],
    hardware: Hardware,
    toolkit: str | None,
    python: str | None,
) -> Fit:
    """`frameworks` maps recipes' names to versions; `toolkit` and `python` are the row's own, if it has any."""
    entries = [look_up(Wanted(name, recipes[name], version, hardware, python)) for name, version in frameworks.items()]
    conflict = None
    is_chosen = toolkit is None and hardware.vendor != "cpu"
    if hardware.vendor == "cpu":
        toolkit = None
    elif is_chosen:
        toolkit, conflict = _choose_toolkit(entries, hardware)
    problem = conflict or _problem(entries, hardware, toolkit)
    # The driver only steers the choice. It prunes nothing, since other machines of the fleet may have a newer one.
    if is_chosen and hardware.driver and not problem:
        entries, toolkit = _for_driver(entries, hardware, toolkit, hardware.driver)
    bundles: dict[str, str] = {}
    for entry in entries:
        if entry.release:
            bundles |= entry.release.bundles
    builds = tuple(_build(entry, toolkit, is_declared=not is_chosen) for entry in entries)
    return Fit(toolkit, builds, bundles, problem, _last(entry.default_python(toolkit) for entry in entries))


def _for_driver(
    entries: list[Entry], hardware: Hardware, newest: str | None, driver: str
) -> tuple[list[Entry], str | None]:
    """The newest toolkit that the driver runs, with the entries for it. With none, the choice stays as it was."""
    if all(entry.runs_on_driver(newest, driver) for entry in entries):
        return entries, newest
    older = [entry.for_driver(driver) for entry in entries]
    for toolkit in _candidates(older, hardware):
        has_builds = all(entry.suits(toolkit) for entry in older if entry.toolkits())
        runs = all(entry.runs_on_driver(toolkit, driver) for entry in older)
        if has_builds and runs and not _problem(older, hardware, toolkit):
            return older, toolkit
    return entries, newest


def _listed_toolkits(entries: Sequence[Entry]) -> list[str]:
    """Newest first."""
    return sorted({toolkit for entry in entries for toolkit in entry.toolkits()}, key=sort_key, reverse=True)


def _candidates(entries: Sequence[Entry], hardware: Hardware) -> list[str]:
    # A build for a whole major version may need a minor other than its own to drive the card.
    limits = [limit for limit in (hardware.last_toolkit, hardware.first_toolkit) if limit]
    return _listed_toolkits(entries) + limits


def _problem(entries: Sequence[Entry], hardware: Hardware, toolkit: str | None) -> str | None:
    if not entries:
        return toolkit_problem(hardware, toolkit)
    return next(filter(None, (entry.problem(toolkit) or entry.card_problem(toolkit) for entry in entries)), None)


def _choose_toolkit(entries: Sequence[Entry], hardware: Hardware) -> tuple[str | None, str | None]:
    """The newest that works, or else a guess; and the problem, if only the combination is at fault."""
    listed = _listed_toolkits(entries)
    if not listed:
        return None, None
    candidates = _candidates(entries, hardware)
    possible = [toolkit for toolkit in candidates if not _problem(entries, hardware, toolkit)]
    if possible:
        return max(possible, key=lambda toolkit: sum(entry.suits(toolkit) for entry in entries)), None
    if len(entries) > 1:
        alone = [[t for t in candidates if not _problem([entry], hardware, t)] for entry in entries]
        if all(alone):
            return listed[0], _conflict(entries, hardware)
        return _choose_toolkit([entries[alone.index([])]], hardware)[0] or listed[0], None
    return next((toolkit for toolkit in listed if not toolkit_problem(hardware, toolkit)), listed[0]), None


def _conflict(entries: Sequence[Entry], hardware: Hardware) -> str:
    offers = "; ".join(
        f"{entry.wanted.title} {entry.wanted.version} has {', '.join(filter(entry.suits, entry.builds)) or 'none'}"
        for entry in entries
        if entry.certain
    )
    return f"no one {TITLES[PLATFORMS[hardware.vendor]]} serves all the frameworks on {hardware.name}: {offers}"


def _build(entry: Entry, toolkit: str | None, *, is_declared: bool) -> FrameworkBuild:
    wanted = entry.wanted
    layers = entry.layers(toolkit)
    fill = _Filler(_exact_toolkit(entry, toolkit))
    build = FrameworkBuild(
        framework=wanted.name,
        version=wanted.version,
        package=_last(fill(layer.package) for layer in layers) or wanted.name,
        requirements=(),
        module=wanted.recipe.module,
        env=_merged(layer.env for layer in layers),
        gpu_env=_merged(layer.gpu_env for layer in layers),
        shared_gpu_env=_merged(layer.shared_gpu_env for layer in layers),
        canary=_CANARY.format(code=wanted.recipe.canary, title=wanted.title) if wanted.recipe.canary else None,
    )
    if wanted.version == "preinstalled":
        return build
    if is_declared and "." in (toolkit or "") and not entry.is_built_for_a_minor(toolkit):
        build = structs.replace(build, preferred=fill.each(layer.pip_for_minor for layer in layers))
    return _with_installation(build, entry, toolkit, fill)


def _exact_toolkit(entry: Entry, toolkit: str | None) -> str | None:
    """The row's toolkit as the build's index and base spell it: 12.6 for `cuda: 12`."""
    found = entry.build_for(toolkit)
    if found is None:
        return toolkit
    listed_as, build = found
    if "." in listed_as:
        return listed_as
    return toolkit if "." in (toolkit or "") else build.built_with or listed_as


class _Filler(Struct, frozen=True):
    """Puts the toolkit into a recipe's text. Text that needs one is dropped where there is none."""

    toolkit: str | None

    def __call__(self, text: str | None) -> str | None:
        if text is None or self.toolkit is None:
            return None if PLACEHOLDER.search(text or "") else text
        major, minor = [*self.toolkit.split("."), "0"][:2]
        values = {"toolkit": self.toolkit, "major": major, "minor": minor}
        return PLACEHOLDER.sub(lambda match: values[match[1]], text)

    def each(self, groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
        return tuple(filter(None, (self(text) for group in groups for text in group)))

    def base(self, base: str | RecipeBase | None) -> Base | None:
        if not isinstance(base, RecipeBase):
            return Base(name=name) if (name := self(base)) else None
        args = tuple((name, value) for name, text in base.args.items() if (value := self(text)) is not None)
        return Base(dockerfile=base.dockerfile or f"{base.builtin}/Dockerfile", args=args, builtin=bool(base.builtin))


def _with_installation(build: FrameworkBuild, entry: Entry, toolkit: str | None, fill: _Filler) -> FrameworkBuild:
    wanted, layers = entry.wanted, entry.layers(toolkit)
    cc = wanted.hardware.cc
    for_old_cards = (
        pip for layer in layers for limit, pip in layer.pip_below_cc.items() if cc and is_before(cc, limit)
    )
    pin = f"<{entry.below}" if entry.below else _pin(wanted.version, _last(layer.version for layer in layers))
    index = _last(fill(layer.index) for layer in layers)
    return structs.replace(
        build,
        requirements=(build.package + pin, *fill.each(layer.pip for layer in layers), *fill.each(for_old_cards)),
        companions=tuple(normalised(name) for layer in layers for name in layer.companions) if index else (),
        index=index,
        find_links=fill.each(layer.find_links for layer in layers),
        default_index_serves=bool(index and _last(layer.default_index_serves for layer in layers)),
        base=fill.base(_last(layer.base for layer in layers)),
        apt=tuple(name for layer in layers for name in layer.apt),
        after_install=tuple(command for layer in layers for command in layer.after_install),
        min_driver=entry.min_driver(fill.toolkit),
        hosts=_last(layer.hosts for layer in layers) or (),
    )


def _pin(version: str, published_as: str | None) -> str:
    if version in ("latest", "nightly"):
        return ""
    version = published_as or version
    return f"=={version}.*" if re.fullmatch(r"\d+(\.\d+)?", version) else f"=={version}"


def _last(values: Iterable[T | None]) -> T | None:
    return next((value for value in reversed(list(values)) if value is not None), None)


def _merged(variables: Iterable[Mapping[str, str]]) -> tuple[tuple[str, str], ...]:
    return tuple({name: value for layer in variables for name, value in layer.items()}.items())
