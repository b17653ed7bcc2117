"""`segment`: screening, the choice of method, and fields that live on a log scale."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from geoseg.errors import GeosegError
from geoseg.grid import time_dim
from geoseg.observations.sensors import on_one_grid
from geoseg.provenance import inherited, temperature_held
from geoseg.segmentation.background import guided
from geoseg.segmentation.means import Averaging, over_periods
from geoseg.segmentation.methods import DEFAULT_METHOD, chosen_method
from geoseg.segmentation.periods import cut, map_times, times_within
from geoseg.segmentation.schedule import TIME_WINDOW, window_days
from geoseg.segmentation.sensors import check_axes, screened
from geoseg.segmentation.standins import one_turn, real_times
from geoseg.times import is_step

Data = xr.Dataset | xr.DataArray


def segment(
    data: Data | Sequence[Data],
    *,
    sea: Any = None,
    observation_error: Any = None,
    variable: Hashable | None = None,
    method: str = DEFAULT_METHOD,
    preset: str | None = None,
    grid: Any = None,
    time_window: float | str | None = None,
    past_only: bool = False,
    times: Any = None,
    period: Any = None,
    background: Any = None,
    insitu: Any = None,
    mean_over: Any = None,
    **parameters: Any,
) -> xr.Dataset:
    """Estimate a gap-free field, its edges and the uncertainty of both.

    Parameters
    ----------
    data : Dataset, DataArray or a list of them
        Observations, NaN where there are none: from `open_scene`, straight from xarray, or any field. A list
        holds one item for each sensor. A time axis is used, and other extra axes are looped over. An array
        with one axis gets the 1-D algorithm.
    sea : array of bool, optional
        True on water. By default, the data's own mask or else an offline coastline.
    observation_error : float or array, optional
        One standard deviation of the noise, in the data's units, or a list with one for each sensor. By
        default, the data's own or else learnt.
    variable : str, optional
        The field to take from a Dataset. By default, its one sea temperature.
    method : {"multiscale", "quadtree", "exact"}
        The default estimator, or one of the paper's.
    preset : "signal", "step", "mri" or "avhrr", optional
        The paper's parameters, for its own methods.
    grid : float or xarray data, optional
        A resolution in degrees, or data whose grid to use. By default, the grid of the finest input.
    time_window : float, default 7
        Use the scenes within this many days of each output. 0 solves each time alone.
    past_only : bool
        Use no scene that is later than the output, so that the output is final.
    times : str or list of dates, optional
        The output times, or a step such as ``"1D"``. By default, the input's.
    period : str, datetime, pair or slice, optional
        Make only the maps of this period, such as ``"2024-05-01"`` or ``"2024-05-01/2024-05-10"``. The scenes
        round it still count, so they are the maps that the whole series gives.
    background : xarray data or path, optional
        A first guess on any grid: an analysis, a climatology along ``month`` or ``dayofyear``, or one map.
        The grid, the level and ``status`` stay the scenes', and the result gains an ``anomaly``.
    insitu : DataFrame, path or a list of them, optional
        Readings of thermometers, as for `open_readings`. They correct the satellite's bias, and
        ``uncertainty`` then allows for what is left of it.
    mean_over : str, optional
        Give means over periods such as ``"1D"``, ``"7D"`` or ``"MS"`` (months), each with its own error and
        its bounds. `times` then gives the periods' middles, or with `past_only` their ends.
    **parameters
        For the default method: ``draws`` (so many possible seas, up to 10,000, lazily, on the axis
        ``realization``); ``seed`` (0; a draw depends only on this and its number); ``foundation`` (leave out
        daytime warming); ``keep_model`` (record each map's fit); ``block`` (the side of a tile in pixels,
        which does not change the result); and those of `geoseg.estimators.multiscale.Parameters`:
        ``model``, ``edge_threshold``, ``smoothness``, ``cloud_contrast``, ``cloud_radius`` and ``memory``.
        For the paper's methods, see `geoseg.estimators.published.Parameters`; ``dim`` runs the 1-D
        algorithm along that axis.

    Returns
    -------
    Dataset
        ``estimate``, ``uncertainty``, ``edge``, ``edge_uncertainty``, ``observation_error``, ``status`` and
        the screened ``observation``, on the input's grid and axes; for a stack, ``observation_age`` too. It
        is lazy if the input is.

    Notes
    -----
    **Means.** Periods count from midnight UTC before the first scene, and the first and last are cut to the
    scenes' days. A mean is made of at least eight maps, and two a day, spread over all hours, and it costs as
    much as they do. Its error allows for the correlation of their errors. Times under ice are left out, and a
    pixel with no data at some time has no mean. It is observed if it was at any time.

    **Backgrounds.** One map with a date serves for 60 days on either side, and one without serves always. A
    series is interpolated in time or, with `past_only`, read at its last time that is not later. A map more
    than a week, or one step, from all its times is refused, unless the series covers one year and so serves
    as a climatology. Where the scenes give no estimate, a sea temperature is the background itself, with an
    assumed error of 1 K for a dated series and 2 K otherwise. On a log scale, ``anomaly`` is the logarithm of
    the ratio.

    Examples
    --------
    >>> cloudy = xr.DataArray(np.full((8, 8), 20.0), dims=("y", "x"), attrs={"units": "degC"})
    >>> cloudy[2:5, 2:5] = np.nan
    >>> float(segment(cloudy).estimate[3, 3].round(2))
    20.0
    """
    given = screened(data, variable, sea, observation_error)
    scenes, times, in_calendar = real_times(given, times)
    if mean_over is not None and Averaging.of(mean_over).months and scenes is not given:
        raise GeosegError(
            "means over months need real dates, and these are a model's. Give days, as in '30D'."
        )
    if background is not None and scenes is not given:
        raise GeosegError("a background needs real dates, and the scenes' are a model's. Leave it out.")
    if period is not None and not (times is None or is_step(times)):
        raise GeosegError("period and a list of times both choose the maps. Give one of them.")
    within = None if period is None else times_within(scenes, period, in_calendar, times, bool(past_only))
    sst = scenes[0].sst
    maps = sst.ndim - bool(time_dim(sst)) > 1 and "dim" not in parameters
    footprints = [1.0]
    if maps and (len(scenes) > 1 or grid is not None):
        scenes, footprints = on_one_grid(scenes, grid)
        check_axes(scenes)
    logarithmic = sst.attrs.get("scale") == "log"
    if logarithmic:
        scenes = [_logarithm(scene) for scene in scenes]

    if not maps:
        parameters.setdefault("dim", next((dim for dim in sst.dims if dim != time_dim(sst)), time_dim(sst)))
    chosen = chosen_method(method, preset, parameters.get("dim"))
    chosen.check(parameters)
    if chosen.uses_time:
        window = window_days(TIME_WINDOW if time_window is None else time_window)
        if mean_over is not None:
            scenes, times, averaged = over_periods(scenes, mean_over, times, window, bool(past_only), within)
        elif within is not None:
            sharp = [width == 1 for width in footprints]
            times = map_times(scenes, sharp, within, times, window, bool(past_only))
        turns, as_given = one_turn(scenes)
        run = chosen.implementation.run
        run = run if background is None else partial(guided, run, background)
        result = run(turns, footprints, window, bool(past_only), times, **parameters)
        result = as_given(result)
        if insitu is not None:
            from geoseg.segmentation.insitu import with_readings

            kind = bool(past_only), bool(parameters.get("foundation")), mean_over is not None
            result = with_readings(result, scenes[0], insitu, window, *kind)
    elif len(scenes) > 1 or time_window or any(x is not None for x in (times, background, insitu, mean_over)):
        raise GeosegError(
            "only the multiscale method, on maps, uses other times, sensors, readings or a background. "
            "Choose it, or give one scene."
        )
    else:
        scene = scenes[0] if within is None else cut(scenes[0], within)
        result = chosen.implementation.run(scene, chosen.name, preset, **parameters)
    result.attrs |= inherited([*(scene.attrs for scene in scenes), result.encoding.get("background", {})])
    subject = scenes[0].sst.attrs.get("long_name")
    result.attrs |= temperature_held(result.variables["estimate"].attrs | {"long_name": subject})
    result = _exponential(result) if logarithmic else result
    return in_calendar(result if mean_over is None else averaged(result))


def _logarithm(scene: xr.Dataset) -> xr.Dataset:
    positive = scene.sst.where(scene.sst > 0)
    changed = {"sst": positive.copy(data=np.log(positive.data)).assign_attrs(scale="logarithm")}
    if "observation_error" in scene:
        changed["observation_error"] = scene.observation_error / positive
    return scene.assign(changed)


def _exponential(result: xr.Dataset) -> xr.Dataset:
    """Back to the input's units. Deviations are to first order, and the learnt values stay relative."""
    for name in sorted({"estimate", "observation", "draws"} & {*map(str, result)}):
        result[name] = result[name].copy(data=np.exp(result[name].data)).assign_attrs(scale="log")
    for name in ("uncertainty", "observation_error"):
        result[name] = result[name].copy(data=result[name].data * result.estimate.data)
    for name, units in (("edge_threshold", "km-1"), ("white_noise", "1")):
        if name in result:
            result[name].attrs["units"] = units
    return result
