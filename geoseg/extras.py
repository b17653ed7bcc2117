"""Optional dependencies."""

from importlib import import_module
from types import ModuleType

from geoseg.errors import GeosegError


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of geoseg's extras."""
    try:
        return import_module(module)
    except ImportError as error:
        raise GeosegError(
            f"this needs {module}, from geoseg's {extra} extra. Run: pip install {module}"
        ) from error
