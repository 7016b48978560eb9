"""The wheel, installed into an environment of its own and used outside the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import uv

REPOSITORY = Path(__file__).parents[2]


def test_the_installed_wheel_works_on_its_own(project, tmp_path):
    def run(*words, cwd=project.root):
        done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    tools = tmp_path / "venv/bin"
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=REPOSITORY)
    run(uv.find_uv_bin(), "venv", "--python", sys.executable, tools.parent)
    run(uv.find_uv_bin(), "pip", "install", "--python", tools / "python", *tmp_path.glob("*.whl"))

    project.write("tests/test_a.py", "def test_a(): pass")
    run(tools / "hwmatrix", "init")
    run(tools / "nox", "-s", "cpu", "--", "--backend", "venv", "--out", project.out)
    assert [test["status"] for cell in project.results()["cells"] for test in cell["tests"]] == ["passed"]
    assert (project.out / "report.html").is_file()

    project.write("matrix.yaml", "matrix: {mxnet: 1.9.1, hardware: [a100, mi300x]}\nsuites: {unit: pytest}")
    assert len(json.loads(run(tools / "hwmatrix", "list", "--pruned", "--json"))["pruned"]) == 1
    assert "--gpus" in run(tools / "hwmatrix", "run", "--dry-run", "--backend", "docker")
