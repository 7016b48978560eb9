"""Keeps a package's folder in the source from hiding the modules that were built for its installed copy."""

from __future__ import annotations

import csv
import glob
import json
import os
import shutil
from contextlib import suppress
from typing import Iterable, Iterator
from urllib.parse import unquote

from .processes import say


def complete_source(source: str, site_folders: Iterable[str]) -> None:
    """Copies into the source what only the installed copy has, as a build in place would have left it."""
    for site in site_folders:
        for origin in glob.glob(os.path.join(glob.escape(site), "*.dist-info", "direct_url.json")):
            with suppress(OSError, ValueError, LookupError):
                project = _project(origin, os.path.realpath(source))
                copied = list(_copy_missing(os.path.dirname(origin), project)) if project else []
                if copied:
                    more = f" and {len(copied) - 1} more" if copied[1:] else ""
                    say(f"copied {copied[0]}{more} into the source, which would have hidden the installed package")


def _project(origin: str, source: str) -> str | None:
    """The folder in the source that a distribution was built from, unless it is editable."""
    with open(origin, encoding="utf-8") as file:
        record = json.load(file)
    if not record["url"].startswith("file://") or record.get("dir_info", {}).get("editable"):
        return None
    path = os.path.realpath(unquote(record["url"][len("file://") :]))
    if os.path.commonpath([path, source]) != source:
        return None
    return path if os.path.isdir(path) else os.getcwd()  # A wheel that was built first.


def _copy_missing(metadata: str, project: str) -> Iterator[str]:
    with open(os.path.join(metadata, "RECORD"), encoding="utf-8", newline="") as file:
        names = [row[0] for row in csv.reader(file) if row and "/" in row[0] and "__pycache__" not in row[0]]
    for name in names:
        package = name.split("/")[0]
        for top in (project, os.path.join(project, "src")):
            target = os.path.join(top, name)
            is_importable = package.isidentifier() and os.path.isfile(os.path.join(top, package, "__init__.py"))
            if is_importable and not os.path.lexists(target):
                os.makedirs(os.path.dirname(target), exist_ok=True)
                shutil.copy2(os.path.join(os.path.dirname(metadata), name), target)
                yield name
