"""Where the recipes and catalogs that come with geoseg are kept."""

from pathlib import Path
from typing import Literal


def shipped(kind: Literal["recipes", "catalogs"]) -> Path:
    """The folder inside an installed wheel, or at the top of a checkout."""
    package = Path(__file__).parent
    installed = package / "_shipped" / kind
    return installed if installed.is_dir() else package.parent / kind
