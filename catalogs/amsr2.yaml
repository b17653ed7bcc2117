version: 1
title: REMSS AMSR2, microwave swaths
description: Coarse, but it sees through cloud. Needs an Earthdata login.
reference: https://podaac.jpl.nasa.gov/dataset/AMSR2-REMSS-L2P-v8.2
tested_live: false
earthdata:
  collection: AMSR2-REMSS-L2P-v8.2
  provider: POCLOUD
