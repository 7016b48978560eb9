"""The shell that the pipelines of all three systems share."""

import shlex
from pathlib import Path

from orchestrator.ci.jobs import CiJob
from orchestrator.errors import Exit
from orchestrator.source.checkout import repository_top

PLAN = ".hwmatrix/plan"
HISTORY = ".hwmatrix/history"
RESULTS = ".hwmatrix/results"
REPORT = ".hwmatrix/report"
SET_THE_PACKAGE = "set HWMATRIX_PACKAGE to where pip can get hwmatrix, such as git+https://HOST/PATH@COMMIT"

# Only the command goes on PATH: the `host` backend must go on finding the machine's own Python.
INSTALL = f"""\
mkdir -p .hwmatrix
echo '*' > .hwmatrix/.gitignore
if [ -n "${{HWMATRIX_PACKAGE:-}}" ]; then
  python3 -m venv --clear .hwmatrix/tool
  .hwmatrix/tool/bin/python -m pip install --quiet "$HWMATRIX_PACKAGE"
  mkdir .hwmatrix/tool/path
  ln -s ../bin/hwmatrix .hwmatrix/tool/path/
  PATH="$PWD/.hwmatrix/tool/path:$PATH"
elif ! command -v hwmatrix > /dev/null; then
  echo 'This runner has no hwmatrix; {SET_THE_PACKAGE}' >&2
  exit {Exit.USAGE.value}
fi"""


def file_option(matrix: Path) -> str:
    """What follows a subcommand in a job, which starts at the top of the repository."""
    folder = matrix.absolute().parent.resolve()
    relative = (folder / matrix.name).relative_to(repository_top(folder))
    return "" if relative == Path("matrix.yaml") else f" --file={shlex.quote(relative.as_posix())}"


def build(job: CiJob, file: str) -> str:
    return f"hwmatrix images push{file} {shlex.quote(job.select)}"


def run(job: CiJob, file: str, folder: str) -> str:
    """`folder` is shell text, and differs between jobs and between tries of one job."""
    return f'hwmatrix run{file} {shlex.quote(job.select)} --require-hardware --out "{RESULTS}/{folder}"'


def report() -> str:
    return f"hwmatrix report {RESULTS}/* --out {REPORT}"


def stage(name: str, job: CiJob | None = None) -> str:
    """In a generated pipeline, where the plan says what each job does."""
    return shlex.join(["hwmatrix", "pipeline", name, *([job.name] if job else [])])
