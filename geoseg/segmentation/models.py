"""A fitted model, from the file that a command or a recipe names."""

from pathlib import Path

from geoseg.errors import GeosegError, unreadable
from geoseg.estimators.multiscale import Model
from geoseg.readers.results import open_results


def read_model(path: Path) -> str:
    """The JSON of the model in a .json file, or in a result that was made with `keep_model` or `model`."""
    if path.suffix.lower() == ".json":
        try:
            return Model.from_json(path.expanduser().read_text("utf-8-sig")).to_json()
        except (OSError, UnicodeError) as error:
            raise unreadable(str(path), error) from None
    result = open_results(path)
    if result is None or not ("model_variance" in result or "geoseg_model" in result.attrs):
        raise GeosegError(f"{path} holds no model. Give a result that was made with --keep-model.")
    return Model.of(result).to_json() if "model_variance" in result else result.attrs["geoseg_model"]
