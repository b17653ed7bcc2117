"""The catalog format, and where entries are found. An entry is one YAML file, named for the product."""

import os
from datetime import date
from pathlib import Path
from string import Formatter
from typing import Annotated, Any, Literal, Self

from platformdirs import user_config_path
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from geoseg.errors import GeosegError, suggestion
from geoseg.shipped import shipped
from geoseg.storage.urls import is_bucket
from geoseg.times import instant
from geoseg.yamlfiles import Section, load_yaml

FORMAT_VERSION = 1
DATE_FIELDS = ("year", "month", "day", "doy")

_SUFFIXES = (".yaml", ".yml")


def _address(url: str) -> str:
    if not (url.startswith(("https://", "http://")) or is_bucket(url)):
        raise ValueError("an address starts with https://, s3:// or gs://")
    if "@" in url.replace("://anonymous@", "://").partition("://")[2].partition("/")[0] or "?" in url:
        raise ValueError("keep logins and keys out of catalogs, and put them in ~/.netrc")
    for _, name, style, conversion in Formatter().parse(url):
        if name is not None and (name not in DATE_FIELDS or style or conversion):
            raise ValueError(f"{{{name}}} is not a part of a date. {suggestion(name, DATE_FIELDS)}")
    return url.rstrip("/")


def _version(version: object) -> object:
    if str(version) not in (str(FORMAT_VERSION), f"{FORMAT_VERSION}.0"):
        raise ValueError(
            f"this geoseg reads format {FORMAT_VERSION}, not {version}. Upgrade it, or mend the number"
        )
    return FORMAT_VERSION


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Word = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[\w.-]+$")]
Address = Annotated[Text, AfterValidator(_address)]
Days = Annotated[float, Field(ge=0, le=36500)]
Day = Annotated[date, BeforeValidator(lambda day: instant(day).astype("M8[D]").item())]


class Listing(Section):
    """Folders on the web or in a bucket, one for each year, month or day, of files with dated names."""

    url: Address
    pattern: Text = "*.nc"
    provisional: Text | None = None


class Erddap(Section):
    """An ERDDAP griddap dataset, which sends only the box. The first variable must exist."""

    server: Address
    dataset: Word
    variables: Annotated[list[Word], Field(min_length=1)]
    settles_after_days: Days = 30


class Earthdata(Section):
    """A collection in NASA's Common Metadata Repository."""

    collection: Word
    provider: Word | None = None
    server: Address = "https://cmr.earthdata.nasa.gov"


class Copernicus(Section):
    """A gridded dataset of the Copernicus Marine Service. The first variable must exist."""

    dataset: Word
    variables: Annotated[list[Word], Field(min_length=1)]
    settles_after_days: Days = 30


class Tabledap(Section):
    """Readings in an ERDDAP table, with the columns of the temperature in °C and of the platform's name."""

    server: Address
    dataset: Word
    temperature: Word
    platform: Word
    settles_after_days: Days = 60


class Iquam(Section):
    """The web folder of NOAA's iQuam, which has a file of readings for each month."""

    url: Address
    min_quality: Annotated[int, Field(ge=0, le=5)] = 5


class Folder(Section):
    """Files on disk, in a folder and those below it."""

    path: Text
    pattern: Text | None = None


class Entry(Section):
    """One product, and the one service that holds it."""

    version: Annotated[Literal[1], BeforeValidator(_version)]
    title: Text
    description: str = ""
    reference: Text | None = None
    start: Day | None = None
    tested_live: bool = False
    variable: Text | None = None
    min_quality: Annotated[int, Field(ge=0, le=5)] | None = None
    listing: Listing | None = None
    erddap: Erddap | None = None
    earthdata: Earthdata | None = None
    copernicus: Copernicus | None = None
    tabledap: Tabledap | None = None
    iquam: Iquam | None = None
    folder: Folder | None = None
    mirrors: list[dict[str, Any]] | None = None

    @field_validator("mirrors")
    @classmethod
    def _of_the_service(cls, mirrors: list[dict] | None, known: ValidationInfo) -> list[dict] | None:
        for kind in (kind for kind in SERVICES if known.data.get(kind) and mirrors):
            if kind == "folder":
                raise ValueError("a folder on disk has no mirrors. Leave them out")
            for changes in mirrors or ():
                _mirror(known.data[kind], changes)
        return mirrors

    @model_validator(mode="after")
    def _has_one_service(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in SERVICES) != 1:
            raise ValueError(f"give exactly one of {', '.join(SERVICES)}")
        return self

    @property
    def kind(self) -> str:
        """The key of its service."""
        return next(kind for kind in SERVICES if getattr(self, kind) is not None)

    @property
    def servers(self) -> list[Any]:
        """Its service's settings, and then each mirror's."""
        service = getattr(self, self.kind)
        return [service, *(_mirror(service, changes) for changes in self.mirrors or ())]


SERVICES = ("listing", "erddap", "earthdata", "copernicus", "tabledap", "iquam", "folder")


def _mirror(service: Section, changes: dict[str, Any]) -> Section:
    keys = type(service).model_fields
    for key in changes.keys() - keys:
        raise ValueError(f"unknown key {key!r}. {suggestion(key, keys)}")
    try:
        return type(service).model_validate(service.model_dump() | changes)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}") from None


def user_folder() -> Path:
    """Where a user's own entries go."""
    return user_config_path("geoseg") / "catalogs"


def entry_files() -> dict[str, Path]:
    """Every entry's file, by name: from ``$GEOSEG_CATALOGS``, else the user's folder, else geoseg's."""
    extra = [
        Path(name).expanduser() for name in os.environ.get("GEOSEG_CATALOGS", "").split(os.pathsep) if name
    ]
    found: dict[str, Path] = {}
    for folder in (*extra, user_folder(), shipped("catalogs")):
        if folder in extra and not folder.is_dir():
            raise GeosegError(f"GEOSEG_CATALOGS names {folder}, which is not a folder. Mend the variable.")
        for path in sorted(folder.glob("[!.]*")):
            if path.suffix.lower() in _SUFFIXES:
                found.setdefault(path.stem, path)
    return dict(sorted(found.items()))


def entry_file(name: str | os.PathLike[str]) -> Path:
    """The file of an entry, given its name or its path."""
    if Path(name).suffix.lower() in _SUFFIXES:
        return Path(name).expanduser()
    files = entry_files()
    if str(name) not in files:
        raise GeosegError(f"no catalog entry is called {str(name)!r}. {suggestion(name, files)}")
    return files[str(name)]


def load_entry(name: str | os.PathLike[str]) -> Entry:
    """Read and check an entry, given its name or its path."""
    return load_yaml(entry_file(name), Entry)
