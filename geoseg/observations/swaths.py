"""What a swath needs beyond the screening of a grid."""

from collections.abc import Mapping

import xarray as xr

from geoseg.observations.rules import Rules


def finish_swath(scene: xr.Dataset, rules: Rules, attrs: Mapping) -> xr.Dataset:
    return scene
