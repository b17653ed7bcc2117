"""`geoseg run`: bring a recipe's outputs up to date."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from geoseg.cli.scheduling import Scheduler, WorkerCount, tidy_when_terminated

_SHOWN = 20


def command(
    recipe: Annotated[
        str, typer.Argument(metavar="RECIPE", help="A YAML file, or a name from `geoseg recipe list`.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="Use this in place of the recipe's."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and write nothing.")] = False,
    scheduler: Scheduler = None,
    workers: WorkerCount = None,
) -> None:
    """Process an archive or a scheduled region, making only what is absent or out of date.

    The exit status is 0 if all went well, 3 if some inputs or outputs failed, and 1 if the run stopped.
    """
    import geoseg

    with tidy_when_terminated():
        summary = geoseg.run(
            recipe,
            output=output,
            dry_run=dry_run,
            scheduler=scheduler,
            workers=workers,
            progress=sys.stderr.isatty(),
        )
    if dry_run:
        for source in summary.sources:
            print(f"{source['source']}: {source['files']} files, {source['scenes']} scenes to use")
        print(*_some([f"  {path}" for path in summary.made]), sep="\n", end="\n" * bool(summary.made))
    for line in _some([f"failed: {fault['file']}: {fault['error']}" for fault in summary.failed]):
        print(line, file=sys.stderr)
    for warning in summary.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(summary)
    raise typer.Exit(summary.exit_status)


def _some(lines: list[str]) -> list[str]:
    return (
        lines
        if len(lines) <= 2 * _SHOWN
        else [*lines[:_SHOWN], f"  ... {len(lines) - 2 * _SHOWN} more", *lines[-_SHOWN:]]
    )
