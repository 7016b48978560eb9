"""The `conda` setting, with the real micromamba and conda-forge."""

import json

import pytest
from support import needs
from support.declared import only_cell
from support.matrices import cells, load
from support.wheelhouse import make_wheel

from orchestrator.doctor.named_files import missing_files
from orchestrator.packages.declared.wanted import read_wanted
from orchestrator.plan.environment import environment_spec

FILE = """
name: mine
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.10
  - conda-forge::pytorch >=2
  - NumPy=1.24
  - sel(linux): ffmpeg
  - sel(win): vs2019
  - pip:
      - -r more.txt
      - -e ..
      - einops
variables: {LEVEL: 3.10}
"""


def wanted(folder, row):
    (folder / "ci").mkdir(exist_ok=True)
    (folder / "ci/environment.yml").write_text(FILE)
    (folder / "ci/more.txt").write_text("tqdm")
    (cell,) = cells(folder, f"matrix: {row}\ndefaults: {{conda: [ci/environment.yml, cmake]}}")
    return read_wanted(environment_spec(cell), folder)


def test_a_file_is_read_as_conda_reads_it(tmp_path):
    found = wanted(tmp_path, "{pytorch: preinstalled}")
    assert found.conda.specs == ("python=3.10", "conda-forge::pytorch >=2", "NumPy=1.24", "ffmpeg", "cmake", "pip")
    assert (found.conda.channels, found.conda.variables) == (("conda-forge",), (("LEVEL", "3.10"),))
    assert (found.conda.python, found.conda.cuda) == ("3.10", "")
    assert (found.requirements.wanted, [str(folder) for folder in found.folders]) == (["tqdm", "einops"], ["."])


def test_the_row_overrules_the_file(tmp_path):
    found = wanted(tmp_path, "{pytorch: 2.13.0, python: 3.12, packages: {numpy: 2}, hardware: a100, cuda: 12.6}")
    assert (found.conda.specs, found.conda.cuda) == (("python=3.12", "ffmpeg", "cmake", "pip"), "12.6")


@pytest.mark.parametrize(
    ("text", "words"),
    [(None, "cannot be read"), ("dependencies: [a", "not valid YAML"), ("dependencies: a", "not an environment file")],
)
def test_check_names_a_faulty_file(tmp_path, text, words):
    if text:
        (tmp_path / "env.yaml").write_text(text)
    [problem] = missing_files(load(tmp_path, "defaults: {conda: env.yaml}"))
    assert words in problem.message


@pytest.mark.parametrize("backend", ["docker", "venv"])
def test_cells_run_in_the_activated_environment_with_pip_on_top(request, backend):
    needs.program("micromamba")
    project = request.getfixturevalue("docker_project" if backend == "docker" else "project")
    make_wheel(project.root / "wheels", "toy", "1.0")
    dependencies = ["python=3.12", "six", {"pip": ["-f wheels", "toy", "six"]}]
    file = {"channels": ["conda-forge"], "dependencies": dependencies, "variables": {"GREETING": "it's $me"}}
    project.write("environment.yml", json.dumps(file))
    project.write(
        "test_it.py",
        """
        import importlib.metadata, os, sys, six, toy

        def test_it():
            assert os.environ["CONDA_PREFIX"] == sys.prefix
            assert os.environ["GREETING"] == "it's $me"
            assert importlib.metadata.distribution("six").read_text("INSTALLER").strip() == "conda"
            assert toy.__file__.startswith(sys.prefix)
        """,
    )
    cell = only_cell(project, backend=backend, conda="environment.yml", run="pytest")
    assert cell["image"]["python"].startswith("3.12.")
    assert [test["status"] for test in cell["tests"]] == ["passed"]
