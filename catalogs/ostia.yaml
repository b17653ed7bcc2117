version: 1
title: Met Office OSTIA, 0.05°, daily analysis, reprocessed
description: A gap-free analysis of the foundation temperature. Only the box is downloaded. Needs a Copernicus Marine account.
tested_live: false
copernicus:
  dataset: METOFFICE-GLO-SST-L4-REP-OBS-SST
  variables: [analysed_sst, analysis_error, mask, sea_ice_fraction]
