"""Products found by name: on web servers, in buckets, in ERDDAP, at NASA or Copernicus, or in a folder."""

from geoseg.catalog.entries import Entry, entry_file, entry_files, load_entry
from geoseg.catalog.items import Item
from geoseg.catalog.search import find_files, open_catalog

__all__ = ["Entry", "Item", "entry_file", "entry_files", "find_files", "load_entry", "open_catalog"]
