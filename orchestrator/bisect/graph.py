"""The commits between a good one and a bad one, and the search through them, merges included."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from orchestrator.bisect.search import Outcome, find_boundary

#: The parents of each commit that the bad one has and the good one lacks.
Graph = Mapping[str, Sequence[str]]


class Culprit(NamedTuple):
    first_bad: str
    #: Its ancestors that could not be tested, and so may be the cause. Newest first.
    skipped: list[str]
    #: The nearest ancestors beyond those, that of the first parent first.
    last_good: list[str]


def find_culprit(graph: Graph, bad: str, judge: Callable[[str], Outcome]) -> Culprit:
    """Along the first parents, where commits are likeliest to build; and from a merge, on into what it merged."""
    unknown = dict(graph)
    outcomes: dict[str, Outcome] = {}

    def judged(commit: str) -> Outcome:
        if commit not in outcomes:
            outcomes[commit] = judge(commit)
            if outcomes[commit] == "good":
                for cleared in list(_lineage(unknown, commit)):
                    del unknown[cleared]
        return outcomes[commit]

    while tip := next((each for each in _lineage(unknown, bad) if each != bad and each not in outcomes), None):
        line = [*reversed(list(_first_parents(unknown, tip))), bad]
        bad = _first_bad_of(line, judged)
    left = list(_lineage(unknown, bad))
    parents = (parent for commit in left for parent in graph[commit] if parent not in unknown)
    return Culprit(bad, left[1:], list(dict.fromkeys(parents)))


def _first_bad_of(line: Sequence[str], judge: Callable[[str], Outcome]) -> str:
    """What comes before the line is good."""
    boundary = find_boundary(len(line) + 1, lambda position: judge(line[position - 1]))
    return line[boundary.first_bad - 1]


def _first_parents(graph: Graph, commit: str | None) -> Iterator[str]:
    while commit is not None and commit in graph:
        yield commit
        commit = next(iter(graph[commit]), None)


def _lineage(graph: Graph, commit: str) -> Iterator[str]:
    """The commit and its ancestors in the graph, each first parent before the others."""
    seen, waiting = set(), [commit]
    while waiting:
        if (commit := waiting.pop()) in graph and commit not in seen:
            seen.add(commit)
            yield commit
            waiting += reversed(graph[commit])
