"""Futures: of calls that cannot be interrupted, so that the caller can give up on them, and of several others."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def abandonable(call: Callable[[], T]) -> Future[T]:
    """Starts the call in a daemon thread. A pool's thread that hangs would keep the process from ending."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def all_of(futures: Sequence[Future[T]]) -> Future[list[T]]:
    """For futures that never raise. No thread waits meanwhile."""
    together: Future[list[T]] = Future()
    first_to_see_it = threading.Lock()

    def look(_: Future[T]) -> None:
        if all(future.done() for future in futures) and first_to_see_it.acquire(blocking=False):
            together.set_result([future.result() for future in futures])

    for future in futures:
        future.add_done_callback(look)
    return together
