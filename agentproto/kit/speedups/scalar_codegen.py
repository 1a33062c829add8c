"""Generates the validation of strings, numbers and literals.

Each function emits a fast check that accepts the common values. For any other value, the generated
code calls the validator, which returns the result or raises.
"""

from math import inf
from typing import Final

from ..markers import PLAIN_LINE, TRIMMED, Format
from ..validators.scalars import FloatValidator, IntegerValidator, LiteralValidator, StringValidator
from ..values import MAX_SAFE_INTEGER
from .function_builder import is_id
from .runtime import MAX_NUMBER_LENGTH
from .validation_builder import ValidationBuilder

_MAX_UNMEASURED_LENGTH: Final = 256  # A string with a lower bound counts as its maximum length.


def emit_string(builder: ValidationBuilder, validator: StringValidator, variable: str) -> None:
    """Emit the validation of the string in `variable`."""
    validate = builder.bind(validator.validate)
    builder.emit(f"if _type({variable}) is not _str: raise _Fallback")
    if validator.strip_characters:
        builder.add_size(f"_len({variable})")
        builder.flush_size()
        builder.emit(f"{variable} = {validate}({variable})")
        return
    if validator.max_length <= _MAX_UNMEASURED_LENGTH and builder.caches_ids:
        builder.add_size(int(validator.max_length))
    else:
        builder.add_size(f"_len({variable})")
    conditions = _build_string_conditions(builder, validator, variable)
    if not conditions:
        return
    check = f"if not ({' and '.join(conditions)}): {validate}({variable})"
    if builder.caches_ids and builder.depth and is_id(validator):
        # An id usually repeats the last one, and the models can then share that string. The global
        # is read once, into a local, so that threads cannot exchange their ids.
        last_id = builder.declare_last_id()
        builder.emit(
            f"if {variable} == (_known := {last_id}): {variable} = _known",
            "else:",
            f"    {check}",
            f"    {last_id} = {variable}",
        )
    else:
        builder.emit(check)


def _build_string_conditions(
    builder: ValidationBuilder, validator: StringValidator, variable: str
) -> list[str]:
    conditions = []
    if validator.min_length > 1:
        conditions.append(f"_len({variable}) >= {validator.min_length}")
    elif validator.min_length or validator.formats:  # A fast-path check needs a non-empty string.
        conditions.append(variable)
    if validator.max_length != inf:
        fits_as_ascii = f"_len({variable}) <= {validator.max_length} and {variable}.isascii()"
        conditions.append(f"(_len({variable}) <= {validator.max_length // 2} or {fits_as_ascii})")
    for string_format in validator.formats:
        fast_check = build_fast_path_check(string_format, variable)
        conditions.append(fast_check or f"{builder.bind(string_format.matches)}({variable})")
    return conditions


def build_fast_path_check(string_format: Format, variable: str) -> str | None:
    """Return a cheap condition that implies `string_format` for a non-empty string, or None."""
    if string_format in (PLAIN_LINE, TRIMMED):
        # Of all whitespace and control characters, only U+0020 is printable.
        is_trimmed = f"' ' not in {variable} or {variable}.strip() == {variable}"
        return f"{variable}.isprintable() and ({is_trimmed})"
    if string_format.unsafe_substrings:
        conditions = [f"{each!r} not in {variable}" for each in string_format.unsafe_substrings]
        conditions.append(f"{variable}[0] not in {string_format.unsafe_prefixes!r}")
        return " and ".join(conditions)
    return None


def emit_number(builder: ValidationBuilder, validator: FloatValidator, variable: str) -> None:
    """Emit the validation of the number in `variable`."""
    validate = builder.bind(validator.validate)
    max_magnitude = 2**64 if isinstance(validator, IntegerValidator) else MAX_SAFE_INTEGER
    minimum = builder.bind(max(validator.minimum, -max_magnitude))
    maximum = builder.bind(min(validator.maximum, max_magnitude))
    is_in_range = f"{minimum} <= {variable} <= {maximum}"
    if type(validator) is FloatValidator:
        builder.emit(f"if _type({variable}) is _int: {variable} = _float({variable})")
        is_normalized = f"_type({variable}) is _float"
    elif isinstance(validator, IntegerValidator):
        is_normalized = f"_type({variable}) is _int"
        if validator.minimum <= -MAX_SAFE_INTEGER and validator.maximum >= MAX_SAFE_INTEGER:
            is_small = f"{variable}.bit_length() <= {MAX_SAFE_INTEGER.bit_length()}"
            is_in_range = f"({is_small} or {is_in_range})"
    else:
        has_fraction = f"_type({variable}) is _float and {variable} % 1"
        is_normalized = f"(_type({variable}) is _int or {has_fraction})"
    with builder.open_block(f"if not ({is_normalized} and {is_in_range}):"):
        builder.emit(f"{variable} = {validate}({variable})")
        builder.add_size(MAX_NUMBER_LENGTH)


def emit_literal(builder: ValidationBuilder, validator: LiteralValidator, variable: str) -> None:
    """Emit the validation of the literal or enum value in `variable`."""
    validate = builder.bind(validator.validate)
    main_type = validator.json_types[0]
    options = {
        wire_value: option
        for (wire_type, wire_value), option in validator.options.items()
        if wire_type is main_type
    }
    if validator.is_constant and main_type is not str:  # Small integers and booleans are interned.
        constant = builder.bind(*options.values())
        builder.emit(f"if {variable} is not {constant}: {variable} = {validate}({variable})")
    else:
        lookup = f"{builder.bind(options)}[{variable}]"
        has_main_type = f"_type({variable}) is _{main_type.__name__}"
        builder.emit(f"{variable} = {lookup} if {has_main_type} else {validate}({variable})")
    builder.add_size(max(len(str(wire_value)) for wire_value in validator.wire_values))
