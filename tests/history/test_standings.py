"""`report` on made-up results of real commits. test_baseline.py runs real tests."""

import pytest
from msgspec.structs import replace
from support.browser import drive
from support.history import BOOM, git, ran, tried
from support.results import HOSTILE

from orchestrator.machine_settings import machine_settings
from orchestrator.results.combine import worst_of
from orchestrator.results.record import Attempt

ALLOW = ("--baseline", "main", "--allow-known")


def branch(repository, edited="lib.py"):
    git(repository.root, "checkout", "-b", "change")
    return repository.commit(edited)


def report(repository, *cells, words=ALLOW, code=1, day=20, **fields):
    """The failed tests by name."""
    file = repository.save(repository.results(day, *cells, branch="change", **fields))
    found = repository.hwmatrix("report", file, "--json", *words, code=code)
    tests = (test for cell in found["cells"] for test in cell["tests"] if test["status"] == "failed")
    return {test["id"].rpartition("::")[2]: test for test in tests}


def standings(tests):
    return {name: test["standing"] for name, test in tests.items()}


@pytest.fixture
def main(repository):
    """Ten nights, with a test that flakes and one that has failed for three. Then a change begins."""
    commits = []
    for day in range(10):
        commits.append(repository.commit())
        old = "AssertionError: 3 values are off by 0.01" if day >= 7 else "passed"
        repository.add(day, ran(sound="passed", old=old, flake="flaky" if day == 5 else "passed"))
    branch(repository)
    return commits


OLD = "AssertionError: 3 values are off by 0.02"


def test_each_standing_with_its_evidence(repository, main):
    tests = report(repository, ran(sound=BOOM, old=OLD, flake=BOOM, added=BOOM))
    assert {name: (test["standing"], test["history"].partition(", and")[0]) for name, test in tests.items()} == {
        "sound": ("new", f"new in this change: it passes at the base, {main[9][:7]}"),
        "old": ("already-failing", f"already failing on main since {main[7][:7]} (3 nights)"),
        "flake": ("known-flaky", "known flaky: 1 of 10 runs failed"),
        "added": ("unknown", "unknown: it did not run at the base"),
    }


def test_without_a_baseline_the_summary_goes_by_earlier_runs(repository, main, tmp_path):
    file = repository.save(repository.results(10, ran(sound=HOSTILE, old=OLD, flake=BOOM, added="KeyError")))
    text = repository.hwmatrix("report", file, "--out", tmp_path / "merged", code=1)
    assert [
        line.removeprefix("  History: ").partition(", and")[0] for line in text.splitlines() if "History" in line
    ] == [
        f"new: it passed at {main[9][:7]} on 2023-11-23",
        f"failing on main since {main[7][:7]} (4 nights)",
        "flaky: 2 of 11 runs failed",
        "unknown: it has no earlier result in this cell",
    ]
    assert "**History:** failing on main since" in (tmp_path / "merged" / "summary.md").read_text()


def test_with_no_history_the_summary_says_nothing_of_it(repository):
    assert "History" not in repository.hwmatrix("report", repository.save(repository.results(0, ran(a=BOOM))), code=1)


@pytest.mark.browser
def test_the_page_of_a_run_shows_standings(repository, main, tmp_path):
    file = repository.save(repository.results(10, ran(old=OLD)))
    repository.hwmatrix("report", file, "--out", tmp_path / "merged", "--baseline", "main", code=1)
    seen = drive(tmp_path / "merged" / "report.html", "seen.standings = texts('.standing')")
    assert seen == {"standings": [f"History: already failing on main since {main[7][:7]} (3 nights)"]}


def test_known_failures_are_excused_only_on_request(repository, main, tmp_path):
    known = ran(sound="passed", old=OLD, flake=BOOM)
    report(repository, known, words=("--baseline", "main"), code=1)
    report(repository, known, words=(*ALLOW, "--out", tmp_path / "merged"), code=0)
    repository.hwmatrix("report", tmp_path / "merged", code=1)
    report(repository, known, ran("t4-unit", old=OLD), code=1)
    report(repository, known, replace(ran("t4-unit"), status="cancelled"), code=3)
    report(repository, known, replace(ran("t4-unit"), status="failed", cause="test"), code=1)
    assert "add --baseline" in repository.hwmatrix("report", tmp_path / "merged", "--allow-known", code=2)
    assert "neither" in repository.hwmatrix("report", tmp_path / "merged", "--baseline=--all", code=2)


def test_a_known_test_that_fails_in_a_new_way_is_new(repository, main):
    assert standings(report(repository, ran(old="KeyError: 'x'", flake="KeyError: 'x'"))) == {
        "old": "new",
        "flake": "new",
    }
    elsewhere = tried("old", OLD)
    elsewhere.failures[0].detail = ">   assert_close(gradient, expected)"
    twice = tried("flake", BOOM)
    twice.failures += tried("flake", "OSError: in teardown").failures
    assert standings(report(repository, ran(old=elsewhere, flake=twice))) == {"old": "new", "flake": "new"}


@pytest.mark.parametrize(
    ("message", "objection"),
    [
        ("AssertionError: 3 values are off by 42.5", "42.5 where it had 0.01"),
        ("AssertionError: 4 values are off by 0.01", "4 where it had 3"),
    ],
)
def test_a_wrong_result_that_got_worse_is_not_excused(repository, main, message, objection):
    assert objection in report(repository, ran(old=message))["old"]["history"]


@pytest.mark.parametrize("edited", ["tests/test_all.py", "tests/conftest.py", "conftest.py"])
def test_a_test_that_the_change_edited_is_not_excused(repository, main, edited):
    assert f"edited {edited}" in report(repository, ran(old=OLD), dirty=True, changed={edited: "1"})["old"]["history"]
    repository.commit(edited)
    assert f"edited {edited}" in report(repository, ran(old=OLD))["old"]["history"]


def test_the_changes_own_runs_are_no_evidence(repository, main):
    repository.add(11, ran(sound="flaky"), branch="main")
    repository.add(12, ran(sound=BOOM), at=main[9], dirty=True, changed={"lib.py": "1"})
    repository.commit()
    assert standings(report(repository, ran(sound=BOOM))) == {"sound": "new"}


@pytest.mark.parametrize("source", [{}, {"dirty": True, "changed": {"downloads/x.whl": "1"}}])
def test_a_push_to_main_is_not_excused_by_itself(repository, main, source):
    assert "already holds all" in report(repository, ran(old=OLD), at=main[9], **source)["old"]["history"]


def test_a_flake_that_now_fails_every_time_is_not_excused(repository, main):
    assert (
        "all of its 5 tries" in report(repository, worst_of([ran(flake=BOOM) for _ in range(5)], 5))["flake"]["history"]
    )


def test_a_flake_of_long_ago_is_not_known(repository, main):
    assert standings(report(repository, ran(flake=BOOM), day=40)) == {"flake": "new"}


def test_a_cell_that_stopped_early_or_lacks_a_chunk_is_not_excused(repository, main):
    stopped = ran(old=OLD, fields={"attempts": [Attempt(exit_code=1, cause="test")]})
    assert "did not run all" in report(repository, stopped)["old"]["history"]
    assert "never reported" in report(repository, ran(old=OLD, fields={"chunk": (1, 2)}))["old"]["history"]


def test_other_arguments_are_another_test(repository, main):
    assert standings(report(repository, ran(old=OLD), args=["--dtype=fp16"])) == {"old": "unknown"}


def test_failures_on_a_bad_card_excuse_nothing(repository):
    for day, (gpu, outcome) in enumerate([(1, BOOM), (0, "passed"), (1, BOOM)]):
        repository.add(day, ran(gpu=f"GPU-{gpu}", a=outcome))
    branch(repository)
    assert standings(report(repository, ran(gpu="GPU-0", a=BOOM))) == {"a": "new"}
    assert "GPU-1 is suspect" in report(repository, ran(gpu="GPU-1", a=BOOM))["a"]["history"]


def test_results_serve_as_a_baseline_even_without_a_store(repository):
    machine_settings().history.write_text("no database " * 100)
    base = repository.save(repository.results(0, ran(a=BOOM, b="passed")), "base")
    edited = repository.save(repository.results(1, ran(a=BOOM), dirty=True, changed={"lib.py": "1"}), "edited")
    branch(repository)
    words = ("--baseline", base, "--allow-known")
    assert standings(report(repository, ran(a=BOOM, b=BOOM), words=words)) == {"a": "already-failing", "b": "new"}
    report(repository, ran(a=BOOM), words=words, code=0)
    assert "git cannot tell" in report(repository, ran(a=BOOM), words=words, at="e" * 40)["a"]["history"]
    own = report(repository, ran(a=BOOM), words=("--baseline", edited, "--allow-known"))
    assert "may be the change's own" in own["a"]["history"]


def test_what_a_file_says_was_excused_is_not(repository):
    report(repository, ran(a=BOOM, fields={"excused": True}), words=(), code=1)
