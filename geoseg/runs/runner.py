"""`run`: from a recipe to a folder of outputs that is up to date."""

import logging
import math
import os
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rich.console import Console
from rich.progress import Progress

from geoseg.errors import GeosegError
from geoseg.parallel import scheduled
from geoseg.runs import site
from geoseg.runs.inputs import Input, listed
from geoseg.runs.inventory import Inventory, take_inventory
from geoseg.runs.plan import needed_span, outdated, path_of, planned_maps
from geoseg.runs.recipe import Recipe, load_recipe
from geoseg.runs.stages import Stages
from geoseg.runs.state import HIDDEN, Output, State, opened
from geoseg.runs.summary import DAY, Summary, iso, log
from geoseg.storage.atomic import replacing


def run(
    recipe: str | os.PathLike[str] | Mapping[str, Any],
    *,
    output: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    scheduler: Any = None,
    workers: int | None = None,
    progress: bool = False,
) -> Summary:
    """Make whichever of a recipe's outputs are absent or out of date.

    A run may be stopped at any moment and started again. A bad input does not stop it: see the summary.

    Parameters
    ----------
    recipe : str, Path or dict
        A YAML file, the name of a recipe that comes with geoseg, or the same keys in a dictionary.
    output : str or Path, optional
        A folder to use in place of the recipe's own.
    dry_run : bool
        Only find what would be made. New local files are read; nothing is written or downloaded.
    scheduler : str or distributed.Client, optional
        "threads", "local" (a new cluster of processes), or a running cluster's address or scheduler file.
        By default an active client, or else threads.
    workers : int, optional
        The number of threads, or of a local cluster's processes. By default one for each core.
    progress : bool
        Show progress bars.

    Returns
    -------
    Summary

    Examples
    --------
    >>> geoseg.run("offline-demo").failed  # doctest: +SKIP
    []
    """
    now = time.time()
    checked, base = load_recipe(recipe)
    folder = Path(output).expanduser() if output else base / Path(checked.outputs.folder).expanduser()
    folder = Path(os.path.abspath(folder))  # noqa: PTH100  (links stay as the user gave them)
    summary = Summary(checked.name, str(folder), iso(now), dry_run)
    with ExitStack() as stack:
        state = stack.enter_context(opened(folder, dry_run))
        if not dry_run:
            stack.enter_context(_reported(summary, folder, now))
        pool = stack.enter_context(scheduled(scheduler, workers))
        bars = stack.enter_context(
            Progress(console=Console(stderr=True), disable=not progress, transient=True)
        )
        scratch = Path(stack.enter_context(TemporaryDirectory())) if dry_run else folder / HIDDEN
        sources, span = range(len(checked.sources)), needed_span(checked, now)
        inputs = [
            file for number in sources for file in listed(checked, number, span, base, scratch, summary)
        ]
        with_files = bars.add_task(f"examining {len(inputs):,} inputs", total=None)
        inventory = take_inventory(inputs, span, state, pool, summary)
        bars.remove_task(with_files)
        maps = planned_maps(checked, inventory, now)
        wanted = outdated(maps, inventory, state, checked.stale_after_days)
        stages = Stages(checked, state, pool, summary, bars)
        summary.up_to_date = len(maps) - len(wanted)
        stages.maps(wanted)
        mains = [state.outputs[each.output.path] for each in maps if each.output.path in state.outputs]
        stages.walls(mains)
        stages.others(mains)
        ours = [
            p
            for p in state.outputs.values()
            if p.kind != "copy" and p.path == path_of(checked, p.kind, p.time)
        ]
        _note_sources(checked, inputs, inventory, now, summary)
        _note_maps(mains, ours, summary)
        if not dry_run:
            _copy(site.latest(ours) if checked.outputs.index else {}, state)
            for path, text in site.files(checked, ours, summary).items():
                _save(text, folder / path)
    return summary


def _copy(originals: dict[str, Output], state: State) -> None:
    """Keep a copy of each output under another name."""
    for name, original in originals.items():
        copy = Output(name, "copy", original.time, original.key, {})
        if state.outputs.get(name) != copy:
            state.staging.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(state.folder / original.path, state.staging / name)
            state.publish([copy])


def _note_sources(
    recipe: Recipe, inputs: list[Input], inventory: Inventory, now: float, summary: Summary
) -> None:
    """A source is stale if it stops short of the period's end or, where that is open, of another source."""
    clear = [scene for scene in inventory.scenes if scene.clear]
    end = recipe.period.bounds(now)[1]
    end = min(end, now) if math.isfinite(end) else clear[-1].time if clear else now
    for number, source in enumerate(recipe.sources):
        newest = max((scene.time for scene in clear if scene.input.source == number), default=None)
        late = newest is not None and end - newest > recipe.stale_after_days * DAY
        summary.sources.append(
            {
                "source": source.label,
                "files": sum(file.source == number for file in inputs),
                "scenes": sum(scene.input.source == number for scene in inventory.scenes),
                "newest": None if newest is None else iso(newest),
                "input": "missing" if newest is None else "stale" if late else "fresh",
            }
        )
    if not inventory.scenes and not summary.failed:
        summary.fail(
            summary.name, "no scene falls in the region and the period. Check both, and the sources."
        )


def _note_maps(mains: list[Output], outputs: list[Output], summary: Summary) -> None:
    summary.made.sort()
    summary.stale, summary.missing = (
        [iso(main.time) for main in mains if main.notes["input"] == kind] for kind in ("stale", "missing")
    )
    if outputs:
        latest, kinds = next(iter(site.by_time(outputs).items()))
        paths = {kind: p.path for kind, p in kinds.items() if not p.path.startswith(HIDDEN)}
        summary.latest = {"time": iso(latest), "input": site.notes_of(kinds).get("input", ""), **paths}


@contextmanager
def _reported(summary: Summary, folder: Path, started: float) -> Iterator[None]:
    """Keep the log, and leave a summary even of a run that stops early."""
    handler = logging.FileHandler(folder / "run.log", encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(
        formatter := logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    )
    formatter.converter = time.gmtime
    handler.addFilter(lambda record: record.thread == thread)  # another run may share this process
    handler.handleError = lambda record: None  # type: ignore[method-assign]  # a full disk is reported once
    thread = threading.get_ident()
    log.addHandler(handler)
    try:
        yield
    except BaseException as error:
        summary.fail(summary.name, error)
        raise
    finally:
        summary.seconds = round(time.time() - started, 2)
        for warning in summary.warnings:
            log.warning(warning)
        log.info(summary)
        log.removeHandler(handler)
        with suppress(OSError):
            handler.close()
        with suppress(GeosegError) if summary.failed else ExitStack():
            _save(summary.to_json(), folder / "summary.json")


def _save(text: str, path: Path) -> None:
    content = text.encode(errors="replace")
    if not path.is_file() or path.read_bytes() != content:
        with replacing(path) as temporary:
            temporary.write_bytes(content)
