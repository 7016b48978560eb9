"""Names the cause of a failure: from what was seen to happen, or else from its text."""

from collections.abc import Sequence

from orchestrator.causes.patterns import Diagnosis, gravest
from orchestrator.causes.unexplained import deserves_another_try, same_failure
from orchestrator.errors import Cause, Phase

__all__ = ["Diagnosis", "classify", "deserves_another_try", "gravest", "same_failure"]


def classify(
    output: str,
    *,
    phase: Phase = "test",
    exit_code: int | None = None,
    failures: Sequence[str] = (),
    timed_out: bool = False,
    oom_killed: bool = False,
    patterns: Sequence[tuple[str, Cause]] = (),
) -> Diagnosis:
    """`failures` are the failed tests' final exceptions, as "Type: text"; with any, `output` is their traceback."""
    if oom_killed:
        return Diagnosis("oom", "killed by the kernel for want of memory")
    if timed_out:
        return Diagnosis("timeout", "stopped at the time limit")
    # Its expressions take a while to compile, and a run in which nothing fails needs none of them.
    from orchestrator.causes.reader import read

    return read(output, phase, exit_code, failures, patterns)
