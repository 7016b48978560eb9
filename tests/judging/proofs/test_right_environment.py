"""A cell that is named for a version passes only on that version."""

import uuid

import pytest
from support.matrices import cells
from support.runs import by_suite, write_matrix
from support.wheelhouse import make_wheel, private_index

from orchestrator.backends.job import Environment
from orchestrator.judging.proofs.environment import wrong_when_built


def test_nothing_may_move_the_framework(project):
    for version in ("1.0", "1.0.1", "2.0"):
        make_wheel(project.root / "wheels", "toyfw", version)
    project.env["PIP_FIND_LINKS"] = f"{(project.root / 'wheels').as_uri()}"
    project.write("images/toyfw.yaml", "package: toyfw")
    project.write("test_a.py", "def test_a(): import toyfw")
    unpack = "python -m zipfile -e wheels/toyfw-{}-py3-none-any.whl {}".format
    site = "$(echo $VIRTUAL_ENV/lib/*/site-packages)"
    move = f'rm -r "{site}"/toyfw*; ' + unpack("{}", f'"{site}"')
    venv = "python -m venv --without-pip .tox/py; " + unpack("{}", ".tox/py/lib/*/site-packages")
    suites = {
        "honest": "pytest",
        "same-series": {"install": move.format("1.0"), "run": "true"},
        "same-in-a-venv": venv.format("1.0.1"),
        "by-install": {"install": move.format("2.0"), "run": "true"},
        "by-a-command": move.format("2.0"),
        "for-pytest-alone": f"{unpack('2.0', 'other')}; PYTHONPATH=other pytest",
        "in-a-venv": venv.format("2.0"),
        "on-a-relative-path": {"env": {"PYTHONPATH": "other"}, "run": unpack("2.0", "other")},
        "expected-to-fail": f"{move.format('2.0')}; false",
    }
    rules = [{"when": "suite = expected-to-fail", "xfail": "no excuse"}]
    write_matrix(project, suites, backend="venv", matrix={"toyfw": "1.0"}, rules=rules)
    results = by_suite(project.run(code=1))
    assert [cell["status"] for cell in results.values()] == [*["passed"] * 3, "not-built", *["failed"] * 5]
    for cell in list(results.values())[3:]:
        assert cell["reason"].startswith("the cell is named for toyfw 1.0, but has toyfw 2.0")


def test_latest_is_the_release_that_was_there_before_install(docker_project, tmp_path):
    name = f"toy{uuid.uuid4().hex[:8]}"
    for version in ("1.0", "2.0"):
        make_wheel(tmp_path / "index" / name, name, version)
    docker_project.write("images/toyfw.yaml", f"package: {name}")
    suites = {
        "honest": {"install": "true", "run": "true"},
        "by-install": {"install": f"python -m pip install '{name}<2'", "run": "true"},
        "by-a-command": {"install": "true", "run": f"python -m pip uninstall -y {name}"},
    }
    image = docker_project.env["HWMATRIX_BASE_IMAGE"]
    write_matrix(docker_project, suites, backend="docker", matrix={"toyfw": "latest"}, image=image)
    with private_index(tmp_path / "index", "password") as url:
        results = docker_project.run(env={"PIP_INDEX_URL": url}, code=1).values()
    assert [cell["status"] for cell in results] == ["passed", "not-built", "failed"]
    assert [cell["reason"].count("named for toyfw latest") for cell in results if cell["reason"]] == [1, 1]


@pytest.mark.parametrize(
    ("row", "before", "after", "wrong"),
    [
        ("pytorch: 2.12", "2.12.0", "2.12.1+cpu", None),
        ("pytorch: 2.12", "2.12.0", None, "but has no torch"),
        ("pytorch: latest", "2.13.0", "2.13.0", None),
        ("pytorch: latest", "2.13.0", "2.12.0", "named for pytorch latest, but has torch 2.12.0"),
        ("pytorch: preinstalled", None, "2.14.0a0", None),
        ("pytorch: 2.12, python: 3.11", "2.12.0", "2.12.0", "named for Python 3.11, but has 3.12.3"),
        ("pytorch: 2.12, hardware: h100, cuda: 12.6", "2.12.0+cu126", "2.12.0+cu126", None),
        ("pytorch: 2.12, hardware: h100, cuda: 12.6", "2.12.0+cu126", "2.12.0+cu130", "a build for 13.0"),
    ],
)
def test_what_each_kind_of_version_allows(tmp_path, row, before, after, wrong):
    (cell,) = cells(tmp_path, f"matrix: {{{row}}}\ndefaults: {{install: make}}")
    packages = [{"torch": version} if version else {} for version in (before, after)]
    built = Environment(name="", id="", python="3.12.3", before_install=packages[0], packages=packages[1])
    found = wrong_when_built(cell, built)
    assert wrong in found if wrong else found is None
