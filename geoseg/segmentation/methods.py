"""The table of methods, and the one rule for which of them runs."""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any

from geoseg.errors import GeosegError, suggestion


@dataclass(frozen=True)
class Method:
    """One way of segmenting.

    Attributes
    ----------
    module : str
        The module of `geoseg.segmentation` that runs it, imported on first use. It has a dataclass
        ``Parameters`` and a function ``run``.
    options : tuple of str
        Its keywords besides the fields of ``Parameters``.
    uses_time : bool
        Whether a map draws on other times and sensors. If so it is called as
        ``run(scenes, footprints, window, past_only, times, **keywords)``, and otherwise as
        ``run(scene, name, preset, **keywords)``.
    """

    name: str
    module: str
    options: tuple[str, ...]
    uses_time: bool = False

    @property
    def implementation(self) -> Any:
        """Its module."""
        return import_module(f"geoseg.segmentation.{self.module}")

    @property
    def keywords(self) -> list[str]:
        """What it takes besides the arguments in the signature of `segment`."""
        return [*(field.name for field in fields(self.implementation.Parameters)), *self.options]

    def check(self, keywords: dict[str, Any]) -> None:
        """Refuse a keyword that it does not have, or a value that it cannot use."""
        for name in sorted(keywords.keys() - set(self.keywords)):
            raise GeosegError(
                f"the {self.name} method has no parameter {name!r}. {suggestion(name, self.keywords)}"
            )
        self.implementation.Parameters(**{k: v for k, v in keywords.items() if k not in self.options})


METHODS = {
    method.name: method
    for method in (
        Method(
            "multiscale", "multiscale", ("draws", "seed", "foundation", "keep_model", "block"), uses_time=True
        ),
        Method("quadtree", "published", ("dim",)),
        Method("exact", "published", ("dim",)),
    )
}
DEFAULT_METHOD = "multiscale"


def chosen_method(name: str | None = None, preset: str | None = None, dim: Hashable | None = None) -> Method:
    """The method that `segment` runs with these arguments.

    Presets and the 1-D algorithm are the paper's, so with either the default gives way to the paper's own
    multiscale method.
    """
    name = name or DEFAULT_METHOD
    if name not in list(METHODS):
        raise GeosegError(f"there is no method {name!r}. {suggestion(name, METHODS)}")
    return METHODS["quadtree" if name == DEFAULT_METHOD and not (preset is None and dim is None) else name]
