"""Tab in real shells."""

import os
import subprocess
import sys

import pytest
from support import needs
from support.terminals import Terminal

MATRIX = """
    matrix:
      jax: 0.10.2
      hardware: [cpu, a100]
      flags: ["-O2 -g"]
    suites:
      unit: {tier: L0, run: pytest}
    rules: [{when: 'flags = "-O2 -g"', timeout: 5}]
    profiles: {pr: L0}
"""
# What readline does on Tab: call the function that `complete` has registered.
PRESS_TAB = """
    eval "$(hwmatrix completion bash)"
    function=$(complete -p hwmatrix | sed -E 's/.*-F ([^ ]+).*/\\1/')
    COMP_LINE=$1 COMP_POINT=${#1} COMP_TYPE=9
    "$function" hwmatrix
    printf '%s\\n' "${COMPREPLY[@]}"
"""
OFFERS = {
    "hwmatrix ch": "check",
    "hwmatrix list --pr": "--pruned",
    "hwmatrix list ": "pr unit L0 jax 0.10.2 cpu a100 ampere nvidia",
    "hwmatrix run cpu --dry-run a": "a100 ampere",
    "hwmatrix explain -f other.yaml n": "n1-nightly nightly",
    "hwmatrix -f other.yaml repro ": "n1-nightly",
    "hwmatrix ci git": "github gitlab",
    "hwmatrix images bu": "build",
    "hwmatrix run --backend v": "venv",
    "hwmatrix report oth": "other.yaml",
    "hwmatrix list -f broken.yaml ": "",
}


@pytest.mark.parametrize("line", OFFERS)
def test_tab(project, line):
    project.write("matrix.yaml", MATRIX)
    project.write("other.yaml", "matrix: {n: 1}\nsuites: {nightly: pytest}")
    project.write("broken.yaml", "suites: [")
    command = [needs.program("bash"), "--norc", "-c", PRESS_TAB, "bash", line]
    shell = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True)
    assert sorted(shell.stdout.split()) == sorted(OFFERS[line].split())


SETUPS = {
    "zsh": ("--no-rcs", 'bindkey -e; autoload compinit; compinit -u -D; eval "$(hwmatrix completion zsh)"'),
    "fish": ("--no-config", "hwmatrix completion fish | source"),
}


@pytest.mark.parametrize("shell", SETUPS)
def test_tab_on_a_terminal(project, shell):
    project.write("matrix.yaml", "matrix: {jax: 0.10.2, hardware: [cpu, a100]}\nsuites: {unit: pytest}")
    flag, setup = SETUPS[shell]
    terminal = Terminal()
    terminal.process = subprocess.Popen(
        [needs.program("setsid"), "--ctty", needs.program(shell), flag, "-i"],
        cwd=project.root,
        env={"PATH": os.environ["PATH"], "HOME": str(project.root), "TERM": "dumb"},
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal.slave),
    )
    try:
        terminal.type(f"{setup}; echo re''ady\r")
        terminal.expect("ready")
        # Ctrl-A goes to the start of the line, so that the words are printed and not run.
        terminal.type("hwmatrix exp\t--js\tjax0.10.2-a\t\x01printf '<%s>' \x05; echo en''d\r")
        words = terminal.expect("<hwmatrix>(.*)end")[1]
        assert words == "<explain><--json><jax0.10.2-a100-unit>"
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.master)
        os.close(terminal.slave)


def test_other_commands_do_not_pay_for_completion(project):
    project.write("matrix.yaml", MATRIX)
    code = "import sys; from orchestrator.cli.main import main; main(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, "list"], cwd=project.root, text=True).split()
    assert "orchestrator.cli.commands.list" in modules
    assert "argcomplete" not in modules
