"""The one answer to whether a cell can run."""

from datetime import date

import pytest
from support.matrices import load

from orchestrator.errors import Refusal
from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.model import Gpu
from orchestrator.leases.pool import Pool
from orchestrator.run.admission import Site, admit

A100 = {"id": "GPU-0", "vendor": "nvidia", "hardware": "a100", "driver": "580.65.06"}


def answer(folder, settings="", *, rules="[]", gpus=None, **known):
    project = load(folder, f"matrix: {{hardware: a100}}\ndefaults: {{{settings}}}\nrules: {rules}")
    if gpus is not None:
        machine = Machine(gpus=tuple(Gpu(**gpu) for gpu in gpus))
        known |= {"machine": machine, "pool": Pool(machine)}
    site = Site(project=project, today=date(2026, 1, 1), root=folder, environ={"DATA": "/data", "EMPTY": ""}, **known)
    return admit(project.select([]).cells[0], site)


@pytest.mark.parametrize(
    ("settings", "known", "kind", "words"),
    [
        ("", {"rules": "[{skip: not today}]", "gpus": []}, "skipped", "not today"),
        ("gpus: 2", {"gpus": [A100]}, "unavailable", "needs 2 a100, and this machine has 1"),
        ("", {"gpus": [A100 | {"fault": "it fell off the bus"}]}, "error", "it fell off the bus"),
        ("", {"gpus": [A100], "obstacles": {"nvidia": "no container toolkit"}}, "error", "no container toolkit"),
        ("", {"lacks": lambda cell: "no `apt` here"}, "unavailable", "no `apt` here"),
        ("mounts: ['$EMPTY:/data']", {}, "unavailable", "needs the variable EMPTY"),
        ("mounts: ['$DATA:/data']", {"has_path": lambda path: False}, "unavailable", "/data does not exist"),
    ],
)
def test_a_refusal_says_why(tmp_path, settings, known, kind, words):
    refusal = answer(tmp_path, settings, **known)
    assert refusal.kind == kind
    assert words in refusal.reason


def test_what_is_not_known_of_a_site_rules_nothing_out(tmp_path):
    cell = answer(tmp_path, "gpus: 8, mounts: ['$DATA/sets:/sets', 'models:/models']", obstacles={"nvidia": "none"})
    assert not isinstance(cell, Refusal)
    assert [mount.host for mount in cell.settings.mounts] == ["/data/sets", str(tmp_path / "models")]
