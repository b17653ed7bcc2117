version: 1
title: NOAA GOES-18 (West) ABI, 2 km, hourly
description: The full disk's skin temperature, from NOAA's open bucket. It sees the eastern Pacific.
reference: https://registry.opendata.aws/noaa-goes/
tested_live: false
listing:
  url: s3://anonymous@noaa-goes18/ABI-L2-SSTF/{year}/{doy}/
  pattern: OR_ABI-L2-SSTF-*.nc
