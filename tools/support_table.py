"""Rewrite the support table in docs/frameworks.md from the recipes and the hardware catalog."""

import re
from collections.abc import Iterator

from orchestrator.hardware.catalog import load_catalog
from orchestrator.hardware.model import Hardware
from orchestrator.plan.frameworks.releases import Wanted, look_up
from orchestrator.spec.recipe import Recipe, ends, load_recipes
from orchestrator.util import paths

PAGE = paths.IMAGES.parent / "docs" / "frameworks.md"
CARDS = ("p100", "v100", "t4", "a100", "l4", "h100", "gh200", "b200", "rtx5090", "mi300x", "navi31")
_TABLE = re.compile(r"(?<=<!-- support table -->\n).*?(?=<!-- end of support table -->)", re.DOTALL)


def toolkits(name: str, recipe: Recipe, version: str, card: Hardware) -> str:
    entry = look_up(Wanted(name, recipe, version, card, None))
    if not entry.certain:
        return "-" if entry.problem(None) else "?"
    return " ".join(key for key in entry.builds if entry.suits(key) and not entry.problem(key)) or "-"


def rows() -> Iterator[list[str]]:
    catalog = load_catalog()
    yield ["release", "Python", *CARDS]
    yield ["---"] * (len(CARDS) + 2)
    for name, recipe in load_recipes(paths.IMAGES.parent).items():
        for span, release in recipe.releases.items():
            cells = [toolkits(name, recipe, ends(span)[0], catalog[card]) for card in CARDS]
            yield [f"{recipe.title} {span}", release.python or "?", *cells]


def fresh_page() -> str:
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows())
    return _TABLE.sub(table, PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(fresh_page(), encoding="utf-8")
