"""Recipes and catalogs: YAML checked against a schema, with faults given by line."""

import os
import re
import reprlib
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from geoseg.errors import GeosegError, suggestion

LARGEST_FILE = 1_000_000
_KEY_WIDTH = 23
_TAG = "tag:yaml.org,2002:"

Model = TypeVar("Model", bound=BaseModel)
KeyPath = tuple[int | str, ...]


class Section(BaseModel):
    """A mapping of a YAML file, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class _Loader(yaml.SafeLoader):
    """Plain scalars as YAML 1.2 reads them: 1.1 takes 12:00 for 720, 010 for 8, and 1e-3 for text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"{key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


for _kind, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(f"^(?:{_pattern})$"), None)


def load_yaml(path: str | os.PathLike[str], model: type[Model]) -> Model:
    """Read a YAML file into a pydantic model.

    Raises
    ------
    GeosegError
        With the file, the line, the value and the nearest valid spelling.
    """
    try:
        with Path(path).open("rb") as stream:
            text = stream.read(LARGEST_FILE + 1)
        if len(text) > LARGEST_FILE:
            raise GeosegError(f"{path} is over {LARGEST_FILE:,} bytes. Is it the YAML file that you meant?")
        loader = _Loader(text)
        root = loader.get_single_node()
        content = loader.construct_document(root) if root else None
    except OSError as error:
        raise GeosegError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    except yaml.reader.ReaderError as error:
        raise GeosegError(
            f"{path} is not UTF-8 text at byte {error.position} ({error.reason}). Save it as UTF-8."
        ) from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        pasted = "\xa0" * ("\xa0".encode() in text)
        raise GeosegError(f"{path}, line {line}: {error.problem}. {_remedy(f'{error}{pasted}')}") from error
    except RecursionError as error:
        raise GeosegError(f"{path} is nested too deeply. Is it the YAML file that you meant?") from error
    return checked(content, model, str(path), root)


def checked(content: Any, model: type[Model], origin: str, root: yaml.Node | None = None) -> Model:
    """Validate plain Python values, with the same messages as for a file."""
    if not isinstance(content, dict):
        raise GeosegError(f"{origin} should hold 'key: value' lines for {', '.join(model.model_fields)}.")
    try:
        return model.model_validate(content)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the more useful of the two.
        faults = error.errors()
        faults = [fault for fault in faults if fault["type"] != "missing"] or faults
        told = [f"{_where(fault['loc'], root)}{_explain(fault, model)}" for fault in faults[:3]]
        more = f" ({len(faults) - 3} more follow.)" if len(faults) > 3 else ""
        raise GeosegError(" ".join(f"{origin}, {' Also '.join(told)}{more}".split())) from None


def described(model: type[BaseModel], indent: str = "") -> Iterator[str]:
    """Lines of text that explain each key of a schema, nested as in the file."""
    for name, field in model.model_fields.items():
        inner = list(_models(field.annotation))
        if field.is_required():
            note = " (required)"
        elif inner or field.default_factory or field.default in (None, ""):
            note = ""
        else:
            note = f" (default: {yaml.safe_dump([field.default], default_flow_style=True).strip()[1:-1]})"
        key = f"{indent}{name}:".ljust(_KEY_WIDTH)
        yield textwrap.fill(
            f"{field.description}{note}", 88, initial_indent=key, subsequent_indent=" " * _KEY_WIDTH
        )
        for section in inner:
            yield from described(section, indent + "  ")


def _remedy(problem: str) -> str:
    if "\xa0" in problem:
        return "Retype the no-break spaces, which come with text copied from a web page."
    if "'`'" in problem:
        return "Remove the lines of backticks."
    if "\\t" in problem:
        return "Indent with spaces, not tabs."
    if "alias" in problem or "escape" in problem:
        return "Put a path that starts with * or holds \\ in single quotes."
    return "Keep one." if "twice" in problem else "Check the indentation, colons and quotes up to there."


def _where(place: KeyPath, node: yaml.Node | None) -> str:
    line = node.start_mark.line if node else None
    for step in place:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == str(step):
                    line, node = key.start_mark.line, value
                    break
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            line = node.start_mark.line
    return "" if line is None else f"line {line + 1}: "


def _explain(fault: Any, model: type[BaseModel]) -> str:
    place, kind = fault["loc"], fault["type"]
    name = ".".join(step for step in place if isinstance(step, str)) or "the file"
    value = "empty" if fault["input"] is None else reprlib.repr(fault["input"])
    if kind == "extra_forbidden":
        return f"unknown key {name!r}. {suggestion(place[-1], _keys(model, place[:-1]))}"
    if kind == "missing":
        return f"{name!r} is missing. Add it."
    if kind == "value_error":
        return f"{name}: {str(fault['ctx']['error']).rstrip('.')}.".replace("?.", "?")
    if kind == "literal_error" and (valid := re.findall(r"'([^']*)'", fault["ctx"]["expected"])):
        return f"{name} cannot be {value}. {suggestion(fault['input'], valid)}"
    if kind in ("model_type", "dict_type"):
        keys = ", ".join(_keys(model, place))
        return f"{name} is {value}, but should hold indented 'key: value' lines{keys and ' for ' + keys}."
    return f"{name} is {value}, but {fault['msg'].removeprefix('Input ')}."


def _keys(model: type[BaseModel], place: KeyPath) -> list[str]:
    """The keys that the schema allows at a place."""
    models = [model]
    for step in place:
        fields = [each.model_fields[step] for each in models if step in each.model_fields]
        models = [inner for field in fields for inner in _models(field.annotation)] if fields else models
    return [field.alias or name for each in models for name, field in each.model_fields.items()]


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    for argument in get_args(annotation):
        yield from _models(argument)
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
