"""Chooses the CUDA or ROCm for a row that names none."""

from collections.abc import Sequence

from orchestrator.hardware.model import Hardware
from orchestrator.plan.frameworks.kernels import PLATFORMS, TITLES, toolkit_problem
from orchestrator.plan.frameworks.releases import Entry
from orchestrator.spec.versions import sort_key


def choose_for_driver(
    entries: list[Entry], hardware: Hardware, newest: str | None, driver: str
) -> tuple[list[Entry], str | None]:
    """The newest toolkit that the driver runs, with the entries for it. With none, the choice stays as it was."""
    if all(entry.runs_on_driver(newest, driver) for entry in entries):
        return entries, newest
    older = [entry.for_driver(driver) for entry in entries]
    for toolkit in _candidates(older, hardware):
        has_builds = all(entry.suits(toolkit) for entry in older if entry.toolkits())
        runs = all(entry.runs_on_driver(toolkit, driver) for entry in older)
        if has_builds and runs and not first_problem(older, hardware, toolkit):
            return older, toolkit
    return entries, newest


def _listed_toolkits(entries: Sequence[Entry]) -> list[str]:
    """Newest first."""
    return sorted({toolkit for entry in entries for toolkit in entry.toolkits()}, key=sort_key, reverse=True)


def _candidates(entries: Sequence[Entry], hardware: Hardware) -> list[str]:
    # A build for a whole major version may need a minor other than its own to drive the card.
    limits = [limit for limit in (hardware.last_toolkit, hardware.first_toolkit) if limit]
    return _listed_toolkits(entries) + limits


def first_problem(entries: Sequence[Entry], hardware: Hardware, toolkit: str | None) -> str | None:
    """Why the frameworks cannot run on the card with this toolkit, if they cannot."""
    if not entries:
        return toolkit_problem(hardware, toolkit)
    for entry in entries:
        if problem := entry.problem(toolkit) or entry.card_problem(toolkit):
            return problem
    return None


def _working(entries: Sequence[Entry], hardware: Hardware, toolkits: Sequence[str]) -> list[str]:
    return [toolkit for toolkit in toolkits if not first_problem(entries, hardware, toolkit)]


def choose_toolkit(entries: Sequence[Entry], hardware: Hardware) -> tuple[str | None, str | None]:
    """The newest that works, or else a guess; and the problem, if only the combination is at fault."""
    listed = _listed_toolkits(entries)
    if not listed:
        return None, None
    candidates = _candidates(entries, hardware)
    possible = _working(entries, hardware, candidates)
    if possible:
        return max(possible, key=lambda toolkit: sum(entry.suits(toolkit) for entry in entries)), None
    if len(entries) > 1:
        hopeless = [entry for entry in entries if not _working([entry], hardware, candidates)]
        if not hopeless:
            return listed[0], _conflict(entries, hardware)
        guess, _ = choose_toolkit(hopeless[:1], hardware)
        return guess or listed[0], None
    return next((toolkit for toolkit in listed if not toolkit_problem(hardware, toolkit)), listed[0]), None


def _conflict(entries: Sequence[Entry], hardware: Hardware) -> str:
    offers = "; ".join(
        f"{entry.wanted.title} {entry.wanted.version} has {', '.join(filter(entry.suits, entry.builds)) or 'none'}"
        for entry in entries
        if entry.certain
    )
    return (
        f"no single version of {TITLES[PLATFORMS[hardware.vendor]]} "
        f"suits all the frameworks on {hardware.name}: {offers}"
    )
