"""What a result is a result of: which project, which source, and which of the cell's tests."""

import re
from collections.abc import Iterable, Sequence

from orchestrator.results.record import ONLY_FAILED_TESTS, TEST_PATTERN, CellResult, Checkout, Origin, Plan, RunFacts
from orchestrator.util.text import abbreviated_list

#: Options of pytest that change only what is printed, or how soon a failing run ends.
_LEAVES_TESTS_ALONE = re.compile(
    r"-[lqsvx]+|-r[a-zA-Z]+|--(verbose|quiet|exitfirst|showlocals|no-header|full-trace)"
    r"|--(tb|color|capture|durations|maxfail|junit-?xml)=.*"
)
_NARROWING = ("-k", "-m", "-R", "-L", "--deselect", "--ignore", "--lf", "--last-failed", "--gtest_filter", "GTEST_")


def narrows(words: Iterable[str]) -> bool:
    """Whether arguments, or inherited variables, are sure to pick out some tests."""
    starts = (*_NARROWING, ONLY_FAILED_TESTS, TEST_PATTERN)
    return any(word.startswith(starts) or "::" in word or word.endswith(".py") for word in words)


def narrowing_words(args: Iterable[str]) -> tuple[str, ...]:
    """Those of a cell's arguments that may change which tests run, or how."""
    return tuple(word for word in args if not _LEAVES_TESTS_ALONE.fullmatch(word))


def same_checkout(one: RunFacts, other: RunFacts) -> bool:
    """Whether nothing that the two runs recorded tells their working trees apart."""
    ours, theirs = _checkout(one), _checkout(other)
    if (ours.commit, ours.dirty, ours.changed) != (theirs.commit, theirs.dirty, theirs.changed):
        return False
    return all(theirs.copies.get(key, copy) == copy for key, copy in ours.copies.items())


class Runs:
    """The runs of a merge, which say what each of their results is a result of."""

    def __init__(self, origins: Sequence[Origin]) -> None:
        """Oldest first."""
        self._origins: dict[str | None, Origin] = {origin.key: origin for origin in origins}
        self._ages = {key: age for age, key in enumerate(self._origins)}
        self._projects: dict[str | None, str] = {}
        self._newest: dict[str | None, Origin] = {}
        self._newest_copies: set[tuple[str, str]] = set()
        repositories = _by_repository(origins)
        for number, runs in enumerate(repositories, 1):
            prefix = f"repository-{number}/" if len(repositories) > 1 else ""
            newest = max(runs, key=lambda run: self._ages[run.key])
            copies: dict[str, str] = {}
            for run in sorted(runs, key=lambda run: self._ages[run.key]):
                self._projects[run.key] = prefix + (run.plan or Plan()).file
                self._newest[run.key] = newest
                if same_checkout(run, newest):
                    copies |= _checkout(run).copies
            self._newest_copies |= {(newest.key, copy) for copy in copies.values()}

    def age(self, result: CellResult) -> int:
        """Higher for a later run."""
        return self._ages[result.origin]

    def project(self, result: CellResult) -> str:
        """Its matrix file, after a name for the repository if there are several."""
        return self._projects[result.origin]

    def narrowing(self, result: CellResult) -> tuple[str, ...]:
        """Empty if the cell ran all of its tests."""
        plan = self._origins[result.origin].plan or Plan()
        return narrowing_words([*plan.args, *result.narrowed_to])

    def is_on_newest_source(self, result: CellResult) -> bool:
        """The newest source is that of the repository's latest run. Without a digest, the checkouts are compared."""
        newest = self._newest[result.origin]
        if result.source and _checkout(newest).copies:
            return (newest.key, result.source) in self._newest_copies
        return same_checkout(self._origins[result.origin], newest)

    def difference_from_newest(self, result: CellResult) -> str:
        ours, newest = _checkout(self._origins[result.origin]), _checkout(self._newest[result.origin])
        if ours.commit != newest.commit:
            return f"commit {(ours.commit or 'unknown')[:12]}, not {(newest.commit or 'unknown')[:12]}"
        files = sorted({name for name, _ in ours.changed.items() ^ newest.changed.items()})
        return f"it differs in {abbreviated_list(files) if files else 'files that git does not track'}"


def _checkout(run: RunFacts) -> Checkout:
    return run.source or Checkout()


def _by_repository(origins: Sequence[Origin]) -> list[list[Origin]]:
    """Runs of the first release name no repository, so they join the one with their commit, or else the first."""
    groups: list[tuple[set[str], list[Origin]]] = []
    for origin in sorted(origins, key=lambda origin: not _checkout(origin).repository):
        checkout = _checkout(origin)
        marks = {*checkout.repository, *checkout.copies.values(), checkout.commit or origin.key}
        related = [group for group in groups if group[0] & marks]
        if not related and not checkout.repository:
            related = groups[:1]
        if not related:
            groups.append((marks, [origin]))
            continue
        known_marks, runs = related[0]
        known_marks |= marks
        runs.append(origin)
        for other in related[1:]:
            known_marks |= other[0]
            runs += other[1]
            groups.remove(other)
    return [runs for _, runs in groups]
