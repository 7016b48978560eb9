"""The words in which both `history` and a run's summary give evidence."""

from collections.abc import Sequence

from orchestrator.history.analysis.periods import day_of
from orchestrator.history.analysis.trail import Tally
from orchestrator.history.store.loading import StoredResult
from orchestrator.history.tries import Error
from orchestrator.util.text import counted, shorten


def source_of(result: StoredResult) -> str:
    """Its commit, or with no git its day."""
    run = result.run
    if run.commit is None:
        return str(day_of(run.started))
    return run.commit[:7] + (" with uncommitted changes" if run.dirty else "")


def failing_since(streak: Sequence[StoredResult]) -> str:
    first = streak[0]
    days = {day_of(result.run.started) for result in streak}
    length = counted(len(days), "night") if len(days) > 1 else counted(len(streak), "run")
    branch = f" on {first.run.branch}" if first.run.branch else ""
    return f"failing{branch} since {source_of(first)} ({length})"


def flaky(tally: Tally) -> str:
    return f"{tally.failures} of {counted(tally.runs, 'run')} failed, and one source has both passed and had this error"


def first_line(errors: Sequence[Error]) -> str:
    return shorten(errors[-1].message.strip().partition("\n")[0], 200)
