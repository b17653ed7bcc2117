version: 1
title: AVHRR Pathfinder 5.3, 4 km, day and night
description: Skin temperature from the NOAA polar orbiters, with cloud gaps. Its files hold the whole globe.
reference: https://doi.org/10.7289/V52J68XX
start: 1981-08-25
tested_live: false
listing:
  url: https://www.ncei.noaa.gov/data/oceans/pathfinder/Version5.3/L3C/{year}/data/
  pattern: "*-AVHRR_Pathfinder-PFV5.3_*.nc"
