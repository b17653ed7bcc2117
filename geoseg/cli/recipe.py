"""`geoseg recipe`: start a recipe of one's own."""

from pathlib import Path
from typing import Annotated

import typer

from geoseg.errors import GeosegError
from geoseg.shipped import shipped

command = typer.Typer(help="Write a first recipe, or list those that come with geoseg.", no_args_is_help=True)


@command.command()
def init(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The recipe to write.")] = Path("recipe.yaml"),
    model: Annotated[
        str, typer.Option("--from", metavar="NAME", help="Copy this one of `geoseg recipe list`.")
    ] = "own-files",
) -> None:
    """Write a commented recipe to edit."""
    from geoseg.storage.atomic import replacing
    from geoseg.yamlfiles import suggestion

    known = {file.stem: file for file in sorted(shipped("recipes").glob("*.yaml"))}
    if model not in known:
        raise GeosegError(f"there is no recipe called {model!r}. {suggestion(model, known)}")
    if path.exists():
        raise GeosegError(f"{path} exists already. Give another name, or delete it first.")
    with replacing(path) as temporary:
        temporary.write_bytes(known[model].read_bytes())
    print(f"Wrote {path}. Edit it, then see the plan with: geoseg run {path} --dry-run")


@command.command("list")
def show_all() -> None:
    """List the recipes that come with geoseg."""
    for file in sorted(shipped("recipes").glob("*.yaml")):
        print(f"{file.stem:20}{file.read_text('utf-8').splitlines()[0].lstrip('# ')}")
