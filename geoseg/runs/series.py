"""A recipe's series at places: a table for each map, and all of them joined at the top of the folder."""

import io
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import geoseg
from geoseg.errors import GeosegError
from geoseg.runs.inputs import change_stamp
from geoseg.runs.recipe import Recipe
from geoseg.runs.state import Output, State, digest
from geoseg.storage.scratch import scratch_folder
from geoseg.storage.transfers import together
from geoseg.storage.urls import is_bucket

TABLE, PICTURE = "series.csv", "series.png"


@dataclass(frozen=True)
class Extraction:
    """The arguments of `geoseg.extract`, with the places read once, and a digest of them all."""

    where: dict[str, Any]
    above: float | str | None
    spacing_km: float | None
    key: str

    def write(self, result: xr.Dataset, path: Path) -> None:
        """Write one map's table."""
        geoseg.write(geoseg.extract(result, self.where, above=self.above, spacing_km=self.spacing_km), path)


def extraction_of(recipe: Recipe, base: Path) -> Extraction | None:
    """What a recipe asks to extract, checked before any map is made. Relative paths start from `base`."""
    if (wanted := recipe.outputs.series) is None:
        return None
    from geoseg.extraction.places import places_of

    found, above = places_of(_located(wanted.at, base)), _located(wanted.above, base)
    if not recipe.method.keywords.get("draws") and (regions := [p.name for p in found if p.is_region]):
        raise GeosegError(
            f"the error of the mean over {regions[0]!r} needs draws. Add 'draws: 30' to the method."
        )
    shapes = [(place.name, place.geometry.wkb_hex) for place in found]
    limit = change_stamp(above) if isinstance(above, str) and os.path.exists(above) else above  # noqa: PTH110
    return Extraction(dict(found), above, wanted.spacing_km, digest(shapes, limit, wanted.spacing_km))


def _located(value: Any, base: Path) -> Any:
    if isinstance(value, Mapping):
        return {key: _located(item, base) for key, item in value.items()}
    if isinstance(value, list):
        return [_located(item, base) for item in value]
    if isinstance(value, str | os.PathLike) and os.path.exists(path := base / Path(value).expanduser()):  # noqa: PTH110
        return str(path)
    return value


def joined_text(tables: list[Output], state: State) -> bytes:
    """The maps' tables under one heading, in order of time."""
    paths = [table.path for table in sorted(tables, key=lambda table: table.time)]
    texts = [text for text in (together if is_bucket(state.folder) else map)(state.read, paths) if text]
    heading = texts[-1].partition(b"\n")[0] + b"\n" if texts else b""
    return heading + b"".join(text.partition(b"\n")[2] for text in texts)


def joined_files(recipe: Recipe, tables: list[Output], state: State) -> dict[str, bytes]:
    """The maps' tables as one and, if the recipe draws its maps, a picture of it."""
    if not (text := joined_text(tables, state)):
        return {}
    files = {TABLE: text}
    if recipe.outputs.pictures:
        with scratch_folder() as folder:
            geoseg.plot(_as_series(files[TABLE]), Path(folder, PICTURE), title=recipe.title or recipe.name)
            files[PICTURE] = Path(folder, PICTURE).read_bytes()
    return files


def _as_series(text: bytes) -> xr.Dataset:
    table = pd.read_csv(io.BytesIO(text), converters={"place": str})
    table["time"] = pd.to_datetime(table["time"]).dt.tz_localize(None)
    last, across = table.iloc[-1], "distance" if "distance" in table else "place"
    series = table.set_index(["time", across]).select_dtypes("number").to_xarray()
    series = series.sel(place=table["place"].unique()) if across == "place" else series
    series.estimate.attrs["units"] = last.get("units", "")
    return series.assign_attrs(geoseg_temperature=last.get("temperature"))
