"""What a result cost in GPU time."""

from orchestrator.results.record import CellResult


def gpu_seconds(cell: CellResult) -> float:
    """The time of each attempt, times the GPUs that it held."""
    return sum(max(0.0, attempt.seconds) * len(attempt.gpus) for attempt in cell.attempts)
