version: 1
title: NOAA OISST 2.1, 0.25°, daily analysis
description: A smooth, gap-free analysis. Preliminary files are replaced by final ones after about two weeks.
start: 1981-09-01
tested_live: false
listing:
  url: https://www.ncei.noaa.gov/data/sea-surface-temperature-optimum-interpolation/v2.1/access/avhrr/{year}{month}/
  pattern: oisst-avhrr-v02r01.*.nc
  provisional: _preliminary
