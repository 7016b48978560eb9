"""A Dockerfile with its context, and hwmatrix's own reading of it, for where no BuildKit says what a build reads."""

import glob
import json
import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from orchestrator.backends.docker import layout
from orchestrator.errors import NotBuilt
from orchestrator.packages.indexes.settings import Files
from orchestrator.source.snapshot import walk
from orchestrator.util.digests import file_digest

#: Its name in the build context.
NAME = ".hwmatrix.Dockerfile"

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::-([^}]*))?\})")
_HERE_DOCUMENT = re.compile(r"""(?m)(?<!\S)\d*<<-?["']?(\w+)["']?(.*\n)(?:.*\n)*?\t*\1\r?$""")
_BUILDKIT_FLAGS = {
    "RUN": ("--mount", "--network", "--security", "--device"),
    "COPY": ("--link", "--chmod", "--parents", "--exclude"),
    "ADD": ("--link", "--chmod", "--exclude", "--checksum", "--keep-git-dir", "--unpack"),
}
_LITTER = (".hwmatrix", ".nox", "__pycache__")


class Dockerfile:
    """Raises `NotBuilt` if it, or a file that it copies, cannot be read."""

    def __init__(
        self, path: Path, root: Path, args: dict[str, str], *, target: str | None = None, context: Path | None = None
    ) -> None:
        self.path = path
        self.args = args
        self.target = target
        #: The images that it starts from.
        self.parents: list[str] = []
        #: The first thing in it that Docker's older builder cannot do, such as "RUN --mount".
        self.buildkit_syntax: str | None = None
        self._sources: list[str] = []
        try:
            self.text = path.read_bytes()
            self._parse(self.text.decode("utf-8-sig", errors="replace"))
        except (OSError, ValueError) as error:
            raise NotBuilt(f"image: cannot read {path}: {error}", "config") from error
        if context and not context.is_dir():
            raise NotBuilt(f"image: the context {context} is not a folder", "config")
        self.context = context or self._likely_context(root)

    @property
    def has_here_document(self) -> bool:
        return bool(_HERE_DOCUMENT.search(self.text.decode(errors="replace")))

    @cached_property
    def files(self) -> Files:
        """What the older builder is sent."""
        names: list[str] = []
        for source in self._sources:
            for match in map(os.path.normpath, glob.glob(source, root_dir=self.context)):
                if not match.startswith(".."):
                    names += walk(self.context, match, frozenset({".git", *_LITTER}))
        if patterns := self._ignore_file():
            from docker.utils.build import exclude_paths

            kept = exclude_paths(str(self.context), patterns)
            names = [name for name in names if name in kept]
        copied = {name: self.context / name for name in names if (self.context / name).is_file()}
        return {**copied, NAME: self.text}

    @cached_property
    def image(self) -> str:
        """A name from its text and from the files that it is seen to read."""
        try:
            contents = {name: file_digest(file) for name, file in self.files.items() if isinstance(file, Path)}
        except (OSError, ValueError) as error:
            raise NotBuilt(f"image: cannot read {self.path}: {error}", "config") from error
        return layout.image_name("base", self.text, self.args, contents, *filter(None, [self.target]))

    def ignored(self, outputs: Sequence[Path]) -> list[str]:
        """The project's own patterns, and what would make `COPY .` give a new image at every run."""
        names_git = re.search(rb"(?<!\w)\.git\b", self.text)
        patterns = [] if names_git else ["**/.git"]  # First, so that the project's `!.git` overrules it.
        patterns += self._ignore_file()
        patterns += [f"**/{name}" for name in _LITTER]
        context = self.context.resolve()
        for output in (path.resolve() for path in outputs):
            if context in output.parents:
                patterns.append(re.sub(r"([][*?\\])", r"\\\1", str(output.relative_to(context))))
        return patterns

    def _ignore_file(self) -> list[str]:
        for path in (Path(f"{self.path}.dockerignore"), self.context / ".dockerignore"):
            if path.is_file():
                lines = (line.strip() for line in path.read_text("utf-8-sig", errors="replace").splitlines())
                return [line for line in lines if line and not line.startswith("#")]
        return []

    def _likely_context(self, root: Path) -> Path:
        """The project, or the Dockerfile's own folder if only that has what it copies."""
        for folder in (root, self.path.parent):
            if all(glob.glob(source, root_dir=folder) for source in self._sources):
                return folder
        return root

    def _parse(self, text: str) -> None:
        if self.has_here_document:
            self.buildkit_syntax = "a here-document"
            text = _HERE_DOCUMENT.sub(r"\2", text)
        values, stages = dict(self.args), {"scratch"}
        for line in re.sub(r"\\\s*\n", " ", re.sub(r"(?m)^\s*#.*\n", "", text)).splitlines():
            filled = _VARIABLE.sub(lambda found: values.get(found[1] or found[2]) or found[3] or "", line)
            instruction, *rest = filled.split() or [""]
            instruction = instruction.upper()
            words = [word for word in rest if not word.startswith("--")]
            flags = rest[: rest.index(words[0])] if words else rest
            for flag in flags:
                self._note_flag(instruction, flag)
            if instruction in ("ARG", "ENV"):
                for name, _, value in (word.partition("=") for word in words):
                    values.setdefault(name, value.strip("'\""))
            elif instruction == "FROM" and words:
                if self.target and self.target.lower() in map(str.lower, stages):
                    return
                self.parents += [] if words[0] in stages else words[:1]
                stages.update(words[2:])
            elif instruction in ("COPY", "ADD") and words and "--from=" not in filled:
                named = json.loads(" ".join(words)) if words[0].startswith('["') else words
                self._sources += [name.lstrip("/") or "." for name in named[:-1] if "://" not in name]

    def _note_flag(self, instruction: str, flag: str) -> None:
        name, _, value = flag.partition("=")
        if name in _BUILDKIT_FLAGS.get(instruction, ()):
            self.buildkit_syntax = self.buildkit_syntax or f"`{instruction} {name}`"
        options = dict(option.partition("=")[::2] for option in value.split(","))
        if name == "--mount" and options.get("type", "bind") == "bind" and "from" not in options:
            self._sources.append(options.get("source", options.get("src", "")).lstrip("/") or ".")
