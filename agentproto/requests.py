"""V6 requests, for approval or input, and their resolutions."""

from collections.abc import Iterable
from typing import Annotated, Literal, TypeAlias

from ._shared.duplicates import find_duplicate_indexes
from ._shared.v6_fields import (
    COLLECTION_LENGTH,
    NON_EMPTY_COLLECTION_LENGTH,
    Id,
    Summary,
    Text,
    Title,
)
from ._shared.v6_parsers import make_named_parsers
from .foundation import AgentArtifactId, AgentIsoDateTime, AgentRequestFieldId, AgentRequestId
from .kit import (
    NOT_BLANK,
    AgentProtocolValidationError,
    Faults,
    Length,
    SafeParseResult,
    fault,
    model,
    rule,
)
from .kit.internal import MAX_ISSUES, call_safely

__all__ = [
    "AgentActionApprovalSubject", "AgentAnsweredElicitationResolution", "AgentApprovalRequest",
    "AgentApprovalResolution", "AgentApprovalSubject", "AgentBooleanElicitationAnswer",
    "AgentBooleanElicitationField", "AgentCanceledElicitationResolution",
    "AgentChoiceElicitationAnswer", "AgentChoiceElicitationField", "AgentElicitationAnswer",
    "AgentElicitationField", "AgentElicitationRequest", "AgentPlanApprovalSubject", "AgentRequest",
    "AgentRequestChoice", "AgentRequestResolution", "AgentTextElicitationAnswer",
    "AgentTextElicitationField", "parse_agent_request", "parse_agent_request_resolution",
    "parse_agent_request_resolution_for", "safe_parse_agent_request",
    "safe_parse_agent_request_resolution", "safe_parse_agent_request_resolution_for",
]  # fmt: skip

type _Label = Annotated[Title, Length(1)]
type _Prompt = Annotated[Text, Length(1)]
type _Choice = Annotated[Id, Length(max=160)]
type _Answer = Annotated[Text, NOT_BLANK]


@model
class AgentPlanApprovalSubject:
    """A plan that awaits approval, and the artifact that contains it."""

    kind: Literal["plan"] = "plan"
    title: _Label
    description: Summary | None = None
    artifact_id: AgentArtifactId


@model
class AgentActionApprovalSubject:
    """A command, file change, tool call or other action that awaits approval."""

    kind: Literal["command", "file_change", "tool", "other"]
    title: _Label
    description: Summary | None = None


AgentApprovalSubject: TypeAlias = AgentPlanApprovalSubject | AgentActionApprovalSubject


@model
class AgentApprovalRequest:
    """A request that the user approve or deny a plan or an action."""

    request_kind: Literal["approval"] = "approval"
    request_id: AgentRequestId
    prompt: _Prompt
    subject: AgentApprovalSubject
    expires_at: AgentIsoDateTime | None = None


@model
class AgentRequestChoice:
    """One option of a choice field. An answer names it by its `value`."""

    value: _Choice
    label: _Label
    description: Summary | None = None


@model
class _Field:
    """The attributes that every form field starts with."""

    field_id: AgentRequestFieldId
    label: _Label
    description: Summary | None = None
    required: bool


@model
class AgentTextElicitationField(_Field):
    """A form field that accepts free text."""

    kind: Literal["text"] = "text"
    multiline: bool | None = None


@model
class AgentChoiceElicitationField(_Field):
    """A form field that accepts one or several of its options."""

    kind: Literal["choice"] = "choice"
    options: Annotated[tuple[AgentRequestChoice, ...], NON_EMPTY_COLLECTION_LENGTH]
    multiple: bool
    allow_other: bool

    @rule
    def _check_unique_option_values(self) -> Faults:
        for index in find_duplicate_indexes(option.value for option in self.options):
            yield fault("repeats an earlier option", "options", index, "value")


@model
class AgentBooleanElicitationField(_Field):
    """A form field that accepts true or false."""

    kind: Literal["boolean"] = "boolean"


AgentElicitationField: TypeAlias = (
    AgentTextElicitationField | AgentChoiceElicitationField | AgentBooleanElicitationField
)


@model
class AgentElicitationRequest:
    """A request that the user fill in a form."""

    request_kind: Literal["elicitation"] = "elicitation"
    request_id: AgentRequestId
    prompt: _Prompt
    fields: Annotated[tuple[AgentElicitationField, ...], NON_EMPTY_COLLECTION_LENGTH]
    expires_at: AgentIsoDateTime | None = None

    @rule
    def _check_unique_field_ids(self) -> Faults:
        for index in find_duplicate_indexes(field.field_id for field in self.fields):
            yield fault("repeats an earlier field", "fields", index, "fieldId")


AgentRequest: TypeAlias = AgentApprovalRequest | AgentElicitationRequest


@model
class AgentTextElicitationAnswer:
    """The answer to a text field. `value` is never blank."""

    field_id: AgentRequestFieldId
    kind: Literal["text"] = "text"
    value: _Answer


@model
class AgentChoiceElicitationAnswer:
    """The options selected in a choice field, and an optional free-text answer in `other`."""

    field_id: AgentRequestFieldId
    kind: Literal["choice"] = "choice"
    values: Annotated[tuple[_Choice, ...], COLLECTION_LENGTH]
    other: _Answer | None = None

    @rule
    def _check_unique_selections(self) -> Faults:
        if list(find_duplicate_indexes(self.values)):
            yield fault("selects an option twice", "values")


@model
class AgentBooleanElicitationAnswer:
    """The answer to a boolean field."""

    field_id: AgentRequestFieldId
    kind: Literal["boolean"] = "boolean"
    value: bool


AgentElicitationAnswer: TypeAlias = (
    AgentTextElicitationAnswer | AgentChoiceElicitationAnswer | AgentBooleanElicitationAnswer
)


@model
class AgentApprovalResolution:
    """The user's decision on an approval request."""

    request_kind: Literal["approval"] = "approval"
    request_id: AgentRequestId
    decision: Literal["approved", "denied", "canceled"]


@model
class AgentAnsweredElicitationResolution:
    """The user's answers to a form."""

    request_kind: Literal["elicitation"] = "elicitation"
    request_id: AgentRequestId
    disposition: Literal["answered"] = "answered"
    answers: Annotated[tuple[AgentElicitationAnswer, ...], COLLECTION_LENGTH]


@model
class AgentCanceledElicitationResolution:
    """The dismissal of a form without answers."""

    request_kind: Literal["elicitation"] = "elicitation"
    request_id: AgentRequestId
    disposition: Literal["canceled"] = "canceled"


AgentRequestResolution: TypeAlias = (
    AgentApprovalResolution
    | AgentAnsweredElicitationResolution
    | AgentCanceledElicitationResolution
)


parse_agent_request, safe_parse_agent_request = make_named_parsers(AgentRequest, "request")
parse_agent_request_resolution, safe_parse_agent_request_resolution = make_named_parsers(
    AgentRequestResolution, "request_resolution"
)


def parse_agent_request_resolution_for(
    request: object, resolution: object
) -> AgentRequestResolution:
    """Parse `request` and `resolution`, and return the parsed resolution.

    Raise `AgentProtocolValidationError` if either is invalid, or if `resolution` does not match the
    kind, id and fields of `request`.
    """
    parsed_request = parse_agent_request(request)
    parsed_resolution = parse_agent_request_resolution(resolution)
    issues = list(_check_resolution(parsed_request, parsed_resolution))
    if issues:
        raise AgentProtocolValidationError(issues[:MAX_ISSUES])
    return parsed_resolution


def safe_parse_agent_request_resolution_for(
    request: object, resolution: object
) -> SafeParseResult[AgentRequestResolution]:
    """Call `parse_agent_request_resolution_for`, and return a result with `data` or `issues`."""
    return call_safely(parse_agent_request_resolution_for, request, resolution)


def _check_resolution(request: AgentRequest, resolution: AgentRequestResolution) -> Faults:
    if resolution.request_kind != request.request_kind:
        yield fault(f"expected {request.request_kind}, as in the request", "requestKind")
    if resolution.request_id != request.request_id:
        yield fault("must equal the requestId of the request", "requestId")
    if isinstance(request, AgentElicitationRequest) and isinstance(
        resolution, AgentAnsweredElicitationResolution
    ):
        yield from _check_answers(request, resolution.answers)


def _check_answers(
    request: AgentElicitationRequest, answers: Iterable[AgentElicitationAnswer]
) -> Faults:
    unanswered_fields = {field.field_id: field for field in request.fields}
    for index, answer in enumerate(answers):
        field = unanswered_fields.pop(answer.field_id, None)
        if field is None:
            yield fault("unknown or already answered field", "answers", index, "fieldId")
        elif answer.kind != field.kind:
            yield fault(f"expected {field.kind}, the kind of its field", "answers", index, "kind")
        elif answer.kind == "choice" and field.kind == "choice":
            yield from _check_choice_answer(field, answer, "answers", index)
    for index, field in enumerate(request.fields):
        if field.required and field.field_id in unanswered_fields:
            yield fault(f"the request's fields[{index}] is required and has no answer", "answers")


def _check_choice_answer(
    field: AgentChoiceElicitationField, answer: AgentChoiceElicitationAnswer, *path: str | int
) -> Faults:
    selection_count = len(answer.values)
    if answer.other is not None:
        selection_count += 1
    if not {option.value for option in field.options}.issuperset(answer.values):
        yield fault("contains a value that is not among the field's options", *path, "values")
    if selection_count > 1 and not field.multiple:
        yield fault("has several selections, but the field has multiple=false", *path)
    if answer.other is not None and not field.allow_other:
        yield fault("other is set, but the field has allowOther=false", *path, "other")
    if selection_count == 0:
        yield fault("expected at least one selection", *path)
