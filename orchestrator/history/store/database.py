"""Opens the store. One that is damaged, newer or somebody else's is never written to."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from zlib import error as ZlibError

from orchestrator.errors import MachineError
from orchestrator.machine_settings import machine_settings

SCHEMA_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"hwmx", "big")
_SCHEMA = Path(__file__).with_name("schema.sql")
_PATIENCE_SECONDS = 30

Database = sqlite3.Connection


class StoreUnusable(MachineError):
    """A run goes on without the store, and only `history` ends with this."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"{machine_settings().history}: the history store {problem}, and is left as it is; {remedy}")


@contextmanager
def reading() -> Iterator[Database]:
    """One unchanging view. Where there is no store yet it is an empty one, and no file is made."""
    with _explained():
        path = machine_settings().history
        if path.exists():
            with closing(_connect(path)) as database:
                database.execute("BEGIN")
                if _has_tables(database):
                    yield database
                    return
        with closing(empty_store()) as database:
            yield database


def empty_store() -> Database:
    """In memory."""
    database = _connect(":memory:")
    _create_tables(database)
    return database


@contextmanager
def writing(*, checks_references: bool = True) -> Iterator[Database]:
    """One transaction, so that a writer that is killed leaves all of its work or none."""
    with _explained():
        path = machine_settings().history
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(_connect(path)) as database:
            database.execute(f"PRAGMA foreign_keys = {int(checks_references)}")
            database.execute("BEGIN IMMEDIATE")
            if not _has_tables(database):
                _create_tables(database)
            yield database
            database.execute("COMMIT")


def is_sound() -> bool:
    with suppress(StoreUnusable), reading() as database:
        return bool(database.execute("PRAGMA quick_check").fetchall() == [("ok",)])
    return False


def compact() -> None:
    """Gives the room of dropped rows back to the disk."""
    with _explained(), closing(_connect(machine_settings().history)) as database:
        database.execute("VACUUM")


def _connect(path: Path | str) -> Database:
    """With SQLite's default journal: a write-ahead log does not work in a home folder on NFS."""
    return sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None)


def _has_tables(database: Database) -> bool:
    [(application,)] = database.execute("PRAGMA application_id")
    [(version,)] = database.execute("PRAGMA user_version")
    [(tables,)] = database.execute("SELECT count(*) FROM sqlite_master")
    if (application, version, tables) == (0, 0, 0):
        return False
    if version > SCHEMA_VERSION:
        raise StoreUnusable(f"has version {version}, which is newer than this hwmatrix", "upgrade hwmatrix")
    if application != _APPLICATION_ID:
        raise StoreUnusable("is a database of another program", "name another file in HWMATRIX_HISTORY")
    return True


def _create_tables(database: Database) -> None:
    """A statement at a time, since `executescript` would end the transaction."""
    for statement in _SCHEMA.read_text(encoding="utf-8").split(";\n"):
        database.execute(statement)
    database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        raise StoreUnusable(
            f"cannot be used ({reason})", "correct that, or name another file in HWMATRIX_HISTORY"
        ) from None
    except (sqlite3.DatabaseError, ZlibError, json.JSONDecodeError) as error:
        remedy = "move it away, and fill a new one with 'hwmatrix history add'"
        raise StoreUnusable(f"is damaged ({error})", remedy) from None


def insert(database: Database, table: str, **columns: object) -> int:
    """Gives the new row's id."""
    statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
    return database.execute(statement, list(columns.values())).lastrowid or 0


def as_json(value: object) -> str:
    """For a column, or for `IN (SELECT value FROM json_each(?))`, which takes a list of any length."""
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


def storable(text: str) -> str:
    """File names that are not UTF-8 reach Python as lone surrogates, which SQLite refuses."""
    return text.encode(errors="replace").decode()
