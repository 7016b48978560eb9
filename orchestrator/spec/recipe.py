"""Recipes: how a framework is installed, and what each of its builds can run on."""

import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from orchestrator.errors import InputError, Place, Problem, suggestion
from orchestrator.spec.document import MAX_BYTES, text_of
from orchestrator.spec.reader import display_name, read_yaml
from orchestrator.spelling import misspelt_word
from orchestrator.util import paths

Platform = Literal["cpu", "cuda", "rocm"]
Variables = dict[str, str]

PLACEHOLDER = re.compile(r"\{\{\s*(.*?)\s*\}\}")
KERNEL = re.compile(r"(?P<kind>sm|compute)_(?P<major>\d+)(?P<minor>\d)(?P<suffix>[af]?)|gfx[0-9a-f]+")
_NUMBER = r"\d+(?:\.\d+)*"
_RANGE = re.compile(rf"(?P<first>{_NUMBER})(?:-(?P<last>{_NUMBER})|(?P<open>\+))?")
_PACKAGE = re.compile(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?(\[[\w.,-]+\])?")
_NAME = re.compile(r"[a-z][a-z0-9_-]*")
_TOP_LEVEL_KEY = re.compile(r"""(?:^|^\{ *|, *)["']?([\w-]+)["']? *:(?: |$)""")
_RESERVED_NAMES = ("cuda", "framework", "hardware", "python", "rocm", "suite")
_KEYS_LOOKED_AT = 1_000


class RecipeBase(Struct, frozen=True, kw_only=True):
    """A base image that is built from a Dockerfile."""

    dockerfile: Annotated[str | None, Meta(description="A Dockerfile, relative to matrix.yaml.")] = None
    builtin: Annotated[Literal["python", "cuda", "rocm"] | None, Meta(description="A built-in Dockerfile.")] = None
    args: Annotated[Variables, Meta(description="Build arguments.")] = {}


class Install(Struct, frozen=True, kw_only=True):
    """How to install. The most specific value wins; lists add up and variables merge."""

    package: Annotated[str | None, Meta(description="The distribution, with extras and no version.")] = None
    version: Annotated[str | None, Meta(description="Its version, where that is not the release's own.")] = None
    pip: Annotated[tuple[str, ...], Meta(description="Further requirements.")] = ()
    pip_below_cc: Annotated[
        dict[str, tuple[str, ...]], Meta(description="Further requirements for GPUs below a compute capability.")
    ] = {}
    pip_for_minor: Annotated[
        tuple[str, ...], Meta(description="Requirements that hold a build for a major to the row's minor, if they can.")
    ] = ()
    companions: Annotated[
        tuple[str, ...], Meta(description="Packages that are compiled for the build, and so come from its `index`.")
    ] = ()
    index: Annotated[str | None, Meta(description="The package index that has the build.")] = None
    find_links: Annotated[tuple[str, ...], Meta(description="Pages that list wheels.")] = ()
    default_index_serves: Annotated[
        bool | None, Meta(description="Whether the default index has a build that serves if `index` is out of reach.")
    ] = None
    base: Annotated[str | RecipeBase | None, Meta(description="The base image; by default one with Python.")] = None
    apt: Annotated[tuple[str, ...], Meta(description="System packages.")] = ()
    after_install: Annotated[tuple[str, ...], Meta(description="Shell commands that mend the installation.")] = ()
    env: Annotated[Variables, Meta(description="Variables for every cell.")] = {}
    gpu_env: Annotated[Variables, Meta(description="Variables for a cell that holds a GPU.")] = {}
    shared_gpu_env: Annotated[Variables, Meta(description="Variables for a cell that shares its GPU.")] = {}
    min_driver: Annotated[str | None, Meta(description="The oldest driver; by default that of the CUDA major.")] = None
    hosts: Annotated[
        tuple[Literal["x86_64", "aarch64"], ...] | None, Meta(description="The processors it is built for.")
    ] = None
    place: Place | None = None


class GpuBuild(Install, frozen=True, kw_only=True):
    """A release's build for one version of CUDA or ROCm."""

    kernels: Annotated[
        tuple[str, ...], Meta(description="Its GPU code: sm_80 (SASS), compute_90 (PTX), gfx942. Empty: not known.")
    ] = ()
    aarch64_kernels: Annotated[tuple[str, ...], Meta(description="The same for the aarch64 wheel.")] = ()
    python: Annotated[
        tuple[str, ...], Meta(description="Its Pythons, where fewer than the release's. The first is the default.")
    ] = ()
    built_with: Annotated[
        str | None, Meta(description="For a build that serves a whole major version: the minor it was made with.")
    ] = None


class Release(Struct, frozen=True, kw_only=True):
    """What is known of a range of versions."""

    python: Annotated[str | None, Meta(description="The Pythons it has wheels for: 3.10-3.13, or 3.11+.")] = None
    bundles: Annotated[Variables, Meta(description="Versions of libraries inside it, which become facts.")] = {}
    cpu: Annotated[Install, Meta(description="What differs for its CPU build.")] = Install()
    cuda: Annotated[
        dict[str, GpuBuild] | None, Meta(description="All its builds, by CUDA version (12.6) or major (12).")
    ] = None
    rocm: Annotated[dict[str, GpuBuild] | None, Meta(description="All its builds, by ROCm version or major.")] = None
    place: Place | None = None

    def builds(self, platform: Platform) -> dict[str, GpuBuild] | None:
        """Its builds for a platform, by toolkit; None where the table does not say."""
        return {"cpu": None, "cuda": self.cuda, "rocm": self.rocm}[platform]


class Recipe(Install, frozen=True, kw_only=True):
    """A framework. Its name is that of the file, and is also the default `package`."""

    title: Annotated[str | None, Meta(description="Its name in messages.")] = None
    aliases: Annotated[tuple[str, ...], Meta(description="Other names for its axis.")] = ()
    module: Annotated[str | None, Meta(description="The module to import.")] = None
    canary: Annotated[
        str | None, Meta(description="Python that computes on device number `gpu` or raises; run for each GPU.")
    ] = None
    platforms: Annotated[tuple[Platform, ...], Meta(description="What it has builds for.")] = ("cpu", "cuda", "rocm")
    cpu: Annotated[Install, Meta(description="For CPU rows.")] = Install()
    cuda: Annotated[Install, Meta(description="For NVIDIA rows.")] = Install()
    rocm: Annotated[Install, Meta(description="For AMD rows.")] = Install()
    nightly: Annotated[
        dict[Platform, Install] | None,
        Meta(description="The platforms that have nightly builds, and how they differ; by default all, by --pre."),
    ] = None
    releases: Annotated[
        dict[str, Release], Meta(description="By version or range (2.7, 2.9-2.10), oldest first. Others are kept.")
    ] = {}

    @property
    def bundle_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for release in self.releases.values() for name in release.bundles))

    def install_for(self, platform: Platform) -> Install:
        return {"cpu": self.cpu, "cuda": self.cuda, "rocm": self.rocm}[platform]


def ends(span: str) -> tuple[str, str | None]:
    """The first and last version of `2.7`, `2.9-2.10` or `3.11+`."""
    match = _RANGE.fullmatch(span)
    if not match:
        raise ValueError(f"'{span}' is not a version or a range; write it like 2.7, 2.9-2.10 or 3.11+")
    return match["first"], None if match["open"] else match["last"] or match["first"]


def load_recipes(root: Path, named: Collection[str] = ()) -> dict[str, Recipe]:
    """The built-in recipes, then those in `root`/images.

    That folder may hold other YAML, so a file counts only if it looks like a recipe, or its name is in `named`.
    """
    built_in = {path.stem: path for path in sorted(paths.IMAGES.glob("*.yaml"))}
    own: dict[str, Path] = {}
    problems: list[Problem] = []
    for path in sorted((root / "images").glob("*.y*ml")):
        name = path.stem.lower()
        is_named = name in named and name not in _RESERVED_NAMES
        is_recipe = path.suffix in (".yaml", ".yml") and path.is_file() and (is_named or _looks_like_recipe(path))
        if is_recipe and (twin := own.setdefault(name, path)) != path:
            problems.append(Problem(f"{twin.name} is also the recipe '{name}'; keep one", Place(display_name(path))))
    recipes: dict[str, Recipe] = {}
    for name, path in (built_in | own).items():
        try:
            recipes[name] = read_yaml(path, Recipe)
        except InputError as error:
            problems += error.problems
        else:
            problems += _mistakes(name, recipes[name])
    if problems:
        raise InputError(*problems)
    return _with_distinct_aliases(recipes)


def _looks_like_recipe(path: Path) -> bool:
    """By its text, not its parse, so that a recipe with a typo or broken YAML is reported and not passed over."""
    try:
        with path.open("rb") as file:
            lines = text_of(file.read(MAX_BYTES)).splitlines()
    except OSError:
        return False
    top_level = [line for line in lines if line[:1] not in " #-"]
    keys = list(islice(chain.from_iterable(map(_top_level_keys, top_level)), _KEYS_LOOKED_AT))
    known = [field for key in keys if (field := misspelt_word(key, Recipe.__struct_fields__))]
    return 2 * len(known) >= len(keys) and not {"package", "module", "canary", "releases"}.isdisjoint(known)


def _top_level_keys(line: str) -> list[str]:
    keys = _TOP_LEVEL_KEY.findall(line)
    return keys if line.startswith("{") else keys[:1]


def _with_distinct_aliases(recipes: dict[str, Recipe]) -> dict[str, Recipe]:
    """A name beats an alias, and a user's alias beats a built-in one."""
    owners = {alias: name for name, recipe in recipes.items() for alias in recipe.aliases}
    distinct = {}
    for name, recipe in recipes.items():
        aliases = tuple(alias for alias in recipe.aliases if owners[alias] == name and alias not in recipes)
        distinct[name] = structs.replace(recipe, aliases=aliases)
    return distinct


def _mistakes(name: str, recipe: Recipe) -> Iterator[Problem]:
    for word in (name, *recipe.aliases):
        if not _NAME.fullmatch(word) or word in _RESERVED_NAMES:
            yield Problem(
                f"'{word}' cannot name a recipe; use a lower-case word that is not already an axis", recipe.place
            )
    installs = [recipe, recipe.cpu, recipe.cuda, recipe.rocm, *(recipe.nightly or {}).values()]
    for span, release in recipe.releases.items():
        yield from (Problem(message, release.place) for message in _release_mistakes(span, release))
        installs += [release.cpu, *(release.cuda or {}).values(), *(release.rocm or {}).values()]
    for install in installs:
        yield from (Problem(message, install.place) for message in _install_mistakes(install))


def _release_mistakes(span: str, release: Release) -> Iterator[str]:
    for text in (span, release.python) if release.python else (span,):
        try:
            ends(text)
        except ValueError as error:
            yield str(error)
    yield from _not_numbers(*(release.cuda or ()), *(release.rocm or ()))


def _install_mistakes(install: Install) -> Iterator[str]:
    if install.package and not _PACKAGE.fullmatch(PLACEHOLDER.sub("0", install.package)):
        yield f"package '{install.package}' must be a name with optional extras; versions come from the matrix"
    for name in install.companions:
        if "[" in name or not _PACKAGE.fullmatch(name):
            yield f"companion '{name}' must be a bare name; to install it, list it under `pip`"
    yield from _not_numbers(install.min_driver, *install.pip_below_cc)
    templates = [install.package, install.index, *install.find_links, *install.pip, *install.pip_for_minor]
    if isinstance(install.base, RecipeBase):
        templates += install.base.args.values()
        if (install.base.dockerfile is None) == (install.base.builtin is None):
            yield "base needs either `dockerfile` or `builtin`"
    else:
        templates.append(install.base)
    for name in PLACEHOLDER.findall(" ".join(filter(None, templates))):
        if name not in (names := ("toolkit", "major", "minor")):
            yield f"unknown name '{name}' in braces{suggestion(name, names)}"
    if isinstance(install, GpuBuild):
        yield from _not_numbers(install.built_with, *install.python)
        for kernel in (*install.kernels, *install.aarch64_kernels):
            if not KERNEL.fullmatch(kernel):
                yield f"'{kernel}' is not a kernel target; write it like sm_80, compute_90 or gfx942"


def _not_numbers(*texts: str | None) -> Iterator[str]:
    return (f"'{text}' is not a version number" for text in texts if text and not re.fullmatch(_NUMBER, text))
