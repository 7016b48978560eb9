"""What the first node and a job step say to each other, as lines of JSON on the step's input and output.

Files come this way too, since a network file system may take a minute to show what another node has written.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import msgspec
from msgspec import Struct

from orchestrator.backends.job import Environment, Job, JobExit
from orchestrator.errors import Cause, Refusal
from orchestrator.hardware.model import Gpu
from orchestrator.util.encoding import encode


class Run(Struct, tag=True):
    job: Job


class End(Struct, tag=True):
    """As `Runtime.end`."""


class Ready(Struct, tag=True):
    gpus: tuple[Gpu, ...]
    environment: Environment


class Refused(Struct, tag=True):
    refusal: Refusal


class Output(Struct, tag=True):
    data: bytes


class Piece(Struct, tag=True):
    """The next part of a file in $HWMATRIX_OUT."""

    name: bytes
    data: bytes


class Ended(Struct, tag=True):
    """The job's exit, or else the text and the cause of its `BackendError`."""

    exit: JobExit | None = None
    error: str = ""
    cause: Cause | None = None


Message = Run | End | Ready | Refused | Output | Piece | Ended


def send(stream: IO[bytes], message: Message) -> None:
    with suppress(OSError, ValueError):  # That the other side is gone shows when its own lines end.
        stream.write(encode(message) + b"\n")
        stream.flush()


def received(stream: IO[bytes]) -> Iterator[Message]:
    decoder: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)
    for line in stream:
        if line.startswith(b'{"type":'):  # A cluster's TaskProlog may print too.
            try:
                yield decoder.decode(line)
            except msgspec.DecodeError:
                return
