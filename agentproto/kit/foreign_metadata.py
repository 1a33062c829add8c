"""Decides whether `Annotated` metadata from another library can be ignored, as PEP 593 asks.

A constraint cannot: ignoring it would accept invalid data. No such library is imported.
"""

from typing import Any, Final

from .issues import DeclarationError
from .markers import Marker

_VALIDATION_LIBRARIES: Final = {"annotated_types", "msgspec", "pydantic", "pydantic_core"}
# The classes of those libraries that constrain nothing, or only if an attribute below is set.
_HARMLESS_CLASS_NAMES: Final = {
    "Discriminator", "Doc", "DocInfo", "Examples", "FieldInfo", "Meta", "SkipJsonSchema", "Strict",
    "Tag", "Unit", "WithJsonSchema",
}  # fmt: skip
_REPLACEMENTS_BY_ATTRIBUTE: Final = {
    **dict.fromkeys(("gt", "ge", "lt", "le"), "Range"),
    **dict.fromkeys(("min_length", "max_length"), "Length"),
    "pattern": "Format",
    **dict.fromkeys(("multiple_of", "tz"), "rule"),
    **dict.fromkeys(("alias", "validation_alias", "serialization_alias"), "Wire"),
}


def check_foreign_metadata(metadata: Any) -> None:
    """Raise `DeclarationError` unless `metadata`, which is not our marker, can be ignored."""
    cls = type(metadata)
    if isinstance(metadata, type) and issubclass(metadata, Marker):
        raise DeclarationError(f"{metadata.__name__} must be called, as in {metadata.__name__}()")
    if any(base.__name__ == Marker.__name__ for base in cls.__mro__) and hasattr(
        cls, "__get_pydantic_core_schema__"
    ):
        raise DeclarationError(f"{metadata!r} is from another copy of the kit")
    library_classes = [
        base for base in cls.__mro__ if base.__module__.partition(".")[0] in _VALIDATION_LIBRARIES
    ]
    if not library_classes:
        return
    for attribute, replacement in _REPLACEMENTS_BY_ATTRIBUTE.items():
        if getattr(metadata, attribute, None) is not None:
            raise DeclarationError(
                f"{cls.__name__}({attribute}=...) is not supported; use {replacement}"
            )
    if getattr(metadata, "repr", True) is False or getattr(metadata, "exclude", None):
        raise DeclarationError(  # Ignoring these would expose a secret.
            f"{cls.__name__}(repr=False) and exclude=True are not supported; "
            "use dataclasses.field(repr=False), or remove the field"
        )
    if library_classes[0].__name__ not in _HARMLESS_CLASS_NAMES:
        raise DeclarationError(f"{cls.__name__} is not supported; use a rule, a Format or a Codec")
    for nested_metadata in getattr(metadata, "metadata", ()):  # The constraints of a `Field`.
        check_foreign_metadata(nested_metadata)
