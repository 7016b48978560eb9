"""Which cells share an environment, and that different ones are built side by side."""

import pytest
from support.matrices import cells
from support.runs import write_matrix

from orchestrator.run.building.builds import by_environment


@pytest.mark.parametrize(
    ("settings", "environments"),
    [
        ("install: make, env: {ARCH: '{{n}}'}", 1),
        ("install: make, install_env: {ARCH: '{{n}}'}", 2),
        ("install: 'make {{n}}'", 2),
        ("install: make $MATRIX_N", 2),
        ("prepare: fetch, env: {ARCH: '{{n}}'}", 2),
        ("pip: ['gear=={{n}}']", 2),
        ("timeout: '{{n}}m'", 1),
    ],
)
def test_cells_share_an_environment_unless_something_that_builds_it_differs(tmp_path, settings, environments):
    planned = cells(tmp_path, f"matrix: {{hardware: cpu, n: [1, 2]}}\ndefaults: {{{settings}}}")
    assert len(by_environment(planned)) == environments


def test_builds_that_differ_only_in_install_env_go_on_at_once(project, tmp_path):
    meet = (
        f"touch {tmp_path}/$ARCH; timeout 60 sh -c 'until [ -e {tmp_path}/1 -a -e {tmp_path}/2 ]; do sleep 0.1; done'"
    )
    write_matrix(project, {"unit": "true"}, matrix={"n": [1, 2]}, install=meet, install_env={"ARCH": "{{n}}"})
    assert [cell["status"] for cell in project.run("-j", "2").values()] == ["passed", "passed"]
