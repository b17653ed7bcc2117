version: 1
title: NASA JPL MUR 4.1, 0.01°, daily analysis
description: A gap-free analysis, from NOAA's mirror. Only the box is downloaded, and no account is needed.
reference: https://podaac.jpl.nasa.gov/dataset/MUR-JPL-L4-GLOB-v4.1
start: 2002-06-01
tested_live: false
erddap:
  server: https://coastwatch.pfeg.noaa.gov/erddap
  dataset: jplMURSST41
  variables: [analysed_sst, analysis_error, mask, sea_ice_fraction]
