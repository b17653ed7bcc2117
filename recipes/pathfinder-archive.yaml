# Forty years of daily maps of the north-west Atlantic from AVHRR Pathfinder.
#
# Pathfinder's files are global, two a day, and the region's chunks are fetched from each. Try a month
# first. If you hold the files already, replace the catalog with `path: /your/pathfinder`.
version: 1
name: pathfinder
title: Pathfinder, north-west Atlantic

sources:
  - catalog: pathfinder

region: [-80, 30, -55, 45]

period:
  start: 1982
  end: 2021
  every: 1 day

outputs:
  folder: pathfinder
  maps: [netcdf]
  compact: true
  index: true
