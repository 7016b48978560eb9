"""A Dockerfile with the files that it copies, which are all that its image depends on."""

import glob
import json
import os
import re
from pathlib import Path

from orchestrator.backends.docker import layout
from orchestrator.errors import NotBuilt
from orchestrator.packages.indexes.settings import Files
from orchestrator.source.snapshot import walk
from orchestrator.util.digests import file_digest

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::-([^}]*))?\})")
_SKIPPED = frozenset({".git", ".hwmatrix", ".nox", "__pycache__"})
#: Its name in the build context.
NAME = ".hwmatrix.Dockerfile"


class Dockerfile:
    def __init__(self, path: Path, root: Path, args: dict[str, str]) -> None:
        self.args = args
        #: The images that it starts from.
        self.parents: list[str] = []
        self._sources: list[str] = []
        try:
            text = path.read_bytes()
            self._parse(text.decode("utf-8-sig", errors="replace"))
            self.files: Files = {**self._copied(path.parent, root), NAME: text}
            contents = {name: file_digest(file) for name, file in self.files.items() if isinstance(file, Path)}
        except (OSError, ValueError) as error:
            raise NotBuilt(f"image: cannot read {path}: {error}", "config") from error
        self.image = layout.image_name("base", text, args, contents)

    def _parse(self, text: str) -> None:
        values, stages = dict(self.args), {"scratch"}
        for line in re.sub(r"\\\s*\n", " ", re.sub(r"(?m)^\s*#.*\n", "", text)).splitlines():
            filled = _VARIABLE.sub(lambda found: values.get(found[1] or found[2]) or found[3] or "", line)
            instruction, *rest = filled.split() or [""]
            words = [word for word in rest if not word.startswith("--")]
            if instruction.upper() in ("ARG", "ENV"):
                for name, _, value in (word.partition("=") for word in words):
                    values.setdefault(name, value.strip("'\""))
            elif instruction.upper() == "FROM" and words:
                self.parents += [] if words[0] in stages else words[:1]
                stages.update(words[2:])
            elif instruction.upper() in ("COPY", "ADD") and words and "--from=" not in filled:
                named = json.loads(" ".join(words)) if words[0].startswith('["') else words
                self._sources += [name.lstrip("/") or "." for name in named[:-1] if "://" not in name]

    def _copied(self, beside: Path, root: Path) -> Files:
        """The context is the project, or the Dockerfile's own folder if only that has what it copies."""
        complete = (f for f in (root, beside) if all(glob.glob(source, root_dir=f) for source in self._sources))
        context = next(complete, root)
        matches = [os.path.normpath(name) for source in self._sources for name in glob.glob(source, root_dir=context)]
        names = [name for match in matches if not match.startswith("..") for name in walk(context, match, _SKIPPED)]
        if (context / ".dockerignore").exists():
            from docker.utils.build import exclude_paths

            lines = (line.strip() for line in (context / ".dockerignore").read_text("utf-8-sig").splitlines())
            kept = exclude_paths(str(context), [line for line in lines if line and not line.startswith("#")])
            names = [name for name in names if name in kept]
        return {name: context / name for name in names if (context / name).is_file()}
