version: 1
title: NOAA GOES-19 (East) ABI, 2 km, hourly
description: The full disk's skin temperature, from NOAA's open bucket. Before April 2025 the eastern satellite's bucket was noaa-goes16.
reference: https://registry.opendata.aws/noaa-goes/
tested_live: false
listing:
  url: s3://anonymous@noaa-goes19/ABI-L2-SSTF/{year}/{doy}/
  pattern: OR_ABI-L2-SSTF-*.nc
