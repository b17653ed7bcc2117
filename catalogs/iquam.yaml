version: 1
title: NOAA iQuam drifters, moorings, floats and ships, readings
description: Quality-controlled readings. MUR assimilates them and ACSPO is fitted to buoys, so neither is independent.
start: 1981-09-01
tested_live: false
iquam:
  url: https://star.nesdis.noaa.gov/pub/socd/sst/iquam/v2.10/
