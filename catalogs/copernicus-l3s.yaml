version: 1
title: Ifremer ODYSSEA L3S, 0.1°, daily, reprocessed
description: Many sensors, adjusted to one another and merged, with cloud gaps. Only the box is downloaded. Needs a Copernicus Marine account.
tested_live: false
copernicus:
  dataset: cmems_obs-sst_glo_phy_my_l3s_P1D-m
  variables: [adjusted_sea_surface_temperature, quality_level, sses_standard_deviation, sst_dtime]
