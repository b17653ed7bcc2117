version: 1
title: NOAA ACSPO VIIRS on NOAA-20, 750 m swaths
description: Ten-minute granules, with cloud gaps. Needs an Earthdata login.
reference: https://podaac.jpl.nasa.gov/dataset/VIIRS_N20-STAR-L2P-v2.80
tested_live: false
earthdata:
  collection: VIIRS_N20-STAR-L2P-v2.80
  provider: POCLOUD
