"""Drops the results that no question about the history reaches any more."""

from orchestrator.history.analysis.periods import LATELY, newest_time
from orchestrator.history.store.database import Database, as_json, compact, writing
from orchestrator.history.store.packing import members, unpack_set

#: Of one cell, or of one chunk of it. A branch with many pushes would otherwise fill gigabytes.
MOST_RESULTS = 300
_DROP_OLD = """
    DELETE FROM results WHERE started < ? OR id IN (
        SELECT id FROM (
            SELECT results.id, row_number() OVER (PARTITION BY project, cell, chunk ORDER BY runs.started DESC) AS age
            FROM results JOIN runs ON runs.id = results.run
        ) WHERE age > ?
    )
"""
#: Each table of shared rows, with a query for those that are in use.
_SHARED = {
    "runs": "SELECT run FROM results",
    "cells": "SELECT cell FROM results",
    "package_sets": "SELECT packages FROM results",
    "test_sets": "SELECT ran FROM results UNION SELECT skipped FROM results",
    "errors": "SELECT error FROM outcomes WHERE error IS NOT NULL",
    "places": """
        SELECT place FROM attempts UNION SELECT place FROM results WHERE place IS NOT NULL
        UNION SELECT place FROM outcomes WHERE place IS NOT NULL
    """,
}


def prune() -> int:
    """Gives the number of results that were dropped."""
    with writing() as database:
        dropped = database.execute(_DROP_OLD, [newest_time(database) - LATELY, MOST_RESULTS]).rowcount
    if dropped:
        # These rows have no users left, and checking that again for each would read whole tables.
        with writing(checks_references=False) as database:
            for table, in_use in _SHARED.items():
                database.execute(f"DELETE FROM {table} WHERE id NOT IN ({in_use})")
            database.execute("DELETE FROM tests WHERE id NOT IN (SELECT value FROM json_each(?))", [_tests(database)])
        compact()
    return dropped


def _tests(database: Database) -> str:
    in_use = 0
    for (bits,) in database.execute("SELECT bits FROM test_sets"):
        in_use |= unpack_set(bits)
    return as_json(members(in_use))
