"""What projects bring as they are: monorepos, versions from git, built modules, scripts that install, variables."""

import json
import os
import subprocess
from pathlib import Path

import certifi
import pytest
from support.backends import seen_by_the_cell, use
from support.matrices import load
from support.runs import write_matrix
from support.wheelhouse import make_wheel, private_index

from orchestrator.errors import InputError
from orchestrator.project import open_project
from orchestrator.source.freeze import freeze
from orchestrator.source.snapshot import Sources

BUILDS_A_MODULE = """
import pathlib, setuptools
from setuptools.command.build_py import build_py
class Build(build_py):
    def run(self):
        super().run()
        pathlib.Path(self.build_lib, "tiles/_built.py").write_text("")
setuptools.setup(name="tiles", packages=["tiles"], cmdclass={"build_py": Build}, use_scm_version=True)
"""


def git(project, *words):
    identity = ["-c", "user.name=Tests", "-c", "user.email=tests@example.org"]
    subprocess.run(["git", *identity, *words], cwd=project.root, check=True, capture_output=True)


def write_monorepo(project, **more):
    project.write("common/note", "shared")
    project.write("packages/a/tests/keep", "")
    suites = {"unit": "cp ../../common/note built {{out}}; echo ${PWD#$TOP} > {{out}}/started"}
    defaults = {"source": {"root": "../.."}, "install": "echo here > built", "env": {"TOP": "{{source}}"}, **more}
    return project.write("packages/a/matrix.yaml", json.dumps({"defaults": defaults, "suites": suites}))


@pytest.mark.parametrize("backend", ["docker", "host"])
def test_a_package_of_a_monorepo_sees_its_neighbours(request, backend):
    project = use(request, backend)
    file = write_monorepo(project)
    assert seen_by_the_cell(project, "-f", file) == {"note": "shared", "built": "here", "started": "/packages/a"}


def test_workdir_is_from_the_root_of_the_source(project):
    file = write_monorepo(project, workdir="packages/b")
    [cell] = project.run("-f", file, "--backend", "host", code=1).values()
    assert cell["reason"].startswith("workdir: there is no folder packages/b in ")
    project.write("packages/b/keep", "")
    assert seen_by_the_cell(project, "-f", file, "--backend", "host")["started"] == "/packages/b"


def test_a_frozen_copy_holds_the_whole_monorepo(project, tmp_path):
    opened = open_project(write_monorepo(project))
    [cell] = opened.select().cells
    before = Sources(opened.root).of(cell.settings.source).digest
    freeze(opened, [cell], tmp_path / "frozen", tmp_path / "out")
    project.write("common/note", "edited while the job waits")
    assert Sources(tmp_path / "frozen").of(cell.settings.source).digest == before


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("workdir: ../other", "`source.root` makes the copy start further up"),
        ("source: {root: /home}", "must be a path from the folder of matrix.yaml"),
        ("cache: always", "write true, false, or a size limit"),
        ("env: {A: {from: 'B C'}}", "cannot name a variable"),
        ("install_from: ['!../x']", "must be a path inside the project"),
    ],
)
def test_mistakes(tmp_path, setting, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, f"defaults: {{{setting}}}\nsuites: {{a: 'true'}}")


def test_a_forwarded_variable_is_shown_and_counts_for_cached(project):
    write_matrix(project, {"unit": 'echo "<${SEED-none}>"'}, env={"SEED": {"from": "HOST_SEED"}})
    runs = [project.run("--cached", env={"HOST_SEED": seed}) for seed in ("first", "first", "{{out}} $x")]
    [first], [second], [third] = (cells.values() for cells in runs)
    assert [cell["cached"] for cell in (first, second, third)] == [False, True, False]
    assert "<{{out}} $x>" in project.log(third)
    [unset] = project.run().values()
    assert "<none>" in project.log(unset)
    assert "HOST_SEED is not set here" in project.results()["notices"][0]


def test_cpus_are_shared_out_among_ranks(project):
    run = 'echo "<$OMP_NUM_THREADS $PYTEST_XDIST_AUTO_NUM_WORKERS>"'
    suites = {"whole": run, "ranks": {"run": run, "ranks": 2}, "own": {"run": run, "env": {"OMP_NUM_THREADS": 7}}}
    write_matrix(project, suites, cpus=1.5)
    logs = {cell["axes"]["suite"]: project.log(cell) for cell in project.run().values()}
    assert ("<2 2>" in logs["whole"], "<1 1>" in logs["ranks"], "<7 2>" in logs["own"]) == (True, True, True)


@pytest.mark.parametrize("backend", ["docker", "venv"])
def test_a_flat_package_with_a_built_module_and_a_version_from_git(request, backend):
    project = use(request, backend)
    project.write("pyproject.toml", '[build-system]\nrequires = ["setuptools", "setuptools-scm"]\n')
    project.write("setup.py", BUILDS_A_MODULE)
    project.write("tiles/__init__.py", "import tiles._built")
    run = "python -c 'import tiles'; cp built {{out}}; test ! -e .git"
    install = ["pip install .", "date +%N > built"]
    write_matrix(project, {"unit": run}, install=install, install_from=["setup.py", "pyproject.toml"])
    for words in (["init"], ["add", "."], ["commit", "-m", "first"], ["tag", "-am", "release", "v2.5.0"]):
        git(project, *words)
    first = seen_by_the_cell(project)
    assert project.results()["cells"][0]["packages"]["tiles"] == "2.5.0"
    git(project, "commit", "--allow-empty", "-m", "second")
    assert seen_by_the_cell(project) == first


@pytest.mark.parametrize("backend", ["docker", "venv"])
def test_a_script_installs_from_the_machines_index(request, backend, tmp_path):
    project = use(request, backend)
    password = f"secret-{os.urandom(4).hex()}"
    make_wheel(tmp_path / "index/alpha", "alpha", "1.0")
    (tmp_path / "ca.pem").write_text(Path(certifi.where()).read_text() + "# the machine's\n")
    trusts = 'grep -q "the machine" "$PIP_CERT"; grep -q "the machine" "$CARGO_HTTP_CAINFO"'
    project.write("ci.sh", f'set -e; echo "$UV_DEFAULT_INDEX"; {trusts}; pip install alpha')
    write_matrix(project, {"unit": ["sh ci.sh", "python -c 'import alpha'"]}, network="host")
    with private_index(tmp_path / "index", password) as url:
        project.hwmatrix("images", "build")
        [cell] = project.run(
            env={"PIP_INDEX_URL": url, "UV_DEFAULT_INDEX": None, "PIP_CERT": tmp_path / "ca.pem"}
        ).values()
    assert "http://me:***@127.0.0.1" in project.log(cell)
    assert not [path for path in project.out.rglob("*") if path.is_file() and password.encode() in path.read_bytes()]
