"""Private folders whose names tell which run they belong to, so that a later run can remove those of a dead one."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.backends.local import trees
from orchestrator.leases.pool import lock_dir_id, run_is_alive
from orchestrator.machine_settings import machine_settings


def on_this_node() -> Path:
    """For jobs, and for what a conversion unpacks."""
    return Path(machine_settings().environ.get("APPTAINER_TMPDIR") or tempfile.gettempdir()).absolute()


def beside_the_trees() -> Path:
    """For drafts, which become trees by a change of name."""
    return machine_settings().home / "drafts"


@contextmanager
def folder(parent: Path, run_id: str) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    made = Path(tempfile.mkdtemp(prefix=f"{_prefix()}{run_id}-", dir=parent))
    try:
        yield made
    finally:
        with suppress(OSError):  # A process that is still dying may write to it. The next run tries again.
            trees.remove(made)


def clear_dead_runs() -> None:
    prefix = _prefix()
    for left in [*on_this_node().glob(f"{prefix}*"), *beside_the_trees().glob(f"{prefix}*")]:
        if not run_is_alive(left.name.removeprefix(prefix).partition("-")[0]):
            with suppress(OSError):  # It may be another user's.
                trees.remove(left)


def _prefix() -> str:
    """Machines that share a disk do not share their locks, and cannot tell whether each other's runs are alive."""
    return f"hwmatrix-{lock_dir_id()}-"
