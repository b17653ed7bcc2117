"""The command line. Each command has a module, which imports the heavy libraries only when it runs."""

import sys
from importlib import import_module

import typer

from geoseg.errors import GeosegError

COMMANDS = ("demo", "segment", "walls", "classify", "plot", "validate", "info", "run", "recipe", "catalog")

app = typer.Typer(
    help="Gap-free sea-surface temperature maps with sharp fronts and error bars.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for _name in COMMANDS:
    _command = import_module(f"geoseg.cli.{_name}").command
    if isinstance(_command, typer.Typer):
        app.add_typer(_command, name=_name)
    else:
        app.command(_name)(_command)


def main(arguments: list[str] | None = None) -> None:
    """Run a command, printing a mendable fault as one line."""
    try:
        app(arguments, prog_name="geoseg")
    except GeosegError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
