"""Ends a pytest whose GPU context is lost, so that the other tests can go on in a fresh process."""

from __future__ import annotations

import re
from typing import Any, Generator

import pytest

from .runner import describe
from .session import Session

#: The errors after which CUDA's reference says that the process must be relaunched, and those of ECC and NVLink.
#: The runtime, the driver and HIP spell a name as cudaErrorInvalidPc, CUDA_ERROR_INVALID_PC and hipErrorAssert.
_NAMES = re.compile(
    r"(?:cuda|hip|rocm)_?error_?(?:"
    r"illegal_?(?:address|instruction)|launch_?(?:time_?out|fail(?:ure|ed))|assert|hardware_?stack_?error"
    r"|misaligned_?address|invalid_?(?:address_?space|pc)|tensor_?memory_?leak|contained|mps_?client_?terminated"
    r"|external_?device|(?:ecc|nvlink)_?(?:uncorrectable|not_?correctable))\b"
    r"|hsa_status_error_(?:memory_aperture_violation|memory_fault|illegal_instruction|exception)",
    re.IGNORECASE,
)
#: Their descriptions, which are all that PyTorch, Triton and MXNet pass on.
_DESCRIPTIONS = re.compile(
    r"an illegal (?:memory access|instruction) was encountered|device-side assert triggered"
    r"|unspecified launch failure|the launch timed out and was terminated"
    r"|uncorrectable (?:ecc|nvlink) error|operation not supported on global/shared address space"
    r"|(?:cuda|hip)\b.{0,200}(?:misaligned address|hardware stack error|invalid program counter)",
    re.IGNORECASE,
)
_MOST_LINKS = 10


def is_sticky(message: str) -> bool:
    return bool(_NAMES.search(message) or _DESCRIPTIONS.search(message))


class StickyErrors:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._has_more_to_run = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, nextitem: Any) -> Generator[None, Any, None]:
        self._has_more_to_run = nextitem is not None
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        """Also for an exception that a marker expects. Under xdist one worker's stop ends them all."""
        yield
        if self._has_more_to_run and call.excinfo and any(map(is_sticky, _messages(call.excinfo.value))):
            self._has_more_to_run = False
            self._session.journal.write("poisoned", id=item.nodeid)
            item.session.shouldfail = f"{item.nodeid} left the GPU unusable for this process"


def _messages(error: BaseException | None) -> list[str]:
    """Its own, and those of the exceptions that led to it."""
    messages: list[str] = []
    while error is not None and len(messages) < _MOST_LINKS:
        messages.append(describe(error))
        error = error.__cause__ or error.__context__
    return messages
