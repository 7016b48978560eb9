"""The fold of chunks, where stories do not reach."""

from msgspec.structs import replace

from orchestrator.results.chunks import fold_chunks, ignored_split
from orchestrator.results.record import Attempt, CellResult, Failure, Share, Tally, TestResult


def chunk(index, status="passed", tests=(), **share):
    share = Share(**{"found": Tally(2, 3), "taken": Tally(1, index), **share})
    failed = status == "failed"
    attempt = Attempt(chunk=(index, 2), cause="test" if failed else None, only_tests_failed=failed)
    return CellResult(id="a", status=status, chunk=(index, 2), share=share, attempts=[attempt], tests=list(tests))


def test_as_many_tests_as_were_collected_are_not_enough_if_one_ran_twice():
    assert fold_chunks([chunk(1), chunk(2)]).status == "passed"
    cell = fold_chunks([chunk(1), chunk(2, taken=Tally(1, 1))])
    assert (cell.status, cell.cause) == ("failed", "config")
    assert "dealt by different plans" in cell.reason


def test_a_chunk_that_a_rule_skipped_on_its_machine_is_a_gap():
    skipped = CellResult(id="a", status="skipped", chunk=(2, 2))
    assert fold_chunks([chunk(1), skipped]).reason == "Chunk 2/2 of a never reported."
    assert fold_chunks([replace(skipped, chunk=(1, 2)), skipped]).status == "skipped"


def test_failed_tests_are_all_that_is_wrong_only_if_the_other_chunks_are_sound():
    def only_tests_failed(*others):
        return fold_chunks([chunk(1, "failed"), *others]).attempts[-1].only_tests_failed

    assert only_tests_failed(chunk(2))
    assert not only_tests_failed()
    assert not only_tests_failed(chunk(2, "cancelled"))
    assert not only_tests_failed(chunk(2, found=Tally(3, 9)))


def test_a_broken_file_is_listed_once_and_a_test_of_two_runs_twice():
    tests = [
        TestResult(id="b.py", status="failed", failures=[Failure(message="ImportError")]),
        TestResult(id="a.py::t", status="passed"),
    ]
    cell = fold_chunks([chunk(1, "failed", tests), chunk(2, "failed", tests)])
    assert [test.id for test in cell.tests] == ["a.py::t", "a.py::t", "b.py"]
    assert [failure.attempt for failure in cell.tests[-1].failures] == [1, 2]


def test_chunks_that_all_had_nothing_to_run_did_not_ignore_the_split():
    assert "may ignore" in ignored_split([chunk(index, found=Tally()) for index in (1, 2)])
    assert ignored_split([chunk(index, "skipped", found=Tally()) for index in (1, 2)]) is None
