"""Which project in the store a checkout or a run is of."""

from typing import NamedTuple

from orchestrator.history.store.database import Database, as_json, insert, storable
from orchestrator.results.record import Checkout, Plan, RunFacts


class ProjectKey(NamedTuple):
    """A project is known by its first commit and its matrix file's path; a shallow clone by its commit or marks."""

    file: str
    checkout: Checkout

    @classmethod
    def of(cls, run: RunFacts) -> "ProjectKey":
        return cls((run.plan or Plan()).file, run.source or Checkout())

    @property
    def names_a_repository(self) -> bool:
        """The first mark is only the folder's path."""
        return len(self.checkout.repository) > 1 or self.checkout.first_commit is not None


def find_projects(database: Database, key: ProjectKey) -> list[int]:
    """The best match first. There are several if nothing had shown until now that they belong together."""
    checkout = key.checkout
    # A CI machine puts one repository after another in the same folder.
    marks = checkout.repository[1:] if key.names_a_repository else checkout.repository
    rows = database.execute(
        """
        SELECT id, first_commit FROM projects
        WHERE file = :file AND (first_commit IS NULL OR :first IS NULL OR first_commit = :first) AND (
            first_commit = :first
            OR id IN (SELECT project FROM runs WHERE commit_hash = :commit)
            OR id IN (SELECT project FROM marks WHERE mark IN (SELECT value FROM json_each(:marks)))
            OR id IN (SELECT project FROM marks WHERE mark = :folder AND NOT weak))
        ORDER BY first_commit IS NULL, id NOT IN (SELECT project FROM runs WHERE commit_hash = :commit), id DESC
        """,
        {
            "file": storable(key.file),
            "first": checkout.first_commit,
            "commit": checkout.commit,
            "marks": as_json(marks),
            "folder": next(iter(checkout.repository), None),
        },
    ).fetchall()
    return [project for project, first_commit in rows if first_commit in (None, rows[0][1])]


def enter_project(database: Database, key: ProjectKey) -> int:
    """Finds or makes the project, which from now on is known by all that `key` says."""
    project, *others = find_projects(database, key) or [insert(database, "projects", file=storable(key.file))]
    for other in others:
        database.execute("UPDATE runs SET project = ? WHERE project = ?", [project, other])
        database.execute("UPDATE OR REPLACE marks SET project = ? WHERE project = ?", [project, other])
        database.execute("DELETE FROM projects WHERE id = ?", [other])
    database.execute(
        "UPDATE projects SET first_commit = coalesce(first_commit, ?) WHERE id = ?",
        [key.checkout.first_commit, project],
    )
    for position, mark in enumerate(key.checkout.repository):
        is_weak = position == 0 and key.names_a_repository
        database.execute("INSERT OR REPLACE INTO marks VALUES (?, ?, ?)", [mark, project, is_weak])
    return project
