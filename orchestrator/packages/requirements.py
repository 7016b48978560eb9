"""Lines of a requirements file, put as uv takes them, and the local files that they lead to."""

import os
import re
import shlex
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from packaging.markers import InvalidMarker, Marker

from orchestrator.errors import NotBuilt
from orchestrator.spec.document import text_of
from orchestrator.util.digests import digest, file_digest

_OPTION = re.compile(r"(-[rcfe]|--requirement|--constraint|--find-links|--editable)[\s=]*(.+)")
_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tar.bz2", ".tgz")
_LOCAL = re.compile(
    r"(?P<name>[\w.\[\], -]+@\s*)?"
    r"(?P<path>(?:file:|[./~]|[\w.-]+/)[^;\[#]*?|[^;:@]+(?:\.whl|\.tar\.gz|\.zip))"
    r"(?:#[^\s;\[]*)?(?P<rest>\s*(?:[;\[]|\s--).*|)"
)
_AFTER_A_FOLDER = re.compile(r"\s*(?:\[(?P<extras>[^]]*)\])?\s*(?:;(?P<marker>.*))?")
_BUILD_SETTING = re.compile(r"""\s+(?:--config-settings?[\s=]+|-C\s*)((?:[^\s"']|"[^"]*"|'[^']*')+)""")
#: uv reads these on its command line only.
_FLAGS = ("--pre", "--trusted-host")
_SOURCES = ("-i", "--index-url", "--extra-index-url", "--no-index", "--trusted-host")


class SourceFolder(NamedTuple):
    """A folder of source that is to be installed, such as `-e .[test]`."""

    #: From the project's root.
    path: str
    editable: bool = False
    extras: tuple[str, ...] = ()
    marker: Marker | None = None
    #: Options for its build, as words of `pip install`.
    settings: tuple[str, ...] = ()

    @classmethod
    def at(cls, folder: Path, root: Path, *, editable: bool, marker: Marker | None) -> "SourceFolder":
        return cls(os.path.relpath(folder.resolve(), root.resolve()), editable, marker=marker)

    def __str__(self) -> str:
        path = "." if self.path == "." else f"./{self.path}"
        return path + (f"[{','.join(self.extras)}]" if self.extras else "")


class Requirements:
    """Reads requirements, following the files that they name.

    Every local path is made relative, so that the lines work beside a copy of `files` anywhere.
    A line that leads to nothing raises NotBuilt; if `lenient`, it is left out.
    """

    def __init__(self, lines: Iterable[str], root: Path, *, constraints: bool = False, lenient: bool = False) -> None:
        self._root = root
        self._lenient = lenient
        #: By path from `root`: rewritten text, or the file to copy.
        self.files: dict[str, bytes | Path] = {}
        self.flags: list[str] = []
        #: What is to be installed, from nested files too.
        self.wanted: list[str] = []
        #: They are in neither `wanted` nor the rewritten lines, since they need the source.
        self.folders: list[SourceFolder] = []
        #: The lines that say where packages come from, as they would be written at `root`.
        self.sources: list[str] = []
        #: Each file's lines as written, since the rewritten ones depend on where the checkout lies.
        self._written: list[list[str]] = []
        self.lines = self._rewrite("\n".join(lines), root, constraints)

    def digest(self) -> str:
        copied = [(file.name, file_digest(file)) for file in self.files.values() if isinstance(file, Path)]
        lines, *nested = self._written
        return digest(lines, self.flags, {str(number): each for number, each in enumerate([*nested, *copied])})

    def texts(self) -> list[str]:
        return [*self.lines, *(file.decode() for file in self.files.values() if isinstance(file, bytes))]

    @property
    def replaces_the_index(self) -> bool:
        return any(line.startswith(("-i", "--index-url")) for line in self.sources)

    def _rewrite(self, text: str, folder: Path, constraints: bool) -> list[str]:
        text = re.sub(r"(?m)^\s*#.*", "", text)  # A backslash does not continue a comment.
        lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in re.sub(r"\\\r?\n", " ", text).splitlines())
        written = list(filter(None, lines))
        self._written.append(written)
        rewritten = []
        for line in chain.from_iterable(map(_one_option_a_line, written)):
            try:
                rewritten.append(self._line(line, folder, constraints))
            except NotBuilt:
                if not self._lenient:
                    raise
        return list(filter(None, rewritten))

    def _line(self, line: str, folder: Path, constraints: bool) -> str | None:
        if line.startswith(_SOURCES):
            self.sources.append(line)
        name, _, value = re.sub(r"[\s=]+", " ", line, count=1).partition(" ")
        if name in _FLAGS:
            self.flags += [] if line == "--pre" and line in self.flags else line.split()
            return None
        if name == "--require-hashes":
            return None  # The hashes that are given are still checked, but the frameworks have none.
        if name in ("--no-binary", "--only-binary"):
            return "\n".join(f"{name} {package}" for package in value.split(","))
        if option := _OPTION.fullmatch(line):
            letter = option[1].lstrip("-")[0]
            if letter == "e":
                return self._requirement(option[2].replace('"', "", 2) if option[2][0] == '"' else option[2], True)
            return self._option(letter, option[2].strip("'\""), folder, constraints) or line
        if line.startswith("-"):
            return line
        return self._requirement(line, constraint=constraints)

    def _requirement(self, line: str, editable: bool = False, *, constraint: bool = False) -> str | None:
        """Only a folder can be editable. One from a repository is installed as it is."""
        settings = [word for written in _BUILD_SETTING.findall(line) for word in _words(written, line)]
        line = _BUILD_SETTING.sub("", line)
        local = _LOCAL.fullmatch(f"./{line}" if editable and re.fullmatch(r"[\w-]+(\[.*\])?", line) else line)
        path = self._existing(local["path"].strip(), self._root) if local else None
        if local and path and path.is_dir():
            self.folders += [] if constraint else [self._folder(local, path, editable, settings)]
            return None
        for setting in settings:
            self.flags.append(f"--config-settings-package={re.split(r'[^A-Za-z0-9._-]', line)[0]}:{setting}")
        if not constraint:
            self.wanted.append(line)
        if local is None or path is None:
            return line
        self.files[self._name(path)] = path
        return f"{local['name'] or ''}./{self._name(path)}{local['rest'].replace(';', ' ;', 1)}"

    def _folder(self, local: re.Match[str], path: Path, editable: bool, settings: list[str]) -> SourceFolder:
        rest = _AFTER_A_FOLDER.fullmatch(local["rest"])
        if rest is None:
            raise NotBuilt(f"pip: '{local[0]}' is a folder, after which only extras and a marker can follow", "config")
        try:
            marker = Marker(rest["marker"]) if rest["marker"] else None
        except InvalidMarker:
            raise NotBuilt(f"pip: what follows the ';' in '{local[0]}' is not a marker", "config") from None
        extras = rest["extras"] or (local["name"] or "").partition("[")[2].partition("]")[0]
        return SourceFolder.at(path, self._root, editable=editable, marker=marker)._replace(
            extras=tuple(extras.replace(",", " ").split()),
            settings=tuple(f"--config-settings={setting}" for setting in settings),
        )

    def _option(self, letter: str, target: str, folder: Path, constraints: bool) -> str | None:
        if "://" in target and not target.startswith("file:"):
            if letter == "r":
                self.wanted.append(target)
            elif letter == "f":
                self.sources.append(f"-f {target}")
            return None
        path = self._existing(target, folder if letter != "f" or (folder / target).exists() else self._root)
        if letter == "f":
            self.sources.append(f"-f ./{self._name(path)}")
            self.files |= {self._name(file): file for file in distributions(path)}
            self.files.setdefault(self._name(path / ".keep" if path.is_dir() else path), b"")
        elif self._name(path) not in self.files:
            self.files[self._name(path)] = b""  # A file may name itself.
            text = text_of(path.read_bytes())
            lines = self._rewrite(text, path.parent, constraints or letter == "c")
            self.files[self._name(path)] = "\n".join([*lines, ""]).encode()
        return f"-{letter} ./{os.path.relpath(path, folder)}"

    def _existing(self, written: str, folder: Path) -> Path:
        path = local_path(written, folder)
        if not path.exists():
            raise NotBuilt(f"pip: '{written}' does not exist (looked for {path})", "config")
        return path

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._root)


def local_path(written: str, folder: Path) -> Path:
    if written.startswith("file:"):
        written = unquote(written.removeprefix("file:").removeprefix("//"))
    return Path(os.path.normpath(folder / os.path.expanduser(os.path.expandvars(written))))


def distributions(find_links: Path) -> list[Path]:
    if not find_links.is_dir():
        return [find_links]
    return sorted(file for file in find_links.iterdir() if file.name.endswith(_ARCHIVES) and file.is_file())


def _one_option_a_line(line: str) -> list[str]:
    """pip takes `--pre --extra-index-url URL`, and uv does not."""
    if not line.startswith("-") or line.startswith(("-e", "--editable")):
        return [line]
    return re.split(r"\s+(?=--[a-z]|-[if]\s)", line)


def _words(text: str, line: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise NotBuilt(f"pip: cannot read '{line}': {error}", "config") from None
