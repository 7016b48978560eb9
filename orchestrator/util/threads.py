"""Calls that cannot be interrupted, made so that the caller can give up on them."""

import threading
from collections.abc import Callable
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
