"""Finds the telling line of a log: by the user's patterns, then those in causes.yaml, then the exit code."""

import re
import signal
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from orchestrator.causes.normalise import as_evidence, lines_of, without_test_name
from orchestrator.causes.patterns import Diagnosis, TracebackContext, gravest, knowledge
from orchestrator.causes.tracebacks import (
    ParsedException,
    failed_tests,
    reported,
    sign_of_failed_test,
    tracebacks,
    was_uncaught,
)
from orchestrator.causes.unexplained import deserves_another_try
from orchestrator.errors import RETRIED_CAUSES, Cause, Phase

#: The lines, blank ones apart, that count as the end of the output.
_END_LINES = 400
#: An exception that is followed by more lines than this did not end the program.
_MESSAGE_LINES = 60
#: How far a chain of exceptions is followed.
_CHAIN_LINKS = 6
#: How runners report success, as in "0 tests failed" and "Failures: 0".
_COUNT_OF_NONE = re.compile(r"(?i)(?:^|[,;] )0 (?:tests? )?(?:error|fail)|(?:errors|failures|failed)[:=] ?0\b")
#: How a shell says that a signal ended one of its programs, and how many lines before that may say why.
_KILLED = re.compile(
    r"(?:\S.{0,200}: line \d+: +\d+ )?"
    r"(?:Aborted|Segmentation fault|Bus error|Floating point exception|Illegal instruction|Killed)"
    r"(?:$| \(core dumped\)|  )"
)
_LAST_WORDS = 20

_SIGNALS: dict[int, Cause] = {
    signal.SIGILL: "incompatible",
    signal.SIGTRAP: "crash",
    signal.SIGABRT: "crash",
    signal.SIGBUS: "crash",
    signal.SIGFPE: "crash",
    signal.SIGKILL: "crash",
    signal.SIGSEGV: "crash",
}
#: What timeout(1) and the shell mean by them.
_EXIT_CODES: dict[int, Cause] = {124: "timeout", 126: "config", 127: "config"}


def read(
    output: str, phase: Phase, exit_code: int | None, failures: Sequence[str], patterns: Sequence[tuple[str, Cause]]
) -> Diagnosis:
    reader = _reader(phase, exit_code, patterns)
    lines = lines_of(output)
    if failures:
        found = reader.tests(reported(_filled(lines_of(text)), lines) for text in dict.fromkeys(failures))
    else:
        found = reader.log(lines)
        if phase == "test" and found.cause in RETRIED_CAUSES and not failed_tests(lines):
            found = gravest([found, *reader.programs(lines, crashes=True), *_wrong_results(lines)])
    return _tidy(found)


def read_programs(
    output: str, exit_code: int | None, patterns: Sequence[tuple[str, Cause]], crashes: bool
) -> list[Diagnosis]:
    return list(map(_tidy, _reader("test", exit_code, patterns).programs(lines_of(output), crashes)))


def read_unfinished(output: str, patterns: Sequence[tuple[str, Cause]]) -> list[Diagnosis]:
    reader, lines = _reader("test", None, patterns), lines_of(output)
    if failures := failed_tests(lines):
        return [_tidy(reader.tests(failures))]
    if sign := sign_of_failed_test(lines):
        return [_tidy(Diagnosis("test", sign))]
    return list(map(_tidy, reader.programs(lines, crashes=True)))


def _reader(phase: Phase, exit_code: int | None, patterns: Sequence[tuple[str, Cause]]) -> "_Reader":
    return _Reader(phase, exit_code, [(re.compile(source), cause) for source, cause in patterns])


def _wrong_results(lines: list[str]) -> list[Diagnosis]:
    """A program may have said so and exited, with no traceback, before another met passing trouble."""
    known = knowledge()
    said = known.warnings.without(known.noise.without(known.wrong_results.matching(lines)))
    return [Diagnosis("test", line) for line in said[:1]]


def _tidy(found: Diagnosis) -> Diagnosis:
    return found._replace(evidence=as_evidence(found.evidence))


@dataclass(frozen=True)
class _Reader:
    phase: Phase
    exit_code: int | None
    patterns: Sequence[tuple[re.Pattern[str], Cause]]
    in_test: bool = False

    def tests(self, failures: Iterable[ParsedException]) -> Diagnosis:
        found = []
        for raised in failures:
            found.append(replace(self, in_test=True)._exception(raised) or self._by_type(raised))
            if found[-1].cause == "test":
                break
        return gravest(found)

    def log(self, lines: list[str]) -> Diagnosis:
        failures = failed_tests(lines)
        if failures and self.phase == "test":
            return self.tests(failures)
        # A build step may run tests too.
        if compared := next(filter(_is_comparison, failures), None):
            return self._real(_headline(compared))
        found = self._ending(lines)
        may_be_retried = found.cause in RETRIED_CAUSES or deserves_another_try(found, self.phase)
        if may_be_retried and not failures and (sign := sign_of_failed_test(lines)):
            return self._real(sign)
        return found

    def programs(self, lines: list[str], crashes: bool) -> list[Diagnosis]:
        lines = _filled(lines)
        ended = [raised for raised in tracebacks(lines) if was_uncaught(raised) and not _is_echo(raised)]
        distinct = {_headline(raised): raised for raised in ended}
        found = [self._exception(raised, lines[-_END_LINES:]) or self._by_type(raised) for raised in distinct.values()]
        deaths = [index for index, line in enumerate(lines) if crashes and _KILLED.match(line)]
        if deaths and self._by_exit_code():
            deaths.pop()  # That one ended the job, and is read with all that led to it.
        for index in deaths:
            last_words = lines[max(0, index - _LAST_WORDS) : index + 1]
            # What a program raises before it dies is already in `found`.
            own = list(takewhile(lambda line: line.strip() not in distinct, reversed(last_words)))[::-1]
            found.append(knowledge().diagnose(own, self.phase) or Diagnosis("crash", lines[index]))
        # Scripts try an import to see whether they must install something.
        return [diagnosis for diagnosis in found if diagnosis.cause != "config"]

    def _ending(self, lines: list[str]) -> Diagnosis:
        # Whatever went wrong before a step that succeeded was overcome.
        end = knowledge().successes.onwards([without_test_name(line) for line in _filled(lines)[-_END_LINES:]])
        if verdicts := knowledge().canary.matching(end):
            return self._canary(verdicts[-1], end)
        fatal = _fatal_exceptions(end)
        if compared := next(filter(_is_comparison, fatal), None):
            return self._by_exit_code() or self._real(_headline(compared))
        if found := self._by_user(end):
            return found
        if fatal:
            found = gravest([self._exception(raised, end) or self._by_type(raised) for raised in fatal])
            return (self._by_exit_code() if found.cause == "test" else None) or found
        found = knowledge().diagnose(_without_echoes(end), self.phase)
        if found is None or found.cause == "test":
            found = self._by_exit_code() or found
        return found or self._unclear(_last_error(end))

    def _canary(self, verdict: str, end: list[str]) -> Diagnosis:
        """No test has run yet, so even a wrong result is the machine's fault."""
        found = self._by_user(end) or knowledge().diagnose([verdict], self.phase, end)
        return found if found and found.cause != "test" else Diagnosis("host", verdict)

    def _exception(self, raised: ParsedException, context: Sequence[str] = ()) -> Diagnosis | None:
        """By the exception itself, or else by those that it passes on."""
        for _ in range(_CHAIN_LINKS):
            if _is_comparison(raised):
                return None
            found = self._message(raised, context)
            if found or raised.origin is None or not _passes_on(raised):
                return found
            raised, context = raised.origin, ()
        return None

    def _message(self, raised: ParsedException, context: Sequence[str]) -> Diagnosis | None:
        known = knowledge()
        headline = _headline(raised)
        message = _filled(raised.lines)[:_END_LINES]
        if found := self._by_user(message):
            return found
        if known.echoes.matches(headline) and (nested := tracebacks(message)):
            return self._exception(ParsedException(nested[-1].lines[:_MESSAGE_LINES], trace=nested[-1].trace))
        found = known.diagnose(message, self.phase, context, TracebackContext(raised.trace, self.in_test))
        if _is_bug(headline):
            # These can carry a missing driver or library, but trouble that passes is only ever quoted by them.
            return found if found and found.cause in ("host", "incompatible", "config", "timeout") else None
        return None if context and found and self.phase == "test" and _is_aftermath(found, headline) else found

    def _by_user(self, lines: Sequence[str]) -> Diagnosis | None:
        for pattern, cause in self.patterns:
            if line := next(filter(pattern.search, reversed(lines)), None):
                return Diagnosis(cause, line)
        return None

    def _by_exit_code(self) -> Diagnosis | None:
        code = self.exit_code or 0
        number = -code if code < 0 else code - 128
        if number in _SIGNALS:
            return Diagnosis(_SIGNALS[number], f"ended by {signal.Signals(number).name}")
        return Diagnosis(_EXIT_CODES[code], f"exit code {code}") if code in _EXIT_CODES else None

    def _by_type(self, raised: ParsedException) -> Diagnosis:
        headline = _headline(raised)
        return self._real(headline) if _is_comparison(raised) or _is_bug(headline) else self._unclear(headline)

    def _real(self, line: str) -> Diagnosis:
        """A failed check or a mistake in the code."""
        return Diagnosis("test" if self.phase == "test" else "config", line)

    def _unclear(self, line: str) -> Diagnosis:
        silence = "no output" if self.exit_code is None else f"exit code {self.exit_code}, and no output"
        return self._real(line or silence)._replace(known=False)


def _fatal_exceptions(end: list[str]) -> list[ParsedException]:
    """Those that ended the program, or its ranks, and that do not just pass on another process's failure."""
    known = knowledge()
    found = tracebacks(end) or [ParsedException([line]) for line in known.noise.without(known.assertions.matching(end))]
    if not known.launchers.matching(end):
        if found and len(known.noise.without(found[-1].lines)) > _MESSAGE_LINES:
            return []
        return [raised for raised in found[-2:] if not _is_echo(raised)][-1:]
    return [raised for raised in found if not _is_echo(raised)]


def _is_echo(raised: ParsedException) -> bool:
    known = knowledge()
    return known.echoes.matches(_headline(raised)) or known.echoing_frames.matches(raised.frame)


def _is_bug(headline: str) -> bool:
    return knowledge().assertions.matches(headline) or knowledge().mistakes.matches(headline)


def _passes_on(raised: ParsedException) -> bool:
    headline = _headline(raised)
    return not _is_bug(headline) and (raised.on_purpose or knowledge().wrappers.matches(headline))


def _is_aftermath(found: Diagnosis, headline: str) -> bool:
    """A log does not mark where a message ends, and a dying program drops its connections and locks as it goes."""
    elsewhere = found.cause in ("network", "contention") and found.evidence != headline
    return elsewhere and not knowledge().wrappers.matches(headline)


def _is_comparison(raised: ParsedException) -> bool:
    known = knowledge()
    headline = _headline(raised)
    if raised.compared or headline.startswith("assert "):
        return True
    return known.assertions.matches(headline) and known.comparisons.matches("\n".join(raised.lines[:_END_LINES]))


def _without_echoes(end: list[str]) -> list[str]:
    """Drops the exceptions whose words would mislead, now that their frames have shown them to be echoes."""
    echoes = {_headline(raised) for raised in tracebacks(end) if knowledge().echoing_frames.matches(raised.frame)}
    return [line for line in end if line.strip() not in echoes]


def _last_error(end: list[str]) -> str:
    lines = knowledge().noise.without(end) or end
    errors = [line for line in lines[-10:] if re.search(r"(?i)error|fail|fatal", _COUNT_OF_NONE.sub("", line))]
    return (errors or lines or [""])[-1]


def _headline(raised: ParsedException) -> str:
    return next(filter(None, raised.lines), "a test failed, with no message").strip()


def _filled(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if line]
