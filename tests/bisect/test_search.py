import math

from hypothesis import given
from hypothesis import strategies as st

from orchestrator.bisect.search import find_boundary


@given(st.integers(1, 60), st.integers(1, 60), st.sets(st.integers(1, 120)))
def test_the_boundary_is_the_nearest_that_can_be_tested(good, bad, untestable):
    count, tried = good + bad, []

    def judge(position):
        tried.append(position)
        return "skipped" if position in untestable else "good" if position < good else "bad"

    testable = {0, count - 1} | set(range(count)) - untestable
    nearest = max(each for each in testable if each < good), min(each for each in testable if each >= good)
    assert find_boundary(count, judge) == nearest
    assert len(set(tried)) == len(tried)
    assert len(set(tried) - untestable) <= math.ceil(math.log2(count - 1))
