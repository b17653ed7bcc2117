"""A run's own copies of screened scenes.

They let a map be made again after some of its inputs have gone, and they spare a server from being asked for
one scene by every worker. A copy is a zip file: ``scene.json``, which has all but the fields' values, and a
member ``FIELD/ROW`` for each band of rows, deflated as the NetCDF writer does it.
"""

import json
import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import xarray as xr
from isal import isal_zlib
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.observations.blocks import from_calls
from geoseg.observations.screening import described
from geoseg.observations.sensors import sensor_of
from geoseg.storage import places, ranges
from geoseg.storage.places import Location
from geoseg.storage.urls import is_bucket
from geoseg.writers.pieces import deflate

FOLDER = ".geoseg/scenes"
_HEAD = 2**22  # bytes that are fetched at once from a bucket, which is all of most copies


def name_of(time: int, digest: str) -> str:
    """The file name of a scene's copy."""
    return f"{time}_{digest}.zip"


def held_in(folder: Location) -> dict[str, int]:
    """The name and the time of each copy in a folder of outputs."""
    names = places.sizes(places.inside(folder, FOLDER))
    return {name: int(name.partition("_")[0]) for name in names if name.endswith(".zip") and "/" not in name}


class Writer:
    """Writes a scene of one time, on (time, y, x), band by band."""

    def __init__(self, scene: xr.Dataset, path: Path) -> None:
        self.path, self._tops = path, [0]
        self._archive = zipfile.ZipFile(path, "w")
        self._about = {
            "attrs": scene.attrs,
            "width": scene.sst.shape[-1],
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


def open_copy(place: Location) -> xr.Dataset:
    """The scene, lazily."""
    source: Location | ranges.RemoteFile = place
    if is_bucket(place):
        head = ranges.read(str(place), 0, _HEAD)
        source = ranges.RemoteFile(str(place), head.size, head.version, str(head.version))
        source.keep(0, head.content)
    about = json.loads(_member(source, "scene.json"), object_hook=_untagged)
    scene = xr.Dataset(
        coords={name: tuple(parts) for name, parts in about["coords"].items()}, attrs=about["attrs"]
    )
    tops, fields = about["tops"], {}
    for name, (dims, dtype, attrs) in about["fields"].items():
        lead, width = (1,) * (len(dims) - 2), about["width"]
        bands = (partial(_band, source, f"{name}/{top}", dtype, (*lead, -1, width)) for top in tops[:-1])
        chunks = (*((1,) for _ in lead), tuple(np.diff(tops).tolist()), (width,))
        fields[name] = dims, from_calls(f"{name}-copy-{Path(place).stem}", bands, chunks, dtype), attrs
    scene = scene.assign(fields)
    scene.encoding["sensor"] = about["sensor"]
    return described(scene, scene.sst.attrs, [])


def _member(source: Location | ranges.RemoteFile, name: str) -> bytes:
    file: IO[bytes] | Any = ranges.RangeReader(source) if isinstance(source, ranges.RemoteFile) else source
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.read(name)
    except (OSError, zipfile.BadZipFile, KeyError) as error:
        which = Path(source.url if isinstance(source, ranges.RemoteFile) else source).name
        raise GeosegError(f"cannot read {FOLDER}/{which} ({type(error).__name__}). Delete it.") from None


def _band(source: Location | ranges.RemoteFile, name: str, dtype: str, shape: tuple[int, ...]) -> NDArray:
    planes = np.frombuffer(isal_zlib.decompress(_member(source, name)), np.uint8)
    return planes.reshape(np.dtype(dtype).itemsize, -1).T.copy().view(dtype).reshape(shape)


def _tagged(value: Any) -> dict:
    array = np.asarray(value)
    return {
        "numpy": array.dtype.str,
        "values": (array.astype("i8") if array.dtype.kind in "Mm" else array).tolist(),
    }


def _untagged(value: dict) -> Any:
    return np.array(value["values"], value["numpy"])[()] if value.keys() == {"numpy", "values"} else value
