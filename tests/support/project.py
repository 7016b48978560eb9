"""A throwaway project, used through the real command."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path


class Project:
    def __init__(self, root: Path, env: dict):
        self.root = root
        self.env = env
        #: Settings that `write_matrix` adds.
        self.defaults = {}
        self.out = root.parent / "out"
        root.mkdir(parents=True, exist_ok=True)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def start(self, *words, env=None, module="orchestrator", prefix=(), **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            **options,
        }
        variables = {**os.environ, **self.env, **(env or {})}
        return subprocess.Popen(
            [*prefix, sys.executable, "-m", module, *map(str, words)],
            cwd=self.root,
            env={name: str(value) for name, value in variables.items() if value is not None},
            text=True,
            **options,
        )

    def hwmatrix(self, *words, code=0, **options):
        """Run to the end, and insist on the exit code and on no traceback."""
        process = self.start(*words, **options)
        try:
            stdout, stderr = process.communicate(timeout=1500)
        finally:
            process.kill()
        assert "Traceback (most recent call last)" not in stderr, stderr
        assert code is None or process.returncode == code, f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def run(self, *words, **options):
        """`hwmatrix run`, giving the cells' results by id."""
        self.last = self.hwmatrix("run", "--out", self.out, *words, **options)
        return {cell["id"]: cell for cell in self.results()["cells"]}

    def results(self):
        return json.loads((self.out / "results.json").read_text(encoding="utf-8"))

    def log(self, cell, attempt=-1):
        return (self.out / cell["attempts"][attempt]["log"]).read_text(encoding="utf-8")
