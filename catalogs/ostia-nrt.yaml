version: 1
title: Met Office OSTIA, 0.05°, daily analysis, near real time
description: A gap-free analysis of the foundation temperature. Only the box is downloaded. Needs a Copernicus Marine account.
tested_live: false
copernicus:
  dataset: METOFFICE-GLO-SST-L4-NRT-OBS-SST-V2
  variables: [analysed_sst, analysis_error, mask, sea_ice_fraction]
