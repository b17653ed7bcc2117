"""``geoseg catalog``: the products that can be opened by name."""

from typing import Annotated

import typer

from geoseg.cli.options import Bbox, Time
from geoseg.errors import GeosegError

command = typer.Typer(
    help="List, show and fetch the products that can be opened by name.", no_args_is_help=True
)

Name = Annotated[str, typer.Argument(metavar="NAME", help="An entry's name, or the path of a catalog file.")]


@command.command("list")
def list_entries() -> None:
    """List the entries."""
    from geoseg.catalog import entry_files, load_entry

    files, faults = entry_files(), []
    width = max(map(len, files), default=0)
    for name, path in files.items():
        try:
            print(f"{name:{width}}  {load_entry(path).title}")
        except GeosegError as error:
            faults.append(error)
    if faults:
        raise faults[0]


@command.command()
def show(name: Name, bbox: Bbox = None, time: Time = None) -> None:
    """Check an entry and print it. With --time, also list its files."""
    import yaml

    from geoseg.catalog import entry_file, find_files, load_entry

    entry = load_entry(name)
    print(f"# {entry_file(name)}")
    if not (entry.tested_live or entry.folder):
        print("# This entry has never been tried against the live service.")
    print(
        yaml.safe_dump(entry.model_dump(exclude_none=True), sort_keys=False, allow_unicode=True, width=110),
        end="",
    )
    if time is not None:
        items = find_files(name, bbox=bbox, time=time)
        print(f"# {len(items)} files", *(f"# {item.name}" for item in items), sep="\n")


@command.command()
def fetch(name: Name, bbox: Bbox = None, time: Time = None) -> None:
    """Download an entry's files into the cache, and print their paths."""
    from geoseg.catalog import open_catalog

    print(*open_catalog(name, bbox=bbox, time=time).encoding["sources"], sep="\n")
