"""The files at the top of a folder of outputs: the site, the summary and the log.

Users put the folder on the web, and keep files of their own in it. So no local path goes into these, and
none takes the place of a file that geoseg did not write.
"""

import hashlib
import logging
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from geoseg.errors import GeosegError
from geoseg.runs import matchups, site
from geoseg.runs.recipe import Recipe
from geoseg.runs.series import PICTURE, TABLE, Extraction, joined_files
from geoseg.runs.state import Output, State, digest
from geoseg.runs.summary import Summary, log
from geoseg.storage import places
from geoseg.storage.cache import cache_folder
from geoseg.storage.places import inside
from geoseg.storage.scratch import scratch_folder
from geoseg.storage.urls import is_bucket, is_url

_LOG_IN_A_BUCKET = 2**20  # bytes, since each run must write all of it again
_NOT_OURS = "geoseg did not write this file, or it has been edited, so it is left alone. Move it away."
# How a file of geoseg's begins, for when the state has no record of it. The second is version 0.1.0's index.
_SIGNATURES = re.compile(
    rb'[^\n]*<meta name="generator" content="geoseg">'
    rb"|<!doctype html>.*<style>\nbody \{ font: 16px/1\.5 system-ui, sans-serif; max-width: 70rem; m"
    rb'|ring_id,kind,provisional,|joinSite\(|\{\n "version": \d+,\n "exit_status"',
    re.DOTALL,
)


def publish_site(recipe: Recipe, outputs: list[Output], state: State, summary: Summary) -> None:
    """Bring the index, and the copies of the newest outputs, up to date."""
    if recipe.outputs.index:
        # If geoseg's page has no record, the state was deleted, and the copies beside it are geoseg's too.
        forgotten = not state.fact("index.html") and site.GENERATOR.encode() in (
            state.read("index.html") or b""
        )
        for name, original in site.latest(outputs).items():
            copy = Output(name, "copy", original.time, original.key, {})
            if state.outputs.get(name) == copy:
                continue
            if not (forgotten or name in state.outputs or name in state.doubtful) and state.exists(name):
                summary.fail(name, _NOT_OURS)
                continue
            places.copy(inside(state.folder, original.path), inside(state.staging, name))
            state.publish([copy])
    for path, text in site.files(recipe, outputs, summary).items():
        save_text(path, text, state, summary)


def publish_series(
    recipe: Recipe, extraction: Extraction, outputs: list[Output], state: State, summary: Summary
) -> None:
    """Join the maps' tables, if any has changed. Those that were made for other places are left out."""
    tables = [output for output in outputs if output.notes.get("places") == extraction.key]
    _publish_joined("series", [TABLE, PICTURE], joined_files, recipe, tables, state, summary)


def publish_matchups(recipe: Recipe, outputs: list[Output], state: State, summary: Summary) -> None:
    """Join and score the maps' rows, if any has changed. A map keeps its rows when its readings have gone."""
    if settings := matchups.settings_of(recipe):
        tables = [output for output in outputs if output.notes.get("readings") == settings]
        names = [matchups.ROWS, matchups.SCORES, matchups.DRAWING]
        _publish_joined("matchups", names, matchups.scored_files, recipe, tables, state, summary)


def _publish_joined(
    fact: str,
    names: list[str],
    make: Callable[[Recipe, list[Output], State], dict[str, bytes]],
    recipe: Recipe,
    tables: list[Output],
    state: State,
    summary: Summary,
) -> None:
    """Save the files that `make` gives, unless they are current. The last of their `names` is a picture."""
    key = digest(sorted(table.key for table in tables), recipe.title, recipe.outputs.pictures)
    if state.fact(fact) != key or not all(
        map(state.exists, names if recipe.outputs.pictures else names[:-1])
    ):
        failures = len(summary.failed)
        for path, content in make(recipe, tables, state).items():
            save_text(path, content, state, summary)
        state.settle(fact, key if len(summary.failed) == failures else None)


def publish_tracks(recipe: Recipe, outputs: list[Output], state: State, summary: Summary) -> None:
    """Tabulate the tracks of the rings, and of the eddies, over all the folder's times."""
    for kind in recipe.outputs.tracked:
        from geoseg.features.rings import as_csv, track_table

        rows = (row for output in outputs if output.kind == kind for row in output.notes.get("rings", ()))
        save_text(site.TRACK_TABLES[kind], as_csv(track_table(rows)), state, summary)


def save_text(path: str, text: str | bytes, state: State, summary: Summary) -> None:
    """Write a small file of the folder, if it has changed and if the one that is there is geoseg's."""
    content = text.encode(errors="replace") if isinstance(text, str) else text
    found, written = state.read(path), state.fact(path)
    there, wanted = (hashlib.sha256(each or b"").hexdigest()[:20] for each in (found, content))
    if found and found != content and not (there in written if written else _SIGNATURES.match(found)):
        summary.fail(path, _NOT_OURS)
    elif found != content or not written:
        state.settle(path, [there, wanted])  # first, so that either is known after a crash
        state.save(path, content)


def without_local_paths(recipe: Recipe, base: Path, folder: str) -> Callable[[str], str]:
    """A function that cuts from some text the folders above the run's sources, its outputs and its cache."""
    sources = (path for source in recipe.sources for path in source.path if not is_url(path))
    roots = [os.path.normpath(base / Path(path).expanduser()) for path in sources]
    parents = [
        Path(re.split(r"[*?]", root)[0] + "_").parent.parent if "*" in root else Path(root).parent
        for root in roots
    ]
    above = [
        folder,
        Path(folder).parent,
        *parents,
        base,
        cache_folder().parent,
        Path.home(),
        tempfile.gettempdir(),
    ]
    known = sorted(
        {str(each).rstrip(os.sep) for each in above if not is_url(str(each))} - {""}, key=len, reverse=True
    )
    starts = "|".join(re.escape(each + os.sep) for each in known)
    pattern = re.compile(rf"""(?<![^\s'"(\[=])(?:{starts}|/(?:[^\s/]+/)+)""")
    return lambda text: pattern.sub("", text)


@contextmanager
def reported(summary: Summary, state: State, started: float, shown: Callable[[str], str]) -> Iterator[None]:
    """Keep the log, and leave a summary even of a run that stops early. `shown` makes text fit for them."""
    with ExitStack() as stack:
        if is_bucket(state.folder):
            path = Path(stack.enter_context(scratch_folder()), "run.log")
        else:
            path = Path(state.folder, "run.log")
        if state.fact("paths in log"):
            state.save("run.log", shown((state.read("run.log") or b"").decode(errors="replace")).encode())
            state.settle("paths in log", False)
        handler = _log_to(path, shown)
        try:
            yield
        except BaseException as error:
            summary.fail(summary.name, error)
            raise
        finally:
            if (found := _quietly(summary, state.read, "summary.json")) and not _SIGNATURES.match(found):
                summary.fail("summary.json", _NOT_OURS)
            summary.seconds = round(time.time() - started, 2)
            for warning in summary.warnings:
                log.warning(warning)
            log.info(summary)
            log.removeHandler(handler)
            with suppress(OSError):
                handler.close()
            if is_bucket(state.folder):
                earlier = (_quietly(summary, state.read, "run.log") or b"")[-_LOG_IN_A_BUCKET:]
                _quietly(summary, state.save, "run.log", earlier + path.read_bytes())
            if not found or _SIGNATURES.match(found):
                _quietly(summary, state.save, "summary.json", summary.to_json(shown).encode())


def _quietly(summary: Summary, action: Callable[..., bytes | None], *arguments: object) -> bytes | None:
    """A full disk or a lost bucket is reported once."""
    with suppress(GeosegError) if summary.failed else ExitStack():
        return action(*arguments)
    return None


def _log_to(path: Path, shown: Callable[[str], str]) -> logging.Handler:
    class Formatter(logging.Formatter):
        converter = staticmethod(time.gmtime)

        def format(self, record: logging.LogRecord) -> str:
            return shown(super().format(record))

    handler, thread = (
        logging.FileHandler(path, encoding="utf-8", errors="backslashreplace"),
        threading.get_ident(),
    )
    handler.setFormatter(Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    handler.addFilter(lambda record: record.thread == thread)  # another run may share this process
    handler.handleError = lambda record: None  # type: ignore[method-assign]  # a full disk is reported once
    log.addHandler(handler)
    return handler
