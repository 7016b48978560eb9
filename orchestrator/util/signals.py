"""Turns Ctrl-C and its kin into a request to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_signals(stop: Callable[[], None], *, hang_up: bool = True) -> Iterator[None]:
    """Stop in good order, where the default would leave containers running. `nohup` is respected."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hang_up and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    # In a thread, since the handler may have interrupted the holder of a lock that `stop` needs.
    before = {number: signal.signal(number, lambda *_: threading.Thread(target=stop).start()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
