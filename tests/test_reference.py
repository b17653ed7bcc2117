"""The reference pages leave out no public name, argument, variable, command or option."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest
import typer
import yaml

import geoseg
from geoseg.accessor import Accessor
from geoseg.cli import app
from geoseg.estimators.multiscale import Parameters
from geoseg.features import Corridor, Fronts, GulfStream, Ring, Wall
from geoseg.runs import Summary
from geoseg.segmentation import METHODS
from geoseg.status import Status
from geoseg.synthetic import meander
from geoseg.validation import Report

ROOT = Path(__file__).parents[1]
COMMANDS = typer.main.get_command(app).commands


def section(page, title):
    text = (ROOT / "docs" / page).read_text("utf-8")
    assert f"\n## {title}\n" in text, f"{page} has no section on {title}"
    return text.split(f"\n## {title}\n")[1].split("\n## ")[0]


def missing(names, text):
    """The names that are in no span of code."""
    code = " ".join(re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.DOTALL)))
    return set(names) - set(re.findall(r"[\w-]+", code))


@pytest.mark.parametrize("name", sorted(set(geoseg.__all__) - {"GeosegError", "GeosegWarning"}))
def test_each_function_has_a_section_with_its_arguments(name):
    assert not missing(inspect.signature(getattr(geoseg, name)).parameters, section("api.md", name))


@pytest.mark.parametrize(
    ("kind", "title"),
    [
        (Accessor, "Accessor"),
        (Report, "validate"),
        (Fronts, "fronts"),
        (Summary, "run"),
        *((kind, "gulf_stream") for kind in (GulfStream, Wall, Ring)),
    ],
)
def test_each_returned_object_has_its_members_listed(kind, title):
    members = [name for name in [*dir(kind), *inspect.get_annotations(kind)] if name[0] != "_"]
    assert not missing(members, section("api.md", title))


def test_a_corridor_has_its_fields_listed():
    assert not missing((f.name for f in dataclasses.fields(Corridor)), section("api.md", "gulf_stream"))


def test_the_parameters_of_segment_are_listed_with_their_defaults():
    text = section("api.md", "segment")
    assert not missing(METHODS["multiscale"].keywords, text)
    assert not missing(METHODS["exact"].keywords, text + section("published-methods.md", "Parameters"))
    for name, value in dataclasses.asdict(Parameters()).items():
        assert f"| `{name}` | {'learnt' if value is None else format(value, 'g')} |" in text


def test_the_variables_and_flags_of_a_result_are_listed():
    text = section("api.md", "segment").split("### The result")[1]
    assert not missing(geoseg.segment(meander(shape=(32, 48), days=2).sst).data_vars, text)
    for status in Status:
        assert f"| {status.value} | `{status.name}` |" in text


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_a_section_with_its_options_and_no_others(name):
    inner = getattr(COMMANDS[name], "commands", {})
    parameters = [parameter for command in (COMMANDS[name], *inner.values()) for parameter in command.params]
    options = {option for parameter in parameters for option in parameter.opts if option[0] == "-"}
    text = section("commands.md", f"geoseg {name}")
    everywhere = section("commands.md", "Choosing the input").partition("Every command")[2]
    assert not missing([*inner, *options], text + everywhere)
    assert set(re.findall(r"`(--[\w-]+)", text)) <= options


def test_the_citation_is_of_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))["version"] == geoseg.__version__
