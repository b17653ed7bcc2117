"""The fronts of any sea."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr

from geoseg.errors import GeosegError
from geoseg.features.collection import Collection, feature, line_geometry
from geoseg.features.frames import result_fields
from geoseg.features.front_lines import front_lines
from geoseg.features.front_maps import labelled_maps
from geoseg.grid import Grid, time_dim
from geoseg.observations import is_temperature, kelvin_per_unit

THRESHOLD = 0.05  # K/km


@dataclass(frozen=True, eq=False, repr=False)
class Fronts(Collection):
    """What `geoseg.fronts` finds.

    Attributes
    ----------
    maps : xarray.Dataset
        On the result's dimensions, and lazy if it is: ``gradient``, ``gradient_x`` and ``gradient_y`` in
        K/km; ``probability``; ``front``, true on a front's crest; and ``clear``, true where the pixel and
        its four neighbours were observed. ``fronts["gradient"]`` and ``fronts.gradient`` are short for
        ``fronts.maps.gradient``, and so on.
    """

    maps: xr.Dataset
    min_length_km: float

    def __getitem__(self, name: str) -> xr.DataArray:
        return self.maps[name]

    @property
    def gradient(self) -> xr.DataArray:
        """The gradient's magnitude, K/km."""
        return self.maps.gradient

    @property
    def probability(self) -> xr.DataArray:
        """The probability that the true gradient exceeds the threshold."""
        return self.maps.probability

    def __repr__(self) -> str:
        return f"Fronts, with .lines, .frequency() and these .maps:\n{self.maps.data_vars!r}"

    @cached_property
    def lines(self) -> pd.DataFrame:
        """One row for each front line, computed on first use.

        The columns are ``time``; ``length_km``; ``strength``, the mean gradient in K/km; the mean
        ``probability``; ``observed_fraction``; ``warm_bearing`` (degrees clockwise from north) and
        ``warm_side`` (a compass point), which say where the warm water lies on average; and ``geometry``,
        a shapely line in longitude and latitude that has the warm water on its right.
        """
        return front_lines(self.maps, self.min_length_km)

    def frequency(self, period: str | None = None, *, min_views: int = 1) -> xr.Dataset:
        """Count how often each pixel held a front when it was seen clear.

        Fronts inferred under cloud are not counted, and neither are the times that hid the pixel.

        Parameters
        ----------
        period : str, optional
            A pandas frequency such as "MS" for each month. By default, all times are counted together.
        min_views : int
            The frequency is NaN where there are fewer clear views than this.

        Returns
        -------
        xarray.Dataset
            ``frequency``, from 0 to 1, and ``clear_views``.

        Examples
        --------
        >>> geoseg.fronts(result).frequency("MS").frequency.plot(col="time")  # doctest: +SKIP
        """
        time = time_dim(self.maps)
        if time is None:
            raise GeosegError("front frequency needs a time axis. Segment a stack of scenes.")
        seen = xr.Dataset({"fronts": self.maps.front & self.maps.clear, "views": self.maps.clear})
        counts = seen.sortby(time).resample({time: period}).sum().fillna(0) if period else seen.sum(time)
        frequency = counts.fronts / counts.views.where(counts.views >= max(min_views, 1))
        frequency.attrs = {"long_name": "fraction of clear views with a front", "units": "1"}
        counts.views.attrs = {"long_name": "number of clear views", "units": "1"}
        return xr.Dataset(
            {"frequency": frequency.astype("float32"), "clear_views": counts.views.astype("int32")}
        )

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        if not Grid.of(self.maps).georeferenced:
            raise GeosegError("these fronts have no place on the Earth. Use .lines, which is in pixels.")
        features = []
        for row in self.lines.to_dict("records"):
            geometry, _ = line_geometry(shapely.get_coordinates(row.pop("geometry")))
            time = row.pop("time")
            notes = {
                name: value if isinstance(value, str) else float(f"{value:.4g}")
                for name, value in row.items()
            }
            features.append(feature(geometry, "front", None if pd.isna(time) else time, **notes))
        return {"type": "FeatureCollection", "features": features}


def fronts(
    result: xr.Dataset,
    *,
    threshold: float | None = None,
    min_probability: float = 0.5,
    min_length_km: float = 20.0,
) -> Fronts:
    """Map the gradient and the probability of a front, and join the fronts into lines.

    Parameters
    ----------
    result : xarray.Dataset
        From `geoseg.segment`.
    threshold : float, optional
        The weakest gradient that is a front: 0.05 K/km by default. It must be given for a field that is not
        a temperature, in its units per km (of the base-10 logarithm for a field on a log scale), and for a
        grid that is not georeferenced, per pixel.
    min_probability : float
        The least probability of exceeding the threshold that puts a pixel on a front, from 0.5 up to 1.
    min_length_km : float
        Shorter lines are dropped. In pixels if the grid is not georeferenced.

    Returns
    -------
    Fronts

    Examples
    --------
    >>> import geoseg, geoseg.synthetic
    >>> found = geoseg.fronts(geoseg.segment(geoseg.synthetic.meander(days=1, cloud=0).sst))
    >>> found.gradient.units, bool(found.lines.length_km.max() > 500)
    ('K km-1', True)
    """
    fields = result_fields(result)
    grid = Grid.of(fields)
    thermal = is_temperature(fields.estimate)
    units = "K" if thermal else str(fields.estimate.attrs.get("units", "1"))
    if fields.estimate.attrs.get("scale") == "log":
        units = "1"
    if threshold is None:
        if not (thermal and grid.georeferenced):
            per = "km" if grid.georeferenced else "pixel"
            raise GeosegError(
                f"this gradient is in {units!r} per {per}, and the default in K/km. Give threshold=."
            )
        threshold = THRESHOLD
    if not 0 < threshold < np.inf:
        raise GeosegError(f"the threshold is {threshold}. Give a gradient above zero.")
    if not 0.5 <= min_probability < 1:
        raise GeosegError(f"min_probability is {min_probability}. Give a number from 0.5 up to 1.")
    scale = kelvin_per_unit(fields.estimate) if thermal else 1.0
    return Fronts(labelled_maps(fields, grid, scale, units, threshold, min_probability), min_length_km)
