"""The check that a value which a union may parse differently is not written."""

from typing import Any

from ..issues import ValidationFailure, ValidationIssue, make_failure
from ..json_encoding import encode_json
from .base import UNCHECKED_WIRE_OPTIONS, Validator, WireOptions


def convert_with_round_trip(validator: Validator, validated: object, options: WireOptions) -> Any:
    """Return the wire form of `validated`, if `validator` parses that to the same text.

    Otherwise raise `ValidationFailure`. This covers the nested unions too, so they are not checked
    again, which would take quadratic time.
    """
    wire_value = validator.to_wire(validated, UNCHECKED_WIRE_OPTIONS)
    try:
        parsed_value = validator.validate(wire_value)
    except ValidationFailure as failure:
        raise ValidationFailure(list(map(_explain_issue, failure.issues))) from None
    parsed_wire_value = validator.to_wire(parsed_value, UNCHECKED_WIRE_OPTIONS)
    if encode_json(parsed_wire_value) != encode_json(wire_value):
        message = "cannot be written: it would be parsed as another member, with other text"
        raise make_failure("invalid_union", message)
    if options.native_types:
        return validator.to_wire(validated, options._replace(checks_unions=False))
    return wire_value


def _explain_issue(issue: ValidationIssue) -> ValidationIssue:
    message = f"cannot be written, because the parser would reject it: {issue.message}"
    return ValidationIssue(issue.code, issue.path, message)
