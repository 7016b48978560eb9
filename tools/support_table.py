"""Rewrite the manual's tables of framework builds from the recipes, the catalog and checked_builds.yaml."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

import msgspec

from orchestrator.hardware.catalog import load_catalog
from orchestrator.hardware.model import Hardware
from orchestrator.plan.frameworks.kernels import TITLES
from orchestrator.plan.frameworks.releases import Wanted, look_up
from orchestrator.spec.recipe import Platform, Recipe, Release, ends, load_recipes
from orchestrator.util import paths

SUPPORT_PAGE = paths.IMAGES.parent / "docs" / "reference" / "frameworks.md"
CHECKS_PAGE = paths.IMAGES.parent / "docs" / "contributing" / "testing.md"
CARDS = ("p100", "v100", "t4", "a100", "l4", "h100", "gh200", "b200", "rtx5090", "mi300x", "navi31")
CHECKS = Path(__file__).with_name("checked_builds.yaml")
#: Any card of the platform will do to look a release up.
_CARD_OF: dict[Platform, str] = {"cuda": "a100", "rocm": "mi300x"}


class Check(msgspec.Struct, forbid_unknown_fields=True):
    """What has been done with one version of a GPU build."""

    done: Literal["rehearsed", "ran on a GPU"]
    framework: str
    version: str
    #: As the recipe lists it.
    toolkit: str
    platform: Platform = "cuda"


def toolkits(name: str, recipe: Recipe, version: str, card: Hardware) -> str:
    entry = look_up(Wanted(name, recipe, version, card, None))
    if not entry.certain:
        return "-" if entry.problem(None) else "?"
    return " ".join(key for key in entry.builds if entry.suits(key) and not entry.problem(key)) or "-"


def support_rows() -> Iterator[list[str]]:
    catalog = load_catalog()
    yield ["release", "Python", *CARDS]
    for name, recipe in load_recipes(paths.IMAGES.parent).items():
        for span, release in recipe.releases.items():
            cells = [toolkits(name, recipe, ends(span)[0], catalog[card]) for card in CARDS]
            yield [f"{recipe.title} {span}", release.python or "?", *cells]


def release_of(check: Check, recipes: Mapping[str, Recipe]) -> Release:
    card = load_catalog()[_CARD_OF[check.platform]]
    entry = look_up(Wanted(check.framework, recipes[check.framework], check.version, card, None))
    if not (entry.release and entry.certain and check.toolkit in entry.builds):
        raise SystemExit(f"{CHECKS.name}: no recipe lists the build of {check}")
    return entry.release


def build_names(checks: Iterable[Check]) -> str:
    return ", ".join(f"{TITLES[check.platform]} {check.toolkit} ({check.version})" for check in checks) or "-"


def only_read(release: Release, checks: list[Check]) -> str:
    parts = []
    for platform in _CARD_OF:
        checked = {check.toolkit for check in checks if check.platform == platform}
        if others := [toolkit for toolkit in release.builds(platform) or {} if toolkit not in checked]:
            parts.append(f"{TITLES[platform]} {' '.join(others)}")
    return ", ".join(parts) or "-"


def check_rows(checks: list[Check]) -> Iterator[list[str]]:
    recipes = load_recipes(paths.IMAGES.parent)
    yield ["release", "ran on a GPU", "rehearsed", "only read"]
    for recipe in recipes.values():
        for span, release in recipe.releases.items():
            own = [check for check in checks if release_of(check, recipes) is release]
            ran = build_names(check for check in own if check.done == "ran on a GPU")
            rehearsed = build_names(check for check in own if check.done == "rehearsed")
            yield [f"{recipe.title} {span}", ran, rehearsed, only_read(release, own)]


def with_table(page: Path, name: str, rows: Iterable[list[str]]) -> str:
    heading, *body = rows
    table = "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *body))
    text = page.read_text(encoding="utf-8")
    return re.sub(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end of {name} -->)", table, text, flags=re.DOTALL)


def fresh_pages() -> dict[Path, str]:
    checks = msgspec.yaml.decode(CHECKS.read_bytes(), type=list[Check])
    return {
        SUPPORT_PAGE: with_table(SUPPORT_PAGE, "support table", support_rows()),
        CHECKS_PAGE: with_table(CHECKS_PAGE, "table of checks", check_rows(checks)),
    }


if __name__ == "__main__":
    for path, fresh in fresh_pages().items():
        path.write_text(fresh, encoding="utf-8")
