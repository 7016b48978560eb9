"""Looks at a job's records while it runs, so that its finished tests outlast a kill of hwmatrix."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from orchestrator.errors import BackendError, Cancelled

#: The pause between two looks doubles from the first to the longest.
_FIRST_PAUSE, _LONGEST_PAUSE = 5.0, 60.0
_log = logging.getLogger(__name__)


@contextmanager
def now_and_then(look: Callable[[], None]) -> Iterator[None]:
    """Its thread is not waited for, since a look may hang with the engine."""
    ended = threading.Event()

    def keep_looking() -> None:
        pause = _FIRST_PAUSE
        while not ended.wait(pause):
            try:
                look()
            except (BackendError, Cancelled, OSError) as error:
                _log.debug("no checkpoint: %s", error)
            pause = min(2 * pause, _LONGEST_PAUSE)

    threading.Thread(target=keep_looking, name="checkpoint", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
