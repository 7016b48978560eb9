"""A run as it goes, on standard error: plain lines, and on a terminal a view of what is under way below them."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from orchestrator.backend_context import Action
from orchestrator.results.chunks import attempts_by_chunk
from orchestrator.results.record import CellResult
from orchestrator.util.text import counted, escape_line

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_COLOURS = {"passed": "green", "failed": "red", "error": "red", "not-built": "red", "flaky": "yellow"}
_LONGEST_LINE = 64 << 10


class PlainView:
    def __init__(self, total: int, *, cell_output: bool, build_output: bool) -> None:
        self._total = total
        self._cell_output = cell_output
        self._build_output = build_output
        self._counts: Counter[str] = Counter()
        #: By name: what it is doing, a detail, and since when.
        self._busy: dict[str, tuple[str, str, float]] = {}
        self._partial: dict[str, bytes] = {}
        self._lock = threading.RLock()

    def step_began(self, action: Action, label: str) -> None:
        self._begin(label, action.doing)

    def step_ended(self, action: Action, label: str, seconds: float, failure: str | None) -> None:
        self._end(label)
        if failure is None:
            self._print(f"{action.done} {label} in {seconds:.1f} s", "dim")
        else:
            self._print(f"gave up {action.doing} {label}{failure and ': '}{failure}", "dim")

    def waiting(self, cell: str, blockers: str) -> None:
        with self._lock:
            doing, detail, since = self._busy.get(cell, ("", "", 0.0))
            if doing != "waiting":
                self._begin(cell, "waiting", blockers)
            elif detail != blockers:
                self._busy[cell] = (doing, blockers, since)

    def running(self, cell: str, gpus: list[str]) -> None:
        self._begin(cell, "running", f"on {', '.join(gpus)}" if gpus else "")

    def output(self, cell: str, text: bytes) -> None:
        is_build = cell in self._busy and self._busy[cell][0] not in ("running", "waiting")
        if not (self._build_output if is_build else self._cell_output):
            return
        with self._lock:
            *lines, rest = (self._partial.pop(cell, b"") + text).split(b"\n")
            if len(rest) > _LONGEST_LINE:
                lines.append(rest)
            elif rest:
                self._partial[cell] = rest
        prefix = "  | " if self._total == 1 and not (is_build or " chunk " in cell) else f"{cell} | "
        for line in lines:
            # A progress bar redraws itself after each carriage return.
            self._print(prefix + line.rstrip(b"\r").rpartition(b"\r")[2].decode(errors="replace").expandtabs())

    def retrying(self, name: str, why: str, pause: float) -> None:
        self._print(f"retrying {name} in {pause:.1f} s{why and ' after '}{why}", "yellow")

    def chunk_ended(self, name: str, result: CellResult) -> None:
        self._end(name)
        if result.attempts and result.status != "cancelled":
            seconds = sum(attempt.seconds for attempt in result.attempts)
            ran = result.share.ran + result.share.others if result.share else 0
            tests = f", having run {counted(ran, 'test')}" if result.judged_by == "tests" else ""
            self._print(f"{name} {result.status} in {seconds:.1f} s{tests}", "dim")

    def finished(self, result: CellResult) -> None:
        self._end(result.id)
        with self._lock:
            self._counts[result.status] += 1
            done = self._counts.total()
        # The summary groups these by reason.
        if result.status in ("unavailable", "cancelled"):
            return
        by_chunk = [sum(attempt.seconds for attempt in own) for own in attempts_by_chunk(result)]
        took = f" in {max(by_chunk):.1f} s" if by_chunk else ""
        took += f", the longest of {len(by_chunk)} chunks" if len(by_chunk) > 1 else ""
        note = " (cached)" if result.cached else f": {result.reason}" if result.reason else ""
        self._print(f"[{done}/{self._total}] {result.status} {result.id}{took}{note}", _COLOURS.get(result.status))

    def notice(self, text: str) -> None:
        self._print(f"note: {text}", "yellow")

    def _begin(self, name: str, doing: str, detail: str = "") -> None:
        with self._lock:
            self._busy[name] = (doing, detail, time.monotonic())
        self._announce(f"{doing} {name}{': ' if doing == 'waiting' else ' '}{detail}".rstrip())

    def _end(self, name: str) -> None:
        if name in self._partial:
            self.output(name, b"\n")
        with self._lock:
            self._busy.pop(name, None)

    def _announce(self, line: str) -> None:
        self._print(line)

    def _print(self, line: str, style: str | None = None) -> None:
        # The run must go on, and clear up, when its terminal has gone.
        with suppress(OSError):
            sys.stderr.write(escape_line(line) + "\n")
            sys.stderr.flush()


class TerminalView(PlainView):
    console: "Console"

    def render(self) -> "RenderableType":
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        with self._lock:
            busy, counts = list(self._busy.items()), self._counts.copy()
        room = max(1, self.console.height - 4)
        lines = []
        for name, (doing, detail, since) in busy[:room]:
            minutes, seconds = divmod(int(time.monotonic() - since), 60)
            parts = ((f"{doing:<10}", "cyan"), (f" {minutes:>3}:{seconds:02} ", "dim"), escape_line(f"{name} {detail}"))
            lines.append(Text.assemble(*parts, no_wrap=True, overflow="ellipsis"))
        if len(busy) > room:
            lines.append(Text(f"and {len(busy) - room} more", "dim"))
        footer = Table.grid(padding=(0, 1))
        if self._total:
            footer.add_row(
                ProgressBar(self._total, counts.total(), width=24),
                Text(f"{counts.total()} of {self._total} done"),
                *(Text(f"· {count} {status}", _COLOURS.get(status, "dim")) for status, count in counts.items()),
            )
        return Group(*lines, footer)

    def _announce(self, line: str) -> None:
        """What is under way is in the view already."""

    def _print(self, line: str, style: str | None = None) -> None:
        with suppress(OSError):
            self.console.print(
                escape_line(line), style=style, markup=False, highlight=False, emoji=False, soft_wrap=True
            )


@contextmanager
def open_view(total: int, *, cell_output: bool = False, build_output: bool = False) -> Iterator[PlainView]:
    if not sys.stderr.isatty():
        yield PlainView(total, cell_output=cell_output, build_output=build_output)
        return
    from rich.console import Console
    from rich.live import Live

    view = TerminalView(total, cell_output=cell_output, build_output=build_output)
    view.console = Console(stderr=True)
    with Live(console=view.console, get_renderable=view.render, transient=True, redirect_stdout=False):
        yield view
