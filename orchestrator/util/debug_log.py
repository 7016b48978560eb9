"""Writes what hwmatrix says through `logging` to a file, with secrets masked."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.util.secrets import Secrets
from orchestrator.util.text import printable

_TOP = logging.getLogger("orchestrator")
_TOP.setLevel(logging.DEBUG)
_TOP.propagate = False  # nox would print every line.
_TOP.addHandler(logging.NullHandler())


class _MaskedFile(logging.FileHandler):
    def __init__(self, path: Path, secrets: Secrets) -> None:
        super().__init__(path, encoding="utf-8")
        self._secrets = secrets
        form = logging.Formatter("%(asctime)s.%(msecs)03dZ %(threadName)s %(module)s: %(message)s", "%Y-%m-%dT%H:%M:%S")
        form.converter = time.gmtime
        self.setFormatter(form)

    def format(self, record: logging.LogRecord) -> str:
        # Twice, since taking control codes out can both spoil a secret and piece one together.
        mask = self._secrets.mask_text
        return mask(printable(mask(super().format(record))))

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported by whatever writes the results."""


@contextmanager
def debug_log(path: Path, secrets: Secrets) -> Iterator[None]:
    """Appends, so that a run that is attached to again has one log."""
    handler = _MaskedFile(path, secrets)
    _TOP.addHandler(handler)
    try:
        yield
    except BaseException as error:
        _TOP.debug("ended by %s: %s", type(error).__name__, error)
        raise
    finally:
        _TOP.removeHandler(handler)
        with suppress(OSError):
            handler.close()
