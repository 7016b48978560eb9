"""The limit on a matrix's size."""

import math

from orchestrator.errors import InputError, Place, Problem

#: The most combinations of axis values and suites that are walked through one by one.
MAX_COMBINATIONS = 500_000


def approximately(count: int) -> str:
    return f"{count:,}" if count < 10**15 else f"about 10^{round(math.log10(count))}"


def limit_products(count: int, place: Place | None) -> None:
    if count > MAX_COMBINATIONS:
        message = (
            f"the matrix has {approximately(count)} combinations, and the limit is {MAX_COMBINATIONS:,}; "
            "take a few that have every pair of values with --cover 2, or select fewer"
        )
        raise InputError(Problem(message, place))


def limit_includes(count: int, place: Place | None) -> None:
    if count > MAX_COMBINATIONS:
        message = f"'include' and the suites make {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}"
        raise InputError(Problem(f"{message}; write axes instead, which --cover can thin out", place))
