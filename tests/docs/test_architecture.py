"""The page for contributors names what exists, and its toy executor and runtime work as it says."""

import re
import shutil
from pathlib import Path

from support.runs import by_suite, statuses_of_tests, write_counter, write_matrix

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "contributing" / "architecture.md").read_text(encoding="utf-8")


def test_its_paths_exist():
    paths = set(re.findall(r"`([a-z_/]+(?:/|\.py|/\w+\.yaml))`", PAGE))
    assert len(paths) > 30
    assert [path for path in paths if not (ROOT / "orchestrator" / path).exists() and not (ROOT / path).exists()] == []


def add(package, folder, code, table, line):
    (package / folder).mkdir()
    (package / folder / "__init__.py").write_text(code)
    tables = package / "tables.py"
    tables.write_text(tables.read_text().replace(f"{table} = {{\n", f"{table} = {{\n    {line},\n"))


def test_a_toy_executor_and_a_toy_runtime_each_take_one_folder_and_one_line(project, tmp_path):
    package = shutil.copytree(ROOT / "orchestrator", tmp_path / "fork" / "orchestrator")
    shutil.copytree(ROOT / "images", package / "images")
    executor, runtime = re.findall(r"(?s)```python\n(.*?)```", PAGE)
    add(package, "executors/inline", executor, "EXECUTORS", '"inline": "orchestrator.executors.inline:InlineExecutor"')
    add(package, "backends/nice", runtime, "BACKENDS", '"nice": "orchestrator.backends.nice:create"')
    project.env["PYTHONPATH"] = package.parent
    write_counter(project)
    project.write("test_a.py", "def test_flake(runs): assert runs > 1")
    suites = {"unit": "pytest", "niceness": "test $(nice) -ge 10", "broken": "false"}
    write_matrix(project, suites, backend="nice", rules=[{"tests": ["*flake"], "flaky": "at first"}])
    cells = by_suite(project.run("--on", "inline", code=1))
    assert {name: cell["status"] for name, cell in cells.items()} == {
        "unit": "flaky",
        "niceness": "passed",
        "broken": "failed",
    }
    assert statuses_of_tests(cells["unit"]) == {"test_flake": "flaky"}
