"""What a folder of outputs remembers between runs. Only the run that holds the lock changes it.

The folder may be published, so the state holds no local path. It is an SQLite file. In a bucket, a run works
on a local copy, puts each change there as a numbered object, and at its end folds those into the file.
"""

import hashlib
import json
import os
import shutil
import sqlite3
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from geoseg.errors import GeosegError
from geoseg.runs import cube
from geoseg.storage import buckets, places
from geoseg.storage.atomic import move_into_place, replacing
from geoseg.storage.lease import Held, leased
from geoseg.storage.places import Location, inside
from geoseg.storage.scratch import scratch_folder
from geoseg.storage.transfers import together
from geoseg.storage.urls import is_bucket, public

STATE_VERSION = 2
HIDDEN = ".geoseg"

_FILE, _JOURNAL, _STAGING = (f"{HIDDEN}/{name}" for name in ("state.sqlite", "journal", "staging"))
_TABLES = {
    "inputs": "name TEXT PRIMARY KEY, stamp TEXT, scenes TEXT",
    "products": "path TEXT PRIMARY KEY, kind TEXT, time INT, key TEXT, size INT, notes TEXT",
    "scenes": "time INT, digest TEXT, file TEXT, reading TEXT, label TEXT, origin TEXT, clear INT, "
    "pixels INT, PRIMARY KEY (time, digest, file)",
    "facts": "name TEXT PRIMARY KEY, value TEXT",
}
_UNFINISHED = -1  # as the size of an output: it was being replaced

Changes = dict[str, list[Any]]


class Output(NamedTuple):
    """One output file, or one time of a cube, with a digest (`key`) of all that it was made from."""

    path: str
    kind: str
    time: int
    key: str
    notes: dict[str, Any]

    @property
    def file(self) -> str:
        """The file or the store that holds it."""
        return self.path.rpartition("/")[0] if self.kind == "cube" else self.path


class SceneRecord(NamedTuple):
    """That a scene was once in a file. `file`, `reading` and `origin` are digests: of the file's name, of how
    it was read, and of where its source pointed."""

    time: int
    digest: str
    file: str
    reading: str
    label: str
    origin: str
    clear: int
    pixels: int


def digest(*things: Any) -> str:
    """A short fingerprint of plain values."""
    return hashlib.sha256(json.dumps(things, sort_keys=True, default=str).encode()).hexdigest()[:20]


class State:
    """The inputs that have been examined, and the outputs that have been made.

    Attributes
    ----------
    outputs : dict
        By path, those that are known to be whole and in place.
    doubtful : dict
        Those that have been changed since, or that a run died while replacing.
    """

    def __init__(
        self, folder: Location, database: sqlite3.Connection, confirm: Callable[[], None] | None
    ) -> None:
        """`confirm` raises if the lock has been lost. A dry run has none, and changes only `database`."""
        self.folder, self._database, self._confirm = folder, database, confirm
        # A run that was killed may have left workers behind. They write to another folder than this one.
        self.staging = inside(folder, f"{_STAGING}/{uuid.uuid4().hex}")
        self._listings: dict[str, dict[str, int]] = {}
        self._cubes: dict[str, cube.Cube] = {}
        self.outputs: dict[str, Output] = {}
        self.doubtful: dict[str, Output] = {}
        for *fields, size, notes in database.execute("SELECT * FROM products"):
            output = Output._make((*fields, json.loads(notes)))
            found = self._size(output)
            if found == size:
                self.outputs[output.path] = output
            elif found is not None or size == _UNFINISHED:
                self.doubtful[output.path] = output

    def inputs(self) -> dict[tuple[str, str], tuple[str, list[Any]]]:
        """The stamp and the scenes of each input when it was last read, by its reading and its file."""
        rows = self._database.execute("SELECT * FROM inputs")
        return {tuple(name.split()): (stamp, json.loads(scenes)) for name, stamp, scenes in rows}

    def remember(
        self, inputs: Iterable[tuple[str, str, str, list[Any]]], seen: Iterable[SceneRecord]
    ) -> None:
        """Save the reading, file, stamp and scenes of some inputs."""
        rows = [(f"{reading} {file}", stamp, json.dumps(scenes)) for reading, file, stamp, scenes in inputs]
        self._change({"inputs": rows, "scenes": list(seen)})

    def sightings(self, time: int, content: str) -> list[SceneRecord]:
        """The files in which a scene has been found."""
        rows = self._database.execute("SELECT * FROM scenes WHERE time = ? AND digest = ?", (time, content))
        return list(map(SceneRecord._make, rows))

    def fact(self, name: str) -> Any:
        """A value that was given to `settle`, or None."""
        return _fact(self._database, name)

    def settle(self, name: str, value: Any) -> None:
        """Keep a plain value for later runs."""
        if self.fact(name) != value:
            self._change({"facts": [(name, json.dumps(value))]})

    def cube(self, path: str) -> cube.Cube:
        """The cube at a path in the folder, which need not exist yet."""
        if path not in self._cubes:
            self._cubes[path] = cube.Cube(self.folder, path)
        return self._cubes[path]

    def publish(self, outputs: list[Output], moved: bool = True) -> None:
        """Move finished outputs from staging into place, and record them.

        They are first marked as unfinished, with the scenes of both the old and the new. So, wherever a crash
        falls, no record describes another file, and no map's scenes are forgotten.
        """
        self._change({"products": [self._unfinished(output) for output in outputs]})
        for store in {output.file for output in outputs if output.kind == "cube"}:
            days = {p.time: inside(self.staging, p.path) for p in outputs if p.file == store}
            self.cube(store).update(days, set(), self.staging, self._checked)
        files = [output for output in outputs if output.kind != "cube"] if moved else []
        list((together if is_bucket(self.folder) else map)(self._move, files))
        sizes = (self._size(output, afresh=True) for output in outputs)
        self._change(
            {"products": [(*p[:4], n, json.dumps(p.notes)) for p, n in zip(outputs, sizes, strict=True)]}
        )
        for output in outputs:
            self.outputs[output.path] = output
            self.doubtful.pop(output.path, None)
            if output.path.endswith(".zarr"):
                places.clear(inside(self.staging, output.path))

    def withdraw(self, outputs: list[Output]) -> None:
        """Delete some outputs."""
        for store in {output.file for output in outputs if output.kind == "cube"}:
            self.cube(store).update(
                {}, {p.time for p in outputs if p.file == store}, self.staging, self._checked
            )
        for output in outputs:
            self._checked()
            if output.kind != "cube":
                (places.clear if output.path.endswith(".zarr") else places.remove)(
                    inside(self.folder, output.path)
                )
            del self.outputs[output.path]

    def exists(self, path: str, afresh: bool = True) -> bool:
        """Whether there is a file at a path in the folder, whoever made it."""
        return self._size(Output(path, "", 0, "", {}), afresh) is not None

    def read(self, path: str) -> bytes | None:
        """A small file in the folder."""
        return places.read(inside(self.folder, path))

    def save(self, path: str, content: bytes) -> None:
        """Write a small file in the folder."""
        self._checked()
        with replacing(inside(self.folder, path)) as temporary:
            temporary.write_bytes(content)

    def _checked(self) -> None:
        assert self._confirm, "a dry run writes nothing"
        self._confirm()

    def _change(self, changes: Changes) -> None:
        if not any(changes.values()):
            return
        if self._confirm and is_bucket(self.folder):
            number = (self.fact("changes") or 0) + 1
            changes = changes | {"facts": [*changes.get("facts", ()), ("changes", str(number))]}
            self._confirm()
            buckets.put(
                str(inside(self.folder, f"{_JOURNAL}/{number:012}.json")), json.dumps(changes).encode()
            )
        _apply(self._database, changes)

    def _unfinished(self, output: Output) -> tuple:
        notes, old = output.notes, self.outputs.get(output.path) or self.doubtful.get(output.path)
        if old and "scenes" in old.notes and "scenes" in notes:
            notes = notes | {"scenes": " ".join({*old.notes["scenes"].split(), *notes["scenes"].split()})}
        return *output[:4], _UNFINISHED, json.dumps(notes)

    def _move(self, output: Output) -> None:
        staged, target = inside(self.staging, output.path), inside(self.folder, output.path)
        self._checked()
        if isinstance(staged, Path) and isinstance(target, Path):
            target.parent.mkdir(exist_ok=True)
            move_into_place(staged, target)
        elif output.path.endswith(".zarr"):
            places.replace_store(str(staged), str(target))
        else:
            places.duplicate(staged, target)
            places.remove(staged)

    def _size(self, output: Output, afresh: bool = False) -> int | None:
        """A file's size, that of a store's metadata, or 0 where only presence can be told. None if absent."""
        if output.kind == "cube":
            return 0 if self.cube(output.file).holds(output.time) else None
        if is_bucket(self.folder):
            if afresh:
                return (
                    0
                    if output.path.endswith(".zarr")
                    else buckets.size(str(inside(self.folder, output.path)))
                )
            parent, _, name = output.path.rpartition("/")
            if parent not in self._listings:
                found = buckets.listing(str(inside(self.folder, parent)))
                self._listings[parent] = {each.name: each.size or 0 for each in found}
            return self._listings[parent].get(name)
        for mark in ("/.zmetadata", "/zarr.json") if output.path.endswith(".zarr") else ("",):
            with suppress(OSError):
                return os.stat(f"{self.folder}/{output.path}{mark}").st_size  # noqa: PTH116  (pathlib is slow)
        return None


@contextmanager
def opened(folder: Location, dry_run: bool) -> Iterator[State]:
    """Lock a folder of outputs and open its state. A dry run gets a copy, and writes nothing."""
    shown, file = public(str(folder)), inside(folder, _FILE)
    try:
        with ExitStack() as stack:
            confirm = None if dry_run else stack.enter_context(_locked(folder))
            if is_bucket(folder):
                database = stack.enter_context(_from_bucket(str(folder), confirm))
            else:
                database = stack.enter_context(closing(sqlite3.connect(":memory:" if dry_run else file)))
                if dry_run and Path(file).exists():
                    with closing(sqlite3.connect(file)) as original:
                        original.backup(database)
                _bring_up_to_date(database, shown)
            if confirm:
                cube.finish_change(folder, confirm)
                _tidy(folder)
                stack.callback(_tidy_at_last, folder, confirm)
            yield State(folder, database, confirm)
    except (Timeout, Held):
        raise GeosegError(f"another run is using {shown}. Let it finish, or choose another folder.") from None
    except (OSError, sqlite3.OperationalError) as error:
        raise GeosegError(
            f"cannot write in {shown}: {getattr(error, 'strerror', None) or error}. "
            "Check its permissions and free space, and run again: finished work is kept."
        ) from error
    except sqlite3.DatabaseError as error:
        raise GeosegError(
            f"{shown}/{_FILE} is damaged ({error}). Delete it, and the outputs are made again."
        ) from error


@contextmanager
def _locked(folder: Location) -> Iterator[Callable[[], None]]:
    if is_bucket(folder):
        with leased(str(inside(folder, f"{HIDDEN}/lock"))) as confirm:
            yield confirm
        return
    Path(folder, HIDDEN).mkdir(parents=True, exist_ok=True)
    with FileLock(Path(folder, HIDDEN, "lock"), timeout=0):  # the system frees it when its holder dies
        yield lambda: None


def _tidy(folder: Location) -> None:
    """Remove unfinished work."""
    places.clear(inside(folder, _STAGING))
    if is_bucket(folder):
        buckets.abandon_uploads(str(inside(folder, HIDDEN)))
        return
    for parent in (Path(folder), Path(folder, HIDDEN), Path(folder, "pages")):
        for litter in (*parent.glob(".geoseg-*.partial"), *parent.glob(".geoseg-*.spent")):
            shutil.rmtree(litter, ignore_errors=True)


def _tidy_at_last(folder: Location, confirm: Callable[[], None]) -> None:
    with suppress(GeosegError):
        confirm()
        if not cube.is_changing(folder):  # the next run needs what is staged for that
            _tidy(folder)


@contextmanager
def _from_bucket(folder: str, confirm: Callable[[], None] | None) -> Iterator[sqlite3.Connection]:
    journal = inside(folder, _JOURNAL)
    with scratch_folder() as home:
        (file := Path(home, "state.sqlite")).write_bytes(places.read(inside(folder, _FILE)) or b"")
        with closing(sqlite3.connect(file)) as database:
            _bring_up_to_date(database, public(folder))
            folded = _fact(database, "changes") or 0
            later = [
                name for name in sorted(places.sizes(journal)) if int(name.removesuffix(".json")) > folded
            ]
            for changes in together(lambda name: places.read(inside(journal, name)), later):
                _apply(database, json.loads(changes or "{}"))
            yield database
            if confirm and (entries := places.sizes(journal)):
                confirm()
                buckets.put(str(inside(folder, _FILE)), file)
                places.remove_all(journal, entries)


def _apply(database: sqlite3.Connection, changes: Changes) -> None:
    with database:
        for table in _TABLES:
            if rows := changes.get(table):
                database.executemany(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)


def _fact(database: sqlite3.Connection, name: str) -> Any:
    row = database.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return row and json.loads(row[0])


def label_of(name: str) -> str:
    """A file's own name, as it may be kept and shown."""
    return public(name).rstrip("/").rpartition("/")[2].encode(errors="replace").decode()


def _bring_up_to_date(database: sqlite3.Connection, folder: str) -> None:
    """Make the tables. Version 1 named the inputs by their paths, and knew only their present scenes."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > STATE_VERSION:
        raise GeosegError(
            f"{folder}/{_FILE} has version {version}, and this geoseg reads {STATE_VERSION}. Upgrade geoseg."
        )
    if version == STATE_VERSION:
        return
    database.execute("BEGIN")
    for table, columns in _TABLES.items():
        database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
    changes: Changes = {"inputs": [], "scenes": [], "facts": [("paths in log", json.dumps(version == 1))]}
    for key, stamp, scenes in database.execute("SELECT * FROM inputs").fetchall():
        reading, _, name = json.loads(key).partition(" ")
        changes["inputs"].append((f"{reading} {digest(name)}", stamp, scenes))
        for time, content, *counts in (row for row in json.loads(scenes) if len(row) > 1):
            changes["scenes"].append((time, content, digest(name), reading, label_of(name), "", *counts))
    database.execute("DELETE FROM inputs")
    database.execute(f"PRAGMA user_version = {STATE_VERSION}")
    _apply(database, changes)
    if version:
        database.execute("VACUUM")  # or the paths would stay in the file's free pages
