"""What every backend promises, through the real command."""

import os
import subprocess
import uuid
from pathlib import Path

import pytest
from support.backends import use
from support.runs import write_inventory, write_matrix
from support.wheelhouse import make_wheel

CONTAINERS = ["docker", "podman", "apptainer"]


@pytest.fixture(params=[*CONTAINERS, "venv", "host"])
def anywhere(request):
    return use(request, request.param)


@pytest.fixture(params=[*CONTAINERS, "venv"])
def installing(request):
    return use(request, request.param)


def kept(project, cell):
    return {Path(name).name: (project.out / name).read_text() for name in cell["attempts"][-1]["artifacts"]}


def test_cells_run_in_private_copies_and_leave_nothing(anywhere):
    marker = f"9999.{uuid.uuid4().int % 10**9}"
    anywhere.write("data.txt", "original")
    anywhere.write("tool", "#!/bin/sh\necho tool ran\n").chmod(0o755)
    (anywhere.root / "link").symlink_to("data.txt")
    anywhere.write("test_a.py", "def test_a(): pass")
    anywhere.write(
        "matrix.yaml",
        """
        suites:
          a: echo changed > data.txt; setsid sleep MARKER & exit 7
          b: test -L link && cat link > {{out}}/seen && ./tool && ln -s /etc/hostname {{out}}/outside
          words:
            env: {PLAIN: "it's $HOME", PATH: {append: word}, HOME: null}
            pass_env: TOKEN
            run: printf '%s|' "$PLAIN" "${HOME-unset}" "${PATH##* }" "${#TOKEN}" "$NVIDIA_VISIBLE_DEVICES" > {{out}}/env
          slow: {run: sleep MARKER, timeout: 1}
          pair: {nodes: 2, run: 'echo $WORLD_SIZE >> data.txt; cp data.txt {{out}}/of-$NODE_RANK'}
          # The plugin must survive PYTHONPATH, except on the host, which has no other way to get it.
          tests: if [ "${HWMATRIX_BACKEND-}" != host ]; then export PYTHONPATH=src; fi; pytest test_a.py
        """.replace("MARKER", marker).replace("run: printf", "run: >-\n              printf"),
    )
    cells = anywhere.run("-j", "1", code=1, env={"TOKEN": "twelve-chars"})
    assert cells["a"]["attempts"][0]["exit_code"] == 7
    assert kept(anywhere, cells["b"]) == {"seen": "original"}
    assert "tool ran" in anywhere.log(cells["b"])
    assert kept(anywhere, cells["words"]) == {"env": "it's $HOME|unset|word|12|void|"}
    assert [kept(anywhere, cells["pair"])[f"of-{node}"] for node in range(2)] == ["original2\n"] * 2
    assert cells["slow"]["cause"] == "timeout"
    assert [test["id"] for test in cells["tests"]["tests"]] == ["test_a.py::test_a"]
    assert "pytest" in cells["tests"]["packages"]
    assert (anywhere.root / "data.txt").read_text() == "original"
    assert marker not in subprocess.run(["ps", "-eo", "args"], capture_output=True, text=True).stdout


def test_install_and_prepare_are_shared_and_cached_and_the_dry_run_line_works(anywhere):
    anywhere.write(
        "matrix.yaml",
        """
        matrix: {size: [s, l]}
        defaults:
          install: date +%N > built
          prepare: date +%N > "$HWMATRIX_DATA/made"
        suites:
          a: |
            cp built "$HWMATRIX_DATA/made" {{out}}
            printf '<%s>' "it's"
          b: cp built "$HWMATRIX_DATA/made" {{out}}
        """,
    )
    first = {name: kept(anywhere, cell) for name, cell in anywhere.run().items()}
    assert len({files["built"] for files in first.values()}) == 1
    assert len({files["made"] for files in first.values()}) == 2
    assert {name: kept(anywhere, cell) for name, cell in anywhere.run().items()} == first

    printed = anywhere.hwmatrix("run", "--dry-run", "a", "s", "--", "two words", "{{out}}").stdout
    (line,) = [line for line in printed.splitlines() if line and not line.startswith("#")]
    engine = {name: value for name, value in anywhere.env.items() if name in ("DOCKER_HOST", "APPTAINER_USERNS")}
    pasted = subprocess.run(["sh", "-c", line], capture_output=True, text=True, env=os.environ | engine)
    assert (pasted.returncode, pasted.stdout) == (0, "<it's><two words><{{out}}>"), pasted.stderr


def test_no_cell_alters_the_packages_of_another(installing):
    make_wheel(installing.root / "wheels", "alpha", "1.0")
    make_wheel(installing.root / "wheels", "beta", "1.0")
    installing.write("requirements/test.txt", "-f ../wheels\nalpha\n")
    installing.write(
        "matrix.yaml",
        """
        matrix: {round: [1, 2]}
        defaults: {pip: -r requirements/test.txt}
        suites:
          meddle:
            run:
              - python -c 'import alpha; assert alpha.version == "1.0"'
              - if python -c 'import beta'; then exit 1; fi
              - python -m pip install --no-index -f wheels beta
              - python -c 'import alpha; open(alpha.__file__, "a").write("version = 0")'
        """,
    )
    assert [cell["packages"]["alpha"] for cell in installing.run("-j", "1").values()] == ["1.0", "1.0"]


def test_an_editable_install_follows_the_private_copy(installing):
    installing.write("src/mine/__init__.py", "")
    installing.write("pyproject.toml", '[project]\nname = "mine"\nversion = "1"\n')
    installing.write(
        "matrix.yaml",
        """
        suites:
          a:
            install: pip install -e .
            run: test "$(python -c 'import mine; print(mine.__path__[0])')" = {{source}}/src/mine
        """,
    )
    assert installing.run()["a"]["packages"]["mine"] == "1"
    assert [path.name for path in (installing.root / "src").iterdir()] == ["mine"]


def test_latest_is_resolved_and_pip_cannot_move_the_framework(project):
    project.env |= {"HWMATRIX_BACKEND": "venv", "PIP_FIND_LINKS": project.root.parent / "wheels"}
    project.write("images/hwmatrixtoy.yaml", "package: hwmatrix_toy\nmodule: hwmatrix_toy\n")
    for version in ("1.0", "2.0"):
        make_wheel(project.root.parent / "wheels", "hwmatrix_toy", version)
    project.write(
        "matrix.yaml",
        """
        matrix: {hwmatrixtoy: latest}
        suites:
          plain: "true"
          moved: {run: "true", pip: hwmatrix_toy<2}
        """,
    )
    cells = {cell["axes"]["suite"]: cell for cell in project.run(code=1).values()}
    assert cells["plain"]["packages"]["hwmatrix-toy"] == "2.0"
    assert cells["moved"]["status"] == "not-built"


@pytest.mark.parametrize(
    "setting", ["matrix: {jax: 0.5.3}", "matrix: {python: 3.7}", "defaults: {pip: pytest<1}", "defaults: {apt: jq}"]
)
def test_the_host_never_passes_for_what_it_lacks(project, setting):
    project.write("matrix.yaml", f"{setting}\nsuites: {{a: 'true'}}")
    (cell,) = project.run("--backend", "host", code=5).values()
    assert cell["status"] == "unavailable"


def test_on_podman_a_cell_sees_its_own_devices_and_no_others(podman_project):
    write_inventory(podman_project, "a100", "h100", "a100")
    look = "echo $(ls /dev | grep nvidia) $NVIDIA_VISIBLE_DEVICES"
    suites = {"all": {"run": look, "gpus": "all"}, "none": {"run": look, "gpus": 0}}
    write_matrix(podman_project, suites, backend="docker", matrix={"hardware": ["a100", "h100"]})
    assert {name: podman_project.log(cell).split() for name, cell in podman_project.run().items()} == {
        "a100-all": ["nvidia0", "nvidia2", "nvidiactl", "GPU-0000,GPU-0002"],
        "h100-all": ["nvidia1", "nvidiactl", "GPU-0001"],
        "a100-none": ["void"],
        "h100-none": ["void"],
    }
