"""Paths and URLs as they may be shown or recorded."""

import re

_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)


def is_url(source: str) -> bool:
    """Whether this names a place on a network rather than on disk."""
    return bool(_URL.match(source))


def public(source: str) -> str:
    """A URL without its login, and without its query, which may hold a key. A path is left as it is."""
    if not is_url(source):
        return source
    # An unescaped password may hold ? or #, so those end the address only where they start a query.
    return re.sub(r"^(\w+://).*@", r"\1", re.split(r"[?#](?![^/]*@)|\?(?=[^/]*=)", source)[0])
