"""A project as it was at a commit, made from git's objects. The checkout, its index and its refs are not touched."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.source.checkout import repository_top
from orchestrator.source.snapshot import COMMIT, LISTING, ORIGINAL
from orchestrator.util import paths
from orchestrator.util.git import ask_git, run_git

_SUBMODULE = b"160000"
#: A split index would be written into the repository, and a sparse checkout would leave files out.
_WHOLE = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "index.sparse=false")


@contextmanager
def project_at(root: Path, commit: str) -> Iterator[Path]:
    """The twin of the folder `root` in a passing copy of its repository. It shares the checkout's images and caches.

    The copy has what the commit has, with its submodules, and nothing that git ignores.
    """
    top = repository_top(root)
    with tempfile.TemporaryDirectory(prefix="hwmatrix-commit-") as folder:
        copy = Path(folder).resolve() / top.name
        files = _export(top, commit, copy)
        twin = copy / root.relative_to(top)
        listing = [os.fsencode(file.relative_to(twin)) for file in files if file.is_relative_to(twin)]
        paths.write_atomically(twin / LISTING, b"\0".join(listing))
        paths.write_atomically(twin / ORIGINAL, bytes(root))
        paths.write_atomically(twin / COMMIT, commit.encode())
        yield twin


def _export(repository: Path, commit: str, target: Path) -> list[Path]:
    """Not by `git archive`, which leaves out what is marked export-ignore, as tests often are."""
    entries = ask_git(repository, "ls-tree", "-r", "--end-of-options", commit)
    if entries is None:
        raise InputError(f"{repository} lacks the commit {commit[:12]}; fetch it")
    with tempfile.TemporaryDirectory() as folder:
        index = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
        for step in (("read-tree", "--no-recurse-submodules", commit), ("checkout-index", "-a", f"--prefix={target}/")):
            if run_git(repository, *_WHOLE, *step, variables=index) is None:
                raise InputError(f"git cannot write out the files of commit {commit[:12]} in {repository}; fetch them")
    files = []
    for entry in entries:
        about, _, name = entry.partition(b"\t")
        mode, _, pinned = about.split()
        inner = repository / os.fsdecode(name)
        if mode != _SUBMODULE:
            files.append(target / os.fsdecode(name))
        elif (inner / ".git").exists():
            files += _export(inner, pinned.decode(), target / os.fsdecode(name))
    return files
