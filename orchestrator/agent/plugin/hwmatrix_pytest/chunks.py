"""Keeps this chunk's tests, and records enough for the host to prove that each test went to exactly one chunk."""

from __future__ import annotations

import os
from typing import Any, Generator, Iterable

import pytest

from .dealing import Deal, deal_by_count, fingerprint
from .session import Session


class Chunks:
    def __init__(self, session: Session, config: Any, chunk: dict[str, Any]) -> None:
        self._session = session
        self._index: int = chunk["index"]
        self._count: int = chunk["count"]
        self._deal: str = chunk.get("deal", "")
        _keep_googletest_whole(config)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> Generator[None, Any, None]:
        yield  # After -k, -m and other plugins. Neither the order nor anything else but the ids counts.
        collected = [item.nodeid for item in items]
        if not collected:
            return
        deal = Deal.from_text(self._count, self._deal) if self._deal else deal_by_count(collected, self._count)
        taken = {test for test in collected if deal.chunk_of(test) == self._index}
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in taken])
        items[:] = [item for item in items if item.nodeid in taken]
        self._session.journal.write("dealt", found=_tally(set(collected)), taken=_tally(taken))


def _keep_googletest_whole(config: Any) -> None:
    """A GoogleTest program that a test starts runs in that test's chunk alone, so it must leave nothing out."""
    names = [name for name in ("GTEST_SHARD_INDEX", "GTEST_TOTAL_SHARDS") if name in os.environ]
    if os.environ.get("GTEST_TOTAL_SHARDS") == os.environ.get("HWMATRIX_CHUNKS"):
        removed = {name: os.environ.pop(name) for name in names}
        config.add_cleanup(lambda: os.environ.update(removed))


def _tally(tests: Iterable[str]) -> tuple[int, int]:
    """How many, and the sum of their fingerprints. The tallies of the parts of a set add up to its own."""
    fingerprints = [fingerprint(test) >> 16 for test in tests]
    return len(fingerprints), sum(fingerprints) % (1 << 48)
