"""A matrix as nox sessions, each of which is a call of the hwmatrix command."""

import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import nox

from orchestrator.errors import Exit, HwmatrixError
from orchestrator.plan.cell import Cell
from orchestrator.project import Project, open_project

#: Beyond this, a session for each cell would make `nox -l` slow and of no use.
MOST_CELL_SESSIONS = 1000
#: By this the sessions of one nox call, which share a process, know that they add to one --out.
_THIS_CALL = os.urandom(8).hex()


def register(file: Path) -> None:
    try:
        project = open_project(file)
    except HwmatrixError as error:
        print(error, file=sys.stderr)
        raise SystemExit(error.exit_code) from None
    run = ["run", "-f", str(project.file), "--nox-call", _THIS_CALL]
    _add("cpu", "Run the cells that need no GPU.", [*run, "--within", "vendor = cpu", "--require-hardware"])
    _add("gpu", "Run the GPU cells that this machine has the hardware for.", [*run, "--within", "vendor != cpu"])
    for name in project.hardware_names:
        if name != "cpu":
            within = ["--within", f"hardware = {name}", "--require-hardware"]
            _add(f"gpu-{name}", f"Run the cells for {name}.", [*run, *within])
    _add("repro", "Reproduce one cell: nox -s repro -- CELL", ["repro", "-f", str(project.file)])
    # With no axes an id is just its suite's name, and a suite called `gpu` is what `nox -s gpu` then means.
    for cell in _few_cells(project):
        _add(cell.id, None, [*run, "--within", cell.id, "--require-hardware"], _tags(cell))


def _few_cells(project: Project) -> Sequence[Cell]:
    if project.planner.is_huge:
        return ()
    cells = project.select().cells
    return cells if len(cells) <= MOST_CELL_SESSIONS else ()


def _tags(cell: Cell) -> list[str]:
    named = (
        value
        for fact in ("framework", "hardware", "vendor", "family", "suite", "tier")
        for value in cell.facts.get(fact, ())
    )
    return list(dict.fromkeys(named))


def _add(name: str, description: str | None, words: list[str], tags: Sequence[str] = ()) -> None:
    def session(session: nox.Session) -> None:
        from orchestrator.cli.main import main

        # nox shows every library's debug messages.
        for library in ("docker", "urllib3", "paramiko"):
            logging.getLogger(library).setLevel(logging.ERROR)
        # nox has moved to the noxfile's folder, but paths among the arguments were typed elsewhere.
        noxfile_folder = os.getcwd()
        os.chdir(session.invoked_from)
        try:
            code = main([*words, *session.posargs])
        finally:
            os.chdir(noxfile_folder)
        if code == Exit.INTERRUPTED:
            raise KeyboardInterrupt
        if code:
            session.error(f"hwmatrix exited with {code}")

    session.__doc__ = description
    nox.session(name=name, python=False, default=False, tags=list(tags))(session)
