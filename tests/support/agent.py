"""The agent as a backend starts it: a real process, in a source folder of its own."""

import os
import subprocess
import textwrap
import time
from pathlib import Path

import msgspec

from orchestrator.backends.job import Instructions
from orchestrator.judging.job_records import done_file, read_records
from orchestrator.util.paths import AGENT


class Agent:
    def __init__(self, folder):
        self.folder = folder
        self.source = folder / "my source, v1:2"
        self.source.mkdir()
        # Keeps other installed plugins from slowing every start.
        self.env = {"PYTEST_ADDOPTS": "-p no:hypothesispytest -p no:cacheprovider"}
        self.starts = 0

    def write(self, name, text):
        path = self.source / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def start(self, *commands, done=(), under=(), **instructions):
        self.starts += 1
        self.out = self.folder / f"out {self.starts}"
        for name, content in done_file(done).items():
            (self.out / name).parent.mkdir(parents=True)
            (self.out / name).write_bytes(content)
        job = msgspec.json.encode(Instructions(**instructions)).decode()
        return subprocess.Popen(
            [*under, "/bin/sh", AGENT / "start", *commands],
            cwd=self.source,
            env={**os.environ, **self.env, "HWMATRIX_OUT": str(self.out), "HWMATRIX_JOB": job},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )

    def finish(self, process, code):
        try:
            self.log = process.communicate(timeout=200)[0]
        finally:
            process.terminate()
        assert process.returncode == code, self.log
        self.seen = read_records(self.out)
        self.tests = {test.id.rpartition("::")[2]: test for test in self.seen.tests}
        self.outcomes = {name: test.outcome for name, test in self.tests.items()}
        return self.seen

    def run(self, *commands, code=0, **options):
        return self.finish(self.start(*commands, **options), code)

    def pid_in(self, name):
        """Waits for a command to write a process id to this file."""
        path = self.source / name
        give_up = time.monotonic() + 100
        while not (path.exists() and path.read_text().strip()):
            assert time.monotonic() < give_up, f"{name} never appeared"
            time.sleep(0.02)
        return int(path.read_text())


def alive(pid):
    return Path(f"/proc/{pid}").exists()
