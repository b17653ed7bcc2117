"""The files that a search finds."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import requests

from geoseg.readers.formats import local_copy
from geoseg.storage.http import TryAgain, body


@dataclass(frozen=True)
class Item:
    """One file of a product, not yet downloaded.

    Attributes
    ----------
    name : str
        Its file name.
    url : str
        Its address, or its path if it is on disk.
    time : datetime64 or None
        Its time as the listing gives it, which may be only the day. The file's own is read when it is opened.
    stamp : str or None
        Changes when the file is corrected. None if that cannot be known without asking for the file.
    """

    name: str
    url: str
    time: np.datetime64 | None
    stamp: str | None

    def fetch(self) -> Path:
        """Bring the file to this machine, unless this version is here already."""
        remote = self.url.startswith(("http://", "https://"))
        return local_copy(self.url, self.stamp, self.name) if remote else Path(self.url)


def as_json(reply: requests.Response) -> Any:
    """A service's answer."""
    try:
        return json.loads(body(reply))
    except (ValueError, RecursionError):
        raise TryAgain("the reply was not whole JSON") from None
