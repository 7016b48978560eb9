"""How often a repeated cell and its tests fail."""

import math
from collections import Counter
from collections.abc import Sequence

from orchestrator.results.analysis.machines import is_the_cards
from orchestrator.results.record import CellResult, Rate

_Z_95 = 1.959964


def wilson_interval(failures: int, runs: int) -> tuple[float, float]:
    """95% bounds on a rate. Unlike the normal approximation, they hold for few runs and for no failures."""
    spread = _Z_95 * math.sqrt(failures * (runs - failures) / runs + _Z_95**2 / 4)
    centre, scale = failures + _Z_95**2 / 2, runs + _Z_95**2
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def failure_rates(runs: Sequence[CellResult]) -> list[Rate]:
    """For the cell and for each test that ever failed, overall and by GPU. First tries count; retries do not."""
    tried: Counter[tuple[str | None, str | None]] = Counter()
    failed: Counter[tuple[str | None, str | None]] = Counter()
    for run in runs:
        outcomes: dict[str | None, bool] = {None: run.status not in ("passed", "skipped")}
        for each in run.tests:
            if each.status != "skipped":
                outcomes[each.id] = not all(is_the_cards(failure, run.attempts) for failure in each.failures)
        judged = (attempt for attempt in run.attempts if attempt.exit_code is not None and attempt.cause != "device")
        first_judged = next(judged, run.attempts[0])
        is_on_one_lease = len({attempt.chunk for attempt in run.attempts}) == 1
        for gpu in {None, ",".join(first_judged.gpus) or None} if is_on_one_lease else {None}:
            for test, did_fail in outcomes.items():
                tried[test, gpu] += 1
                failed[test, gpu] += did_fail
    rates = []
    for test, gpu in sorted(tried, key=lambda key: (key[0] or "", key[1] or "")):
        if test is None or failed[test, None]:
            low, high = wilson_interval(failed[test, gpu], tried[test, gpu])
            rates.append(
                Rate(
                    test=test,
                    gpu=gpu,
                    failures=failed[test, gpu],
                    runs=tried[test, gpu],
                    low=round(low, 4),
                    high=round(high, 4),
                )
            )
    return rates
