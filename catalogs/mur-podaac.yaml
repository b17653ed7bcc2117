version: 1
title: NASA JPL MUR 4.1, 0.01°, daily analysis, global files
description: The same analysis from its home archive. Its files hold the whole globe. Needs an Earthdata login.
reference: https://podaac.jpl.nasa.gov/dataset/MUR-JPL-L4-GLOB-v4.1
start: 2002-06-01
tested_live: false
earthdata:
  collection: MUR-JPL-L4-GLOB-v4.1
  provider: POCLOUD
