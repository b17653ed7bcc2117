"""`geoseg plot`: a result to a picture, an animation or a web page."""

from pathlib import Path
from typing import Annotated

import typer

from geoseg.cli.options import Bbox, Time
from geoseg.errors import GeosegError


def command(
    results: Annotated[list[str], typer.Argument(metavar="RESULT...", help="Output of `geoseg segment`.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A picture of the last time (.png, .pdf, .svg), or all times as an animation (.gif) or "
            "a page (.html). By default, the result's name with .png, in this folder.",
        ),
    ] = None,
    walls: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Draw the walls and rings of a GeoJSON file, or a folder of them."),
    ] = None,
    layer: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Draw only this variable. May be repeated.")
    ] = None,
    limits: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="The ends of the colour scale of the input and the estimate."),
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The heading, before the time.")] = None,
    dpi: Annotated[int, typer.Option(min=30, max=600, help="Dots per inch of a picture.")] = 150,
    bbox: Bbox = None,
    time: Time = None,
) -> None:
    """Draw a result's input, estimate, edges and uncertainty."""
    import geoseg
    from geoseg.readers.results import open_results
    from geoseg.writers.geojson import read_geojson

    result = open_results(results, bbox=bbox, time=time)
    if result is None:
        raise GeosegError(f"{results[0]} is not a result. Make one with `geoseg segment`, and plot that.")
    output = output or Path(Path(result.encoding["sources"][0]).stem + ".png")
    files = (sorted(walls.glob("*.geojson")) or [walls]) if walls else []
    features = [feature for path in files for feature in read_geojson(path)["features"]]
    drawn = {"type": "FeatureCollection", "features": features} if files else None
    geoseg.plot(result, output, walls=drawn, layers=layer, limits=limits, title=title, dpi=dpi)
    print(f"Wrote {output}")
