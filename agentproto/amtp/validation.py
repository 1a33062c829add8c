"""Validation of action parameters and form values against a page's declarations."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from math import isfinite
from typing import Any, Final

from .._shared import string_formats as formats
from .._shared.bounds import find_bound_violations
from .._shared.patterns.matcher import PatternBudget
from .._shared.patterns.syntax import PatternError
from ..kit import AgentProtocolValidationError, JsonValue, to_dict, to_json
from ..kit.internal import MAX_ISSUES, describe_type, format_suggestion, quote_name
from .arguments import WireObject, ensure_model, is_array, is_object
from .documents import Action, ActionParameter, Form, FormField
from .errors import AMTPError, ErrorDetail, make_field_detail
from .messages import FormSubmission

# Returns an error message, or None if the value is valid.
type _TypeCheck = Callable[[Any], str | None]


def _make_type_check(
    description: str, *python_types: type, predicate: Callable[[Any], bool] = lambda _: True
) -> _TypeCheck:
    """Return a check that a value has one of `python_types` and satisfies `predicate`."""

    def check_type(value: object) -> str | None:
        if type(value) in python_types and predicate(value):
            return None
        return f"expected {description}"

    return check_type


_STRING_TYPES: Final = ("string", "text", "textarea", "password", "hidden", "enum")
_TYPE_CHECKS: Final[dict[str, _TypeCheck]] = {
    **dict.fromkeys(_STRING_TYPES, _make_type_check("a string", str)),
    **dict.fromkeys(("boolean", "checkbox"), _make_type_check("true or false", bool)),
    "object": _make_type_check("an object", dict),
    "array": _make_type_check("an array", list),
    "number": _make_type_check("a number", int, float),
    "integer": _make_type_check("an integer", int, float, predicate=lambda n: n == int(n)),
    "email": _make_type_check("an email address", str, predicate=formats.is_email),
    "url": _make_type_check("an absolute http or https URL", str, predicate=formats.is_url),
    "phone": _make_type_check("a phone number of 7 to 15 digits", str, predicate=formats.is_phone),
    "date": _make_type_check("a date as YYYY-MM-DD", str, predicate=formats.is_date),
    "time": _make_type_check("a time as HH:MM or HH:MM:SS", str, predicate=formats.is_time),
    "datetime": _make_type_check("an RFC 3339 date and time", str, predicate=formats.is_datetime),
}
_FORM_TYPE_CHECKS: Final = _TYPE_CHECKS | {
    "datetime": _make_type_check(
        "a date and time as YYYY-MM-DDTHH:MM", str, predicate=formats.is_form_datetime
    )
}
_NUMBER_PATTERN: Final = r"-?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_INTEGER_PATTERN: Final = "-?[0-9]{1,300}"


def validate_parameters(
    action: Action | WireObject, parameters: Mapping[str, object] | None
) -> dict[str, JsonValue]:
    """Validate `parameters` for `action`, and return them as built-in JSON values with defaults.

    Raise `AMTPError` with the code `VALIDATION_ERROR` and a detail for every issue.
    """
    return validate_parameters_with_budget(
        ensure_model(Action, action), parameters, PatternBudget()
    )


def validate_parameters_with_budget(
    action: Action, parameters: Mapping[str, object] | None, budget: PatternBudget
) -> dict[str, JsonValue]:
    """Validate as `validate_parameters` does, with a `budget` that several calls may share."""
    declarations = action.parameters or ()
    validator = _InputValidator({} if parameters is None else parameters, budget)
    for parameter in declarations:
        validator.validate_parameter(parameter)
    return validator.finish({parameter.name for parameter in declarations}, "parameters")


def validate_form(
    form: Form | WireObject, submission: FormSubmission | WireObject
) -> dict[str, JsonValue]:
    """Validate `submission` for `form`, and return its values as built-in JSON with defaults.

    Numbers and checkboxes that were sent as text are converted. Raise `AMTPError` with the code
    `VALIDATION_ERROR` and a detail for every issue.
    """
    form = ensure_model(Form, form)
    submission = ensure_model(FormSubmission, submission)
    validator = _InputValidator(submission.values, PatternBudget())
    if submission.form_id != form.id:
        validator.add_issue("formId", "names another form")
    for field in form.fields:
        validator.validate_field(field)
    return validator.finish({field.name for field in form.fields}, "form values")


class _InputValidator:
    """Collects the validated values and the issues of one set of parameters or form values."""

    def __init__(self, raw_values: object, budget: PatternBudget) -> None:
        if not is_object(raw_values):
            message = f"expected an object, got {describe_type(raw_values)}"
            raise AMTPError("VALIDATION_ERROR", message)
        self._raw_values = raw_values
        self._budget = budget
        self._values: dict[str, JsonValue] = {}
        self._details: list[ErrorDetail] = []

    def add_issue(self, name: object, message: str, suggestion: str | None = None) -> None:
        """Record an issue for the input `name`, which is quoted if it is not safe to print."""
        if isinstance(name, str):
            quoted_name = quote_name(name)
            field = name if quoted_name[1:-1] == name else quoted_name
        else:
            field = describe_type(name)
        self._details.append(make_field_detail(field, message, suggestion))

    def validate_parameter(self, parameter: ActionParameter) -> None:
        """Record the value or the issues of `parameter`."""
        name = parameter.name
        raw_value = self._raw_values.get(name)
        if raw_value is None:
            default = to_dict(parameter.default)
            if default is not None:
                self._values[name] = default
            elif parameter.required:
                self.add_issue(name, "is required")
            return
        try:
            value = to_dict(raw_value)
        except AgentProtocolValidationError as error:
            self.add_issue(name, error.issues[0].message)
            return
        self._values[name] = value
        if parameter.type != "file":
            for message in dict.fromkeys(self._find_parameter_issues(parameter, value)):
                self.add_issue(name, message)

    def validate_field(self, field: FormField) -> None:
        """Record the value or the issues of `field`."""
        name = field.name
        value = to_dict(self._raw_values.get(name))
        is_submitted = value not in (None, "")
        if not is_submitted:
            value = to_dict(field.default)
        if value is not None:
            self._values[name] = _convert_form_value(field, value)
        messages: list[str] = []
        if field.required and (value in (None, "") or (field.multiple and value == [])):
            messages = ["is required"]
        elif field.required and field.type == "checkbox" and self._values[name] is False:
            messages = ["must be checked"]
        elif is_submitted and field.type != "file":
            messages = list(dict.fromkeys(self._find_field_issues(field, value)))
        if messages and field.validation and field.validation.message:
            messages = [field.validation.message]
        for message in messages:
            self.add_issue(name, message)

    def finish(self, declared_names: Collection[str], subject: str) -> dict[str, JsonValue]:
        """Return the validated values.

        Raise `AMTPError` about `subject` if there is an issue, or an input that is not in
        `declared_names`.
        """
        undeclared_names = (name for name in self._raw_values if name not in declared_names)
        for name in islice(undeclared_names, MAX_ISSUES):
            suggestion = format_suggestion(name, declared_names).strip(" ()")
            self.add_issue(name, "is not declared", suggestion or None)
        if self._details:
            raise AMTPError("VALIDATION_ERROR", f"invalid {subject}", details=self._details)
        return self._values

    def _find_parameter_issues(self, parameter: ActionParameter, value: Any) -> Iterator[str]:
        if message := _TYPE_CHECKS[parameter.type](value):
            yield message
            return
        has_enum = parameter.enum is not None or parameter.type == "enum"
        if has_enum and not set(_to_strings(value)) <= set(parameter.enum or ()):
            yield "expected one of the declared values"
        if type(value) in (int, float):
            yield from find_bound_violations(value, parameter.min, parameter.max, "")
        elif type(value) in (str, list):
            unit = " characters" if type(value) is str else " items"
            yield from find_bound_violations(len(value), parameter.min, parameter.max, unit)
        for pattern in (parameter.pattern, (parameter.validation or {}).get("pattern")):
            yield from self._find_pattern_issues(pattern, value, full_match=False)

    def _find_field_issues(self, field: FormField, value: Any) -> Iterator[str]:
        if field.type in ("select", "radio"):
            yield from _find_option_issues(field, value)
        elif message := _FORM_TYPE_CHECKS[field.type](self._values[field.name]):
            yield message
            return
        validation = field.validation
        check_format = _TYPE_CHECKS.get(validation.type) if validation else None
        for text in _to_strings(value):
            yield from find_bound_violations(
                len(text), field.min_length, field.max_length, " characters"
            )
            if check_format and (message := check_format(text)):
                yield message
        for pattern in (field.pattern, validation and validation.pattern):
            yield from self._find_pattern_issues(pattern, value, full_match=True)

    def _find_pattern_issues(
        self, pattern: object, value: object, *, full_match: bool
    ) -> Iterator[str]:
        if not isinstance(pattern, str):
            return
        try:
            for text in _to_strings(value):
                if not self._budget.matches(pattern, text, full_match=full_match):
                    yield "does not match the declared pattern"
                    return
        except PatternError as error:
            yield f"cannot be checked: the declared pattern {error}"


def _to_strings(value: object) -> list[str]:
    """Return the strings that text constraints apply to, one for each item if `value` is an array.

    An item that is not a string is represented by its JSON text.
    """
    items = value if is_array(value) else [value]
    return [item if isinstance(item, str) else to_json(item) for item in items]


def _convert_form_value(field: FormField, value: JsonValue) -> JsonValue:
    """Convert `value` to the type of `field` if possible, because a browser sends only text."""
    if field.type == "checkbox" and value in ("true", "false"):
        return value == "true"
    if field.type == "number" and isinstance(value, str):
        if re.fullmatch(_INTEGER_PATTERN, value):
            return int(value)
        if re.fullmatch(_NUMBER_PATTERN, value) and isfinite(float(value)):
            return to_dict(float(value))  # An integral float, such as `1e2`, becomes an `int`.
    return value


def _find_option_issues(field: FormField, value: object) -> Iterator[str]:
    enabled_values = {option.value for option in field.options or () if not option.disabled}
    selected_values = value if field.multiple else [value]
    if not is_array(selected_values):
        yield "expected a list of options"
    elif not all(type(item) is str and item in enabled_values for item in selected_values):
        yield "expected one of the enabled options"
