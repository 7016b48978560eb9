"""How a run is to go, apart from which cells are in it."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    #: The first that works here is used.
    backends: tuple[str, ...]
    #: What --backend said, which the command to reproduce a cell then says too.
    chosen_backend: str | None = None
    executor: str = "local"
    #: Whether to return once a cluster has the attempts.
    detach: bool = False
    #: None for a command that only asks questions, and so writes nothing.
    out: Path | None = None
    #: The selection as it was typed, for the record.
    words: tuple[str, ...] = ()
    #: Not shown, since the debug log begins before every secret is known.
    args: tuple[str, ...] = field(default=(), repr=False)
    jobs: int | None = None
    fail_fast: bool = False
    rebuild: bool = False
    refresh: bool = False
    pull: bool = False
    require_hardware: bool = False
    cached: bool = False
    #: Whether the passes of a run that was stopped are kept, as under --failed.
    takes_up: bool = False
    #: How often each cell runs; None is without end, for `until_fail`.
    repeat: int | None = 1
    until_fail: bool = False
    #: For a repro or a bisection, which `--failed` does not remember: the words after `hwmatrix repro` that repeat it.
    repro: tuple[str, ...] = ()
    #: The ids of GPUs to wait for, where this machine has enough of them.
    wanted_gpus: frozenset[str] = frozenset()
    #: Whether it is a run at a commit, such as the base of a change, and so not of the checkout.
    is_at_base: bool = False
    #: Whether to ignore the verdicts that would excuse a whole cell, and so hide the failure that is looked for.
    unexcused: bool = False
    #: Whether the environments were built elsewhere, so that this machine need not be able to build them.
    prebuilt: bool = False
    #: Whether the output of cells, and of builds, is shown as it comes.
    cell_output: bool = False
    build_output: bool = False

    @property
    def is_remembered(self) -> bool:
        """Whether it counts as the checkout's last run."""
        return not (self.repro or self.is_at_base)
