"""How far back evidence counts."""

import time
from datetime import date, datetime, timedelta, timezone

from orchestrator.history.store.database import Database

DAY = 86400
#: Older results prove nothing.
LATELY = 90 * DAY
#: A flake that has not shown itself for so long is no longer known.
RECENTLY = 30 * DAY


def newest_time(database: Database) -> float:
    """Periods end here, so that a pause in testing empties none, and a machine with a wrong clock moves none."""
    [(newest,)] = database.execute("SELECT max(started) FROM runs WHERE started <= ?", [time.time() + DAY])
    return time.time() if newest is None else float(newest)


def day_of(seconds: float) -> date:
    """In UTC."""
    return (datetime(1970, 1, 1, tzinfo=timezone.utc) + timedelta(seconds=max(0.0, seconds))).date()
