from hypothesis import given
from hypothesis import strategies as st

from orchestrator.bisect.graph import find_culprit


def ancestry(graph, commit):
    return {commit}.union(*(ancestry(graph, parent) for parent in graph[commit])) if commit in graph else set()


@st.composite
def histories(draw):
    """A graph with merges, in which "0" is good and the last commit is bad; the culprit; and the broken ones."""
    graph = {}
    for number in range(1, draw(st.integers(1, 14)) + 1):
        parents = draw(st.lists(st.integers(0, number - 1), min_size=1, max_size=3, unique=True))
        graph[str(number)] = list(map(str, parents))
    bad = str(len(graph))
    graph = {commit: graph[commit] for commit in sorted(ancestry(graph, bad))}
    return graph, bad, draw(st.sampled_from(list(graph))), draw(st.sets(st.sampled_from(list(graph)))) - {bad}


@given(histories())
def test_the_culprit_is_the_answer_or_among_those_that_could_not_be_tested(history):
    graph, bad, culprit, broken = history
    tried = []

    def judge(commit):
        tried.append(commit)
        return "skipped" if commit in broken else "bad" if culprit in ancestry(graph, commit) else "good"

    found = find_culprit(graph, bad, judge)

    assert culprit in (found.first_bad, *found.skipped)
    assert set(found.skipped) <= broken
    assert not any(culprit in ancestry(graph, commit) for commit in found.last_good)
    assert len(tried) == len({*tried} - {bad})


def test_a_thousand_commits_take_ten_steps():
    graph, tried = {str(number): [str(number - 1)] for number in range(1, 1001)}, []

    def judge(commit):
        tried.append(commit)
        return "bad" if int(commit) >= 337 else "good"

    assert find_culprit(graph, "1000", judge) == ("337", [], ["336"])
    assert len(tried) <= 10
