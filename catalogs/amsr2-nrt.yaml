version: 1
title: REMSS AMSR2, microwave swaths, near real time
description: Coarse, but it sees through cloud. About three hours late. Needs an Earthdata login.
reference: https://podaac.jpl.nasa.gov/dataset/AMSR2-REMSS-L2P_RT-v8.2
tested_live: false
earthdata:
  collection: AMSR2-REMSS-L2P_RT-v8.2
  provider: POCLOUD
