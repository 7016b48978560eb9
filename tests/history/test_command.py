import pytest
from msgspec.structs import replace
from support.browser import drive
from support.history import BOOM, MATRIX, START, add, git, night, ran, tried
from support.results import HOSTILE

from orchestrator.history.analysis.cards import suspect_gpus
from orchestrator.machine_settings import machine_settings
from orchestrator.results.combine import worst_of
from orchestrator.results.record import Attempt

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"


def states(repository, *words):
    found = repository.hwmatrix("history", "--json", *words)
    return {test["test"].rpartition("::")[2]: test["state"] for test in found["tests"]}


def gpus(repository):
    return {gpu["id"]: gpu["state"] for gpu in repository.hwmatrix("history", "--json")["gpus"]}


@pytest.fixture
def week(repository):
    """A regression, a flake, a bad card, a test that slows down and one that vanishes."""
    commits = []
    for day in range(7):
        commits.append(repository.commit())
        tests = {
            "sound": "passed",
            "broken": BOOM if day >= 4 else "passed",
            "flake": "flaky" if day in (2, 4) else "passed",
            "wrong_sums": "AssertionError: nan" if day % 2 else "passed",
            "slow": tried("slow", "passed", seconds=30 if day >= 5 else 2),
        }
        repository.add(day, ran(gpu=f"GPU-{day % 2}", **tests, **({"gone": "passed"} if day < 3 else {})))
    return commits


def test_a_week_shows_every_incident(repository, week):
    def test(name, state, failures, since=None):
        return {"cell": "a100-unit", "test": f"tests/test_all.py::{name}", "state": state, "since": since} | {
            "runs": 7,
            "failures": failures,
        }

    found = repository.hwmatrix("history", "--json", "--test", "*broken", "--test", "*::flake", "--test", "*::s*d")
    assert found == {
        "tests": [test("flake", "flaky", 2), test("broken", "failing", 3, week[4]), test("sound", "passing", 0)],
        "gpus": [{"id": "GPU-0", "state": "ok"}, {"id": "GPU-1", "state": "suspect"}],
    }
    assert states(repository)["wrong_sums"] == "passing"
    text = repository.hwmatrix("history")
    for words in (
        f"failing on main since {week[4][:7]} (3 nights), in a100-unit",
        "failed 2 of 7 runs",
        "GPU-1\n    tests/test_all.py::wrong_sums failed on it 3 times in a row",
        f"::slow\n    30.0s, from 2.0s, since {week[5][:7]}",
        f"::gone\n    gone since {week[3][:7]}",
        "7.0 GPU-minutes",
    ):
        assert words in text
    assert "no results" in repository.hwmatrix("history", "t4")
    assert "No test" in repository.hwmatrix("history", "--test", "typo")


def test_the_proposed_rule_can_be_pasted_and_is_named_once_the_flake_is_fixed(repository, week):
    rule = repository.hwmatrix("history").partition("add to 'rules':\n")[2]
    assert '- when: "hardware = a100"\n    tests: ["tests/test_all.py::flake"]\n    quarantine:' in rule
    repository.write("matrix.yaml", f"{MATRIX}rules:\n{rule}")
    text = repository.hwmatrix("history")
    assert "under the quarantine rule at matrix.yaml:" in text
    assert "add to 'rules'" not in text
    for day in range(7, 25):
        assert day not in (10, 24) or "no longer needed" not in repository.hwmatrix("history")
        repository.add(day, ran(flake="passed"))
    assert "no longer needed:\n  matrix.yaml:" in repository.hwmatrix("history")
    assert states(repository) == {"flake": "passing"}


def test_an_xfail_rule_is_needed_until_every_cell_under_it_passes(repository):
    repository.write("matrix.yaml", MATRIX + "rules: [{tests: '*::a', xfail: wrong}]")
    expected = replace(tried("a", BOOM), status="xfailed")
    for day in range(7):
        repository.add(day, ran(a="passed"), ran("t4-unit", a="passed" if day > 3 else expected))
        text = repository.hwmatrix("history")
        assert ("no longer needed" in text, "as a rule expects" in text) == (day == 6, day <= 3)


@pytest.mark.parametrize(
    ("second", "state"),
    [({}, "flaky"), ({"dirty": True, "changed": {"lib.py": "1"}}, "passing"), ({"args": ["--fp32"]}, "passing")],
)
def test_a_flake_is_proven_only_on_one_source(repository, second, state):
    repository.add(0, ran(a=BOOM, b=BOOM))
    repository.add(1, ran(a="passed"), **second)
    assert states(repository)["a"] == state


def test_other_packages_prove_no_flake(repository):
    repository.add(0, ran(a=BOOM, fields={"packages": {"torch": "2.12"}}))
    repository.add(1, ran(a="passed", fields={"packages": {"torch": "2.13"}}))
    assert states(repository) == {"a": "passing"}


def test_a_flake_that_now_always_fails_is_failing(repository):
    for day in range(20):
        repository.add(day, ran(a="flaky" if day == 15 else "passed"))
    first = repository.commit()
    seen = []
    for day in (20, 21, 22):
        repository.add(day, ran(a=BOOM))
        [test] = repository.hwmatrix("history", "--json")["tests"]
        seen.append((test["state"], test["since"]))
        repository.commit()
    assert seen == [("flaky", None), ("flaky", None), ("failing", first)]


def test_a_failing_test_that_was_removed_goes_even_from_a_cell_that_stays_red(repository):
    repository.add(0, ran(removed=BOOM, other=BOOM))
    for day in (1, 2, 3):
        assert "removed" in states(repository)
        repository.add(day, ran(other=BOOM))
    assert states(repository) == {"other": "failing"}


def test_repeats_prove_a_flake_or_a_bad_card(repository):
    runs = [ran(gpu=f"GPU-{n % 2}", a=BOOM if n < 2 else "passed", b=BOOM if n % 2 else "passed") for n in range(6)]
    repository.add(0, worst_of(runs, 6))
    found = repository.hwmatrix("history", "--json")
    assert [(test["state"], test["runs"], test["failures"]) for test in found["tests"]] == [
        ("flaky", 6, 2),
        ("passing", 6, 3),
    ]
    assert gpus(repository) == {"GPU-0": "ok", "GPU-1": "suspect"}


@pytest.mark.parametrize("cause", ["device", "test"])
def test_a_device_fault_is_the_cards_and_passes_clear_it(repository, cause):
    attempts = [Attempt(exit_code=1, cause=cause, evidence=ECC, gpus=["GPU-1"]), Attempt(exit_code=0, gpus=["GPU-0"])]
    repository.add(0, ran(a=replace(tried("a", ECC), status="flaky"), fields={"attempts": attempts}))
    assert states(repository) == {"a": "passing"}
    for day in (1, 2, 3):
        assert gpus(repository) == {"GPU-0": "ok", "GPU-1": "suspect"}
        assert suspect_gpus("any host") == {"GPU-1": f"a device fault: {ECC}"}
        repository.add(day, ran(gpu="GPU-1", a="passed"))
    assert (set(gpus(repository).values()), suspect_gpus("any host")) == ({"ok"}, {})


def test_a_pass_clears_a_card_and_its_failures_stay_no_flake(repository):
    for day, (gpu, outcome) in enumerate([("renderD1", BOOM), ("renderD0", "passed"), ("renderD1", BOOM)]):
        repository.add(day, ran(gpu=gpu, a=outcome))
    assert (list(suspect_gpus("runner")), suspect_gpus("another host")) == (["renderD1"], {})
    repository.commit()
    repository.add(3, ran(gpu="renderD1", a="passed"))
    assert (suspect_gpus("runner"), states(repository)) == ({}, {"a": "passing"})


def test_a_card_that_goes_bad_under_one_value_of_an_axis_makes_no_flake(repository):
    repository.write("matrix.yaml", "matrix: {hardware: a100, n: [1, 2]}\nsuites: {unit: pytest}\n")
    for day, outcome in enumerate(["passed", BOOM, BOOM]):
        repository.add(day, ran("a100-n1-unit", "GPU-0", a="passed"), ran("a100-n2-unit", "GPU-1", a=outcome))
    said = repository.hwmatrix("history")
    assert "it may be the card, since it has failed only on GPU-1" in said
    assert "quarantine" not in said
    assert suspect_gpus("runner") == {}


def test_a_failure_that_came_with_a_package_says_so_once_for_all_parameters(repository):
    for day, (version, outcome) in enumerate([("1.0", "passed"), ("2.0", BOOM)]):
        repository.add(day, ran(fields={"packages": {"gear": version}}, **{"a[1]": outcome, "a[2]": outcome}))
    said = repository.hwmatrix("history")
    assert "a[1] and 1 more" in said
    assert said.count("with other versions of gear") == 1


def test_among_many_flakes_it_takes_more_to_suspect_a_card(repository):
    for day in range(6):
        flakes = {f"flake{n}": "flaky" for n in range(20)}
        repository.add(day, ran(gpu=f"GPU-{day % 2}", a=BOOM if day % 2 else "passed", **flakes))
        assert list(suspect_gpus("runner")) == (["GPU-1"] if day == 5 else [])


def test_a_regression_that_came_and_went_on_one_card_blames_no_card(repository):
    for day, (gpu, outcome) in enumerate([(0, "passed"), (1, BOOM), (1, BOOM), (0, "passed")]):
        repository.commit()
        repository.add(day, ran(gpu=f"GPU-{gpu}", a=outcome))
    assert suspect_gpus("runner") == {}


def test_commits_go_in_their_own_order_and_other_branches_are_left_out(repository):
    old, bad = repository.head, repository.commit()
    repository.add(1, ran(a=BOOM))
    repository.add(2, ran(a="passed"), at=old)
    git(repository.root, "checkout", "-b", "fix")
    repository.add(3, ran(a="passed"), at=repository.commit(), branch="fix")
    repository.add(4, ran(a="passed"), at="e" * 40, branch="12/merge")
    assert states(repository) == {"a": "passing"}
    git(repository.root, "checkout", "main")
    text = repository.hwmatrix("history")
    assert f"failing on main since {bad[:7]} (1 run)" in text
    assert "not counting 2 runs of other branches" in text


def test_add_imports_what_it_can_once(repository, tmp_path):
    repository.save(repository.results(0, ran(a=BOOM)), "artifacts/one")
    repository.save(night(1, "c1", ran(b=BOOM), repository=[], first_commit=None), "artifacts/of the first release")
    repository.save(night(2, "c2", ran(c=BOOM)), "artifacts/of another project")
    text = repository.hwmatrix("history", "add", tmp_path / "artifacts")
    assert "Added 3 runs" in text
    assert "1 of the runs are of another repository" in text
    (tmp_path / "cut.json").write_text("{")
    text = repository.hwmatrix("history", "add", tmp_path / "cut.json", tmp_path / "artifacts", code=2)
    assert "cut.json: is cut short" in text
    assert "Added 0 runs" in text
    assert states(repository) == {"a": "failing", "b": "failing"}
    assert "no earlier run" in repository.hwmatrix("run", "--failed", code=2)
    assert "name results files" in repository.hwmatrix("history", "add", code=2)


def test_reading_makes_no_store_and_a_damaged_one_is_an_error_of_the_machine(repository):
    assert repository.hwmatrix("history", "--json", "--html", "../empty.html") == {"tests": [], "gpus": []}
    assert not machine_settings().history.exists()
    machine_settings().history.write_text("no database " * 100)
    assert "is damaged" in repository.hwmatrix("history", code=3)
    assert suspect_gpus("runner") == {}


def add_hostile(repository):
    cell = ran(gpu=HOSTILE, a=tried(f"{HOSTILE}::{HOSTILE}", HOSTILE), fields={"reason": HOSTILE})
    results = repository.results(6, cell, replace(cell, id=HOSTILE), at=f"--output={HOSTILE}", branch=None)
    add(replace(results, started=START + 6.5 * 86400), replace(results, started=-1e11), replace(results, started=1e11))


def test_imported_text_is_only_text(repository):
    add_hostile(repository)
    text = repository.hwmatrix("history")
    assert "owned" in text
    assert "\x1b" not in text
    assert not any(line.lstrip().startswith("::") or "##[" in line for line in text.splitlines())
    assert git(repository.root, "status", "--porcelain") == ""


@pytest.mark.browser
def test_the_page_shows_nights_strips_and_gpu_time(repository, week, tmp_path):
    add_hostile(repository)
    repository.hwmatrix("history", "--html", tmp_path / "history.html")
    steps = """
      const row = (name) => all(".line").find((line) => line.querySelector("b")?.textContent.endsWith(name));
      const squares = (name) => [...row(name).querySelectorAll("i")].slice(1, 8);
      for (const name of ["a100-unit", "::broken", "::flake", "::wrong_sums"])
        seen[name] = squares(name).map((square) => square.className[0]).join("");
      const bars = all(".bars i").slice(1, 9).map((bar) => bar.getBoundingClientRect());
      seen.bars = bars.map((bar) => Math.round(bar.height));
      seen.aligned = squares("::flake").every((square, n) => square.getBoundingClientRect().x === bars[n].x);
      seen.note = squares("::broken")[4].title;
      seen.foreign = all("img, script, link, [src], [href]").length;
      seen.title = page.document.title;
    """
    assert drive(tmp_path / "history.html", steps) == {
        "a100-unit": "gbwbbbb",
        "::broken": "ggggbbb",
        "::flake": "ggwgwgg",
        "::wrong_sums": "gcgcgcg",
        "bars": [60] * 7 + [120],
        "aligned": True,
        "note": f"2023-11-18: failed at {week[4][:7]} on GPU-0: {BOOM}",
        "foreign": 0,
        "title": "hwmatrix: history of lib",
    }
