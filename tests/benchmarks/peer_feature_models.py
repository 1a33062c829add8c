"""The closest pydantic equivalent of each model in `feature_models`."""

from datetime import date, datetime, time
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, OnErrorOmit, ValidationError, WrapValidator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticUseDefault

type Tree = int | str | list[Tree] | dict[str, Tree]
type Prices = list[Decimal]
type TomlValue = (
    str | bool | int | float | datetime | date | time | list[TomlValue] | dict[str, TomlValue]
)


def use_default_on_error(value, handler):
    try:
        return handler(value)
    except ValidationError:
        raise PydanticUseDefault from None


def to_kebab(name):
    return name.replace("_", "-")


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", alias_generator=to_camel)


class KebabModel(Model):
    model_config = ConfigDict(alias_generator=to_kebab)


class ByLanguage(Model):
    language: str
    scheme: str | None = None


class ByScheme(Model):
    language: str | None = None
    scheme: str


class RankedSelector(Model):
    filters: list[Annotated[ByLanguage | ByScheme, Field(union_mode="left_to_right")]]


class UnrankedSelector(Model):
    filters: list[ByLanguage | ByScheme]


class ToolCall(Model):
    title: str
    kind: Annotated[Literal["read", "edit", "other"], WrapValidator(use_default_on_error)] = "other"
    line: Annotated[int, WrapValidator(use_default_on_error)] = 0


class Locations(Model):
    lines: list[OnErrorOmit[int]]


class Search(Model):
    """Search the repository."""

    query: Annotated[str, Field(description="What to search for")]
    limit: Annotated[int, Field(ge=1, le=100)] = 10
    mode: Literal["text", "regex"] = "text"
    ignore_case: bool = False
    directory: str = "."


class Schedule(KebabModel):
    job_name: str
    created_at: datetime
    start_time: time
    extra_labels: Annotated[dict[str, str], Field(min_length=1, max_length=8)]


class Distribution(KebabModel):
    url: str
    upload_time: datetime
    size: Annotated[int, Field(ge=0)]
    hashes: Annotated[dict[str, str], Field(min_length=1)]


class Package(KebabModel):
    name: str
    version: str
    requires_python: str | None = None
    dependencies: list[dict[str, str]] | None = None
    sdist: Distribution | None = None
    wheels: list[Distribution]
    tool: dict[str, TomlValue] | None = None


class LockFile(KebabModel):
    lock_version: str
    created_by: str
    packages: list[Package]
