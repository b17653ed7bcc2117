"""A run's own copies of screened scenes.

They let a map be made again after some of its inputs have gone, they spare a server from being asked for one
scene by every worker, and they are several times quicker to read than the inputs.

A copy is a zip file: ``scene.json``, which has all but the fields' values, and a
member ``FIELD/ROW`` for each band of rows, deflated as the NetCDF writer does it.
"""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.observations.blocks import from_calls
from geoseg.observations.screening import described
from geoseg.observations.sensors import sensor_of
from geoseg.storage import places, ranges
from geoseg.storage.deflation import deflate, inflate
from geoseg.storage.places import Location
from geoseg.storage.urls import is_bucket, public

FOLDER = "scenes"
_HEAD = 2**22  # bytes that are fetched at once from a bucket, which is all of most copies


def name_of(time: int, digest: str) -> str:
    """The file name of a scene's copy."""
    return f"{time}_{digest}.zip"


def held_in(private: Location) -> dict[str, int]:
    """The name and the time of each copy in a run's private folder."""
    names = places.sizes(places.inside(private, FOLDER))
    return {name: int(name.partition("_")[0]) for name in names if name.endswith(".zip") and "/" not in name}


class Writer:
    """Writes a scene of one time, on (time, y, x), band by band."""

    def __init__(self, scene: xr.Dataset, path: Path) -> None:
        self.path, self._tops = path, [0]
        self._archive = zipfile.ZipFile(path, "w")
        self._about = {
            "attrs": scene.attrs,
            "width": scene.variables["sst"].shape[-1],
            "sensor": sensor_of(scene),
            "coords": {name: (v.dims, v.values, v.attrs) for name, v in scene.coords.variables.items()},
            "fields": {name: (v.dims, v.dtype.str, v.attrs) for name, v in scene.data_vars.variables.items()},
        }

    def add(self, band: dict[str, NDArray]) -> None:
        """Store the next rows of each field."""
        for name, values in band.items():
            self._archive.writestr(f"{name}/{self._tops[-1]}", deflate(np.ascontiguousarray(values)))
        self._tops.append(self._tops[-1] + len(band["sst"]))

    def close(self) -> None:
        """Let go of the file, finished or not."""
        self._archive.close()

    def finish(self) -> None:
        """Complete the file."""
        with self._archive:
            self._archive.writestr(
                "scene.json", json.dumps({**self._about, "tops": self._tops}, default=_tagged)
            )


def open_copy(place: Location, load: bool = False) -> xr.Dataset:
    """The scene, lazily unless it is to be loaded."""
    source: Location | ranges.RemoteFile = place
    if is_bucket(place):
        head = ranges.read(str(place), 0, _HEAD)
        source = ranges.RemoteFile(str(place), head.size, head.version, str(head.version))
        source.keep(0, head.content)
    with _archive(source) as archive:
        about = json.loads(archive.read("scene.json"), object_hook=_untagged)
        tops, fields = about["tops"], {}
        for name, (dims, dtype, attrs) in about["fields"].items():
            lead, width = (1,) * (len(dims) - 2), about["width"]
            members, shape = [f"{name}/{top}" for top in tops[:-1]], (*lead, -1, width)
            if load:
                parts = [inflate(archive.read(member), dtype).reshape(shape) for member in members]
                values: Any = np.concatenate(parts, -2) if parts[1:] else parts[0]
            else:
                bands = (partial(_band, source, member, dtype, shape) for member in members)
                chunks = (*((1,) for _ in lead), tuple(np.diff(tops).tolist()), (width,))
                values = from_calls(f"{name}-copy-{Path(place).stem}", bands, chunks, dtype)
            fields[name] = dims, values, attrs
    scene = xr.Dataset(
        fields, {name: tuple(parts) for name, parts in about["coords"].items()}, about["attrs"]
    )
    scene.encoding["sensor"] = about["sensor"]
    return described(scene, scene.variables["sst"].attrs, [])


@contextmanager
def _archive(source: Location | ranges.RemoteFile) -> Iterator[zipfile.ZipFile]:
    file: IO[bytes] | Any = ranges.RangeReader(source) if isinstance(source, ranges.RemoteFile) else source
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except (OSError, zipfile.BadZipFile, KeyError) as error:
        which = public(source.url) if isinstance(source, ranges.RemoteFile) else source
        raise GeosegError(f"cannot read the copy {which} ({type(error).__name__}). Delete it.") from None


def _band(source: Location | ranges.RemoteFile, name: str, dtype: str, shape: tuple[int, ...]) -> NDArray:
    with _archive(source) as archive:
        return inflate(archive.read(name), dtype).reshape(shape)


def _tagged(value: Any) -> dict:
    array = np.asarray(value)
    return {
        "numpy": array.dtype.str,
        "values": (array.astype("i8") if array.dtype.kind in "Mm" else array).tolist(),
    }


def _untagged(value: dict) -> Any:
    return np.array(value["values"], value["numpy"])[()] if value.keys() == {"numpy", "values"} else value
