"""Which cards and hosts a test failed on, and whether one of them explains that."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from orchestrator.results.record import Attempt, CellResult, Failure, Results


class Site(NamedTuple):
    """Where an attempt ran."""

    host: str
    gpus: tuple[str, ...]

    @property
    def cards(self) -> set[str]:
        """By names that no card of another host has."""
        return {gpu if is_worldwide(gpu) or not self.host else f"{gpu} of {self.host}" for gpu in self.gpus}


class SharedMachine(NamedTuple):
    """What every failure ran on, and no pass."""

    cards: list[str]
    host: str | None


def is_worldwide(gpu: str) -> bool:
    """Whether an id names one card wherever it is, as a UUID does and a device node does not."""
    return gpu.startswith(("GPU-", "MIG-"))


def site_of(cell: CellResult, host: str) -> Site:
    """That of the attempt which decided the result, or of a cell that has its GPUs and no attempt."""
    if not cell.attempts:
        return Site(host, tuple(device.id for device in cell.devices))
    return Site(cell.attempts[-1].node or host, tuple(cell.attempts[-1].gpus))


class Sites:
    """Of one results file, merged or not."""

    def __init__(self, results: Results) -> None:
        self._hosts: dict[str | None, str] = {origin.key: origin.host for origin in results.origins}
        self._hosts[None] = results.host

    def of(self, attempt: Attempt) -> Site:
        return Site(attempt.node or self._hosts.get(attempt.origin, ""), tuple(attempt.gpus))

    def in_words(self, site: Site) -> str:
        """The host on which a whole run was made goes without saying."""
        host = "" if set(self._hosts.values()) <= {site.host, ""} else site.host
        return " of ".join(filter(None, ["+".join(site.gpus), host]))

    def last(self, cell: CellResult) -> Site | None:
        return site_of(cell, self._hosts.get(cell.attempts[-1].origin, "")) if cell.attempts else None

    def of_failures(self, cell: CellResult, tests: Collection[str]) -> list[Site]:
        """Of these tests; with none, of the cell as a whole."""
        failed = [test for test in cell.tests if test.id in tests and test.status == "failed"]
        numbers = {failure.attempt for test in failed for failure in test.failures}
        attempts = [each for number, each in enumerate(cell.attempts, 1) if number in numbers]
        if not tests:
            attempts = [each for each in cell.attempts if each.cause and each.cause == cell.cause]
        return [self.of(each) for each in attempts or cell.attempts[-1:]]

    def of_passes(self, cell: CellResult, tests: Collection[str]) -> list[Site]:
        """Of a cell in which these tests passed; with none, the cell as a whole."""
        attempts = [each for each in cell.attempts if not each.retried]
        if tests and any(each.chunk for each in attempts):
            chunks = {test.chunk for test in cell.tests if test.id in tests}
            attempts = [each for each in attempts if each.chunk and each.chunk[0] in chunks]
        # A merge keeps the attempts of earlier runs, which may have failed.
        return [self.of(each) for each in [each for each in attempts if not each.cause] or attempts[-1:]]

    def of_passes_among_repeats(self, cell: CellResult, tests: Collection[str]) -> Iterator[Site]:
        rates = cell.repeats.rates if cell.repeats else []
        rates = [rate for rate in rates if (rate.test in tests if tests else rate.test is None)]
        passed_on = {rate.gpu for rate in rates if rate.failures < rate.runs}
        return (self.of(each) for each in cell.attempts if ",".join(each.gpus) in passed_on)


def shared_machine(failures: Sequence[Site], passes: Iterable[Site]) -> SharedMachine | None:
    """None unless something passed elsewhere."""
    elsewhere = set(passes)
    if not (failures and elsewhere):
        return None
    cards = set.intersection(*(site.cards for site in failures)).difference(*(site.cards for site in elsewhere))
    hosts = {site.host for site in failures}
    is_one_host = len(hosts) == 1 and not any(site.host in (*hosts, "") for site in elsewhere)
    host = (hosts.pop() or None) if is_one_host else None
    return SharedMachine(sorted(cards), host) if cards or host else None


def is_the_cards(failure: Failure, attempts: Sequence[Attempt]) -> bool:
    """After a device fault, other tests fail in its wake."""
    causes = [each.cause for each in attempts[failure.attempt - 1 : failure.attempt]]
    return failure.device_fault or "device" in causes


def device_faults(cell: CellResult) -> Iterator[tuple[Attempt, str]]:
    """Each attempt that met one, with the evidence."""
    of_tests = {each.attempt: each.message for test in cell.tests for each in test.failures if each.device_fault}
    for number, attempt in enumerate(cell.attempts, 1):
        if attempt.cause == "device":
            yield attempt, attempt.evidence or "no evidence recorded"
        elif number in of_tests:
            yield attempt, of_tests[number]
