"""The models of `bench_features`. `peer_feature_models` has pydantic's, with the same names."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Annotated, Literal

from agentproto.kit import (
    AllowNaive,
    Codec,
    DefaultOnError,
    Length,
    Prefer,
    Range,
    SkipOnError,
    model,
)

type Tree = int | str | Sequence[Tree] | Mapping[str, Tree]
type Prices = Sequence[Annotated[Decimal, Codec(str, read=Decimal, write=str)]]
type TomlScalar = str | bool | int | float | Annotated[datetime, AllowNaive()] | date | time
type TomlValue = Annotated[TomlScalar | Sequence[TomlValue] | Mapping[str, TomlValue], Prefer(str)]


@model
class ByLanguage:
    language: str
    scheme: str | None = None


@model
class ByScheme:
    language: str | None = None
    scheme: str


@model
class RankedSelector:
    filters: Sequence[Annotated[ByLanguage | ByScheme, Prefer(ByLanguage, ByScheme)]]


@model
class UnrankedSelector:
    filters: Sequence[ByLanguage | ByScheme]


@model(defaults="fill")
class ToolCall:
    title: str
    kind: Annotated[Literal["read", "edit", "other"], DefaultOnError()] = "other"
    line: Annotated[int, DefaultOnError()] = 0


@model
class Locations:
    lines: Sequence[Annotated[int, SkipOnError()]]


@model(defaults="fill", nulls="absent", omit_defaults=True)
class Search:
    """Search the repository."""

    query: Annotated[str, "What to search for"]
    limit: Annotated[int, Range(1, 100)] = 10
    mode: Literal["text", "regex"] = "text"
    ignore_case: bool = False
    directory: str = "."


@model(wire_names="kebab-case")
class Schedule:
    job_name: str
    created_at: Annotated[datetime, AllowNaive()]
    start_time: time
    extra_labels: Annotated[Mapping[str, str], Length(1, 8)]


@model(wire_names="kebab-case")
class Distribution:
    url: str
    upload_time: Annotated[datetime, AllowNaive()]
    size: Annotated[int, Range(0)]
    hashes: Annotated[Mapping[str, str], Length(1)]


@model(wire_names="kebab-case")
class Package:
    name: str
    version: str
    requires_python: str | None = None
    dependencies: Sequence[Mapping[str, str]] | None = None
    sdist: Distribution | None = None
    wheels: Sequence[Distribution]
    tool: Mapping[str, TomlValue] | None = None


@model(wire_names="kebab-case")
class LockFile:
    lock_version: str
    created_by: str
    packages: Sequence[Package]
