"""What a test job leaves for the report."""

import re
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.ci import scripts

RUNS = Path(scripts.RESULTS, "runs")
#: The failed tests as they ran at the base of a change. They are evidence, and no part of the merge.
BASE_RUNS = Path(scripts.RESULTS, "base")
_REFUSED_BY_GITHUB = re.compile(r'[":<>|*?\r\n]')


@contextmanager
def keeping_base_runs(root: Path, name: str) -> Iterator[None]:
    """Those that are made meanwhile, in the project at `root`."""
    made = root / ".hwmatrix" / "baselines"
    earlier = set(made.glob("*"))
    yield
    for folder in set(made.glob("*")) - earlier:
        (BASE_RUNS / name).mkdir(parents=True, exist_ok=True)
        shutil.move(folder, BASE_RUNS / name / folder.name)


def pack_odd_names(folder: Path) -> None:
    """One name that GitHub refuses would fail the whole upload."""
    odd = [path for path in sorted(folder.rglob("*")) if _REFUSED_BY_GITHUB.search(path.name)]
    outermost = [path for path in odd if not _REFUSED_BY_GITHUB.search(str(path.parent.relative_to(folder)))]
    if not outermost:
        return
    with tarfile.open(folder / "odd-names.tar", "w") as archive:
        for path in outermost:
            archive.add(path, path.relative_to(folder))
    for path in outermost:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
