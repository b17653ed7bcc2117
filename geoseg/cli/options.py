"""Arguments that several commands share. Those that select input are text that `open_scene` accepts."""

import inspect
import json
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoseg.errors import GeosegError

if TYPE_CHECKING:
    import xarray as xr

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
    typer.Option("--variable", metavar="NAME", help="The field to read, if the file has several."),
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


Position = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=LON,LAT", help="Where an in-situ platform is, if its file does not say."),
]
DateFormat = Annotated[
    str | None, typer.Option(metavar="FORMAT", help="How in-situ times are written, such as %d/%m/%Y.")
]


def reading_options(position: list[str] | None, date_format: str | None) -> dict[str, Any]:
    """The keywords of `open_readings`."""
    places = {name: text.split(",") for name, text in named_texts("--position", position).items()}
    return {"positions": places, "date_format": date_format}


def _stated(name: str, kind: Any, metavar: str, text: str) -> inspect.Parameter:
    option = typer.Option(
        f"--{name.replace('_', '-')}", metavar=metavar, help=text, rich_help_panel=_STATED_PANEL
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


_STATED_PANEL = "What the files leave unsaid, or say wrongly"
_STATED = (
    _stated("missing_value", list[float], "NUMBER", "A stored number that means no value. May be repeated."),
    _stated("scale_factor", float, "NUMBER", "Multiply the stored numbers by this."),
    _stated("add_offset", float, "NUMBER", "Then add this."),
    _stated("units", str, "UNITS", "The units of the values, such as degC or K."),
    _stated("quantity", str, "KIND", "temperature, anomaly, positive or linear."),
    _stated(
        "dates", str, "DATES", "One for each layer, D1,D2; or START/STEP; or a pattern for names, %d%m%Y."
    ),
)


def with_stated(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that state what files do not. It gets those that were used as `**stated`."""

    @wraps(command)
    def stating(**options: Any) -> None:
        unused = [each.name for each in _STATED if options[each.name] in (None, [])]
        command(**{name: value for name, value in options.items() if name not in unused})

    *own, _ = inspect.signature(command).parameters.values()
    stating.__signature__ = inspect.Signature([*own, *_STATED])  # type: ignore[attr-defined]
    stating.__annotations__ = {each.name: each.annotation for each in (*own, *_STATED)}
    return stating


def observed_scene(inputs: list[str], grid: Any, **options: Any) -> "xr.Dataset":
    """The scene that a command is to work on, which must have some usable pixel."""
    from geoseg.readers import open_scene
    from geoseg.readers.report import check_observed

    scene = open_scene(inputs, grid=grid, **options)
    check_observed(scene, **options)
    return scene


def method_parameters(items: list[str] | None) -> dict[str, Any]:
    """The keywords given with --set."""
    return {name.replace("-", "_"): _value(text) for name, text in named_texts("--set", items).items()}


def named_texts(option: str, items: list[str] | None) -> dict[str, str]:
    """The NAME=VALUE items of a repeated option."""
    pairs = {}
    for item in items or ():
        name, equals, text = item.partition("=")
        if not (name.strip() and equals):
            raise GeosegError(f"cannot read {option} {item!r}. Write it as NAME=VALUE.")
        pairs[name.strip()] = text.strip()
    return pairs


def _value(text: str) -> Any:
    """A number, a switch or a list of numbers; else the text, for the method to judge."""
    try:
        return json.loads(f"[{text}]" if "," in text and "[" not in text else text.lower())
    except ValueError:
        try:
            return float(text)
        except ValueError:
            return text


Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="WHERE",
        help="threads (the default), local (start a cluster of processes), or a dask.distributed "
        "scheduler's address or file.",
    ),
]
WorkerCount = Annotated[
    int | None,
    typer.Option(
        "--workers", min=1, metavar="N", help="Threads, or local processes. By default, one a core."
    ),
]


@contextmanager
def tidy_when_terminated() -> Iterator[None]:
    """Treat the signal with which Slurm and systemd stop a job like Ctrl-C, so that no scratch is left."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
