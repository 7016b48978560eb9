"""`run --baseline`, with real tests at real commits."""

import pytest
from msgspec.structs import replace
from support import results as made_up
from support.history import commit, git
from support.matrices import cells
from support.runs import by_suite, runs_of_tests, write_counter, write_matrix

from orchestrator.agent.plugin.hwmatrix_pytest.dealing import Deal
from orchestrator.plan.cuts import Times, chunk_word, cut_into
from orchestrator.reproduce.base_run import may_hold_the_change
from orchestrator.source.from_commit import project_at

TESTS = """
    import lib
    def test_old(): assert lib.OLD
    def test_new(): assert lib.NEW
    def test_sound(): pass
"""
#: As pytest-cov fails a run.
LOW_COVERAGE = """
    import pytest
    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(session):
        done = yield
        session.testsfailed += 1
        return done
"""
ALLOW = ("--baseline", "main", "--allow-known")


def change(project, before, after):
    project.write("lib.py", before)
    commit(project.root)
    git(project.root, "checkout", "-b", "change")
    project.write("lib.py", after)
    commit(project.root)


def failed(cell):
    return {test["id"].rpartition("::")[2]: test for test in cell["tests"] if test["status"] == "failed"}


def test_only_the_failed_tests_run_at_the_base_and_only_once(project):
    state = write_counter(project)
    project.write("test_all.py", TESTS)
    write_matrix(project, {"unit": "pytest", "lint": "true"})
    change(project, "OLD, NEW = False, True", "OLD, NEW = False, False")
    before = [git(project.root, *words) for words in (["status", "--short"], ["reflog"], ["worktree", "list"])]

    for _ in range(2):
        tests = failed(by_suite(project.run(*ALLOW, code=1))["unit"])
        assert {name: test["standing"] for name, test in tests.items()} == {
            "test_old": "already-failing",
            "test_new": "new",
        }

    assert {file.name: len(file.read_text()) for file in state.iterdir()} == {
        "test_old": 3,
        "test_new": 3,
        "test_sound": 2,
    }
    assert "History: new in this change: it passes at the base" in project.last.stdout
    assert before == [git(project.root, *words) for words in (["status", "--short"], ["reflog"], ["worktree", "list"])]
    assert list(by_suite(project.run("--failed", code=1))) == ["unit"]
    assert "History: failing on change since" in project.last.stdout


def test_an_installed_copy_of_the_change_is_no_evidence_of_the_base(project):
    # The tests import the checkout's own module, as they would through an editable install of the project.
    project.write("pyproject.toml", '[project]\nname = "PyTest"\nversion = "1"')
    project.write("test_all.py", f"    import sys; sys.path.insert(0, {str(project.root)!r}){TESTS}")
    write_matrix(project, {"unit": "pytest"})
    change(project, "OLD, NEW = True, True", "OLD, NEW = True, False")

    results = project.run(*ALLOW, code=1)

    assert failed(by_suite(results)["unit"])["test_new"]["standing"] == "unknown"
    assert "is not run at the base, since it would use the pytest that" in project.last.stdout


@pytest.mark.parametrize(
    ("settings", "installed", "is_doubtful"),
    [
        ("image: mylib", "My_Lib", True),
        ("image: '${BUILT_EARLIER}'", "numpy", True),
        ("image: mylib", "numpy", False),
        ("image: '${BASE}', install: pip install .", "my-lib", False),
        ("pip: [-e .]", "my-lib", False),
        ("image: {dockerfile: Dockerfile}", "my-lib", False),
    ],
)
def test_which_environments_may_hold_the_change(tmp_path, settings, installed, is_doubtful):
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "my.lib"')
    (tmp_path / "Dockerfile").write_text("FROM scratch")
    (planned,) = cells(tmp_path, f"defaults: {{{settings}}}")
    tested = made_up.results(made_up.cell(planned.id, packages={installed: "1"}))
    assert bool(may_hold_the_change(planned, tmp_path, tested)) == is_doubtful


def test_a_known_failure_does_not_end_its_cell_and_hides_nothing(project):
    project.write("test_all.py", TESTS)
    project.write("test_broken.py", "import missing")
    project.write("low_coverage.py", LOW_COVERAGE)
    suites = {
        "fine": ["pytest -x test_all.py", "echo went on"],
        "later": ["pytest test_all.py", "python -c 'import lib; assert lib.LATER'"],
        "coverage": "python -m pytest -p low_coverage test_all.py",
        "uncollected": "pytest --continue-on-collection-errors",
        "few": {"run": "pytest test_all.py", "min_tests": 9},
    }
    write_matrix(project, suites)
    change(project, "OLD, NEW, LATER = False, True, True", "OLD, NEW, LATER = False, True, False")

    cells = by_suite(project.run(*ALLOW, code=1))
    assert {name for name, cell in cells.items() if cell["excused"]} == {"fine"}
    assert all(failed(cell)["test_old"]["standing"] == "already-failing" for cell in cells.values())
    assert "went on" in project.log(cells["fine"])

    [cell] = project.run("fine", *ALLOW).values()
    assert (cell["status"], len(cell["tests"])) == ("failed", 3)
    assert "Excused by --allow-known" in project.last.stdout
    assert "at the base" not in project.last.stderr
    project.run("fine", code=1)
    assert "did not run all" in project.hwmatrix("report", project.out, *ALLOW, code=1).stdout


def test_a_test_that_fails_at_the_base_only_when_alone_is_new(project):
    project.write("test_all.py", "import lib\nseen = []\ndef test_a(): seen.extend(lib.ITEMS)\ndef test_b(): seen[0]")
    write_matrix(project, {"unit": "pytest"})
    change(project, "ITEMS = [1]", "ITEMS = []")
    [cell] = project.run(*ALLOW, code=1).values()
    assert failed(cell)["test_b"]["standing"] == "new"


def test_a_base_that_cannot_run_leaves_failures_unknown(project):
    project.write("test_all.py", TESTS)
    change(project, "", "OLD = NEW = False")
    write_matrix(project, {"unit": "pytest"})
    [cell] = project.run(*ALLOW, code=1).values()
    assert {test["standing"] for test in failed(cell).values()} == {"unknown"}
    assert "it has no matrix.yaml" in project.last.stdout
    assert "fetch it" in project.hwmatrix("run", "--baseline", "mian", code=2).stderr


@pytest.mark.slow
def test_a_copy_has_the_commits_files_and_submodules(tmp_path):
    top, kernels = tmp_path / "top", tmp_path / "kernels"
    (top / "project").mkdir(parents=True)
    kernels.mkdir()
    (kernels / "k.cu").write_text("old")
    commit(kernels)
    (top / ".gitattributes").write_text("*.py export-ignore\n")
    (top / "project" / "a b.py").write_text("old")
    (top / "project" / "a b.py").chmod(0o755)
    commit(top)
    git(top, "-c", "protocol.file.allow=always", "submodule", "add", kernels, "project/kernels")
    old = commit(top)
    for name in ("a b.py", "added.py", "kernels/k.cu"):
        (top / "project" / name).write_text("new")
    commit(top / "project" / "kernels")
    commit(top)
    index = (top / ".git" / "index").read_bytes()

    with project_at(top / "project", old) as copy:
        files = (copy / ".hwmatrix" / "listing").read_text().split("\0")
        assert {name: (copy / name).read_text() for name in files} == {"a b.py": "old", "kernels/k.cu": "old"}
        assert (copy / "a b.py").stat().st_mode & 0o100
        assert not (copy / "added.py").exists()

    assert not copy.exists()
    assert (top / ".git" / "index").read_bytes() == index


def test_a_chunks_job_excuses_its_own_failures_and_runs_only_its_chunk_at_the_base(project):
    state = write_counter(project)
    project.write("test_a.py", "def test_old(): assert 0\ndef test_beside(): pass")
    project.write("test_b.py", "def test_elsewhere(): pass")
    write_matrix(project, {"unit": {"run": "pytest", "split": 2}})
    change(project, "", "# edited")
    times = {"test_a.py::test_old": 50, "test_a.py::test_beside": 50, "test_b.py::test_elsewhere": 99}
    cut = cut_into(2, Times(times))
    word = chunk_word(replace(cut, index=Deal.from_text(2, cut.deal).chunk_of("test_a.py::test_old")))
    [cell] = project.run(word, *ALLOW).values()
    assert cell["excused"]
    assert runs_of_tests(state) == {"test_old": 3, "test_beside": 2}
