version: 1
title: Your own files, under the folder in GEOSEG_ARCHIVE
description: Every NetCDF, GeoTIFF and Zarr file in the folder and below it. Copy this entry to name several archives.
folder:
  path: $GEOSEG_ARCHIVE
