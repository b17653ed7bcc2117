"""What a folder of outputs remembers between runs. Only the run that holds the lock changes it."""

import hashlib
import json
import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from geoseg.errors import GeosegError
from geoseg.storage.atomic import move_into_place

STATE_VERSION = 1
HIDDEN = ".geoseg"

_TABLES = f"""
    BEGIN;
    CREATE TABLE inputs (name TEXT PRIMARY KEY, stamp TEXT, scenes TEXT);
    CREATE TABLE products (path TEXT PRIMARY KEY, kind TEXT, time INT, key TEXT, size INT, notes TEXT);
    PRAGMA user_version = {STATE_VERSION};
    COMMIT;
"""


class Output(NamedTuple):
    """One output file, with a digest (`key`) of all that it was made from."""

    path: str
    kind: str
    time: int
    key: str
    notes: dict[str, Any]


def digest(*things: Any) -> str:
    """A short fingerprint of plain values."""
    return hashlib.sha256(json.dumps(things, sort_keys=True, default=str).encode()).hexdigest()[:20]


class State:
    """The inputs that have been examined, and the outputs that are known to be whole and in place."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self._database = folder, database
        # A run that was killed may have left workers behind. They write to another folder than this one.
        self.staging = folder / HIDDEN / "staging" / uuid.uuid4().hex
        rows = database.execute("SELECT * FROM products")
        self.outputs = {
            path: Output(path, kind, time, key, json.loads(notes))
            for path, kind, time, key, size, notes in rows
            if _size(folder, path) == size
        }

    def inputs(self) -> dict[str, tuple[str, list[Any]]]:
        """The stamp and the scenes of each input, when it was last read."""
        rows = self._database.execute("SELECT * FROM inputs")
        return {json.loads(name): (stamp, json.loads(scenes)) for name, stamp, scenes in rows}

    def remember(self, inputs: Iterable[tuple[str, str, list[Any]]]) -> None:
        """Save the name, stamp and scenes of some inputs."""
        with self._database:
            rows = ((json.dumps(name), stamp, json.dumps(scenes)) for name, stamp, scenes in inputs)
            self._database.executemany("REPLACE INTO inputs VALUES (?, ?, ?)", rows)

    def publish(self, outputs: list[Output], moved: bool = True) -> None:
        """Move finished outputs from staging into place, and record them.

        The old records go first. So, wherever a crash falls, no record describes another file.
        """
        with self._database:
            self._database.executemany("DELETE FROM products WHERE path = ?", [(p.path,) for p in outputs])
        for output in outputs if moved else ():
            staged, target = self.staging / output.path, self.folder / output.path
            target.parent.mkdir(exist_ok=True)
            move_into_place(staged, target)
            shutil.rmtree(staged, ignore_errors=True)
        with self._database:
            rows = ((*p[:4], _size(self.folder, p.path), json.dumps(p.notes)) for p in outputs)
            self._database.executemany("INSERT INTO products VALUES (?, ?, ?, ?, ?, ?)", rows)
        self.outputs.update((output.path, output) for output in outputs)


@contextmanager
def opened(folder: Path, dry_run: bool) -> Iterator[State]:
    """Lock a folder of outputs and open its state. A dry run gets a copy in memory, and writes nothing."""
    hidden = folder / HIDDEN
    file = hidden / "state.sqlite"
    try:
        if dry_run:
            with closing(sqlite3.connect(":memory:")) as copy:
                if file.exists():
                    with closing(sqlite3.connect(file)) as database:
                        database.backup(copy)
                yield State(folder, _checked(copy, file))
            return
        hidden.mkdir(parents=True, exist_ok=True)
        # The system frees the lock when its holder dies, however it dies.
        with FileLock(hidden / "lock", timeout=0), closing(sqlite3.connect(file)) as database:
            for litter in (
                hidden / "staging",
                *folder.glob(".geoseg-*.partial"),
                *folder.glob(".geoseg-*.spent"),
            ):
                shutil.rmtree(litter, ignore_errors=True)
            try:
                yield State(folder, _checked(database, file))
            finally:
                shutil.rmtree(hidden / "staging", ignore_errors=True)
    except Timeout:
        raise GeosegError(
            f"another run is using {folder}. Let it finish, or choose another folder."
        ) from None
    except (OSError, sqlite3.OperationalError) as error:
        raise GeosegError(
            f"cannot write in {folder}: {getattr(error, 'strerror', None) or error}. "
            "Check its permissions and free space, and run again: finished work is kept."
        ) from error
    except sqlite3.DatabaseError as error:
        raise GeosegError(
            f"{file} is damaged ({error}). Delete it, and every output is made again."
        ) from error


def _checked(database: sqlite3.Connection, file: Path) -> sqlite3.Connection:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version == 0:
        database.executescript(_TABLES)
    elif version != STATE_VERSION:
        raise GeosegError(
            f"{file} has version {version}, and this geoseg reads {STATE_VERSION}. Upgrade geoseg."
        )
    return database


def _size(folder: Path, path: str) -> int | None:
    try:
        return os.stat(f"{folder}/{path}" + "/.zmetadata" * path.endswith(".zarr")).st_size  # noqa: PTH116
    except OSError:
        return None
