"""Choose a row's toolkit and the build of each of its frameworks, or say why there is none."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from msgspec import Struct, structs

from orchestrator.hardware.model import Hardware
from orchestrator.plan.cell import Base, FrameworkBuild
from orchestrator.plan.frameworks.kernels import PLATFORMS, TITLES, is_before, min_driver, toolkit_problem
from orchestrator.plan.frameworks.releases import Entry, Wanted, look_up
from orchestrator.spec.recipe import PLACEHOLDER, Install, Recipe, RecipeBase
from orchestrator.spec.versions import sort_key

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
    if hardware.vendor == "cpu":
        toolkit = None
    elif toolkit is None:
        toolkit, conflict = _choose_toolkit(entries, hardware)
    return Fit(
        toolkit,
        tuple(_build(entry, toolkit) for entry in entries),
        {name: version for entry in entries if entry.release for name, version in entry.release.bundles.items()},
        conflict or _problem(entries, hardware, toolkit),
    )


def _problem(entries: Sequence[Entry], hardware: Hardware, toolkit: str | None) -> str | None:
    if not entries:
        return toolkit_problem(hardware, toolkit)
    return next(filter(None, (entry.problem(toolkit) or entry.card_problem(toolkit) for entry in entries)), None)


def _choose_toolkit(entries: Sequence[Entry], hardware: Hardware) -> tuple[str | None, str | None]:
    """The newest that works, or else a guess; and the problem, if only the combination is at fault."""
    listed = sorted({toolkit for entry in entries for toolkit in entry.toolkits()}, key=sort_key, reverse=True)
    if not listed:
        return None, None
    # A build for a whole major version may need a minor other than its own to drive the card.
    candidates = listed + [limit for limit in (hardware.last_toolkit, hardware.first_toolkit) if limit]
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


def _build(entry: Entry, toolkit: str | None) -> FrameworkBuild:
    wanted = entry.wanted
    layers: list[Install] = [wanted.recipe, wanted.recipe.install_for(wanted.platform)]
    if found := entry.build_for(toolkit):
        key, listed = found
        if entry.certain:
            layers.append(listed)
        if "." in key:
            toolkit = key
        elif "." not in (toolkit or ""):
            toolkit = listed.built_with or key
    if wanted.version == "nightly":
        nightly = (wanted.recipe.nightly or {}).get(wanted.platform, Install(pip=("--pre",)))
        layers += [Install(default_index_serves=False), nightly]
    fill = _Filler(toolkit)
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
    return build if wanted.version == "preinstalled" else _with_installation(build, wanted, layers, fill)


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


def _with_installation(
    build: FrameworkBuild, wanted: Wanted, layers: Sequence[Install], fill: _Filler
) -> FrameworkBuild:
    cc = wanted.hardware.cc
    for_old_cards = (
        pip for layer in layers for limit, pip in layer.pip_below_cc.items() if cc and is_before(cc, limit)
    )
    pin = _pin(wanted.version, _last(layer.version for layer in layers))
    index = _last(fill(layer.index) for layer in layers)
    toolkit_driver = min_driver(fill.toolkit) if fill.toolkit and wanted.platform == "cuda" else None
    return structs.replace(
        build,
        requirements=(build.package + pin, *fill.each(layer.pip for layer in layers), *fill.each(for_old_cards)),
        index=index,
        find_links=fill.each(layer.find_links for layer in layers),
        default_index_serves=bool(index and _last(layer.default_index_serves for layer in layers)),
        base=fill.base(_last(layer.base for layer in layers)),
        apt=tuple(name for layer in layers for name in layer.apt),
        after_install=tuple(command for layer in layers for command in layer.after_install),
        min_driver=_last(layer.min_driver for layer in layers) or toolkit_driver,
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
