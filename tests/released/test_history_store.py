"""A store that a release wrote keeps its meaning. Change neither the sample nor what is expected of it."""

import shutil
from pathlib import Path

from support.history import BOOM, add, night, ran

from orchestrator.history.analysis.overview import Overview
from orchestrator.history.project_history import History
from orchestrator.history.store.projects import ProjectKey
from orchestrator.machine_settings import machine_settings
from orchestrator.project import open_project
from orchestrator.report.history.terminal import history_json


def test_version_1(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).parent / "data" / "history-1.db", machine_settings().history)
    (tmp_path / "matrix.yaml").write_text("matrix: {hardware: a100}\nsuites: {unit: pytest}")
    project = open_project(tmp_path)
    first_run = night(0, "a" * 40, ran(sound="passed"))
    first_run.run = "000000000001"
    monkeypatch.setattr(History, "project", ProjectKey.of(first_run))

    assert add(first_run) == 0
    history = History(Path("/home/user/lib/matrix.yaml"))
    assert history.last_results() == Path("/home/user/lib/out/results.json")
    assert set(history.open_failures()) == {"a100-unit"}
    assert history.durations() == {"a100-unit": 90}
    times = history.test_durations(project.select().cells[0])
    assert (times["tests/test_all.py::sound"], times["tests/test_all.py::idle"]) == (2.5, 0)

    assert add(night(4, "e" * 40, ran(sound="passed", broken=BOOM, flake="passed"))) == 1
    found = history_json(Overview(project))
    assert [tuple(test.values()) for test in found["tests"]] == [
        ("a100-unit", "tests/test_all.py::flake", "flaky", None, 4, 1),
        ("a100-unit", "tests/test_all.py::broken", "failing", "d" * 40, 4, 2),
        ("a100-unit", "tests/test_all.py::sound", "passing", None, 5, 0),
    ]
    assert found["gpus"] == [{"id": "GPU-0", "state": "ok"}, {"id": "GPU-1", "state": "suspect"}]
