"""Notices a cell that failed for want of a file which the checkout has, but which cells do not get."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from orchestrator.results.analysis.failures import evidence
from orchestrator.results.record import FAILING, CellResult
from orchestrator.util.git import ask_git

_MODULE = re.compile(r"No module named '(\w+(?:\.\w+)*)'")
_FILE = re.compile(r"No such file or directory: '(?:/workspace/|\./)?(\w[\w./-]*)'")
_NAME = re.compile(r"cannot import name '(\w+)' from (?:partially initialized module )?'(\w+(?:\.\w+)*)'")
#: How compiled and generated modules are named.
_BUILT = re.compile(r"_\w+|lib\w+|\w*(ext|cuda|ops|pb2|version)")
_MOST_NAMES = 50


def ignored_file_notices(cells: Iterable[CellResult], root: Path) -> list[str]:
    texts = dict.fromkeys(evidence(cell) for cell in cells if cell.status in FAILING)
    globs = [glob for text in texts for glob in _possible_files(text) if ".." not in glob][:_MOST_NAMES]
    found = globs and ask_git(root, "ls-files", "--others", "--ignored", "--exclude-standard", "--", *globs)
    return [
        f"git ignores {os.fsdecode(name)}, so cells get it only if `source.include` names it or `install` makes it"
        for name in (found or [])[:3]
    ]


def hidden_module_notices(cells: Iterable[CellResult], root: Path) -> list[str]:
    """For a package that is imported from the source, which lacks a module that a build would make."""
    texts = dict.fromkeys(evidence(cell) for cell in cells if cell.status == "failed")
    missing = {module for text in texts for module in _MODULE.findall(text)}
    missing |= {f"{package}.{name}" for text in texts for name, package in _NAME.findall(text)}
    notices = []
    for module in sorted(missing):
        package, *inner = module.split(".")
        is_in_source = (root / package / "__init__.py").is_file()
        if (
            inner
            and _BUILT.fullmatch(inner[-1])
            and is_in_source
            and not any(root.glob(f"{module.replace('.', '/')}.*"))
        ):
            notices.append(
                f"{package} is imported from its folder in the source, which has no {module}; if a build makes that, "
                "write `install: pip install -e .`"
            )
    return notices[:1]


def _possible_files(text: str) -> Iterator[str]:
    yield from _FILE.findall(text)
    for module in _MODULE.findall(text):
        path = module.replace(".", "/")
        yield from (f"{top}{path}{end}" for top in ("", "src/") for end in (".py", ".so", ".*.so", "/__init__.py"))
