"""The real scenes on which accuracy is measured. docs/measurements.md names their public sources."""

import sys
from pathlib import Path

import geoseg

SHORT_STACKS = {
    "Alboran Sea AVHRR": "alboran_avhrr.nc",
    "Hatteras GOES-19": "hatteras_goes19.nc",
    "Hatteras VIIRS": "hatteras_viirs.nc",
    "Himawari-8": "himawari_l3c",
}
LONG_RECORDS = {"Gulf Stream ACSPO": "gulf_stream_acspo.nc", "Florida MODIS": "florida_modis.nc"}
ANALYSES = {"1 km analysis": "gulf_stream_1km.nc"}


def data_folder():
    """The folder of real files, which is the script's first argument."""
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_dir():
        sys.exit("Give DATA, the folder of real files. docs/measurements.md lists them, with their sources.")
    return Path(sys.argv[1])


def real_stack(name):
    return geoseg.open_scene(data_folder() / name).sst.load()


def opened(folder, names, only=None):
    """Each data set's title and scenes, read as a user would read them.

    `only` names files or folders in `folder` to take instead, which need not be among `names`.
    """
    titles = {name: title for title, name in (SHORT_STACKS | LONG_RECORDS | ANALYSES).items()}
    for name in only or names.values():
        scenes = geoseg.open_scene(folder / name).load()
        if "time" in scenes.sea.dims:  # GHRSST files each bring a mask, and the peers take one for all times
            scenes["sea"] = scenes.sea.any("time", keep_attrs=True)
        yield titles.get(name, name), scenes
