"""The error that geoseg raises for anything a user can mend."""


class GeosegError(ValueError):
    """Bad input or settings. The message is one line with the file, the value and the remedy."""
