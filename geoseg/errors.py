"""The error that geoseg raises for anything a user can mend."""


class GeosegError(ValueError):
    """Bad input or settings. The message is one line with the file, the value and the remedy."""


class GeosegWarning(UserWarning):
    """Something that geoseg left out or assumed, and went on. The message is one line."""


def unreadable(label: str, error: BaseException) -> GeosegError:
    """The error for a file that the format's library gives up on."""
    reason = " ".join(str(getattr(error, "strerror", None) or error).split())
    return GeosegError(f"cannot read {label} ({reason}). It may be damaged or cut short: fetch it again.")
