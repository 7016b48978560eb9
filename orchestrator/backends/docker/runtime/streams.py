"""Reads a container's output so that each byte is passed on once, even if the connection is cut.

Output comes from an attachment made before the start, which no log setting affects. After a cut it comes from the
engine's log, once the container has ended. That log is first compared with what has been passed on.
"""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping

from requests import Response
from urllib3.exceptions import ProtocolError

from orchestrator.backend_context import Log
from orchestrator.errors import BackendError

STDOUT, STDERR = 1, 2
#: The stream's number, and some of its bytes.
Frame = tuple[int, bytes]

#: Overrules the engine's own choice, which may be unreadable, or rotate within seconds.
LOG_CONFIG = {"type": "json-file", "config": {"max-size": "4g"}}
#: How many entries at the end of the engine's log are compared. The output folder on stderr takes up to 17.
LAST_ENTRIES = 32

_HEADER_BYTES = 8
_TAIL_BYTES = 4096
#: Logs replace bytes that are not UTF-8, and may add a line's end. So places are counted in printable ASCII alone.
_UNCOUNTED = bytes(byte for byte in range(256) if not 0x20 <= byte < 0x7F)
#: What Docker's log holds for each byte that is not UTF-8. It counts as that one byte.
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}".encode()
_ONE_BYTE = re.compile(_REPLACEMENT + b"|.", re.DOTALL)


def frames(response: Response, *, terminal: bool) -> Iterator[Frame]:
    """Not the SDK's reader, which ends a stream that was cut as if it had finished."""
    with response:
        if terminal:
            for chunk in response.iter_content(None):
                yield STDOUT, chunk
            return
        while header := response.raw.read(_HEADER_BYTES):
            size = int.from_bytes(header[4:], "big")
            chunk = response.raw.read(size) if size else b""
            if len(header) < _HEADER_BYTES or len(chunk) < size:
                raise ProtocolError("the output broke off")
            yield header[0], chunk


class _Place:
    """How far one stream has got."""

    def __init__(self) -> None:
        self.counted = 0
        self.checksum = 0
        #: The last of the counted bytes.
        self.tail = b""
        #: How many bytes came after the last counted one.
        self.beyond = 0

    def advance(self, chunk: bytes) -> None:
        counted = chunk.translate(None, _UNCOUNTED)
        self.counted += len(counted)
        self.checksum = zlib.crc32(counted, self.checksum)
        self.tail = (self.tail + counted)[-_TAIL_BYTES:]
        trailing = chunk[len(chunk.rstrip(_UNCOUNTED)) :].replace(_REPLACEMENT, b"?")
        self.beyond = len(trailing) if counted else self.beyond + len(trailing)

    def advance_to(self, goal: "_Place", chunk: bytes) -> bytes:
        """Gives what is left of the chunk."""
        while chunk and self.counted < goal.counted:
            step = goal.counted - self.counted
            self.advance(chunk[:step])
            chunk = chunk[step:]
        leading = chunk[: len(chunk) - len(chunk.lstrip(_UNCOUNTED))]
        passed = _ONE_BYTE.findall(leading)[: max(goal.beyond - self.beyond, 0)]
        self.beyond += len(passed)
        return chunk.removeprefix(b"".join(passed))


class Relay:
    """Passes a container's two streams on to their logs, and remembers how far each has got."""

    def __init__(self, stdout: Log, stderr: Log) -> None:
        self._logs: Mapping[int, Log] = {STDOUT: stdout, STDERR: stderr}
        self._places = {STDOUT: _Place(), STDERR: _Place()}

    def pass_on(self, output: Iterable[Frame]) -> None:
        for stream, chunk in output:
            self._pass_on(stream, chunk)

    def catch_up(self, log: Iterable[Frame]) -> bool:
        """Passes on what is new in the engine's log. False if that does not begin with all that was passed on."""
        behind = {stream: _Place() for stream in self._places}
        for stream, chunk in log:
            stream = _known(stream)
            if stream in behind:
                place, goal = behind[stream], self._places[stream]
                chunk = place.advance_to(goal, chunk)
                if not chunk:
                    continue
                if place.checksum != goal.checksum:
                    return False
                del behind[stream]
            self._pass_on(stream, chunk)
        return all(place.checksum == self._places[stream].checksum for stream, place in behind.items())

    def ends_with(self, last_entries: Iterable[Frame]) -> bool:
        """Whether the end of the engine's log has been passed on."""
        ends = {stream: _Place() for stream in self._places}
        for stream, chunk in last_entries:
            ends[_known(stream)].advance(chunk)
        return all(self._places[stream].tail.endswith(end.tail) for stream, end in ends.items())

    def _pass_on(self, stream: int, chunk: bytes) -> None:
        stream = _known(stream)
        self._places[stream].advance(chunk)
        self._logs[stream](chunk)


def _known(stream: int) -> int:
    """The engine reports its own failure to read a log on a third stream."""
    if stream not in (STDOUT, STDERR):
        raise BackendError("the Docker engine could not read the container's output", cause="engine")
    return stream
