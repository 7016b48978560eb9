"""The history on its way from run to run, through each system's mock, with made-up results."""

import json

import pytest
from support.ci_players import PLAYERS, GitHub
from support.ci_players.player import TOKEN
from support.history import DAY, START, Repository, add, git, night, query, ran
from support.pipelines import check_schema

from orchestrator.ci.pipeline.carrying import store_in
from orchestrator.ci.pipeline.results import RUNS
from orchestrator.history import pruning
from orchestrator.results.store import save


class Main:
    """Runs of the main branch, of which only the plan and the report take place, in this process."""

    def __init__(self, ci, repository, monkeypatch):
        self.ci, self.repository, self._monkeypatch = ci, repository, monkeypatch
        self.history = repository.root / ".hwmatrix/history"

    def plan(self, *words):
        self.run = self.ci.new_run("push")
        for name, value in (self.ci.variables_of(self.run, self.ci.scratch) | {"HWMATRIX_API_TOKEN": TOKEN}).items():
            self._monkeypatch.setenv(name, str(value))
        return self.repository.hwmatrix("pipeline", "plan", self.ci.system, *words)

    def report(self, day):
        """What it leaves is not yet uploaded."""
        save(self.repository.results(day, ran(test_a="passed")), self.repository.root / RUNS / "job")
        said = self.repository.hwmatrix("pipeline", "report")
        self.run.report = self.history.rename(self.ci.scratch / f"left-{day}")
        return said

    def whole_run(self, day):
        self.plan()
        said = self.report(day)
        self.ci.plant(self.run, self.run.report)
        return said

    def days_known(self):
        self.plan()
        with store_in(self.repository.root / ".hwmatrix/plan"):
            return sorted((started - START) / DAY for (started,) in query("SELECT started FROM results"))


on_each_system = pytest.mark.parametrize("main", PLAYERS, indirect=True)


@pytest.fixture
def main(request, tmp_path, monkeypatch, capsys):
    repository = Repository(tmp_path / "lib", monkeypatch, capsys)
    with getattr(request, "param", GitHub)(repository.root, tmp_path) as ci:
        yield Main(ci, repository, monkeypatch)


@on_each_system
def test_runs_that_overlap_lose_nothing(main):
    main.whole_run(1)
    main.plan()
    main.report(2)
    slow, left = main.run, main.run.report
    slow.report = None
    main.whole_run(3)
    main.whole_run(4)
    slow.report = left
    main.ci.plant(slow, left)
    assert main.days_known() == [1, 2, 3, 4]


@on_each_system
def test_only_a_push_or_a_night_of_the_main_branch_is_believed(main, tmp_path):
    runs = [("night", "main"), ("manual", "main"), ("push", "other"), ("pull_request", "main")]
    git(main.repository.root, "branch", "other")
    for day, (event, branch) in enumerate(runs):
        save(main.repository.results(day, ran(test_a="passed")), tmp_path / str(day))
        main.ci.plant(main.ci.new_run(event, branch, is_of_a_fork=event == "pull_request"), tmp_path / str(day))
    assert main.days_known() == [0]


def test_only_the_newest_store_is_downloaded(main):
    for day in (1, 2, 3):
        main.whole_run(day)
    for run in main.ci.runs[:2]:
        for file in main.ci.artifacts_of(run).rglob("results.json"):
            save(main.repository.results(99, ran(test_a="passed")), file.parent)
    assert main.days_known() == [1, 2, 3]


@on_each_system
def test_a_service_that_does_not_answer_loses_nothing(main):
    main.whole_run(1)
    main.ci.refuses = lambda path: 403
    assert "could not be fetched" in main.plan()
    assert "leaves only its results" in main.whole_run(2)
    main.ci.refuses = lambda path: None
    assert main.days_known() == [1, 2]


def test_a_damaged_store_gives_way_to_the_one_before(main):
    main.whole_run(1)
    main.whole_run(2)
    [store] = main.ci.artifacts_of(main.run).rglob("history.db")
    store.write_bytes(store.read_bytes()[:20_000])
    assert main.days_known() == [1, 2]


def test_the_history_begins_again_when_all_has_expired(main):
    main.whole_run(1)
    main.ci.lose_artifacts()
    assert "has left a history yet" in main.plan()
    main.whole_run(2)
    assert main.days_known() == [2]


def test_what_is_carried_is_pruned(main):
    for day in (1, 50, 100):
        main.whole_run(day)
    assert main.days_known() == [50, 100]


def test_many_artifacts_of_forks_do_not_hide_the_main_branchs(main):
    main.whole_run(1)
    fork = main.ci.new_run("pull_request", is_of_a_fork=True)
    for _ in range(120):
        main.ci.plant(fork, main.ci.runs[0].report)
    assert main.days_known() == [1]


@pytest.mark.parametrize("main", PLAYERS[1:], indirect=True)
def test_the_planned_jobs_pass_their_schema(main, monkeypatch, tmp_path):
    monkeypatch.setenv("HWMATRIX_REGISTRY", "registry.invalid/team")
    jobs = main.plan().partition("Note:")[0]
    assert "hwmatrix pipeline build" in jobs
    (tmp_path / "jobs.yml").write_text(jobs)
    check_schema(main.ci.system, tmp_path / "jobs.yml")


def test_a_stage_out_of_place_says_what_is_missing(main, monkeypatch):
    hwmatrix = main.repository.hwmatrix
    assert "GITHUB_EVENT_NAME is not set" in hwmatrix("pipeline", "plan", "github", code=2)
    assert "run the whole pipeline again" in hwmatrix("pipeline", "report", code=2)
    monkeypatch.setenv("HWMATRIX_SELECT", "t4")
    tests = main.plan().splitlines()[0].removeprefix("tests=")
    assert json.loads(tests)["include"] == [{"name": "t4-unit", "runner": ["self-hosted", "t4"]}]
    assert "no test job 't4-uni'" in hwmatrix("pipeline", "test", "t4-uni", code=2)
    assert "No test job left any results" in hwmatrix("pipeline", "report", code=3)


def test_pruning_keeps_the_newest_results_of_each_cell_and_only_what_they_use(monkeypatch):
    monkeypatch.setattr(pruning, "MOST_RESULTS", 2)
    add(night(1, "a" * 40, ran(test_gone="an old error"), ran("t4-unit", test_b="passed")))
    add(*(night(day, "b" * 40, ran(test_a="a new error")) for day in (2, 3)))
    assert pruning.prune() == 1
    assert query("SELECT message FROM errors") == [("a new error",)]
    assert sorted(name.rpartition("::")[2] for (name,) in query("SELECT name FROM tests")) == ["test_a", "test_b"]
    assert query("PRAGMA foreign_key_check") == []
    assert pruning.prune() == 0
