"""Dependencies that only a project's build knows, as with setup.py. uv asks for them inside the environment."""

import posixpath
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field

from orchestrator.packages.indexes.settings import Files
from orchestrator.source.snapshot import Entry, Snapshot
from orchestrator.util.digests import digest

_DECLARING = ("setup.py", "setup.cfg", "pyproject.toml")
_LISTS = (".txt", ".in", ".pip")
_NAMED_AS_A_LIST = re.compile(r"requirements|dependencies|\b(reqs|deps)\b", re.IGNORECASE)
_IMPORT = re.compile(r"^\s*(?:from|import)\s+([\w.]+)", re.MULTILINE)
#: Larger files are data, which no build reads to name its dependencies.
_MOST_BYTES = 1 << 20
#: The copy has no .git, and tools that take the version from there fall back on this file.
_ANY_VERSION = b"Metadata-Version: 1.0\nName: unknown\nVersion: 0\n"


@dataclass(frozen=True, kw_only=True)
class BuildQuery:
    """A copy of the source to ask in. Only the files that may hold the answer are in its digest."""

    source: Snapshot = field(repr=False)
    #: Within the source.
    folder: str
    extras: tuple[str, ...]
    #: What the build needs beside the row's frameworks, for one that imports them.
    build_requirements: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]

    def digest(self) -> str:
        inputs = {entry.path: self._content(entry) for entry in self._inputs()}
        return digest(inputs, self.folder, self.extras, self.variables)

    def files(self) -> Files:
        """The copy, among the files that a build is handed."""
        files: Files = {f"source/{self._within('PKG-INFO')}": _ANY_VERSION}
        entries = {entry.path: entry for entry in self.source.entries}
        for path, entry in entries.items():
            if entry.link:
                entry = entries.get(posixpath.normpath(posixpath.join(posixpath.dirname(path), entry.link)), entry)
            if stat.S_ISREG(entry.mode) and entry.size <= _MOST_BYTES:
                files[f"source/{path}"] = self._content(entry)
        return files

    @property
    def file(self) -> str:
        """The one to give to uv, among `files`."""
        has_pyproject = any(entry.path == self._within("pyproject.toml") for entry in self.source.entries)
        return f"source/{self._within('pyproject.toml' if has_pyproject else 'setup.py')}"

    def _inputs(self) -> Iterator[Entry]:
        """The declaring files, the project's modules that they import, and lists of requirements."""
        declaring = [entry for entry in self.source.entries if entry.path in map(self._within, _DECLARING)]
        text = "\n".join(self._content(entry).decode(errors="replace") for entry in declaring)
        modules = [name.replace(".", "/") for name in _IMPORT.findall(text)]
        imported = {self._within(module + ending) for module in modules for ending in (".py", "/__init__.py")}
        yield from declaring
        yield from (entry for entry in self.source.entries if entry.path in imported or _is_a_list(entry.path, text))

    def _within(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, name))

    def _content(self, entry: Entry) -> bytes:
        return b"".join(self.source.chunks(entry))


def _is_a_list(path: str, declarations: str) -> bool:
    name = posixpath.basename(path)
    if not name.endswith(_LISTS) or name == "CMakeLists.txt":
        return False
    return name in declarations or bool(_NAMED_AS_A_LIST.search(path))
