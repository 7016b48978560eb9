"""Names the cause of a failure: from what was seen to happen, or else from its text."""

from collections.abc import Sequence

from orchestrator.causes.patterns import Diagnosis, gravest, knowledge
from orchestrator.causes.unexplained import deserves_another_try, same_failure
from orchestrator.errors import Cause, Phase

__all__ = [
    "Diagnosis",
    "classify",
    "deserves_another_try",
    "ended_programs",
    "failures_in",
    "gravest",
    "is_echo",
    "is_link_fault",
    "same_failure",
]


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
        return Diagnosis("oom", "killed by the kernel, since memory ran out")
    if timed_out:
        return Diagnosis("timeout", "stopped at the time limit")
    # Its expressions take a while to compile, and a run in which nothing fails needs none of them.
    from orchestrator.causes.reader import read

    return read(output, phase, exit_code, failures, patterns)


def ended_programs(
    output: str, exit_code: int | None, patterns: Sequence[tuple[str, Cause]] = (), *, crashes: bool = True
) -> list[Diagnosis]:
    """One for each program that died of an exception or, with `crashes`, a signal. A script may have gone on."""
    from orchestrator.causes.reader import read_programs

    return read_programs(output, exit_code, patterns, crashes)


def failures_in(output: str, patterns: Sequence[tuple[str, Cause]] = ()) -> list[Diagnosis]:
    """What had already failed in a job whose end was not seen."""
    if not output.strip():
        return []
    from orchestrator.causes.reader import read_unfinished

    return read_unfinished(output, patterns)


def is_echo(message: str) -> bool:
    """Whether an exception only passes on the failure of another process."""
    return knowledge().echoes.matches(message.partition("\n")[0])


def is_link_fault(evidence: str) -> bool:
    """Whether a `device` failure is the fabric's, so that the GPUs may be sound."""
    known = knowledge()
    return any(rule.link and (rule.because or rule.match).matches(evidence) for rule in known.rules)
