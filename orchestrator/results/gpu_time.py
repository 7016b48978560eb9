"""What results cost in GPU time, and what they were spared."""

from typing import NamedTuple

from orchestrator.results.record import Attempt, CellResult, Results


class Bill(NamedTuple):
    """In GPU-seconds."""

    spent: float
    #: The part of it that had to be done again.
    lost: float
    #: By what saved it.
    saved: dict[str, float]


def gpu_seconds(cell: CellResult) -> float:
    """The time of each attempt, times the GPUs that it held."""
    return round(sum(_on_its_gpus(attempt.seconds, attempt) for attempt in cell.attempts), 3)


def bill(results: Results) -> Bill:
    retried = kept = kept_to_the_end = 0.0
    for cell in results.cells:
        for attempt in cell.attempts:
            spared = _on_its_gpus(attempt.kept_seconds, attempt)
            kept += spared
            if attempt.retried:
                retried += _on_its_gpus(attempt.seconds, attempt)
            else:
                kept_to_the_end += spared
    # Each shard of a plan leaves out the same suites.
    plans = [run.plan for run in (results, *results.origins) if run.plan]
    saved = {
        "--cached": sum(cell.gpu_seconds_cached for cell in results.cells),
        "--changed": max((plan.gpu_seconds_not_selected for plan in plans), default=0.0),
        "keeping passed tests": kept,
    }
    return Bill(
        spent=sum(map(gpu_seconds, results.cells)),
        lost=max(0.0, retried - kept_to_the_end),
        saved={means: seconds for means, seconds in saved.items() if seconds > 0},
    )


def _on_its_gpus(seconds: float, attempt: Attempt) -> float:
    return max(0.0, seconds) * len(attempt.gpus) * attempt.gpu_share
