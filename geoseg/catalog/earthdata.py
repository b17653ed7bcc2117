"""NASA's Common Metadata Repository (CMR), which finds files by place and time."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode, urlsplit

import numpy as np
import requests

from geoseg.catalog.entries import Earthdata
from geoseg.catalog.items import Item, as_json
from geoseg.grid import Box
from geoseg.storage.http import TryAgain, get
from geoseg.storage.locations import is_data
from geoseg.times import Period, time_in_tag

PAGE_SIZE = 2000  # the most that the service allows


def granules(service: Earthdata, box: Box | None, span: Period) -> list[Item]:
    """The files whose coverage meets the box and the period."""
    query = {
        "short_name": service.collection,
        "temporal": ",".join(f"{np.datetime_as_string(end, 's')}Z" for end in span),
        "sort_key": "start_date",
        "page_size": PAGE_SIZE,
        **({"provider": service.provider} if service.provider else {}),
    }
    if box and box[2] - box[0] < 360:  # a west beyond the east crosses the date line here too
        query["bounding_box"] = (
            f"{(box[0] + 180) % 360 - 180:f},{box[1]:f},{180 - (180 - box[2]) % 360:f},{box[3]:f}"
        )
    elif box:
        query["bounding_box"] = f"-180,{box[1]:f},180,{box[3]:f}"
    url = f"{service.server}/search/granules.umm_json?{urlencode(query)}"
    return [item for record in _records(url) for item in _item(record, urlsplit(url).scheme)]


def _records(url: str) -> Iterator[dict]:
    headers, cursors = {"Client-Id": "geoseg"}, {None}
    while True:
        records, cursor = get(url, _page, headers)
        yield from records
        if len(records) < PAGE_SIZE or cursor in cursors:
            return
        cursors.add(cursor)
        headers["CMR-Search-After"] = cursor


def _page(reply: requests.Response) -> tuple[list[dict], Any]:
    if "true" in (reply.headers.get("CMR-Time-Out"), reply.headers.get("CMR-Timed-Out")):
        raise TryAgain("the search ran out of time and would have left files out")
    return as_json(reply)["items"], reply.headers.get("CMR-Search-After")


def _item(record: dict, scheme: str) -> Iterator[Item]:
    """The record's data file, if it has one among its links to pictures, checksums and S3."""
    coverage = record["umm"].get("TemporalExtent", {})
    time = time_in_tag(
        coverage.get("SingleDateTime") or coverage.get("RangeDateTime", {}).get("BeginningDateTime")
    )
    for link in record["umm"].get("RelatedUrls", []):
        place = urlsplit(link["URL"])
        name = place.path.rpartition("/")[2]
        plain = link.get("Type") == "GET DATA" and link.get("Subtype") != "OPENDAP DATA"
        if plain and place.scheme in ("https", scheme) and is_data(name):
            yield Item(name, link["URL"], time, str(record["meta"]["revision-id"]))
            return
