"""A uv.toml, rewritten to work in another folder."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from orchestrator.packages.requirements import local_path

_RESOLVING = ("exclude-newer", "prerelease", "resolution", "constraint-dependencies", "override-dependencies")


class UvConfig:
    def __init__(self, path: Path) -> None:
        self.text = path.read_text(encoding="utf-8", errors="replace")
        #: What must lie beside the copy, by the name that `text` now gives it.
        self.beside: dict[str, Path] = {}
        try:
            top = msgspec.toml.decode(self.text)
        except msgspec.DecodeError:
            top = {}  # uv itself says what is wrong, and where.
        tables = [table for table in (top, top.get("pip")) if isinstance(table, dict)]
        #: The settings that change which releases are chosen.
        self.choices = [f"{key}={table[key]}" for table in tables for key in _RESOLVING if key in table]
        for written in dict.fromkeys(place for table in tables for place in _places(table)):
            is_local = "://" not in written or written.startswith("file:")
            if is_local and (found := local_path(written, path.parent)).exists():
                name = f"local{len(self.beside)}"
                self.beside[name] = found
                self.text = re.sub(
                    rf"""(\bname *= *\S+)|(["']){re.escape(written)}\2""", partial(_renamed, name), self.text
                )


def _renamed(name: str, found: re.Match[str]) -> str:
    """An index's name may be spelt like its folder."""
    return found[1] or f'"./{name}"'


def _places(table: dict[str, Any]) -> list[str]:
    """The indexes and folders of wheels that a table names."""
    entries: list[Any] = []
    for key in ("find-links", "index-url", "extra-index-url", "index"):
        value = table.get(key)
        entries += value if isinstance(value, list) else [value]
    places = (entry.get("url") if isinstance(entry, dict) else entry for entry in entries)
    return [place for place in places if isinstance(place, str)]
