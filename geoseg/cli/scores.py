"""The commands that measure skill on the user's own files."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from geoseg.cli.options import (
    Bbox,
    DateFormat,
    Inputs,
    MinQuality,
    Position,
    Resolution,
    Time,
    Variable,
    method_parameters,
    observed_scene,
    reading_options,
    with_stated,
)
from geoseg.errors import GeosegError
from geoseg.storage.urls import as_typed


@with_stated
def validate(
    inputs: Inputs,
    outputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="Save the scores (.json) or a picture (.png). May be repeated.",
        ),
    ] = None,
    samples: Annotated[int, typer.Option(metavar="N", help="Scenes to test, each under every sky.")] = 10,
    skies: Annotated[
        list[str] | None,
        typer.Option("--sky", metavar="NAME", help="Try only this kind of day, and partly. May be repeated."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Chooses the scenes and the clouds.")] = 0,
    hours: Annotated[
        float,
        typer.Option("--hours", metavar="HOURS", help="Hide the same pixels this long before and after."),
    ] = 6.0,
    size: Annotated[
        int, typer.Option(metavar="PIXELS", help="Cut larger scenes into tiles, and test one in each trial.")
    ] = 1024,
    bbox: Bbox = None,
    time: Time = None,
    variable: Variable = None,
    min_quality: MinQuality = None,
    resolution: Resolution = None,
    method: Annotated[str | None, typer.Option(metavar="NAME", help="As for geoseg segment.")] = None,
    preset: Annotated[str | None, typer.Option(metavar="NAME", help="As for geoseg segment.")] = None,
    parameters: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="As for geoseg segment.")
    ] = None,
    time_window: Annotated[float | None, typer.Option(metavar="DAYS", help="As for geoseg segment.")] = None,
    past_only: Annotated[
        bool, typer.Option("--past-only", help="Let geoseg and persistence use no later scene.")
    ] = False,
    **stated: Any,
) -> None:
    """Measure the error on your own data for each kind of day, and warn if the error bars mislead.

    Clear pixels are hidden under the data's own clouds, filled, and compared with what was hidden, beside
    plain fills.
    """
    from rich.console import Console
    from rich.progress import Progress

    import geoseg
    from geoseg.readers import expand
    from geoseg.storage.atomic import check_output
    from geoseg.validation.report import check_suffix

    options = method_parameters(parameters)
    chosen: dict[str, Any] = {
        "samples": samples,
        "seed": seed,
        "hours": hours,
        "size": size,
        "skies": skies,
        "method": method,
    }
    chosen |= {"preset": preset, "time_window": time_window, "past_only": past_only or None}
    if taken := options.keys() & {*chosen, "data", "grid", "progress", "variable"}:
        raise GeosegError(f"{min(taken)} is not a parameter of the method. See `geoseg validate --help`.")
    sources = expand(inputs)
    for path in outputs or ():
        check_suffix(path)
        check_output(path, sources)
    scene = observed_scene(
        inputs, resolution, variable=variable, bbox=bbox, time=time, min_quality=min_quality, **stated
    )
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Hiding and filling", total=samples)
        report = geoseg.validate(scene, progress=lambda: bar.advance(task), **chosen, **options)
    print(report)
    for path in outputs or ():
        report.write(path)
        print(f"Wrote {as_typed(path)}")


def matchup(
    results: Annotated[list[str], typer.Argument(metavar="RESULT...", help="Output of `geoseg segment`.")],
    insitu: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="Readings: CSV, NDBC, ERDDAP, iQuam or Argo. By default, the last argument."
        ),
    ] = None,
    outputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--output", "-o", metavar="OUT", help="Save the rows (.csv) or a picture (.png). May be repeated."
        ),
    ] = None,
    scores: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Save the table of scores.")] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Score by status or platform, and not by sky.")
    ] = None,
    hours: Annotated[
        float, typer.Option("--hours", metavar="HOURS", help="The longest time from a reading to its map.")
    ] = 12.0,
    position: Position = None,
    date_format: DateFormat = None,
    bbox: Bbox = None,
    time: Time = None,
) -> None:
    """Score a result against buoys, ships and floats, clear and cloudy apart."""
    import geoseg
    from geoseg.plots.pictures import STILL
    from geoseg.readers.results import open_results
    from geoseg.storage.atomic import check_output

    if not insitu:
        if len(results) < 2:
            raise GeosegError("there are no readings. Give their file after the result, or with --insitu.")
        *results, readings = results
        insitu = [readings]
    for path, suffixes in [*((path, (".csv", *STILL)) for path in outputs or ()), (scores, (".csv",))]:
        if path and path.suffix.lower() not in suffixes:
            raise GeosegError(f"{path} has the wrong suffix. End it in {', '.join(suffixes)}.")
    if unknown := set(by or ()) - {"sky", "status", "platform"}:
        raise GeosegError(f"cannot score by {min(unknown)!r}. Choose from sky, status and platform.")
    if (result := open_results(results, bbox=bbox, time=time)) is None:
        raise GeosegError(f"{results[0]} is not a result. Make one with `geoseg segment`, and give that.")
    table = geoseg.matchup(result, insitu, hours=hours, **reading_options(position, date_format))
    scored = table.scores_by(*by) if by else table.scores
    scored.attrs = table.attrs
    wanted = [(table, path) for path in outputs or ()] + ([(scored, scores)] if scores else [])
    for _, path in wanted:
        check_output(path, table.attrs["sources"])
    print(f"Estimate less in situ, K, for {table.scores['count']['all']:,} of {len(table):,} readings")
    print(scored.round(2).reset_index().to_string(index=False))
    for content, path in wanted:
        (geoseg.plot if path.suffix.lower() in STILL else geoseg.write)(content, path)
        print(f"Wrote {as_typed(path)}")
