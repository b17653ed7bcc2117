"""The docstrings and `--help`, from which the reference is built, leave nothing out."""

import dataclasses
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
import typer
import yaml

import geoseg
from geoseg.catalog.entries import Entry
from geoseg.cli import app
from geoseg.estimators.published import Parameters
from geoseg.runs.recipe import Recipe
from geoseg.segmentation import METHODS
from geoseg.status import Status
from geoseg.synthetic import meander

ROOT = Path(__file__).parents[1]
COMMANDS = typer.main.get_command(app).commands


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


LISTED = re.findall(r"(?m)^::: (\S+)", page("reference.md"))


def missing(names, text):
    return {name for name in names if name[0] != "_"} - set(re.findall(r"\w+", text))


def test_each_public_name_is_in_the_reference():
    assert {f"geoseg.{name}" for name in geoseg.__all__} <= set(LISTED)


@pytest.mark.parametrize("name", LISTED)
def test_each_docstring_names_its_arguments_or_its_fields(name):
    thing = pkgutil.resolve_name(name)
    assert thing.__doc__
    if inspect.isfunction(thing):
        assert not missing(inspect.signature(thing).parameters, thing.__doc__)
    elif dataclasses.is_dataclass(thing):
        assert not missing(inspect.get_annotations(thing), thing.__doc__)


def test_the_parameters_of_each_method_are_named():
    assert not missing(METHODS["multiscale"].keywords, geoseg.segment.__doc__)
    assert not missing(METHODS["exact"].keywords, geoseg.segment.__doc__ + Parameters.__doc__)


def test_the_variables_and_flags_of_a_result_are_listed():
    text = page("maps.md")
    for name in geoseg.segment(meander(shape=(32, 48), days=2).sst).data_vars:
        assert f"| `{name}` |" in text
    for status in Status:
        assert f"| {status.value} | `{status.name}` |" in text


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_explains_its_options(name):
    for command in (COMMANDS[name], *getattr(COMMANDS[name], "commands", {}).values()):
        assert command.help
        options = [parameter for parameter in command.params if parameter.opts[0].startswith("-")]
        assert not [option.name for option in options if not option.help]


@pytest.mark.parametrize("schema", [Recipe, Entry])
def test_each_key_of_a_yaml_file_is_explained(schema):
    whole = schema.model_json_schema()
    for section in (whole, *whole["$defs"].values()):
        assert not [key for key, field in section["properties"].items() if not field.get("description")]


def test_the_keys_are_printed_nested_and_with_their_defaults(cli):
    assert re.search(r"(?m)^    min_radius_km: .*\(default: 25.0\)$", cli("recipe", "keys")[1])
    assert re.search(r"(?m)^  collection: .*\(required\)$", cli("catalog", "keys")[1])


def test_the_citation_is_of_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))["version"] == geoseg.__version__
