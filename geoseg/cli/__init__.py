"""The command line. A command imports the heavy libraries only when it runs."""

import sys
import warnings
from typing import Any

import typer

from geoseg.cli import analysis, demo, maps, runs, scores
from geoseg.errors import GeosegError, GeosegWarning

COMMANDS: dict[str, Any] = {
    "demo": demo.demo,
    "segment": maps.segment,
    "fronts": analysis.fronts,
    "extract": analysis.extract,
    "eddies": analysis.eddies,
    "walls": analysis.walls,
    "classify": analysis.classify,
    "plot": maps.plot,
    "validate": scores.validate,
    "matchup": scores.matchup,
    "info": maps.info,
    "run": runs.run,
    "recipe": runs.recipe,
    "catalog": runs.catalog,
}

app = typer.Typer(
    help="Gap-free sea-surface temperature maps with sharp fronts and error bars.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for _name, _command in COMMANDS.items():
    if isinstance(_command, typer.Typer):
        app.add_typer(_command, name=_name)
    else:
        app.command(_name)(_command)


def main(arguments: list[str] | None = None) -> None:
    """Run a command, printing a mendable fault or a warning as one line."""
    usual = warnings.showwarning

    def show(message: Any, category: type[Warning], *place: Any) -> None:
        if issubclass(category, GeosegWarning):
            print(f"warning: {message}", file=sys.stderr)
        else:
            usual(message, category, *place)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show  # type: ignore[assignment]
            app(arguments, prog_name="geoseg")
    except GeosegError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
