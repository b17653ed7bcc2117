version: 1
title: NOAA NDBC moored buoys and coastal stations, readings
description: Water temperature from the National Data Buoy Center, through CoastWatch's ERDDAP.
reference: https://coastwatch.pfeg.noaa.gov/erddap/tabledap/cwwcNDBCMet.html
start: 1970-02-26
tested_live: false
tabledap:
  server: https://coastwatch.pfeg.noaa.gov/erddap
  dataset: cwwcNDBCMet
  temperature: WTMP
  platform: station
