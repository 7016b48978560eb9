"""Packages whose release is chosen when the layer is built, from a loopback index."""

import os
import time

import pytest
from support.declared import installed, only_cell, write_cells
from support.matrices import cells
from support.wheelhouse import make_wheel

from orchestrator.packages.declared.wanted import read_wanted
from orchestrator.packages.freshness import age_notices
from orchestrator.packages.uv import uv_path
from orchestrator.plan.environment import environment_spec


def test_an_axis_gets_the_release_that_it_names_or_the_run_says_why_not(project, index):
    index.publish("lib", "1.2.0", "1.2.5", "1.20.0", "2.0.0", "2.1.0.dev1")
    index.publish("capped", "1.0", "2.0")
    index.publish("user", "1.0", requires=["capped<2"])
    write_cells(project, matrix={"packages": {"lib": ["1.2", "latest", "nightly"], "capped": "latest"}}, pip="user")
    found = [cell["packages"] for cell in project.run().values()]
    assert [each["lib"] for each in found] == ["1.2.5", "2.0.0", "2.1.0.dev1"]
    assert {(each["capped"], each["user"]) for each in found} == {("1.0", "1.0")}
    assert project.results()["notices"] == ["`capped: latest` got 1.0 where other requirements exclude 2.0"]


def test_latest_follows_the_index_and_install_may_not_move_an_axis(project, index):
    index.publish("lib", "1.0")
    matrix = {"packages": {"lib": "latest"}}
    assert installed(project, matrix=matrix) == {"lib": "1.0"}
    index.publish("lib", "2.0")
    cell = only_cell(project, matrix=matrix, install=f"{uv_path()} pip install lib==1.0", code=None)
    assert cell["status"] != "passed"
    assert "named for lib latest, but has lib 1.0" in cell["reason"]


@pytest.mark.parametrize("backend", ["docker", "venv"])
def test_refresh_rebuilds_only_when_the_answer_has_changed(request, index, backend):
    project = request.getfixturevalue("docker_project" if backend == "docker" else "project")
    # A find-links page beside the machine's index, so that the layer with pytest stays what other tests share.
    project.env.pop("UV_DEFAULT_INDEX")
    make_wheel(index.folder / "fresh", "hwmatrix_fresh", "1.0")
    settings = {"backend": backend, "pip": [f"-f {index.url}fresh/", "hwmatrix-fresh"], "install": "true"}
    first = only_cell(project, **settings)
    again = only_cell(project, "--refresh", "--cached", **settings)
    assert again["cached"]
    assert again["image"] == first["image"]

    make_wheel(index.folder / "fresh", "hwmatrix_fresh", "2.0")
    newer = only_cell(project, "--refresh", "--cached", **settings)
    assert (newer["packages"]["hwmatrix-fresh"], newer.get("cached", False)) == ("2.0", False)
    assert "--refresh changed hwmatrix-fresh 1.0 to 2.0" in project.results()["notices"]


def test_the_summary_says_how_old_unpinned_packages_are(project, index):
    index.publish("lib", "1.0")
    only_cell(project, pip="lib")
    assert project.results()["notices"] == []
    for receipt in project.env["HWMATRIX_HOME"].glob("trees/*/receipt.json"):
        os.utime(receipt, (time.time() - 12.5 * 24 * 3600,) * 2)
    only_cell(project, pip="lib")
    assert "last looked up 12 days ago; --refresh" in project.last.stdout
    only_cell(project, "--refresh", pip="lib")
    assert project.results()["notices"] == []


@pytest.mark.parametrize(("line", "notices"), [("lib==1.0", 0), ("lib==1.*", 1), ("lib>=1", 1)])
def test_exact_versions_do_not_age(tmp_path, line, notices):
    spec = environment_spec(cells(tmp_path, f"defaults: {{pip: '{line}'}}")[0])
    assert len(age_notices(spec, read_wanted(spec, tmp_path), {"layer": 0})) == notices
