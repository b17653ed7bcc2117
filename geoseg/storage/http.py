"""HTTP requests that are retried, and whose credentials go only to the hosts that they belong to."""

import os
import random
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from time import sleep
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import requests
from requests.auth import HTTPBasicAuth
from requests.utils import get_netrc_auth

from geoseg import __version__
from geoseg.errors import GeosegError
from geoseg.storage.locations import public

ATTEMPTS = 5
FIRST_WAIT = 1.0  # seconds, doubled after each failure
LONGEST_WAIT = 60.0
TIMEOUT = (15.0, 180.0)  # to connect, and between two pieces of the reply
LARGEST_PAGE = 2**28

EARTHDATA_LOGIN = "urs.earthdata.nasa.gov"
EARTHDATA_DOMAIN = ".earthdata.nasa.gov"

_PASSING = {408, 425, 429, 500, 502, 503, 504}
_REMEDIES = {
    401: "Put your login in ~/.netrc, or for NASA set EARTHDATA_TOKEN.",
    403: "Check that your account may have this data.",
    404: "Check the address: the data may have moved.",
    413: "Ask for a smaller box.",
}
_sessions = threading.local()

Result = TypeVar("Result")


class Absent(GeosegError):
    """The server has no such thing."""


class TryAgain(Exception):
    """A fault that may pass, with any wait in seconds that the server asked for."""

    def __init__(self, reason: str, wait: float = 0.0) -> None:
        super().__init__(reason)
        self.wait = wait


class _Session(requests.Session):
    """Keeps the cookies of a login, and decides afresh at each redirect what to send."""

    own: tuple[Any, tuple[str, str]] | None = None  # the login written in the URL, and its server

    def authorise(self, request: Any) -> Any:
        request.headers.pop("Authorization", None)
        place, environment = urlsplit(request.url), os.environ.get
        host = place.hostname or ""
        if self.own and self.own[0] == (place.scheme, host, place.port):
            return HTTPBasicAuth(*self.own[1])(request)
        if place.scheme != "https" and host not in ("localhost", "127.0.0.1", "::1"):
            return request
        user, password = environment("EARTHDATA_USERNAME"), environment("EARTHDATA_PASSWORD")
        if host == EARTHDATA_LOGIN and user and password:
            return HTTPBasicAuth(user, password)(request)
        if (
            host.endswith(EARTHDATA_DOMAIN)
            and host != EARTHDATA_LOGIN
            and (token := environment("EARTHDATA_TOKEN"))
        ):
            request.headers["Authorization"] = f"Bearer {token.strip()}"
            return request
        login = get_netrc_auth(request.url)
        # A "default" line would answer for any host that a catalog or a redirect names.
        return (
            HTTPBasicAuth(*login)(request)
            if login and login != get_netrc_auth("https://host.invalid")
            else request
        )

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        self.authorise(prepared_request)


def get(
    url: str, receive: Callable[[requests.Response], Result], headers: Mapping[str, str] | None = None
) -> Result:
    """Send a request, and let `receive` read the reply. Both are tried again if the fault may pass."""
    if getattr(_sessions, "process", None) != os.getpid():
        _sessions.process, _sessions.session = os.getpid(), _Session()
    session, name = _sessions.session, public(url)
    try:
        place = urlsplit(url)
        login = unquote(place.username or ""), unquote(place.password or "")
        session.own = ((place.scheme, place.hostname, place.port), login) if any(login) else None
    except ValueError:
        raise GeosegError(f"{name} is not a valid URL. Percent-encode any login in it.") from None
    if place.scheme not in ("http", "https"):
        raise GeosegError(f"{name} is not an http or https address. Give one, or download the file first.")
    bare = place._replace(netloc=place.netloc.rpartition("@")[2]).geturl()
    sent = {"User-Agent": f"geoseg/{__version__}", **(headers or {})}
    for attempt in range(ATTEMPTS):
        try:
            with session.get(
                bare, headers=sent, auth=session.authorise, timeout=TIMEOUT, stream=True
            ) as reply:
                _check(reply, name)
                return receive(reply)
        except TryAgain as error:
            reason, wait = str(error), error.wait
        # The library's own messages quote whole URLs and headers, so none is passed on.
        except requests.exceptions.SSLError:
            raise GeosegError(f"cannot verify the certificate of {name}. Check REQUESTS_CA_BUNDLE.") from None
        except requests.TooManyRedirects:
            raise GeosegError(f"{name} redirects without end. {_REMEDIES[401]}") from None
        except ValueError as error:
            if isinstance(error, GeosegError):
                raise
            raise GeosegError(
                f"cannot ask for {name} ({type(error).__name__}). Check it, and any token."
            ) from None
        except requests.RequestException as error:
            slow = isinstance(error, requests.Timeout) or "timed out" in str(error)
            reason, wait = "it timed out" if slow else "the connection failed or was cut", 0.0
        if attempt + 1 < ATTEMPTS:
            sleep(min(max(wait, FIRST_WAIT * 2**attempt * random.uniform(1, 1.5)), LONGEST_WAIT))
    raise GeosegError(f"cannot fetch {name} after {ATTEMPTS} tries: {reason}. Try again later.")


def body(reply: requests.Response, most: int = LARGEST_PAGE) -> bytes:
    """The whole of a listing or a search result."""
    content = bytearray()
    for piece in reply.iter_content(2**16):
        content += piece
        if len(content) > most:
            raise GeosegError(
                f"{public(reply.url)} sent over {most:,} bytes for a listing. Check the address."
            )
    if not content:
        raise TryAgain("the reply was empty")
    return bytes(content)


def _check(reply: requests.Response, name: str) -> None:
    status = reply.status_code
    if status in (200, 304):
        return
    told = f"HTTP {status}"
    with suppress(StopIteration, requests.RequestException):
        text = next(reply.iter_content(2**12)).decode(errors="replace")
        # ERDDAP writes message="...", and NASA's search {"errors": ["..."]}. A refused login may be echoed.
        if status not in (401, 403) and (
            match := re.search(r'(?:message=|"errors": ?\[)"((?:[^"\\]|\\.)*)', text)
        ):
            told += f", {' '.join(re.sub(r'[^ -~]|https?://[^ ]+|[?][^ ]+', ' ', match[1]).split())[:200]}"
    if status in _PASSING and "Query error" not in told:
        asked = reply.headers.get("Retry-After", "")
        raise TryAgain(f"the server answered {told}", float(asked) if asked.isdecimal() else 0.0)
    kind = Absent if status == 404 else GeosegError
    raise kind(
        f"cannot fetch {name} ({told}). {_REMEDIES.get(status, 'Check the address and the catalog entry.')}"
    )
