"""`run`: from a recipe to a folder of outputs that is up to date."""

import math
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from geoseg.errors import GeosegError
from geoseg.parallel import scheduled
from geoseg.runs import site
from geoseg.runs.grids import settle_grid
from geoseg.runs.inputs import Input, listed, reading_of
from geoseg.runs.inventory import Inventory
from geoseg.runs.losses import Losses
from geoseg.runs.plan import (
    Map,
    Plan,
    copies_from,
    earlier_maps,
    has_earlier_estimator,
    needed_span,
    path_of,
    planned,
)
from geoseg.runs.private import private_folder
from geoseg.runs.publishing import (
    publish_matchups,
    publish_series,
    publish_site,
    publish_tracks,
    reported,
    without_local_paths,
)
from geoseg.runs.recipe import Recipe, load_recipe
from geoseg.runs.series import extraction_of
from geoseg.runs.stages import Stages
from geoseg.runs.state import HIDDEN, Output, State, digest, opened
from geoseg.runs.summary import DAY, Summary, log, utc_text
from geoseg.runs.units import settle_units
from geoseg.storage.cache import cache_folder
from geoseg.storage.places import Location
from geoseg.storage.scratch import scratch_folder
from geoseg.storage.transfers import sharing_progress
from geoseg.storage.urls import as_typed, is_bucket, is_url, public

_UNSUPPLIED = (
    "not all its scenes could be fetched. Run again later, and see that all workers can write to the folder "
    "that outputs.private names or, without one, beside the outputs."
)


def run(
    recipe: str | os.PathLike[str] | Mapping[str, Any],
    *,
    output: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    withdraw: bool = False,
    remake: bool = False,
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
        A folder, on disk or in a bucket, to use in place of the recipe's own.
    dry_run : bool
        Only find what would be made. Nothing is written, and no remote file with a dated name is read.
    withdraw : bool
        Make the maps again without the scenes whose files have been taken from among the inputs, and delete
        the outputs of times that have no other scene. By default a map keeps all that it has.
    remake : bool
        Make again the period's maps that an earlier estimator made, but for any that would lose a scene.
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
    extraction = extraction_of(checked, base)
    folder = _folder(as_typed(output or checked.outputs.folder), Path() if output else base)
    summary = Summary(checked.name, public(str(folder)), utc_text(now), dry_run)
    with ExitStack() as stack:
        state = stack.enter_context(opened(folder, dry_run))
        if not dry_run:
            stack.enter_context(
                reported(summary, state, now, without_local_paths(checked, base, summary.folder))
            )
        chosen = checked.outputs.private and _folder(as_typed(checked.outputs.private), base)
        private = private_folder(folder, chosen, dry_run)
        pool = stack.enter_context(scheduled(scheduler, workers))
        bars = stack.enter_context(sharing_progress(progress))
        scratch = cache_folder() if is_bucket(folder) else Path(folder, HIDDEN)
        scratch = stack.enter_context(scratch_folder()) if dry_run else scratch
        sources, span = range(len(checked.sources)), needed_span(checked, now)
        inputs = [
            file for number in sources for file in listed(checked, number, span, base, scratch, summary)
        ]
        if withdraw and summary.failed:
            raise GeosegError(f"cannot tell what has been withdrawn: {summary.failed[0]['error']}")
        with_files = bars.add_task(f"examining {len(inputs):,} inputs", total=None)
        origins = [digest(source.origin) for source in checked.sources]
        inventory = Inventory(state, private, pool, summary, origins)
        inventory.take(inputs, span)
        units, recent = settle_units(checked, inventory), copies_from(checked, inventory, now)
        readings = [reading_of(checked, number, base).key for number in sources]
        losses, grid = Losses(inventory, readings, withdraw), settle_grid(checked, inventory, withdraw)
        plan = planned(checked, inventory, losses, now, base, remake, grid)
        wanted = plan.wanted if dry_run else _supplied(plan.wanted, inventory, recent)
        bars.remove_task(with_files)
        stages = Stages(checked, state, pool, summary, bars)
        summary.up_to_date = len(plan.paths) - len(plan.wanted) - len(plan.held)
        stages.maps(wanted, units, private)
        _withdraw(_ours(checked, state), plan, state, summary)
        mains = [state.outputs[path] for path in plan.paths if path in state.outputs]
        for kind in checked.outputs.tracked:
            stages.tracks(kind, mains)
        stages.others(mains, extraction)
        stages.matchups(mains, base)
        _note_sources(checked, inputs, inventory, now, summary)
        _note_maps(plan, mains, _ours(checked, state), summary)
        _note_estimators(checked, plan, state, summary)
        if not dry_run:
            if extraction:
                publish_series(checked, extraction, _ours(checked, state), state, summary)
            publish_matchups(checked, _ours(checked, state), state, summary)
            publish_tracks(checked, _ours(checked, state), state, summary)
            publish_site(checked, _ours(checked, state), state, summary)
            made = set(summary.made)
            unmade = (each for each in plan.wanted if each.output.path not in made)
            inventory.discard_copies(recent, {scene.copy for each in unmade for scene in each.scenes})
    return summary


def _folder(given: str, base: Path) -> Location:
    if is_bucket(given):
        return given.rstrip("/")
    if is_url(given):
        raise GeosegError(f"{public(given)} cannot be written to. Give a folder, or an s3:// or gs:// URL.")
    return Path(os.path.abspath(base / Path(given).expanduser()))  # noqa: PTH100  (links stay as they were given)


def _ours(recipe: Recipe, state: State) -> list[Output]:
    """The outputs of this recipe, of any time."""
    return [
        p for p in state.outputs.values() if p.kind != "copy" and p.path == path_of(recipe, p.kind, p.time)
    ]


def _supplied(maps: list[Map], inventory: Inventory, recent: float) -> list[Map]:
    """Copy the recent local scenes, which may soon be cleared away, and the remote ones that these maps need.

    Returns the maps that can be made. No worker that makes one asks a server for anything.
    """
    needs = [{s for s in each.scenes or [each.nearest] if s.input and s.input.remote} for each in maps]
    local = {s for s in inventory.scenes if s.time >= recent and s.input and not s.input.remote}
    inventory.keep(local.union(*needs))
    supplied = []
    for each, remote in zip(maps, needs, strict=True):
        if all(scene.copy in inventory.copies for scene in remote):
            sooner = remote if is_bucket(inventory.private) else each.scenes or [each.nearest]
            copied = frozenset(scene.copy for scene in sooner if scene.copy in inventory.copies)
            supplied.append(replace(each, copied=copied))
        else:
            inventory.summary.fail(each.output.path, _UNSUPPLIED)
    return supplied


def _withdraw(outputs: list[Output], plan: Plan, state: State, summary: Summary) -> None:
    doomed = [output for output in outputs if output.time in plan.withdrawn]
    summary.removed = sorted(output.path for output in doomed)
    if not summary.dry_run:
        state.withdraw(doomed)
        for path in summary.removed:
            log.info("removed %s", path)


def _note_sources(
    recipe: Recipe, inputs: list[Input], inventory: Inventory, now: float, summary: Summary
) -> None:
    """A source is stale if it stops short of the period's end or, where that is open, of another source."""
    clear = [scene for scene in inventory.scenes if scene.clear]
    end = recipe.period.bounds(now)[1]
    end = min(end, now) if math.isfinite(end) else clear[-1].time if clear else now
    for number, source in enumerate(recipe.sources):
        newest = max((scene.time for scene in clear if scene.source == number), default=None)
        late = newest is not None and end - newest > recipe.stale_after_days * DAY
        summary.sources.append(
            {
                "source": source.label,
                "files": sum(file.source == number for file in inputs),
                "scenes": sum(scene.source == number for scene in inventory.scenes),
                "newest": None if newest is None else utc_text(newest),
                "input": "missing" if newest is None else "stale" if late else "fresh",
            }
        )
    if not inventory.scenes and not summary.failed:
        summary.fail(
            summary.name, "no scene falls in the region and the period. Check both, and the sources."
        )


def _note_estimators(recipe: Recipe, plan: Plan, state: State, summary: Summary) -> None:
    """The whole folder counts, since a series runs on past the period of a scheduled job."""
    times = {at for at, made in earlier_maps(recipe, state).items() if has_earlier_estimator(made, recipe)}
    summary.earlier_estimator = [utc_text(at) for at in sorted(times)]
    summary.remakeable = len(times.intersection(plan.remakeable))


def _note_maps(plan: Plan, mains: list[Output], outputs: list[Output], summary: Summary) -> None:
    summary.made.sort()
    summary.held = [utc_text(time) for time in plan.held]
    losses = sorted(plan.losses.values(), key=lambda loss: loss.scene[:2])
    summary.gone = [
        {"file": each.label, "time": utc_text(each.scene.time), "cause": each.cause} for each in losses
    ]
    summary.stale, summary.missing = (
        [utc_text(main.time) for main in mains if main.notes["input"] == kind]
        for kind in ("stale", "missing")
    )
    if outputs:
        latest, kinds = next(iter(site.by_time(outputs).items()))
        paths = {kind: p.file for kind, p in kinds.items() if not p.path.startswith(HIDDEN)}
        summary.latest = {"time": utc_text(latest), "input": site.notes_of(kinds).get("input", ""), **paths}
