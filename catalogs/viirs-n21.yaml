version: 1
title: NOAA ACSPO VIIRS on NOAA-21, 750 m swaths
description: Ten-minute granules, with cloud gaps. Needs an Earthdata login.
reference: https://podaac.jpl.nasa.gov/dataset/N21-VIIRS-L2P-ACSPO-v2.80
tested_live: false
earthdata:
  collection: N21-VIIRS-L2P-ACSPO-v2.80
  provider: POCLOUD
