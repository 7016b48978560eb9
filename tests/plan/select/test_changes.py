"""Which suites a change selects. The first test pins the meaning of a released file."""

from pathlib import Path

import pytest
from support.matrices import load, mistakes

from orchestrator.plan.select.changes import Change
from orchestrator.project import open_project

SAMPLE = Path(__file__).parents[2] / "released" / "data" / "release-2-changes"


def change(*files):
    return Change("main", files, "matrix.yaml")


@pytest.mark.parametrize(
    ("files", "suites"),
    [
        ([], "smoke"),
        (["README.md", "docs/conf.py", "../other/README.md"], "smoke"),
        (["csrc/a.cu"], "smoke kernels"),
        (["mylib/kernels/a.py"], "smoke kernels"),
        (["docs/kernels/index.md"], "smoke kernels"),
        (["mylib/a.py", "README.md"], "smoke models"),
        (["../common/a.py"], "smoke models"),
        (["csrc/a.cu", "tests/models/test_a.py"], "smoke kernels models"),
        (["csrc/a.cu", "setup.py"], "smoke kernels models"),
        (["csrc2/a.cu"], "smoke kernels models"),
        (["../other/a.py"], "smoke kernels models"),
        (["matrix.yaml"], "smoke kernels models"),
    ],
)
def test_a_suite_runs_unless_every_changed_file_is_known_to_be_none_of_its_business(files, suites):
    selection = open_project(SAMPLE).select(change=change(*files))
    assert [cell.suite for cell in selection.cells] == suites.split()
    assert {each.suite for each in selection.not_selected} == {"kernels", "models"} - set(suites.split())


def test_the_matrix_file_cannot_be_ignored(tmp_path):
    project = load(tmp_path, "ignore_changes: ['*.yaml']\nsuites: {a: {run: pytest, paths: a}}")
    assert len(project.select(change=change("matrix.yaml")).cells) == 1


def test_a_cover_is_made_of_the_suites_that_remain(tmp_path):
    suites = ", ".join(f"{name}: {{run: pytest, paths: {name}}}" for name in "abc")
    project = load(tmp_path, f"matrix: {{n: [1, 2, 3]}}\nsuites: {{{suites}}}")
    selection = project.select(["a", "b"], cover=1, change=change("a/x"))
    assert sorted(cell.id for cell in selection.cells) == ["n1-a", "n2-a", "n3-a"]
    assert [(each.suite, len(each.cells)) for each in selection.not_selected] == [("b", 3)]


@pytest.mark.parametrize("paths", ["/src", "'src\\gpu'", "'*.{cu,h}'", "['!docs']", "['']"])
def test_a_glob_that_could_match_nothing_is_a_mistake(tmp_path, paths):
    [(line, message)] = mistakes(tmp_path, f"suites:\n  a:\n    run: pytest\n    paths: {paths}")
    assert (line, message.partition(":")[0]) == (4, "paths")
