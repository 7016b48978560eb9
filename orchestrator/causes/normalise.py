"""A raw log as the lines that its programs wrote. Every step is bounded, so that no log is slow to read."""

import re

from orchestrator.util.text import without_colours

#: How much of the end of a log is read, in characters.
READ_LIMIT = 4_000_000
_MOST_LINES = 50_000
_LINE_LIMIT = 1200
_EVIDENCE_LIMIT = 300


_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")
_PREFIXES = re.compile(
    r"""^(?:
        \[?\d{4}[-/]\d\d[-/]\d\d[T\ ]\d\d:\d\d:\d\d(?:[.,]\d+)?Z?\]?:?(?:\ |$)   # CI timestamps
      | \[?\d\d:\d\d:\d\d(?:\.\d+)?\]?(?:\ |$)
      | [A-Z][a-z]{2}\ [\ \d]\d\ \d\d:\d\d:\d\d(?:\ |$)
      | \[[\ +]{0,6}\d{1,6}s\](?:\ |$)
      | \#\#\[error\]
      | \ ?\#\d+\ \d+\.\d+\                                              # BuildKit
      | \d{1,4}\.\d{1,3}\ (?=\ *[A-Za-z])                                # BuildKit's summary
      | [\w.-]{1,60}[_-]\d+\ +\|\ ?                                      # Compose
      | (?:ERROR|CRITICAL)\ [\d-]{5}\ [\d:]{8}\ \[?[\w.]+:\d+\]\ ?       # a logger that heads each line of a traceback
      | \[(?:rank\ ?|default|node\ )\d+\]:?\ ?                           # torchrun, and hwmatrix itself
      | \[\d+(?:,\d+)?\]\ ?<std(?:out|err)>:\ ?                          # mpirun, horovodrun
      | \[\d+\]\                                                         # mpiexec -l
      | \ {0,3}\d{1,4}:\                                                 # srun -l, ctest -V
      | \([\w.]+\ pid=\d+[^)\n]{0,40}\)\                                 # Ray
    ){1,4}""",
    re.VERBOSE,
)
_TEST_NAME = re.compile(r"^(?:\S+\.py::[^\s\[]+(?:\[.*?\](?= |$))?|\w+ \([\w.]+\) \.\.\.) (?!ok$|skipped)")
# The SDK words every answer of the engine as an HTTP error, which is not what went wrong.
_ENGINE_STATUS = re.compile(r'(?:4\d\d Client|500 Server) Error(?: for \S+/v1\.\d+/\S+)?: [\w ]+(?=\(")')


def lines_of(text: str) -> list[str]:
    """Without colours, control characters, and the prefixes of CI systems and launchers."""
    text = without_colours(text[-READ_LIMIT:]).replace("\r\n", "\n").replace("\r", "\n")
    lines = _UNPRINTABLE.sub("", text).rsplit("\n", _MOST_LINES)[-_MOST_LINES:]
    return [_plain(shortened(line, _LINE_LIMIT)) for line in lines]


def _plain(line: str) -> str:
    line = _PREFIXES.sub("", line, count=1).rstrip()
    return _ENGINE_STATUS.sub("Error response from daemon: ", line) if " Error" in line else line


def without_test_name(line: str) -> str:
    """A runner leaves the name of the test in progress unfinished, so a dying process writes on the same line."""
    return _TEST_NAME.sub("", line)


def shortened(line: str, limit: int) -> str:
    """Keeps both ends: a long error starts with who failed and ends with why."""
    half = (limit - 3) // 2
    return line if len(line) <= limit else f"{line[:half]} … {line[-half:]}"


def as_evidence(line: str) -> str:
    return shortened(" ".join(line.split()), _EVIDENCE_LIMIT)
