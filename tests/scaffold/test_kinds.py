"""What init writes for each kind of project in projects.yaml."""

from pathlib import Path

import pytest
import yaml
from support.backends import use

from orchestrator.cli.main import main
from orchestrator.scaffold.machine import Machine
from orchestrator.scaffold.starter import starter_matrix
from orchestrator.spec.recipe import load_recipes

KINDS = yaml.safe_load(Path(__file__).with_name("projects.yaml").read_text())


def shaped_like(expected, written):
    """Of what was written, the keys that are expected."""
    if not isinstance(expected, dict) or not isinstance(written, dict):
        return written
    return {key: shaped_like(value, written.get(key)) for key, value in expected.items()}


@pytest.mark.parametrize("name", KINDS)
def test_the_written_file(tmp_path, name):
    kind = KINDS[name]
    (tmp_path / ".git").mkdir()
    for path, text in kind["files"].items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    root = tmp_path / kind.get("folder", ".")
    text = starter_matrix(root, load_recipes(root), Machine(**kind.get("machine", {}))).text
    expected = {key: kind[key] for key in ("matrix", "defaults", "suites") if key in kind}
    assert shaped_like(expected, {"defaults": {}} | yaml.load(text, yaml.BaseLoader)) == expected
    (root / "matrix.yaml").write_text(text)
    assert main(["check", "-f", str(root)]) == 0


@pytest.mark.parametrize(("name", "backend"), [(name, kind["runs"]) for name, kind in KINDS.items() if "runs" in kind])
def test_it_runs_unedited(request, name, backend):
    project = use(request, backend)
    for path, text in KINDS[name]["files"].items():
        project.write(path, text)
    project.hwmatrix("init")
    cells = project.run()
    assert len(cells) == len(KINDS[name]["suites"])
    assert [test["status"] for cell in cells.values() for test in cell["tests"]] == ["passed"] * len(cells)
