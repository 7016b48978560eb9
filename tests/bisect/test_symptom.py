import pytest
from support.history import ran
from support.results import cell

from orchestrator.bisect.symptom import Symptom

OFF = "AssertionError: off by 0.5"


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        (ran(a="AssertionError: off by 0.25"), "bad"),
        (ran(a="passed", old="KeyError"), "good"),
        (ran(a="passed", b="TypeError"), "good"),
        (ran(a="TypeError"), "skipped"),
        (ran(a="skipped"), "skipped"),
        (ran(b=OFF), "skipped"),
        (cell(status="not-built", cause="config"), "skipped"),
    ],
)
def test_only_the_same_failure_is_bad(result, outcome):
    symptom = Symptom(ran(a="passed", old="KeyError"), ran(a=OFF, old="KeyError"))
    assert symptom.judge(result)[0] == outcome


def test_a_build_that_breaks_can_be_what_is_sought():
    def broken(reason):
        return cell(status="not-built", cause="config", reason=reason)

    symptom = Symptom(cell(), broken("a.cu(12): error: no member x"))
    outcomes = [symptom.judge(each)[0] for each in (broken("a.cu(14): error: no member x"), broken("no CMake"), cell())]
    assert outcomes == ["bad", "skipped", "good"]
