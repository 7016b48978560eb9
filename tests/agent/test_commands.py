import os
import shutil
import signal
import subprocess
import sys

import pytest
from support.agent import Agent, alive

from orchestrator.judging.job_records import artifacts, read_records
from orchestrator.plan.cell import EnvChange
from orchestrator.util.paths import AGENT

DAEMON = "(setsid sh -c 'echo $$ > daemon; exec sleep 300' >/dev/null 2>&1 &); until [ -s daemon ]; do sleep .01; done"


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path)


def only_programs(agent, *names):
    folder = agent.folder / "bin"
    folder.mkdir()
    for name in names:
        (folder / name).symlink_to(shutil.which(name))
    agent.env["PATH"] = str(folder)
    return folder


def test_each_command_has_its_own_shell_and_the_first_failure_ends_the_cell(agent):
    seen = agent.run("cd /; X=1", 'echo "$PWD [$X]"', "(exit 7) | cat; echo no", "echo no", code=7)
    assert agent.log == f"{agent.source} []\n"
    assert (seen.commands_finished, seen.timed_out, seen.canary, seen.tests) == (2, False, None, ())


@pytest.mark.parametrize(("command", "code"), [("kill -SEGV $$", 139), ("yes | head -1", 141), ("nonesuch", 127)])
def test_exit_codes_are_those_of_a_shell(agent, command, code):
    agent.run(command, code=code)


def test_variables_are_edited_by_words_and_the_agent_adds_no_locale(agent, monkeypatch):
    for name in ("LC_ALL", "LC_CTYPE", "LANG"):
        monkeypatch.delenv(name, raising=False)
    agent.env.update(FLAGS="--a --ab --a --c", GONE="1", FRESH="old")
    changes = {
        "FLAGS": EnvChange(remove=("--a",), append=("--d",)),
        "GONE": EnvChange(unset=True),
        "FRESH": EnvChange(unset=True, append=("new",)),
        "ABSENT": EnvChange(remove=("x",)),
    }
    agent.run('echo "$FLAGS|${GONE-no}|$FRESH|${ABSENT-no}|${HWMATRIX_JOB-no}|${LC_CTYPE-no}"', env=changes)
    assert agent.log == "--ab --c --d|no|new|no|no|no\n"


def test_a_canary_runs_first_and_cannot_import_from_the_source(agent):
    agent.write("decimal.py", "raise SystemExit('the checkout stood in for the installed module')")
    seen = agent.run("echo tests", canaries=("import decimal; print('computed')",))
    assert (seen.canary, seen.failed_output, agent.log) == ("passed", None, "computed\ntests\n")


def test_a_canary_has_the_shell_set_up_of_the_commands(agent):
    """NGC's images switch their forward-compatible driver on in this way, and conda's choose their Python."""
    for name in ("python", "python3"):
        agent.write(f"bin/{name}", f'#!/bin/sh\nexport CHOSEN=yes\nexec {sys.executable} "$@"\n').chmod(0o755)
    (agent.folder / "bin").symlink_to(agent.source / "bin")
    agent.env["BASH_ENV"] = str(agent.write("set-up", f"export COMPAT=on PATH={agent.folder}/bin:$PATH"))
    program = "import os; print(os.environ['COMPAT'], os.environ['CHOSEN'])"
    agent.run(f'python -c "{program}"', canaries=(program,))
    assert agent.log == "on yes\non yes\n"


def test_the_soft_limit_on_open_files_is_raised_to_the_hard_one(agent):
    agent.run("ulimit -Sn", under=("prlimit", "--nofile=256:900"))
    assert agent.log == "900\n"


@pytest.mark.parametrize(("gpus", "path"), [(None, "/own:/stubs"), ("0", "/own:/stubs"), ("1", "/own")])
def test_a_bases_stubs_of_the_driver_are_used_only_where_there_is_no_gpu(agent, gpus, path):
    agent.env |= {"HWMATRIX_DRIVER_STUBS": "/stubs", "LD_LIBRARY_PATH": "/own"}
    agent.env |= {"HWMATRIX_GPUS": gpus} if gpus else {}
    agent.run("echo $LD_LIBRARY_PATH")
    assert agent.log == f"{path}\n"


def test_a_failed_canary_keeps_the_commands_from_running(agent):
    seen = agent.run("touch ran", canaries=("pass", "raise RuntimeError('no GPU')"), code=1)
    assert seen.canary == "failed"
    assert seen.failed_output.endswith("RuntimeError: no GPU\n")
    assert not (agent.source / "ran").exists()


def test_a_hung_canary_has_failed(agent):
    seen = agent.run("true", canaries=("import time; time.sleep(300)",), timeout=0.2, code=124)
    assert (seen.canary, seen.timed_out) == ("failed", True)


def test_the_time_limit_kills_what_ignores_term_and_artifacts_still_come_back(agent):
    seen = agent.run("trap '' TERM; echo $$ > pid; sleep 300", timeout=1, artifacts=("pid",), code=124)
    assert seen.timed_out
    assert "timed out after 1 s" in agent.log
    assert not alive(int((agent.out / "pid").read_text()))


def test_a_command_that_exits_124_has_not_timed_out(agent):
    assert not agent.run("exit 124", timeout=300, code=124).timed_out


def test_a_daemon_serves_later_commands_and_ends_with_the_cell(agent):
    agent.run(DAEMON, "kill -0 $(cat daemon)")
    assert not alive(agent.pid_in("daemon"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_everything(agent, number):
    process = agent.start(DAEMON, "sleep 300")
    daemon = agent.pid_in("daemon")
    process.send_signal(number)
    assert not agent.finish(process, 128 + number).timed_out
    assert not alive(daemon)


def test_the_cell_ends_when_its_parent_is_killed(agent):
    parent = agent.start(DAEMON, "sleep 300", under=["sh", "-c", '"$@"; true', "sh"])
    daemon = agent.pid_in("daemon")
    parent.kill()
    agent.finish(parent, -signal.SIGKILL)
    assert not alive(daemon)


def test_artifacts_keep_their_paths_and_stay_in_their_folder(agent):
    (agent.folder / "beside.txt").write_text("outside")
    agent.write("same.txt", "from the source")
    make = 'mkdir -p a/b d/e; touch a/b/x.log d/e/f other; mkfifo p.log; echo direct > "$HWMATRIX_OUT/same.txt"; false'
    agent.run(make, artifacts=("**/*.log", "d", "../beside.txt", "same.txt", "typo*"), code=1)
    outside = str(agent.folder / "beside.txt").lstrip("/")
    found = {str(path.relative_to(agent.out)) for path in artifacts(agent.out)}
    assert found == {"a/b/x.log", "d/e/f", outside, "same.txt", "same-artifact.txt"}
    assert (agent.out / "same.txt").read_text() == "direct\n"
    assert "no file matches the artifact pattern 'typo*'" in agent.log


def test_an_artifact_does_not_follow_a_link_out_of_its_folder(agent):
    agent.write("d/f", "x")
    (agent.folder / "elsewhere").mkdir()
    seen = agent.run('ln -s ../elsewhere "$HWMATRIX_OUT/d"', artifacts=("d/f",))
    assert not list((agent.folder / "elsewhere").iterdir())
    assert "was not copied" in seen.problems[0]


def test_a_report_that_came_with_the_source_counts_only_once_it_is_rewritten(agent):
    for name in ("old", "new"):
        agent.write(f"{name}.xml", f'<testsuite><testcase name="{name}"/></testsuite>')
    agent.run("echo >> new.xml", artifacts=("*.xml",))
    assert agent.outcomes == {"new": "passed"}


def test_without_python_commands_still_run(agent):
    broken = only_programs(agent, "sh", "mkdir") / "python3"
    broken.write_text("#!/bin/sh\nexit 127\n")
    broken.chmod(0o755)
    seen = agent.run('echo "one ${HWMATRIX_JOB-}"', "(exit 3); echo no", "echo no", timeout=300, code=3)
    assert (agent.log, seen.commands_finished) == ("one \n", 1)


@pytest.mark.parametrize(
    "instructions",
    [{"ranks": 2}, {"canaries": ("pass",)}, {"artifacts": ("x",)}, {"env": {"A": EnvChange(unset=True)}}],
)
def test_without_python_the_rest_is_refused(agent, instructions):
    only_programs(agent, "sh", "mkdir")
    agent.run("echo ran", code=127, **instructions)
    assert agent.log.startswith("hwmatrix: python3: command not found")
    assert "ran\n" not in agent.log


def test_without_bash_commands_run_in_sh(agent):
    (only_programs(agent, "sh") / "python").symlink_to(os.path.realpath(sys.executable))
    agent.run("echo $0; (exit 3); echo no", code=3)
    assert agent.log == "/bin/sh\n"


def test_a_copy_under_any_name_works_from_inside_a_cell(agent):
    shutil.copytree(AGENT, agent.source / "the copy")
    agent.write("test_inner.py", "def test_inner(): pass")
    agent.write(
        "test_outer.py",
        """
        import os, subprocess
        def test_outer():
            command = ["sh", "the copy/start", "echo $PYTHONPATH > path; pytest test_inner.py"]
            subprocess.run(command, env={**os.environ, "HWMATRIX_OUT": "inner"}, check=True)
        """,
    )
    # A colon cannot be in an entry of PYTHONPATH.
    agent.source = agent.source.rename(agent.folder / "source")
    agent.run("pytest test_outer.py")
    assert agent.outcomes == {"test_outer": "passed"}
    assert [test.id for test in read_records(agent.source / "inner").tests] == ["test_inner.py::test_inner"]
    assert str(AGENT) not in (agent.source / "path").read_text()


def test_the_plugin_survives_any_environment_and_only_our_own_interpreter_is_changed(agent):
    venv = agent.folder / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "pytest.pth").write_text(os.path.dirname(os.path.dirname(pytest.__file__)))
    agent.env["PATH"] = f"{venv}/bin:{os.environ['PATH']}"
    agent.write("test_a.py", "def test_a(): pass")
    command = "PYTHONPATH=src python -m pytest"
    commands = command, f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {command}"
    assert [test.outcome for test in agent.run(*commands).tests] == ["passed", "passed"]
    assert [path.name for path in site.iterdir()] == ["pytest.pth"]
    seen = agent.run(*(each.replace("python", f"{venv}/bin/python") for each in commands), own_interpreter=True)
    assert [test.outcome for test in seen.tests] == ["passed", "passed"]
    assert [session.began for session in agent.run("python -m pytest -p nonesuch || true").sessions] == [False]
