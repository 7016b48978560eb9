"""`hwmatrix repro`: the cell that is meant, the recorded versions or image, and what differs."""

import json
import shlex
import shutil
import subprocess
import uuid

import pytest
import uv
from support.project import Project
from support.registry import forget, running_registry
from support.releases import publish, use_only
from support.runs import write_inventory, write_matrix

BREAKS = "raise SystemExit('gone')"


def git(folder, *words):
    settings = ["-c", "user.name=t", "-c", "user.email=t@example.invalid", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *settings, *map(str, words)], cwd=folder, check=True, capture_output=True)


def commit(project):
    for words in (["init"], ["add", "-A"], ["commit", "-m", "work"]):
        git(project.root, *words)


def repro(project, *words, **options):
    done = project.hwmatrix("repro", "--json", *words, **options)
    return json.loads(done.stdout)["cells"][0], done.stderr


def tamper(project, change):
    results = project.results()
    change(results["cells"][0])
    (project.out / "results.json").write_text(json.dumps(results))


def test_a_failure_is_reproduced_in_another_clone_though_newer_versions_exist(project, index, tmp_path):
    project.write("images/toy.yaml", "package: machine[gpu]\nmodule: machine\nplatforms: [cpu]\n")
    index.publish("machine", "1.0", requires=['gear; extra == "gpu"'])
    index.publish("gear", "1.0", code=BREAKS)
    write_matrix(project, {"unit": "python -c 'import gear'"}, backend="venv", matrix={"toy": "latest"})
    commit(project)
    [recorded] = project.run(code=1).values()
    index.publish("machine", "2.0", requires=['gear; extra == "gpu"', "newcomer"])
    index.publish("gear", "2.0")
    index.publish("newcomer", "1.0")
    git(tmp_path, "clone", project.root, tmp_path / "laptop" / "clone")
    clone = Project(tmp_path / "laptop" / "clone", {})
    use_only(clone, index)

    again, said = repro(clone, *shlex.split(recorded["repro"])[2:], "--from", project.out, code=1)

    assert again["packages"] == recorded["packages"]
    assert "Same source, packages and hardware as the recorded run.\nReproduced: failed" in said
    assert shlex.split(again["repro"])[-2:] == ["--from", str(project.out)]
    assert repro(clone, recorded["id"])[0]["packages"]["gear"] == "2.0"


def test_a_failure_that_was_not_asked_for_is_not_missed(project):
    project.write("test_a.py", "def test_one(): assert 0\ndef test_two(): assert 0")
    write_matrix(project, {"unit": "pytest"})
    [name] = project.run(code=1)
    recorded = (name, "--from", shutil.copytree(project.out, project.out.with_name("recorded")))
    assert "Reproduced: failed" in repro(project, *recorded, "--test", "test_a.py::test_one", code=1)[1]
    project.write("test_a.py", "def test_one(): assert 0")
    assert "only in the recorded run: test_a.py::test_two" in repro(project, *recorded, code=1)[1]


def test_pins_overrule_the_file_and_install_and_bring_no_junk(project, index, tmp_path):
    index.publish("gear", "1.0")
    index.publish("bolt", "1.0")
    index.publish("junk", "1.0")
    index.publish("mine", "0.1", code=BREAKS)
    publish(project.root / "dist", "mine", "0.2", requires=["bolt"])
    install = f"{shlex.quote(uv.find_uv_bin())} pip install dist/*.whl"
    settings = {"backend": "venv", "install": install}
    write_matrix(project, {"unit": "python -c 'import mine'"}, pip="gear", **settings)
    project.run()
    marker = tmp_path / "ran"
    odd = {"--index-url": "1.0", "pip": f"1.0; touch {marker}", "a\n-e .": "1.0", "pytest": f"9.0 @ {index.url}x.whl"}
    tamper(project, lambda cell: cell["packages"].update(junk="1.0", mine="0.1", **odd))
    index.publish("gear", "2.0")
    index.publish("bolt", "2.0")
    write_matrix(project, {"unit": "python -c 'import mine'"}, pip="gear>=2", **settings)

    again, said = repro(project, "unit", "--from", project.out)

    assert again["packages"] == {"bolt": "1.0", "gear": "1.0", "mine": "0.2", "pip": "25.0", "pytest": "9.0"}
    assert "not pinned, since they have no plain version" in said
    assert "package junk: 1.0 -> (none)" in said
    assert not marker.exists()


def test_a_version_that_is_gone_is_a_listed_difference(project, index):
    index.publish("gear", "2.0")
    write_matrix(project, {"unit": "true"}, backend="venv", pip="gear")
    project.run()
    tamper(project, lambda cell: cell.update(status="failed", cause="test") or cell["packages"].update(gear="1.0"))
    said = repro(project, "unit", "--from", project.out)[1]
    assert "package gear: 1.0 -> 2.0" in said
    assert "Not reproduced: the cell was failed (test) in the recorded run, and is passed here." in said


def test_differences_in_source_arguments_gpu_and_driver(project):
    write_matrix(project, {"unit": "false", "other": "true"}, matrix={"hardware": "a100"})
    for name in ("moved", "edited", "same", "reverted"):
        project.write(name, "one")
    commit(project)
    for name in ("same", "reverted"):
        project.write(name, "two")
    write_inventory(project, "a100", driver="570.86.15")
    project.run("--", "-x", code=1)
    project.write("moved", "two")
    project.write("reverted", "one")
    commit(project)
    project.write("edited", "two")
    write_inventory(project, "a100")

    said = repro(project, "a100-unit", "--from", project.out, code=1)[1].splitlines()

    assert [line for line in said if line.startswith(("  file", "  driver"))] == [
        "  file edited: not committed here",
        "  file moved: changed between the commits",
        "  file reverted: had uncommitted changes in the recorded run",
        "  driver: 570.86.15 -> 580.65.06",
    ]
    assert any(line.startswith("  commit: ") for line in said)
    assert any(line.startswith("  arguments: -x -> (none)") for line in said)

    write_inventory(project, "h100")
    missing = repro(project, "a100-unit", "--from", project.out, code=3)[1]
    assert "add --hardware h100 or --hardware cpu for the nearest cell" in missing
    again, said = repro(project, "a100-unit", "--from", project.out, "--hardware", "cpu", code=1)
    assert "the nearest cell to a100-unit is cpu-unit" in said
    assert "devices: 1 x a100, driver 570.86.15 -> (none)" in said
    assert again["repro"].startswith("hwmatrix repro a100-unit --hardware cpu --from ")

    write_inventory(project, "a100")
    project.hwmatrix("repro", "a100-other")
    assert list(project.run("--failed", code=1)) == ["a100-unit"]


def test_the_nearest_cell_keeps_the_other_axes(project):
    matrix = {"hardware": ["a100", "h100"], "cuda": ["12.6", "13.0"], "size": ["1", "1.5"]}
    write_matrix(project, {"unit": "true", "cuda": {"when": "vendor = nvidia", "run": "true"}}, matrix=matrix)
    for hardware, nearest in (("h100", "h100-cuda12.6-size1"), ("l4", "l4-cuda12.6-size1"), ("cpu", "cpu-size1")):
        done = project.hwmatrix("repro", "a100-cuda12.6-size1-unit", "--hardware", hardware, "--dry-run")
        assert done.stdout.startswith(f"# {nearest}-unit\n")
    refused = project.hwmatrix("repro", "a100-cuda12.6-size1-cuda", "--hardware", "cpu", code=2)
    assert "runs only when vendor = nvidia" in refused.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["mxnet1.9.1-cpu-unti"], "did you mean 'mxnet1.9.1-cpu-unit'?"),
        (["mxnet1.9.1-mi300x-unit"], "is not a cell: pruned: "),
        (["unit"], "selects 2 cells; name one of mxnet1.9.1-cpu-unit, mxnet1.9.1-a100-unit"),
        (["cpu", "--hardware", "a1OO"], "did you mean 'a100'?"),
        (["cpu", "--from", "other.json"], "other.json: has no cell 'mxnet1.9.1-cpu-unit'; did you mean"),
        (["cpu", "--from", "cut.json"], "is cut short"),
        (["cpu", "--mount"], "only with --shell"),
        (["cpu", "--shell", "--json"], "--json cannot go with --shell; drop one\n--shell needs a terminal"),
    ],
)
def test_mistakes_are_explained(project, words, message):
    write_matrix(project, {"unit": "true"}, matrix={"mxnet": "1.9.1", "hardware": ["cpu", "a100", "mi300x"]})
    project.write("other.json", '{"format": 1, "cells": [{"id": "mxnet1.9.0-cpu-unit"}]}')
    project.write("cut.json", '{"format": 1, "cel')
    assert message in project.hwmatrix("repro", *words, code=2).stderr


def test_docker_uses_the_recorded_image_or_else_the_recorded_versions(docker_project):
    project, wheels = docker_project, docker_project.root / "wheels"
    old = publish(wheels, "gear", "1.0", code=f"# {uuid.uuid4()}")
    project.write("check.py", "import gear; exit(gear.version == '1.0')")
    write_matrix(project, {"unit": "python check.py"}, backend="docker", pip=["-f wheels", "--no-index", "gear"])
    [recorded] = project.run(code=1).values()
    newer = publish(wheels, "gear", "2.0")
    kept = old.rename(project.root.parent / old.name)
    project.write("check.py", "import gear; exit(gear.version != '1.0')")

    again, said = repro(project, "unit", "--from", project.out)

    assert "using the recorded image's packages" in said
    assert (again["packages"], again["image"]["base_id"]) == (recorded["packages"], recorded["image"]["base_id"])

    kept.rename(old)
    tamper(project, lambda cell: cell["image"].update(id=cell["image"]["base_id"]))
    newer = newer.rename(project.root.parent / newer.name)
    assert "using the recorded image's packages" in repro(project, "unit", "--from", project.out)[1]  # By their name.

    newer.rename(wheels / newer.name)
    again, said = repro(project, "unit", "--from", project.out)
    assert "built again from the recorded versions" in said
    assert again["packages"] == recorded["packages"]


def test_the_recorded_packages_are_pulled_from_the_users_own_registry(docker_project, index, tmp_path):
    project = docker_project
    project.write("images/toy.yaml", "package: machine\nmodule: machine\nplatforms: [cpu]\n")
    index.publish("machine", "1.0")
    write_matrix(project, {"unit": "true"}, backend="docker", matrix={"toy": "latest", "python": "3.11"})
    (tmp_path / "registry").mkdir()
    with running_registry(tmp_path / "registry") as registry:
        project.env |= registry.env()
        [recorded] = project.run().values()
        project.hwmatrix("images", "push")
        forget(tmp_path)
        index.publish("machine", "2.0")
        index.broken = {"machine/"}

        again, said = repro(project, "unit", "--from", project.out)

        forget(tmp_path)
    assert "using the recorded image's packages" in said
    assert again["packages"] == recorded["packages"]


def test_nox_has_a_session_for_it(project):
    write_matrix(project, {"unit": "echo got"})
    project.write("noxfile.py", "from orchestrator import register_sessions\nregister_sessions('matrix.yaml')")
    assert "got -k x" in project.hwmatrix("-s", "repro", "--", "cpu-unit", "--", "-k", "x", module="nox").stderr


@pytest.mark.parametrize(("in_git", "folder", "words"), [(False, "", ["-f", "sub/matrix.yaml"]), (True, "sub", [])])
def test_the_printed_command_works_where_the_run_was_started(project, in_git, folder, words):
    project.write("sub/matrix.yaml", "suites: {unit: exit 7}")
    if in_git:
        subprocess.run(["git", "init", "--quiet"], cwd=project.root, check=True)
    project.root /= folder
    (cell,) = project.run(*words, "--backend", "host", code=1).values()
    assert cell["repro"] == "hwmatrix repro unit -f sub/matrix.yaml --backend host"
    project.hwmatrix(*shlex.split(cell["repro"])[1:], code=1)
