"""Finds the virtual environments that tox, nox, `uv run` and their kin have made in the cell's copy of the source."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterator


def versions_in_venvs(names: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """The path of each, with the versions that it has of these distributions."""
    for pattern in ("*/pyvenv.cfg", ".[nt]ox/*/pyvenv.cfg"):
        for settings in sorted(Path().glob(pattern)):
            versions = {}
            for metadata in settings.parent.glob("lib/*/site-packages/*.dist-info"):
                name, _, version = metadata.stem.partition("-")
                versions[re.sub(r"[_.]+", "-", name).lower()] = version
            yield str(settings.parent), {name: versions[name] for name in names if name in versions}
