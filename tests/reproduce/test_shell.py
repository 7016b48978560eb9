"""`hwmatrix repro --shell`, through a real pseudo-terminal."""

import signal
import uuid

import pytest
from support.backends import use
from support.registry import forget, tiny_image
from support.runs import write_inventory, write_matrix
from support.terminals import on_a_terminal

PROMPT = r"\(\w+-unit\) \$ "


@pytest.mark.parametrize("backend", ["docker", "apptainer", "venv", "host"])
def test_a_real_terminal_on_a_private_copy(request, backend):
    project = use(request, backend)
    project.write("data.txt", "original")
    command = 'echo "it\'s $((6 * 7))"'
    write_matrix(project, {"unit": command}, env={"FLAGS": {"append": "-x"}}, timeout="0.1")

    with on_a_terminal(project, "repro", "cpu-unit", "--shell", "--out", project.out, "--", "two words") as terminal:
        terminal.expect(PROMPT)
        terminal.type("\x1b[A\r")
        terminal.expect("it's 42 two words")
        assert terminal.ask('echo "$MATRIX_SUITE $FLAGS $NVIDIA_VISIBLE_DEVICES"; test -t 0') == "unit -x void"
        assert terminal.ask("stty size") == "31 101"
        terminal.resize(40, 150)
        assert terminal.ask("stty size") == "40 150"
        terminal.type("python3 -c 'import time; print(40 + 3); time.sleep(900)'\r")
        terminal.expect("43\r")
        terminal.type("\x03")
        terminal.expect("KeyboardInterrupt")
        terminal.expect(PROMPT)
        terminal.screen = terminal.screen.replace("Traceback", "traceback")
        terminal.type('echo changed | tee data.txt > "$HWMATRIX_OUT/kept"; exit 7\r')
        assert terminal.finish() == 7

    assert (project.root / "data.txt").read_text() == "original"
    assert [path.name for path in (project.out / "shell").iterdir()] == ["kept"]


@pytest.mark.parametrize("backend", ["docker", "host"])
def test_mount_works_in_the_checkout_and_a_signal_ends_the_shell(request, backend):
    project = use(request, backend)
    project.write("data.txt", "original")
    write_matrix(project, {"unit": "true"})

    with on_a_terminal(project, "repro", "cpu-unit", "--shell", "--mount") as terminal:
        terminal.expect(PROMPT)
        project.write("data.txt", "from outside")
        assert terminal.ask("cat data.txt; printf ' and in' >> data.txt") == "from outside"
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.finish() == 130

    assert (project.root / "data.txt").read_text() == "from outside and in"


def test_an_image_with_neither_bash_nor_python(docker_project, tmp_path):
    with tiny_image(f"tiny-{uuid.uuid4().hex[:8]}:1") as image:
        write_matrix(docker_project, {"unit": "true"}, backend="docker", image=image)
        with on_a_terminal(docker_project, "repro", "cpu-unit", "--shell") as terminal:
            terminal.expect(PROMPT)
            terminal.type("cat\rback\r")
            terminal.expect(r"(?s)back.*back")
            terminal.type("\x03")
            terminal.expect(PROMPT)
            terminal.type("exit 5\r")
            assert terminal.finish() == 5
        forget(tmp_path)


def test_the_shell_holds_its_gpu(project):
    write_matrix(project, {"unit": "true"}, matrix={"hardware": ["a100", "h100"]})
    [gpu] = write_inventory(project, "a100")

    with on_a_terminal(project, "repro", "a100-unit", "--shell") as terminal:
        terminal.expect(PROMPT)
        assert terminal.ask("echo $CUDA_VISIBLE_DEVICES") == gpu
        with project.start("run", "a100") as rival:
            assert next(line for line in rival.stderr if line.startswith(("waiting", "running"))).startswith("waiting")
            terminal.type("exit\r")
            assert terminal.finish() == 0
            rival.communicate()
        assert rival.returncode == 0

    with on_a_terminal(project, "repro", "h100-unit", "--shell") as terminal:
        terminal.expect("--hardware a100 or --hardware cpu")
        assert terminal.finish() == 3


def test_a_cell_with_nodes_gets_a_shell_on_one_and_no_debugger(project):
    [gpu] = write_inventory(project, "a100")
    write_matrix(project, {"unit": "pytest"}, matrix={"hardware": "a100"}, nodes=2)
    with on_a_terminal(project, "repro", "a100-unit", "--shell") as terminal:
        terminal.expect("on 2 nodes; here it is one process on one node")
        terminal.expect(PROMPT)
        assert terminal.ask("echo $NVIDIA_VISIBLE_DEVICES") == gpu
        terminal.type("exit\r")
        assert terminal.finish() == 0
    with on_a_terminal(project, "repro", "a100-unit", "--", "--pdb") as terminal:
        terminal.expect("a debugger can have only one process")
        assert terminal.finish() == 2
