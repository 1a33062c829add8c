"""Converts agents' forms to V6 elicitations, and the answers back to the forms' JSON types."""

from collections.abc import Callable
from typing import Final

from .._shared.v6_fields import MAX_TITLE_LENGTH
from ..foundation import (
    AGENT_PROTOCOL_SUMMARY_MAX_LENGTH,
    AGENT_PROTOCOL_TEXT_MAX_LENGTH,
    AgentRequestFieldId,
    AgentRequestId,
)
from ..kit import (
    AgentProtocolValidationError,
    JsonValue,
    fault,
    json_size,
    safe_parse,
    safe_parse_json,
)
from ..kit.internal import JS_WHITESPACE
from ..requests import (
    AgentElicitationAnswer,
    AgentElicitationRequest,
    AgentRequest,
    AgentRequestChoice,
    AgentRequestResolution,
)
from ..streams.writer import build_approval_request
from .actions import ToolAction
from .emitter import EventEmitter
from .form_schemas import FieldSchema, FormSchema, OptionSchema, find_violations
from .json_helpers import as_text
from .request_table import PendingRequest

# The answers by property name, or None if the user declined to answer.
type FormAnswers = dict[str, JsonValue] | None

_MAX_REQUEST_BYTES: Final = 28_000  # The rest of an event's size limit is for its other fields.


def add_form_request(
    emitter: EventEmitter,
    agent_request_id: object,
    item_key: str | None,
    prompt: str,
    schema: FormSchema | None,
    build_form_reply: Callable[[FormAnswers, str | None], JsonValue],
    *,
    allow_other: bool = False,
) -> None:
    """Add an elicitation for `schema` to `emitter`. With `allow_other`, choices accept free text.

    `build_form_reply` builds the message for the agent from the answers and the user's reason.
    """
    form = _Form(emitter, schema or FormSchema(), allow_other=allow_other)
    request_id = emitter.allocate_request_id(agent_request_id, item_key, prompt)
    request = form.build_request(request_id, prompt)
    action = None
    if request.request_kind == "approval":
        action = ToolAction(name="elicitation", input={"message": prompt})
    pending = PendingRequest(
        request=request,
        agent_request_id=agent_request_id,
        item_key=item_key,
        build_reply=lambda resolution, reason: build_form_reply(form.convert(resolution), reason),
        action=action,
        source_line=emitter.current_line,
        is_form=True,
    )
    emitter.add_request(pending)


def build_elicitation_result(answers: FormAnswers) -> JsonValue:
    """Return MCP's and ACP's result for the `answers` to a form, or to a request to open a URL."""
    if answers is None:
        return {"action": "cancel"}
    return {"action": "accept", "content": answers} if answers else {"action": "accept"}


class _Form:
    """Maps the properties and options of `schema` to V6 field ids and choice values."""

    def __init__(self, emitter: EventEmitter, schema: FormSchema, *, allow_other: bool) -> None:
        self._emitter = emitter
        self._allow_other = allow_other
        self._field_schemas = schema.properties or {}
        self._required_names = set(schema.required)
        field_ids = self._choose_ids(list(self._field_schemas), _is_valid_field_id)
        self._names_by_field_id = dict(zip(field_ids, self._field_schemas, strict=True))

    def build_request(self, request_id: AgentRequestId, prompt: str) -> AgentRequest:
        """Build the elicitation, or an approval if V6 cannot represent the form."""
        prompt = prompt.strip(JS_WHITESPACE) or "The agent has a question."
        prompt = self._emitter.fit_text("prompt", prompt, AGENT_PROTOCOL_TEXT_MAX_LENGTH)
        fields = [self._build_field(*entry) for entry in self._names_by_field_id.items()]
        elicitation = safe_parse(
            AgentElicitationRequest,
            {
                "requestKind": "elicitation",
                "requestId": request_id,
                "prompt": prompt,
                "fields": fields,
            },
        )
        if elicitation and json_size(elicitation.data) <= _MAX_REQUEST_BYTES:
            return elicitation.data
        # The form is empty or oversized, but the agent still needs a reply.
        title = "A form too large to show; any answer cancels it" if fields else "Confirm"
        cuts = self._emitter.truncation_counts
        return build_approval_request(request_id, prompt, title, "other", None, cuts)

    def convert(self, resolution: AgentRequestResolution) -> FormAnswers:
        """Return the answers of `resolution`.

        Raise `AgentProtocolValidationError` if one violates the schema of its field.
        """
        if resolution.request_kind == "approval":
            is_confirmed = resolution.decision == "approved" and not self._field_schemas
            return {} if is_confirmed else None
        if resolution.disposition != "answered":
            return None
        answers: dict[str, JsonValue] = {}
        for index, answer in enumerate(resolution.answers):
            name = self._names_by_field_id[answer.field_id]
            schema = self._field_schemas[name]
            path = ("answers", index, "values" if answer.kind == "choice" else "value")
            answers[name] = self._convert_answer(schema, answer, path)
            if issues := [fault(text, *path) for text in find_violations(schema, answers[name])]:
                raise AgentProtocolValidationError(issues)
        return answers

    def _convert_answer(
        self, schema: FieldSchema, answer: AgentElicitationAnswer, path: tuple[str | int, ...]
    ) -> JsonValue:
        """Convert `answer`, at `path` in its resolution, to the JSON type of `schema`."""
        if answer.kind == "choice":
            options = self._collect_options(schema)
            selected = [options[value].const for value in answer.values]
            if answer.other:
                selected.append(answer.other)
            return tuple(selected) if schema.type == "array" else selected[0]
        if answer.kind == "boolean" or schema.type not in ("integer", "number"):
            return answer.value
        number = safe_parse_json(int if schema.type == "integer" else float, answer.value)
        if number:
            return number.data
        expected = "a whole number" if schema.type == "integer" else "a number"
        raise AgentProtocolValidationError([fault(f"expected {expected}", *path)])

    def _choose_ids(self, names: list[str], is_valid: Callable[[str], bool]) -> list[str]:
        """Return `names` if they are unique, valid and not secret, and numbers otherwise."""
        are_usable = all(is_valid(name) and self._emitter.redact(name) == name for name in names)
        if are_usable and len(set(names)) == len(names):
            return names
        return [str(number) for number in range(1, len(names) + 1)]

    def _collect_options(self, field_schema: FieldSchema) -> dict[str, OptionSchema]:
        """Return the options of `field_schema`, by their V6 choice value."""
        schema = field_schema.item_schema or field_schema
        enum_options = [OptionSchema(const=value) for value in schema.enum]
        all_options = (*enum_options, *schema.one_of, *schema.any_of)
        options = [option for option in all_options if option.const is not None]
        names = [as_text(option.const) for option in options]
        return dict(zip(self._choose_ids(names, _is_valid_choice_value), options, strict=True))

    def _build_field(self, field_id: str, name: str) -> dict[str, object]:
        schema = self._field_schemas[name]
        field = self._build_labels(schema, name)
        field |= {"fieldId": field_id, "required": name in self._required_names}
        options = [
            self._build_labels(option, str(option.const)) | {"value": value}
            for value, option in self._collect_options(schema).items()
        ]
        if not options:
            return field | {"kind": "boolean" if schema.type == "boolean" else "text"}
        return field | {
            "kind": "choice",
            "options": options,
            "multiple": schema.type == "array",
            "allowOther": self._allow_other,
        }

    def _build_labels(
        self, schema: FieldSchema | OptionSchema, default_label: str
    ) -> dict[str, object]:
        """Return the V6 `label` and `description` of a field or an option."""
        fit_text = self._emitter.fit_text
        label = fit_text("label", schema.title or default_label, MAX_TITLE_LENGTH) or "?"
        if not schema.description:
            return {"label": label}
        description = fit_text("description", schema.description, AGENT_PROTOCOL_SUMMARY_MAX_LENGTH)
        return {"label": label, "description": description}


def _is_valid_field_id(name: str) -> bool:
    return safe_parse(AgentRequestFieldId, name).success


def _is_valid_choice_value(name: str) -> bool:
    return safe_parse(AgentRequestChoice, {"value": name, "label": "-"}).success
