"""The commands that measure skill on the user's own files."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from geoseg.cli.options import (
    Bbox,
    Inputs,
    MinQuality,
    Resolution,
    Time,
    Variable,
    method_parameters,
    observed_scene,
    with_stated,
)
from geoseg.errors import GeosegError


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
        sources, resolution, variable=variable, bbox=bbox, time=time, min_quality=min_quality, **stated
    )
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Hiding and filling", total=samples)
        report = geoseg.validate(scene, progress=lambda: bar.advance(task), **chosen, **options)
    print(report)
    for path in outputs or ():
        report.write(path)
        print(f"Wrote {path}")
