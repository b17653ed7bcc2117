version: 1
title: Ifremer ODYSSEA L3S, 0.1°, daily, near real time
description: Many sensors, adjusted to one another and merged, with cloud gaps. Only the box is downloaded. Needs a Copernicus Marine account.
tested_live: false
copernicus:
  dataset: IFREMER-GLOB-SST-L3-NRT-OBS_FULL_TIME_SERIE
  variables: [adjusted_sea_surface_temperature, quality_level, sses_standard_deviation, sst_dtime]
