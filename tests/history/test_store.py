import hashlib
import json
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from msgspec.structs import replace
from support.history import BOOM, add, commit, git, night, query, ran, tried
from support.results import hostile
from support.runs import write_matrix

from orchestrator.history.project_history import History
from orchestrator.history.store import durations
from orchestrator.history.store.database import reading
from orchestrator.history.store.projects import ProjectKey
from orchestrator.machine_settings import machine_settings
from orchestrator.project import open_project
from orchestrator.results.merge import merge
from orchestrator.source.checkout import describe_checkout


def history_of(results, tmp_path):
    history = History(tmp_path / "matrix.yaml")
    history.project = ProjectKey.of(results)
    return history


def everything():
    tables = [name for (name,) in query("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {table: query(f"SELECT * FROM {table}") for table in tables}


def test_a_merged_file_and_its_parts_are_the_same(monkeypatch, tmp_path):
    parts = [night(0, "c1", ran(a=BOOM, b="passed")), night(1, "c1", ran(a="passed", b="flaky"), ran("t4-unit"))]
    assert add(*parts) == 3
    from_parts = everything()
    assert add(*parts, merge(parts), merge([merge(parts), parts[0]])) == 0
    assert everything() == from_parts
    monkeypatch.setenv("HWMATRIX_HISTORY", str(tmp_path))
    assert add(merge(parts)) == 3
    assert everything() == from_parts


def test_only_a_result_that_was_cut_short_is_replaced():
    final = night(0, "c1", ran(a=BOOM))
    assert add(replace(final, cells=[replace(ran(a="flaky"), status="cancelled")])) == 1
    assert add(final) == 1
    assert add(replace(final, cells=[ran(a="passed")])) == 0
    assert query("SELECT results.status, outcomes.status FROM results, outcomes") == [("failed", "failed")]


def test_any_text_and_number_can_be_stored():
    odd = ran(a=tried("x\udc80::y", "\udc80", seconds=1e300), b=tried("b", "passed", seconds=-1))
    odd.attempts[0].exit_code = 10**30
    assert add(hostile(), night(0, "'; DROP TABLE runs; --", odd)) == 5


def test_a_cells_duration_is_from_its_latest_whole_run(tmp_path):
    latest = night(2, "c1", ran(seconds=20))
    narrowed = night(3, "c1", ran(seconds=1), ran("t4-unit", seconds=2), args=["-k", "conv"])
    elsewhere = night(4, "e1", ran(seconds=99), first_commit="e" * 40)
    add(latest, night(1, "c1", ran(seconds=10)), narrowed, elsewhere)
    assert history_of(latest, tmp_path).durations() == {"a100-unit": 20, "t4-unit": 2}


def test_test_durations_fall_back_on_the_nearest_like_cell(tmp_path):
    (tmp_path / "matrix.yaml").write_text("matrix: {hardware: [a100, t4, h100], n: [1, 2]}\nsuites: {unit: a, e2e: b}")
    cells = {cell.id: cell for cell in open_project(tmp_path).select().cells}

    def timed(cell, seconds, **fields):
        return ran(cell, fields=fields, **{name: tried(f"t::{name}", "passed", each) for name, each in seconds.items()})

    first = night(0, "c1", timed("a100-n1-unit", {"a": 1, "gone": 9}))
    add(first, night(1, "c2", timed("a100-n1-unit", {"a": 2, "b": 3})))
    add(night(2, "c2", timed("a100-n1-unit", {"b": 4}), args=["-k", "b"]))
    add(night(3, "c2", timed("t4-n1-unit", {"a": 8}, chunk=(1, 2))))
    add(night(3, "c2", ran("t4-n1-unit", fields={"chunk": (2, 2)}, b=tried("t::b", "skipped"), c=tried("t::c", BOOM))))
    found = {name: history_of(first, tmp_path).test_durations(cell) for name, cell in cells.items()}
    assert found["a100-n1-unit"] == found["a100-n2-unit"] == {"t::a": 2, "t::b": 4}
    assert found["t4-n1-unit"] == found["h100-n1-unit"] == {"t::a": 8, "t::b": 0, "t::c": 1}
    assert found["a100-n1-e2e"] == {}


def run_in(folder, day, seconds):
    add(replace(night(day, None, ran(seconds=seconds)), source=describe_checkout(folder)))


def known_in(folder, file="matrix.yaml"):
    return History(folder / file).durations().get("a100-unit")


@pytest.mark.slow
@pytest.mark.parametrize("remote", [None, "https://example.org/us/lib.git"])
@pytest.mark.parametrize("shallow_first", [False, True])
def test_every_clone_finds_the_history(tmp_path, remote, shallow_first):
    origin, shallow, full = tmp_path / "origin", tmp_path / "shallow", tmp_path / "full"
    origin.mkdir()
    commit(origin, "first")
    commit(origin, "second")
    git(tmp_path, "clone", "--depth=1", origin.as_uri(), shallow)
    git(tmp_path, "clone", origin, full)
    git(full, "remote", "set-url", "origin", "https://example.org/fork/renamed.git")
    if remote:
        git(origin, "remote", "add", "origin", remote)
        git(shallow, "remote", "set-url", "origin", remote)
    if shallow_first:
        run_in(shallow, 0, seconds=1)
        assert known_in(origin) == 1
    commit(origin, "third")
    commit(shallow, "a change")
    run_in(origin, 1, seconds=2)
    assert [known_in(each) for each in (origin, shallow, full)] == [2, 2, 2]
    assert known_in(origin, "other.yaml") is None


@pytest.mark.slow
def test_a_folder_keeps_its_history_into_git_and_the_next_repository_there_has_its_own(tmp_path):
    run_in(tmp_path, 0, seconds=1)
    assert known_in(tmp_path) == 1
    commit(tmp_path, "first")
    assert known_in(tmp_path) == 1
    run_in(tmp_path, 1, seconds=2)
    shutil.rmtree(tmp_path / ".git")
    commit(tmp_path, "another project")
    assert known_in(tmp_path) is None


def test_the_side_files_of_the_first_release_are_taken_over(tmp_path):
    results = night(0, "c1", replace(ran("t4-unit"), status="cancelled"), ran(seconds=5))
    name = hashlib.sha256(bytes(tmp_path / "matrix.yaml")).hexdigest()[:16]
    folder = machine_settings().home / "projects" / name
    folder.mkdir(parents=True)
    (folder / "durations.json").write_text(json.dumps({"t4-unit": 7.0, "a100-unit": 1.0}))
    (folder / "failed.json").write_text(json.dumps(["t4-unit", "a100-unit"]))
    (folder / "last").write_text("/old/results.json")
    history = history_of(results, tmp_path)
    assert str(history.last_results()) == "/old/results.json"
    assert set(history.open_failures()) == {"t4-unit", "a100-unit"}
    assert history.durations() == {"t4-unit": 7, "a100-unit": 1}

    history.remember(results, tmp_path / "results.json")
    add(night(-1, "c0", ran(a=BOOM)))

    assert [file.name for file in folder.iterdir()] == ["open-failures.json"]
    assert (history.last_results(), set(history.open_failures())) == (tmp_path / "results.json", {"t4-unit"})
    assert history.durations() == {"t4-unit": 7, "a100-unit": 5}


def spoil(path, how):
    if how == "no database":
        path.write_text("not a database\n" * 100)
    elif how == "cut short":
        path.write_bytes(path.read_bytes()[:9000])
    else:
        with closing(sqlite3.connect(path)) as database:
            database.execute({"newer": "PRAGMA user_version = 2", "foreign": "PRAGMA application_id = 7"}[how])


@pytest.mark.parametrize(
    ("how", "words"),
    [("no database", "damaged"), ("cut short", "damaged"), ("newer", "upgrade"), ("foreign", "another program")],
)
def test_a_store_that_cannot_be_used_is_left_alone_and_fails_no_run(project, how, words):
    add(night(0, "c1", ran(a="passed")))
    store = machine_settings().history
    spoil(store, how)
    before = store.read_bytes()
    write_matrix(project, {"unit": "true"})
    project.run()
    [notice] = project.results()["notices"]
    assert words in notice
    assert str(store) in notice
    assert store.read_bytes() == before


def test_several_writers_lose_nothing():
    nights = [night(day, "c1", ran(**{f"t{day}": BOOM})) for day in range(12)]
    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(add, nights * 2)) == 12
    assert query("SELECT count(*) FROM outcomes") == [(12,)]


@pytest.mark.slow
def test_a_killed_writer_leaves_nothing_half_done():
    add(night(0, "c1", ran(a="passed")))
    before = everything()
    code = """if True:
        import os, signal
        from orchestrator.history.store.database import writing
        with writing() as database:
            database.execute("PRAGMA cache_size = 1")  # So that the file itself is changed.
            database.executemany("INSERT INTO tests VALUES (NULL, ?, 0)", [[str(n) * 50] for n in range(5000)])
            os.kill(os.getpid(), signal.SIGKILL)
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert everything() == before
    assert add(night(1, "c1", ran(a="passed"))) == 1


def test_a_cell_that_ran_in_ci_jobs_takes_as_long_as_its_latest_chunks_together():
    def recorded():
        with reading() as database:
            return [read(database, [1])["a100-unit"] for read in (durations.cell_seconds, durations.cell_gpu_seconds)]

    def chunk(day, index, seconds):
        return night(day, "a" * 40, ran(seconds=seconds, fields={"chunk": (index, 2)}))

    add(night(1, "a" * 40, ran(seconds=100)), chunk(2, 1, 300))
    assert recorded() == [100, 100]
    add(chunk(2, 2, 400), chunk(3, 1, 500))
    assert recorded() == [900, 900]
    add(night(4, "a" * 40, ran(seconds=50)))
    assert recorded() == [50, 50]
