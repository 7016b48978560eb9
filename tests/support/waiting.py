"""Waiting for what another thread or process does."""

import time


def wait_for(condition, process=None, seconds=300):
    """Gives the condition's first true value. With `process`, it fails at once if that ends first."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found
