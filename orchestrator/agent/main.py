"""A cell from start to end: variables, canaries, commands, then clearing up and artifacts."""

from __future__ import annotations

import json
import os
import shlex
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, ContextManager, NoReturn

from . import environment, inline_output, inventory
from .plugin.hwmatrix_pytest import protocol
from .processes import Stopped, Supervisor, say, shell_argv
from .rank_log import RankLog
from .stack_dumps import StackDumps

if TYPE_CHECKING:
    from .peers import Peers


class CellProcess:
    """Runs one job, as HWMATRIX_JOB describes it, and records what happens in $HWMATRIX_OUT."""

    def __init__(self, parent: int) -> None:
        self.env = environment.inherited()
        self.job: dict[str, Any] = json.loads(self.env.pop("HWMATRIX_JOB", "") or "{}")
        self.sends_output = bool(self.env.pop(inline_output.VARIABLE, None))
        if self.sends_output:
            os.set_inheritable(inline_output.DESCRIPTOR, False)
        self.supervisor = Supervisor(parent, self.job.get("timeout"))
        self.out = self.env["HWMATRIX_OUT"] = os.path.abspath(self.env["HWMATRIX_OUT"])
        self.records = os.path.join(self.out, protocol.RECORDS)
        os.makedirs(self.records, exist_ok=True)
        self.journal = protocol.Journal(os.path.join(self.records, protocol.AGENT_JOURNAL))
        self.stack_dumps = StackDumps(self.records)
        self.peers: Peers | None = None
        self.cache = self.env.get("HWMATRIX_CACHE", "")
        # Buffered output is lost in a crash, and otherwise lands after the traceback that should end the log.
        self.env.setdefault("PYTHONUNBUFFERED", "1")
        environment.apply_changes(self.env, self.job.get("env", {}))
        if self.job.get("ccache"):
            from .compiler_cache import use_ccache

            use_ccache(self.env)
        with open(os.path.join(self.records, protocol.PYTEST_JOB), "w") as file:
            for_pytest = {key: self.job[key] for key in protocol.FOR_PYTEST if key in self.job}
            file.write(json.dumps({"source": os.getcwd(), **for_pytest}))

    def run(self, commands: list[str]) -> int:
        environment.offer_plugin(self.env, self.job.get("own_interpreter", False), self.records, commands)
        artifacts = None
        if self.job.get("artifacts"):
            from .artifacts import Artifacts

            artifacts = Artifacts(self.job["artifacts"], self.out, self.journal)
        try:
            self._meet_the_other_nodes()
            with self._using_the_cache():
                code = self._of_any_node(self._run_canaries()) or self._run_commands(commands)
            self._record_runner_left_running()
            self._record_versions()
            return code
        except Stopped as stop:
            self._explain(stop)
            return stop.exit_code
        finally:
            self.supervisor.end_all()
            if artifacts:
                artifacts.collect()
            if self.sends_output:
                inline_output.send(self.out)

    def _meet_the_other_nodes(self) -> None:
        if self.job.get("meeting"):
            from .peers import Peers

            self.peers = Peers(self.job["meeting"], self.env, self.supervisor)
            with self.supervisor.before_the_clock_starts():
                self.peers.meet()

    def _of_any_node(self, code: int) -> int:
        return next(filter(None, self.peers.gather(code)[0]), 0) if self.peers else code

    def _using_the_cache(self) -> ContextManager[None]:
        if not self.job.get("cache_limit"):
            return nullcontext()
        from .lasting_cache import using

        return using(self.cache, self.job["cache_limit"])

    def _explain(self, stop: Stopped) -> None:
        if self.peers:
            self.peers.leave(stop.timed_out)
            self.journal.write(stop.kind, text=str(stop))
        if stop.timed_out:
            self.journal.write("timeout")
            self.stack_dumps.request(self.supervisor.descendants())
        self.supervisor.end_all()
        self.stack_dumps.show()
        say(str(stop))

    def _record_runner_left_running(self) -> None:
        pids = self.supervisor.left_running()
        if not pids:
            return
        from .left_running import runner_among

        runner = runner_among(pids)
        if runner:
            text = f"{runner} was still running in the background when the last command ended; `wait` for it"
            self.journal.write("problem", text=text)

    def _record_versions(self) -> None:
        if not (self.job.get("versions") and os.path.isdir(self.records)):
            return
        from .other_environments import versions_in_venvs

        for path, packages in versions_in_venvs(self.job["versions"]):
            self.journal.write("venv", path=path, packages=packages)
        # The script leaves the folder that relative entries start from.
        folders = filter(None, self.env.get("PYTHONPATH", "").split(os.pathsep))
        env = {**self.env, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, folders))}
        target = shlex.quote(os.path.join(self.records, protocol.INSTALLED))
        self.supervisor.run([*shell_argv(env), f"exec >{target} 2>/dev/null\n{inventory.SCRIPT}"], env)

    def _canary_commands(self) -> list[str]:
        commands = []
        for number, program in enumerate(self.job.get("canaries", [])):
            # As a file, so that a folder in the source cannot stand in for the installed framework.
            script = os.path.join(self.records, f"canary-{number}.py")
            with open(script, "w", encoding="utf-8") as file:
                file.write(program)
            commands.append(_python_command(script))
        return [*commands, *self.job.get("canary_commands", [])]

    def _run_canaries(self) -> int:
        commands = self._canary_commands()
        if not commands:
            return 0
        for number, command in enumerate(commands):
            log = RankLog(os.path.join(self.records, f"canary-{number}.log"))
            code = None
            try:
                code = self.supervisor.run([*shell_argv(self.env), command], self.env, log)
            finally:
                log.close()
                if code != 0:
                    self.journal.write("canary", passed=False, output=log.tail())
            if code:
                say("the canary could not compute on this cell's GPUs, so the commands were not run")
                return code
        self.journal.write("canary", passed=True)
        return 0

    def _run_commands(self, commands: list[str]) -> int:
        for number, command in enumerate(commands):
            env = {**self.env, protocol.RECORDS_VARIABLE: self.records, protocol.COMMAND_VARIABLE: str(number)}
            argv = [*shell_argv(env), command]
            code = self._run_ranks(argv, env) if self.job.get("ranks") else self.supervisor.run(argv, env)
            self.stack_dumps.show()
            if code:
                return code
            self.journal.write("command")
            if self.job.get("installs_from"):
                from .built_modules import complete_source

                complete_source(self.job["installs_from"], environment.site_folders())
        return 0

    def _run_ranks(self, argv: list[str], env: dict[str, str]) -> int:
        from .deadlocks import Deadlocks
        from .launchers import EnvLauncher, Launcher, MpiLauncher, NodeLauncher
        from .ranks import run_ranks

        common = self.supervisor, self.out, self.job["ranks"], self.job.get("pin_ranks", False)
        kind = MpiLauncher if self.job.get("launcher") == "mpi" else EnvLauncher
        launcher: Launcher = NodeLauncher(*common, self.peers) if self.peers else kind(*common)
        command = int(env[protocol.COMMAND_VARIABLE])
        deadlocks = Deadlocks(self.records, command, self.job.get("rules", []), self.journal)
        failure = run_ranks(launcher, argv, env, deadlocks)
        if failure is None:
            return 0
        for rank, exit_code, output in failure.later:
            self.journal.write("later-rank", rank=rank, exit_status=exit_code, output=output)
        self.journal.write("ranks", command=command, rank=failure.rank, stopped=failure.stopped, output=failure.output)
        return failure.exit_code


def _python_command(script: str) -> str:
    """A shell line that runs a script as a command would, since BASH_ENV may switch on a driver or another Python."""
    name, own = shlex.quote(os.path.basename(sys.executable)), shlex.quote(sys.executable)
    return f'_python=$(command -v {name}) || _python={own}; exec "$_python" {shlex.quote(script)}'


def main(parent: int, commands: list[str]) -> NoReturn:
    try:
        code = CellProcess(parent).run(commands)
    except OSError as error:
        say(str(error))
        code = 1
    os._exit(code)  # Nothing is buffered, and the interpreter's own shutdown takes milliseconds.
