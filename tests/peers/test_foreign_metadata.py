"""Metadata of other libraries in `Annotated`: ignored, unless it is a constraint."""

from typing import Annotated

import pytest

import agentproto as ap
from agentproto.kit import DeclarationError

annotated_types = pytest.importorskip("annotated_types")
msgspec = pytest.importorskip("msgspec")
pydantic = pytest.importorskip("pydantic")


@pytest.mark.parametrize(
    "metadata",
    [object(), annotated_types.Unit("m"), pydantic.Field(title="T"), msgspec.Meta(title="T")],
    ids=lambda metadata: type(metadata).__name__,
)
def test_metadata_that_constrains_nothing_is_ignored(metadata):
    assert ap.parse(Annotated[int, metadata], 1) == 1


@pytest.mark.parametrize(
    ("metadata", "replacement"),
    [
        (annotated_types.Ge(0), "Range"),
        (annotated_types.Interval(le=5), "Range"),
        (annotated_types.MinLen(1), "Length"),
        (annotated_types.Predicate(bool), "rule"),
        (pydantic.Field(gt=0), "Range"),
        (pydantic.Field(pattern="a"), "Format"),
        (pydantic.Field(repr=False), "dataclasses.field"),
        (pydantic.Field(alias="a"), "Wire"),
        (pydantic.StringConstraints(to_lower=True), "Codec"),
        (pydantic.AfterValidator(str), "rule"),
        (msgspec.Meta(max_length=1), "Length"),
    ],
    ids=lambda argument: argument if isinstance(argument, str) else type(argument).__name__,
)
def test_constraint_raises_and_names_our_marker(metadata, replacement):
    with pytest.raises(DeclarationError, match=replacement):
        ap.parse(Annotated[int, metadata], 1)
