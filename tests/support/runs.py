"""Small matrices and inventories for tests of whole runs."""

import json

QUICK_RETRY = {"retry": {"wait": "0"}}


def write_matrix(project, suites, *, backend="host", matrix=None, rules=(), **defaults):
    """JSON is YAML, and spares the tests any quoting."""
    spec = {"backend": backend, "defaults": {**QUICK_RETRY, **project.defaults, **defaults}, "suites": suites}
    spec["matrix"] = matrix or {"hardware": "cpu"}
    if rules:
        spec["rules"] = list(rules)
    project.write("matrix.yaml", json.dumps(spec, indent=1))


def write_inventory(project, *hardware, **fields):
    gpus = [
        {"id": f"GPU-{number:04x}", "hardware": name, "driver": "580.65.06", **fields}
        for number, name in enumerate(hardware)
    ]
    path = project.root.parent / "inventory.yaml"
    path.write_text(json.dumps({"gpus": gpus}))
    project.env["HWMATRIX_INVENTORY"] = str(path)
    return [gpu["id"] for gpu in gpus]


def write_counter(project):
    """Gives tests the fixture `runs`, and cells $STATE, a folder that outlasts their private copies."""
    state = project.root.parent / "state"
    state.mkdir()
    project.env["STATE"] = str(state)
    project.write(
        "conftest.py",
        """
        import os, pathlib, pytest

        @pytest.fixture(autouse=True)
        def runs(request):
            path = pathlib.Path(os.environ["STATE"], request.node.name)
            with path.open("a") as file:
                file.write("x")
            return len(path.read_text())
        """,
    )
    return state


def by_suite(cells):
    return {cell["axes"]["suite"]: cell for cell in cells.values()}


def statuses_of_tests(cell):
    return {test["id"].rpartition("::")[2]: test["status"] for test in cell["tests"]}


def runs_of_tests(state):
    """By name, from the folder that `write_counter` gives."""
    return {path.name: len(path.read_text()) for path in state.glob("test_*")}
