"""A current's walls and rings as objects, as GeoJSON and as a table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from geoseg.features.geojson import (
    DECIMALS,
    FeatureCollection,
    feature,
    line_geometry,
    polygon_geometry,
    wrapped,
)
from geoseg.features.identities import MEMBER

WALL_KINDS = ("north_wall", "south_wall")


def _no_points() -> NDArray:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class Wall:
    """One wall at one time, from upstream to downstream.

    Attributes
    ----------
    kind : {"north_wall", "south_wall"}
        The sharp wall on the current's cold side, or the weak one on its warm side, in any hemisphere.
    time : numpy.datetime64 or None
    reason : str or None
        Why the wall is undetermined, in which case it has no points.
    lon, lat : ndarray
        Degrees. Longitudes run on across the date line without a jump.
    position_error_km : ndarray
        One standard deviation of each point's position, across the wall.
    observed : ndarray of bool
        False where the point is inferred: under cloud, or where the front has faded.
    gradient : ndarray
        K/km across the wall.
    contrast : float
        The mean step in temperature across the wall, K.
    """

    kind: str
    time: np.datetime64 | None
    reason: str | None = None
    lon: NDArray = field(default_factory=_no_points, repr=False)
    lat: NDArray = field(default_factory=_no_points, repr=False)
    position_error_km: NDArray = field(default_factory=_no_points, repr=False)
    observed: NDArray = field(default_factory=_no_points, repr=False)
    gradient: NDArray = field(default_factory=_no_points, repr=False)
    contrast: float = np.nan
    length_km: float = 0.0

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        if self.reason:
            return feature(None, self.kind, self.time, status="undetermined", reason=self.reason)
        geometry, sources = line_geometry(np.column_stack([self.lon, self.lat]))
        return feature(
            geometry,
            self.kind,
            self.time,
            status="found",
            length_km=round(self.length_km, 1),
            contrast_k=round(self.contrast, 2),
            observed_fraction=round(float(self.observed.mean()), 3),
            median_error_km=round(float(np.median(self.position_error_km)), 2),
            position_error_km=self.position_error_km[sources].astype(float).round(2).tolist(),
            # Numbers, since geopandas cannot read a list of booleans.
            observed=self.observed[sources].astype(int).tolist(),
        )

    def latitudes(self, longitudes: NDArray) -> NDArray:
        """The latitude of the first crossing of each meridian, going downstream; NaN if there is none."""
        if self.reason:
            return np.full(len(longitudes), np.nan)
        middle = self.lon.mean()
        east = self.lon - (middle + wrapped(longitudes - middle))[:, None]
        crosses = (east[:, :-1] * east[:, 1:] <= 0) & (east[:, :-1] != east[:, 1:])
        rows, first = np.arange(len(east)), crosses.argmax(1)
        span = np.where(crosses.any(1), east[rows, first] - east[rows, first + 1], np.nan)
        return self.lat[first] + east[rows, first] / span * np.diff(self.lat)[first]


@dataclass(frozen=True, eq=False)
class Ring:
    """One ring at one time.

    Attributes
    ----------
    kind : {"warm_ring", "cold_ring"}
    time : numpy.datetime64 or None
    id : int
        The same from day to day.
    centre : (float, float)
        Longitude and latitude.
    outline : ndarray
        Rows of longitude and latitude.
    radius_km : float
        Of the circle with the same area.
    contrast : float
        The inside less the water around, K.
    position_error_km : float
        One standard deviation of the outline's position.
    observed_fraction : float
        The part of the outline that was not under cloud.
    """

    kind: str
    time: np.datetime64 | None
    id: int
    centre: tuple[float, float]
    outline: NDArray = field(repr=False)
    radius_km: float
    contrast: float
    position_error_km: float
    observed_fraction: float

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        return feature(
            polygon_geometry(self.outline),
            self.kind,
            self.time,
            status="found",
            ring_id=self.id,
            centre_lon=round(wrapped(self.centre[0]), DECIMALS),
            centre_lat=round(self.centre[1], DECIMALS),
            radius_km=round(self.radius_km, 1),
            contrast_k=round(self.contrast, 2),
            observed_fraction=round(self.observed_fraction, 3),
            median_error_km=round(self.position_error_km, 2),
        )


@dataclass(frozen=True, eq=False, repr=False)
class GulfStream(FeatureCollection):
    """What `geoseg.gulf_stream` finds.

    Attributes
    ----------
    north, south : list of Wall
        One of each for every time, in order of time.
    rings : list of Ring
    """

    north: list[Wall]
    south: list[Wall]
    rings: list[Ring]
    ring_memory: dict[str, Any]

    def __repr__(self) -> str:
        north, south = (sum(not wall.reason for wall in walls) for walls in (self.north, self.south))
        warm, cold = (
            len({r.id for r in self.rings if r.kind == kind}) for kind in ("warm_ring", "cold_ring")
        )
        return (
            f"north wall at {north} and south wall at {south} of {len(self.north)} times; "
            f"{warm} warm and {cold} cold rings"
        )

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        parts: list[Wall | Ring] = [*self.north, *self.south, *self.rings]
        features = [part.__geo_interface__ for part in parts]
        features.sort(key=lambda feature: feature["properties"]["time"] or "")
        return {"type": "FeatureCollection", MEMBER: self.ring_memory, "features": features}

    def latitudes(self, longitudes: ArrayLike | None = None) -> xr.DataArray:
        """Tabulate each wall's latitude by time and longitude.

        Where a wall doubles back, this is its first crossing of the meridian, going downstream.

        Parameters
        ----------
        longitudes : array_like, optional
            Degrees east. By default, every half degree that a wall reaches.

        Returns
        -------
        xarray.DataArray
            Degrees north on (time, wall, lon); NaN where the wall is undetermined or does not reach.

        Examples
        --------
        >>> walls.latitudes([-70, -65]).sel(wall="north_wall").to_pandas()  # doctest: +SKIP
        """
        if longitudes is None:
            halves = 2 * np.concatenate([[], *(wall.lon for wall in self.north + self.south)])
            longitudes = (
                np.arange(np.ceil(halves.min()), np.floor(halves.max()) + 1) / 2 if halves.size else []
            )
        lon = np.array(longitudes, float, ndmin=1)
        table = [[wall.latitudes(lon) for wall in pair] for pair in zip(self.north, self.south, strict=True)]
        return xr.DataArray(
            np.reshape(table, (len(self.north), 2, len(lon))),
            {
                "time": np.array([wall.time for wall in self.north], "datetime64[ns]"),
                "wall": list(WALL_KINDS),
                "lon": ("lon", lon, {"standard_name": "longitude", "units": "degrees_east"}),
            },
            ("time", "wall", "lon"),
            "latitude",
            {"long_name": "latitude of the wall", "units": "degrees_north"},
        )
