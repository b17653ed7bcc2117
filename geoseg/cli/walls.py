"""`geoseg walls`: scenes or a result to GeoJSON."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from geoseg.cli.options import Bbox, Inputs, MinQuality, Resolution, Time, Variable
from geoseg.errors import GeosegError


def command(
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.geojson", help="The file to write.")],
    table: Annotated[
        Path | None,
        typer.Option(metavar="OUT.csv", help="Also write the walls' latitudes by time and longitude."),
    ] = None,
    corridor: Annotated[
        str, typer.Option(metavar="NAME", help="The current: gulf_stream, kuroshio or agulhas.")
    ] = "gulf_stream",
    previous: Annotated[
        Path | None,
        typer.Option(metavar="OLD.geojson", help="Earlier walls, whose rings keep their numbers."),
    ] = None,
    min_contrast: Annotated[float, typer.Option(metavar="K", help="The weakest north wall or ring.")] = 1.0,
    bbox: Bbox = None,
    time: Time = None,
    variable: Variable = None,
    resolution: Resolution = None,
    min_quality: MinQuality = None,
) -> None:
    """Trace the Gulf Stream's walls and rings in cloudy scenes, or in the output of `geoseg segment`."""
    import geoseg
    from geoseg.features import Corridor
    from geoseg.readers.results import open_results
    from geoseg.storage.atomic import replacing
    from geoseg.writers.geojson import read_geojson, write_geojson

    for path, suffixes in ((output, (".geojson", ".json")), (table, (".csv",))):
        if path and path.suffix.lower() not in suffixes:
            raise GeosegError(f"{path} has the wrong suffix. End it in {suffixes[0]}.")
    where, earlier = Corridor.named(corridor), read_geojson(previous) if previous else None
    result = open_results(inputs, bbox=bbox, time=time)
    if result is None:
        scene = geoseg.open_scene(
            inputs, variable=variable, bbox=bbox, time=time, grid=resolution, min_quality=min_quality
        )
        result = geoseg.segment(scene)
    elif variable or resolution or min_quality is not None:
        raise GeosegError(f"{inputs[0]} is a result. Leave out --variable, --resolution and --min-quality.")
    walls = geoseg.gulf_stream(result, corridor=where, previous=earlier, min_contrast=min_contrast)
    if table:
        with replacing(table) as temporary:
            rows = walls.latitudes().to_series().dropna()
            rows.to_csv(temporary, float_format="%.3f", date_format="%Y-%m-%dT%H:%M:%SZ")
            write_geojson(walls, output)
    else:
        write_geojson(walls, output)
    print(f"Wrote {output}: {walls}")
    for reason, count in Counter(wall.reason for wall in walls.north if wall.reason).most_common(3):
        print(f"Undetermined at {count} of {len(walls.north)} times: {reason}")
