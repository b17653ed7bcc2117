"""Telling URLs from paths, and showing them without their secrets."""

import os
import re
from typing import Self

_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_BUCKET = re.compile(r"(s3|gs|gcs)://(?:([^/]*)@)?(.*)", re.IGNORECASE | re.DOTALL)


class Listed(str):
    """A URL from a listing. Its `stamp` changes when the file does, so a cached copy needs no request."""

    stamp: str | None

    def __new__(cls, url: str, stamp: str | None = None) -> Self:
        listed = super().__new__(cls, url)
        listed.stamp = stamp
        return listed


def as_typed(place: str | os.PathLike[str]) -> str:
    """A path or a URL as text. A URL that has been through `pathlib` gets back the slash that it lost."""
    return (
        re.sub(r"^(s3|gs|gcs|https?):/(?=[^/])", r"\1://", text)
        if type(text := os.fspath(place)) is str
        else text
    )


def is_url(source: str | os.PathLike[str]) -> bool:
    """Whether this names a place on a network rather than on disk."""
    return isinstance(source, str) and bool(_URL.match(source))


def is_bucket(source: str | os.PathLike[str]) -> bool:
    """Whether this names a place in an object store."""
    return isinstance(source, str) and bool(_BUCKET.match(source))


def bucket_parts(url: str) -> tuple[str, str | None, str]:
    """The scheme ("s3" or "gs"), any login, and the bucket with the key."""
    parts = _BUCKET.match(url)
    assert parts
    return parts[1].lower().replace("gcs", "gs"), parts[2], parts[3]


def public(source: str) -> str:
    """A URL without its login, and without its query, which may hold a key. A path is left as it is."""
    if is_bucket(source):
        scheme, _, key = bucket_parts(source)
        # A secret key may hold a slash, but no bucket's name holds a colon.
        return f"{scheme}://{key.rpartition('@')[2] if ':' in key.partition('/')[0] else key}"
    if not is_url(source):
        return source
    # An unescaped password may hold ? or #, so those end the address only where they start a query.
    return re.sub(r"^(\w+://).*@", r"\1", re.split(r"[?#](?![^/]*@)|\?(?=[^/]*=)", source)[0])


def host_of(url: str) -> str:
    """The server, or the bucket."""
    return public(url).partition("://")[2].partition("/")[0].lower()


def below(url: str, name: str) -> str:
    """The URL of something in a folder. A web address keeps its query, which may be its key."""
    folder, mark, query = (url, "", "") if is_bucket(url) else url.partition("?")
    return f"{folder.rstrip('/')}/{name}{mark}{query}"
