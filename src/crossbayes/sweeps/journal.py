"""The finished part of a sweep, kept in an SQLite file so that an interrupted run can go on."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from crossbayes.errors import InputError, SetupError
from crossbayes.reporting.table import Table
from crossbayes.system.files import remove_scratch

FORMAT_VERSION = 1


class Journal:
    """The table `settings` says what is being run, and `fits` has a row for each finished fit.

    SQLite ignores case, and has uses for some names. Where it cannot take a column's name, `renamed` holds that.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        batches = connection.execute("SELECT DISTINCT batch FROM fits") if "fits" in tables else ()
        self.finished: set[int] = {batch for (batch,) in batches}
        self._renamed = dict(connection.execute("SELECT stored, name FROM renamed")) if "renamed" in tables else {}

    def add(self, batch: int, table: Table) -> None:
        """Store all of a batch's rows, or none."""
        columns = _storable(table.columns)
        renamed = [(stored, name) for stored, name in columns.items() if stored != name]
        names = ", ".join('"' + stored.replace('"', '""') + '"' for stored in columns)
        with self._connection:
            self._connection.execute(f"CREATE TABLE IF NOT EXISTS fits (batch INTEGER, {names})")
            self._connection.execute("CREATE INDEX IF NOT EXISTS by_batch ON fits (batch)")
            if renamed:
                self._connection.execute("CREATE TABLE IF NOT EXISTS renamed (stored TEXT PRIMARY KEY, name TEXT)")
                self._connection.executemany("INSERT OR IGNORE INTO renamed VALUES (?, ?)", renamed)
            self._connection.executemany(f"INSERT INTO fits VALUES ({batch}{', ?' * len(table.columns)})", table.rows())

    def get(self, batch: int) -> Table:
        cursor = self._connection.execute("SELECT * FROM fits WHERE batch = ? ORDER BY _rowid_", (batch,))
        columns = zip(cursor.description, zip(*cursor, strict=True), strict=True)
        return Table(
            {
                self._renamed.get(name, name): [np.nan if cell is None else cell for cell in cells]
                for (name, *_), cells in list(columns)[1:]
            }
        )


def _storable(names: Iterable[str]) -> dict[str, str]:
    """From a name that SQLite can tell from the others, to the column's own."""
    taken, columns = {b"batch", b"_rowid_"}, {}
    for name in names:
        stored = name
        while stored.encode().lower() in taken:  # as bytes, since SQLite folds only ASCII
            stored += "_"
        taken.add(stored.encode().lower())
        columns[stored] = name
    return columns


@contextmanager
def journal_for(output: Path, settings: Mapping[str, object]) -> Iterator[Journal]:
    """Open or start the journal beside `output`, and delete it once the block has written that file."""
    path = output.with_name(f"{output.name}.partial.sqlite")
    try:
        with closing(sqlite3.connect(path, timeout=0)) as connection:
            _claim(connection, path, {name: json.dumps(value) for name, value in settings.items()})
            remove_scratch(output)
            yield Journal(connection)
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise InputError(f"another sweep is writing {output}") from error
        raise SetupError(f"cannot use {path}: {error}; the same command will resume from what it holds") from error
    path.unlink()


def _claim(connection: sqlite3.Connection, path: Path, settings: Mapping[str, str]) -> None:
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    with connection:
        connection.execute("BEGIN EXCLUSIVE")
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            connection.execute("CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT)")
            connection.executemany("INSERT INTO settings VALUES (?, ?)", settings.items())
        elif found != FORMAT_VERSION:
            raise InputError(f"{path} has format version {found}, and this crossbayes reads {FORMAT_VERSION}")
        stored = dict(connection.execute("SELECT name, value FROM settings"))
    if changed := [name for name in {**settings, **stored} if stored.get(name) != settings.get(name)]:
        raise InputError(
            f"{path} holds an unfinished sweep with another {' and '.join(changed)}; "
            "repeat that command, choose another output, or delete that file"
        )
