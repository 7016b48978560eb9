"""Lines of a requirements file, and the local files that they lead to."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from orchestrator.errors import NotBuilt
from orchestrator.spec.document import text_of
from orchestrator.util.digests import digest, file_digest

_OPTION = re.compile(r"(-[rcfe]|--requirement|--constraint|--find-links|--editable)[\s=]*(.+)")
_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tar.bz2", ".tgz")
_LOCAL = re.compile(
    r"(?P<name>[\w.\[\], -]+@\s*)?(?P<path>(?:file:|[./~])[^;\[]*|[^;:@]+(?:\.whl|\.tar\.gz))(?P<rest>.*)"
)
#: uv reads these on its command line only.
_FLAGS = ("--pre", "--trusted-host")
_SOURCES = ("-i", "--index-url", "--extra-index-url", "--no-index", "--trusted-host")


class Requirements:
    """Reads requirements, following the files that they name.

    Every local path is made relative, so that the lines work beside a copy of `files` anywhere.
    A line that leads to a folder of source, or to nothing, raises NotBuilt; if `lenient`, it is left out.
    """

    def __init__(self, lines: Iterable[str], root: Path, *, constraints: bool = False, lenient: bool = False) -> None:
        self._root = root
        self._lenient = lenient
        #: By path from `root`: rewritten text, or the file to copy.
        self.files: dict[str, bytes | Path] = {}
        self.flags: list[str] = []
        #: What is to be installed, from nested files too.
        self.wanted: list[str] = []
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

    def _rewrite(self, text: str, folder: Path, constraints: bool) -> list[str]:
        lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in re.sub(r"\\\r?\n", " ", text).splitlines())
        self._written.append(list(filter(None, lines)))
        rewritten = []
        for line in self._written[-1]:
            try:
                rewritten.append(self._line(line, folder, constraints))
            except NotBuilt:
                if not self._lenient:
                    raise
        return list(filter(None, rewritten))

    def _line(self, line: str, folder: Path, constraints: bool) -> str | None:
        if line.startswith(_SOURCES):
            self.sources.append(line)
        if re.split(r"[\s=]", line)[0] in _FLAGS:
            self.flags += line.split()
            return None
        if option := _OPTION.fullmatch(line):
            return self._option(option[1].lstrip("-")[0], option[2].strip("'\""), folder, constraints) or line
        if line.startswith("-"):
            return line
        if not constraints:
            self.wanted.append(line)
        if not (local := _LOCAL.fullmatch(line)):
            return line
        path = self._existing(local["path"].strip(), self._root)
        if path.is_dir():
            raise _project_error(line)
        self.files[self._name(path)] = path
        return f"{local['name'] or ''}./{self._name(path)}{local['rest'].replace(';', ' ;', 1)}"

    def _option(self, letter: str, target: str, folder: Path, constraints: bool) -> str | None:
        if "://" in target and not target.startswith("file:"):
            if letter == "r":
                self.wanted.append(target)
            elif letter == "f":
                self.sources.append(f"-f {target}")
            return None
        if letter == "e":
            raise _project_error(f"-e {target}")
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


def _project_error(line: str) -> NotBuilt:
    return NotBuilt(f"pip: '{line}' is a folder of source; move it to `install: pip install {line}`", "config")
