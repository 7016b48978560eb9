"""Gives a row its toolkit and the build of each of its frameworks, or says why there is none."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct, structs

from orchestrator.hardware.model import Hardware
from orchestrator.plan.cell import Base, FrameworkBuild, normalised, version_pin
from orchestrator.plan.frameworks.releases import Entry, Wanted, look_up
from orchestrator.plan.frameworks.toolkits import choose_for_driver, choose_toolkit, first_problem
from orchestrator.spec.recipe import PLACEHOLDER, Install, Recipe, RecipeBase
from orchestrator.spec.versions import is_before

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
    """What the recipes make of a row."""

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
    """A row's toolkit and builds, or the reason why it cannot work.

    `frameworks` maps recipes' names to versions; `toolkit` and `python` are the row's own, if it has any.
    """
    entries = [look_up(Wanted(name, recipes[name], version, hardware, python)) for name, version in frameworks.items()]
    conflict = None
    is_chosen = toolkit is None and hardware.vendor != "cpu"
    if hardware.vendor == "cpu":
        toolkit = None
    elif is_chosen:
        toolkit, conflict = choose_toolkit(entries, hardware)
    problem = conflict or first_problem(entries, hardware, toolkit)
    # The driver only steers the choice. It prunes nothing, since other machines of the fleet may have a newer one.
    if is_chosen and hardware.driver and not problem:
        entries, toolkit = choose_for_driver(entries, hardware, toolkit, hardware.driver)
    bundles: dict[str, str] = {}
    for entry in entries:
        if entry.release:
            bundles |= entry.release.bundles
    builds = tuple(_build(entry, toolkit, is_declared=not is_chosen) for entry in entries)
    default_pythons = filter(None, (entry.default_python(toolkit) for entry in entries))
    return Fit(toolkit, builds, bundles, problem, next(default_pythons, None))


def _build(entry: Entry, toolkit: str | None, *, is_declared: bool) -> FrameworkBuild:
    wanted = entry.wanted
    fill = _Filler(_exact_toolkit(entry, toolkit))
    install = _merged(map(fill.install, entry.layers(toolkit)))
    canary = wanted.recipe.canary and _CANARY.format(code=wanted.recipe.canary, title=wanted.title)
    build = FrameworkBuild(
        framework=wanted.name,
        version=wanted.version,
        package=install.package or wanted.name,
        requirements=(),
        module=wanted.recipe.module,
        env=tuple(install.env.items()),
        gpu_env=tuple(install.gpu_env.items()),
        shared_gpu_env=tuple(install.shared_gpu_env.items()),
        canary=canary or None,
    )
    if wanted.version == "preinstalled":
        return build
    if is_declared and "." in (toolkit or "") and not entry.is_built_for_a_minor(toolkit):
        build = structs.replace(build, preferred=install.pip_for_minor)
    if install.index:
        companions = tuple(map(normalised, install.companions))
        serves = bool(install.default_index_serves)
        build = structs.replace(build, index=install.index, companions=companions, default_index_serves=serves)
    for_old_cards = fill.each(_for_old_cards(entry.layers(toolkit), wanted.hardware))
    return structs.replace(
        build,
        requirements=(build.package + _pin(entry, install.version), *install.pip, *for_old_cards),
        find_links=install.find_links,
        base=fill.base(install.base),
        apt=install.apt,
        after_install=install.after_install,
        min_driver=entry.min_driver(fill.toolkit),
        hosts=install.hosts or (),
    )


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

    def each(self, texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(filter(None, map(self, texts)))

    def install(self, install: Install) -> Install:
        return structs.replace(
            install,
            package=self(install.package),
            index=self(install.index),
            pip=self.each(install.pip),
            pip_for_minor=self.each(install.pip_for_minor),
            find_links=self.each(install.find_links),
        )

    def base(self, base: str | RecipeBase | None) -> Base | None:
        if not isinstance(base, RecipeBase):
            name = self(base)
            return Base(name=name) if name else None
        filled = {name: self(text) for name, text in base.args.items()}
        args = tuple((name, value) for name, value in filled.items() if value is not None)
        return Base(dockerfile=base.dockerfile or f"{base.builtin}/Dockerfile", args=args, builtin=bool(base.builtin))


def _merged(layers: Iterable[Install]) -> Install:
    """The last value wins, lists add up, and variables merge."""
    merged = structs.asdict(Install())
    for layer in layers:
        for key, earlier in merged.items():
            value = getattr(layer, key)
            if isinstance(value, dict):
                merged[key] = earlier | value
            elif isinstance(value, tuple) and key not in ("hosts", "place"):
                merged[key] = earlier + value
            elif value is not None:
                merged[key] = value
    return Install(**merged)


def _for_old_cards(layers: Iterable[Install], hardware: Hardware) -> Iterator[str]:
    for layer in layers:
        for limit, requirements in layer.pip_below_cc.items():
            if hardware.cc and is_before(hardware.cc, limit):
                yield from requirements


def _pin(entry: Entry, published_as: str | None) -> str:
    """What follows the package's name in its requirement."""
    if entry.below:
        return f"<{entry.below}"
    if entry.wanted.version in ("latest", "nightly"):
        return ""
    return version_pin(published_as or entry.wanted.version)
