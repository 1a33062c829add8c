"""`Annotated` metadata of other libraries. The peer tests repeat this with the real ones."""

from typing import Annotated

import pytest

import agentproto as ap
from agentproto.kit import DeclarationError

from .helpers import make_wrapper_model


def make_metadata(module_name, class_name, **attributes):
    return type(class_name, (), {"__module__": module_name, **attributes})()


def make_field_info(**attributes):
    return make_metadata("pydantic.fields", "FieldInfo", **attributes)


@pytest.mark.parametrize(
    "metadata",
    [
        make_field_info(description="The size", repr=True, exclude=None),
        make_field_info(metadata=[make_metadata("pydantic.types", "Strict")]),
        make_metadata("an_orm", "Column", max_length=5),
        make_metadata("an_orm", "Marker"),
        make_metadata("an_orm", "Indexed", __get_pydantic_core_schema__=None),
        type("PrimaryKey", (), {}),
    ],
)
def test_metadata_without_a_constraint_is_ignored(metadata):
    assert ap.parse(make_wrapper_model(Annotated[int, metadata]), {"value": 1}).value == 1


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (make_metadata("annotated_types", "Gt", gt=0), r"Gt\(gt=...\) .*; use Range"),
        (make_metadata("msgspec", "Meta", pattern="a"), "use Format"),
        (make_field_info(alias="size"), "use Wire"),
        (make_field_info(metadata=[make_metadata("annotated_types", "Le", le=0)]), "use Range"),
        (make_field_info(repr=False), r"use dataclasses.field\(repr=False\)"),
        (make_field_info(exclude=True), "exclude=True are not supported"),
        (make_metadata("pydantic", "AfterValidator"), "AfterValidator is not supported"),
        (
            make_metadata("vendored.kit", "Marker", __get_pydantic_core_schema__=None),
            "is from another copy of the kit",
        ),
    ],
)
def test_constraint_is_rejected_with_its_replacement(metadata, message):
    with pytest.raises(DeclarationError, match=message):
        ap.parse(make_wrapper_model(Annotated[int, metadata]), {"value": 1})
