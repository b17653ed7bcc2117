"""Arguments that several commands share. Each is plain text, which `geoseg.open_scene` accepts as it is."""

from typing import Annotated

import typer

Inputs = Annotated[
    list[str],
    typer.Argument(metavar="IN...", help="Files, folders, quoted glob patterns or URLs.", show_default=False),
]
Bbox = Annotated[
    str | None,
    typer.Option(
        "--bbox",
        metavar="W,S,E,N",
        help="Read only this box, in degrees. 170,-10,-170,10 crosses the date line.",
    ),
]
Time = Annotated[
    str | None,
    typer.Option(
        "--time",
        metavar="START[/END]",
        help="Read only this period, in UTC: 2024-05, or 2024-05-01/2024-05-10.",
    ),
]
Variable = Annotated[
    str | None,
    typer.Option("--variable", metavar="NAME", help="The field to read, if not the file's one temperature."),
]
Resolution = Annotated[
    float | None,
    typer.Option(
        "--resolution", metavar="DEGREES", help="Put the input on a regular grid with this spacing."
    ),
]
MinQuality = Annotated[
    int | None,
    typer.Option(
        "--min-quality",
        min=0,
        max=5,
        metavar="0-5",
        help="The lowest quality to keep, on GHRSST's scale (5 is best).",
    ),
]
