"""Brings results from elsewhere into the store. What stays with a checkout is not touched."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import Problem
from orchestrator.history.store.adding import Adder, run_key, runs_in
from orchestrator.history.store.database import as_json, reading, writing
from orchestrator.history.store.projects import ProjectKey, find_projects
from orchestrator.results.gather import each_results


class Imported(NamedTuple):
    runs: int
    #: Those of which the store lacked any result.
    new: int
    #: Those that are not of the project at hand.
    foreign: int


def import_results(paths: Sequence[Path], here: ProjectKey | None, problems: list[Problem]) -> Imported:
    """A file that cannot be read adds to `problems`, and does not keep the others out."""
    runs, new = set(), set()
    for _, results in each_results(paths, None, problems):
        with writing() as database:
            adder = Adder(database)
            for run, cells in runs_in(results):
                runs.add(run_key(run))
                if adder.add(run, cells, here):
                    new.add(run_key(run))
    return Imported(len(runs), len(new), _foreign(runs, here) if here else 0)


def _foreign(runs: set[str], here: ProjectKey) -> int:
    with reading() as database:
        ours = find_projects(database, here)
        query = "SELECT project FROM runs WHERE key IN (SELECT value FROM json_each(?))"
        return sum(project not in ours for (project,) in database.execute(query, [as_json(sorted(runs))]))
