"""Converts Claude Code's control requests to V6 requests, and resolutions to control responses."""

from functools import partial
from typing import Final

from ...artifacts import AgentArtifactDescriptor
from ...events import AgentArtifactReferencedPayload, AgentPlanProposedPayload
from ...foundation import AGENT_PROTOCOL_SUMMARY_MAX_LENGTH, AgentArtifactId, AgentRequestId
from ...items import AgentItemKind
from ...kit import JsonObject, JsonValue
from ...requests import AgentApprovalRequest, AgentPlanApprovalSubject, AgentRequestResolution
from ..actions import (
    Action,
    CommandAction,
    ToolAction,
    build_file_change_action,
    split_mcp_tool_name,
    to_exact_path,
)
from ..emitter import EventEmitter, is_command_too_long
from ..form_schemas import FieldSchema, FormSchema, read_question_options
from ..forms import FormAnswers, add_form_request, build_elicitation_result
from ..json_helpers import as_array, as_object, as_text, get_text
from ..request_table import PendingRequest
from ..requests import add_approval_request, format_labeled_lines, get_decision
from .messages import ContentBlock, ControlRequest
from .tools import ToolCallTracker, describe_tool_call, format_edit_diff

# The tool arguments that a request shows in its prompt, and those that it shows as a diff.
_TARGET_KEYS: Final = ("command", "file_path", "notebook_path")
_DIFF_KEYS: Final = ("old_string", "new_string", "content", "new_source", "edits")
_PATH_KEYS_BY_TOOL: Final = {
    "Write": "file_path",
    "Edit": "file_path",
    "MultiEdit": "file_path",
    "NotebookEdit": "notebook_path",
}


def handle_elicitation(emitter: EventEmitter, control_id: str, request: ControlRequest) -> None:
    """Add the MCP server's elicitation `request`, whose prompt starts with the server's name."""
    heading = request.mcp_server_name and f"The MCP server {request.mcp_server_name} asks:"
    lines = (heading, request.title, request.message, request.description, request.url)
    prompt = "\n".join(as_text(line) for line in lines if line)

    def build_reply(answers: FormAnswers, _reason: str | None) -> JsonValue:
        return build_control_response(control_id, build_elicitation_result(answers))

    add_form_request(emitter, control_id, None, prompt, request.requested_schema, build_reply)


def handle_permission_request(
    emitter: EventEmitter, tool_calls: ToolCallTracker, control_id: str, request: ControlRequest
) -> None:
    """Add the `can_use_tool` `request` as a form, a plan approval or an action approval."""
    if request.non_blocking:  # If the turn has ended, no result will follow the answer.
        emitter.ensure_request_turn()
    tool_name = request.tool_name
    tool_input = as_object(request.input)
    item_key = request.tool_use_id or _find_call_id(tool_calls, request, default=control_id)
    if tool_name == "AskUserQuestion":
        form = _build_question_form(tool_input)
        if form.required:
            prompt = "\n".join(form.required)
            build_form_reply = partial(_build_question_reply, control_id, tool_input)
            add_form_request(
                emitter, control_id, item_key, prompt, form, build_form_reply, allow_other=True
            )
            return
    kind, _ = describe_tool_call(tool_name, tool_input)
    build_reply = partial(_build_permission_reply, control_id, tool_input)
    action = _build_action(request, tool_calls.get_cwd(item_key))
    if kind == "plan":
        request_id = emitter.allocate_request_id(control_id)
        pending = PendingRequest(
            request=_propose_plan(emitter, request_id, get_text(tool_input, "plan") or ""),
            agent_request_id=control_id,
            item_key=item_key,
            build_reply=build_reply,
            action=action,
            source_line=emitter.current_line,
        )
        emitter.add_request(pending)
        return
    command = get_text(tool_input, "command")
    if command and is_command_too_long(command):
        # The user reads a long command in its item, and a hook may have changed it since the call.
        call = ContentBlock(id=item_key, name=tool_name, input=tool_input)
        is_request_only_turn = emitter.is_request_only_turn
        tool_calls.handle_call(call, is_from_sub_agent=False)
        if is_request_only_turn:
            emitter.mark_request_only_turn()
    title, description_lines = _describe_request(request, kind)
    if kind == "mcp_tool_call" and command:  # The server may pass it to a shell.
        kind = "command_execution"
    add_approval_request(
        emitter,
        control_id,
        item_key,
        build_reply,
        action=action,
        item_kind=kind,
        title=title,
        description_lines=description_lines,
    )


def _build_action(request: ControlRequest, cwd: str | None) -> Action:
    """Return what `request` would allow. `cwd` is the shell's directory, if that is known."""
    tool_name = request.tool_name
    tool_input = as_object(request.input)
    if tool_name.startswith("mcp__"):
        server, name = split_mcp_tool_name(tool_name, get_text(request.mcp_server, "name"))
        return ToolAction(server=server, name=name, input=tool_input)
    action: Action | None = None
    if tool_name == "Bash" and (command := get_text(tool_input, "command")):
        is_unsandboxed = tool_input.get("dangerouslyDisableSandbox") not in (None, False)
        action = CommandAction(
            command=command, cwd=to_exact_path(cwd), escapes_sandbox=is_unsandboxed
        )
    elif tool_name in _PATH_KEYS_BY_TOOL:
        action = build_file_change_action([get_text(tool_input, _PATH_KEYS_BY_TOOL[tool_name])])
    return action or ToolAction(name=tool_name, input=tool_input)


def _find_call_id(tool_calls: ToolCallTracker, request: ControlRequest, default: str) -> str:
    """Find the call of `request` by its name and input, as older versions omit `tool_use_id`."""
    tool_input = as_object(request.input)
    for call in tool_calls.open_calls.values():
        if call.name == request.tool_name and call.input == tool_input:
            return call.id
    return default


def _describe_request(request: ControlRequest, kind: AgentItemKind) -> tuple[str, list[str]]:
    """Return the title of `request`, and the lines of its description."""
    tool_input = as_object(request.input)
    context = {
        "Blocked path": request.blocked_path,
        "MCP server": get_text(request.mcp_server, "name"),
    }
    lines = [as_text(request.title), as_text(request.decision_reason)]
    lines += format_labeled_lines(context)
    target = get_text(tool_input, *_TARGET_KEYS)
    if target and kind in ("command_execution", "file_change"):
        lines += format_labeled_lines(tool_input, exclude=_TARGET_KEYS + _DIFF_KEYS)
        lines.append(format_edit_diff(tool_input))
    else:
        target = as_text(tool_input)
        lines.append(target)
    return f"{request.tool_name}: {target}", lines


def _propose_plan(
    emitter: EventEmitter, request_id: AgentRequestId, plan: str
) -> AgentApprovalRequest:
    """Emit `plan` as a proposed artifact, and return the request to approve it."""
    artifact_id = AgentArtifactId(f"plan_of_{request_id}")
    summary = emitter.fit_text("summary", plan, AGENT_PROTOCOL_SUMMARY_MAX_LENGTH)
    artifact = AgentArtifactDescriptor(
        artifact_id=artifact_id, kind="plan", display_name="Plan", summary=summary
    )
    proposal = AgentPlanProposedPayload(artifact_id=artifact_id, request_id=request_id)
    for payload in (AgentArtifactReferencedPayload(artifact=artifact), proposal):
        emitter.emit(emitter.ensure_turn().emit(payload))
    return AgentApprovalRequest(
        request_id=request_id,
        prompt="Carry out this plan?",
        subject=AgentPlanApprovalSubject(
            title="Plan", description=summary, artifact_id=artifact_id
        ),
    )


def _build_question_form(tool_input: JsonObject) -> FormSchema:
    """Convert AskUserQuestion's `tool_input` to a form. Answers are keyed by the question text."""
    fields: dict[str, FieldSchema] = {}
    for question in as_array(tool_input.get("questions")):
        options = read_question_options(question)
        json_type = "array" if as_object(question).get("multiSelect") else "string"
        fields[get_text(question, "question") or ""] = FieldSchema(type=json_type, one_of=options)
    return FormSchema(properties=fields, required=tuple(fields))


def _build_question_reply(
    control_id: str, tool_input: JsonObject, answers: FormAnswers, reason: str | None
) -> JsonValue:
    if answers is None:
        denial = _build_denial("The user did not answer.", reason)
        return build_control_response(control_id, denial)
    answer_texts = {
        question: ", ".join(map(as_text, as_array(answer) or (answer,)))
        for question, answer in answers.items()
    }
    updated_input: JsonValue = {**tool_input, "answers": answer_texts}
    return build_control_response(control_id, {"behavior": "allow", "updatedInput": updated_input})


def _build_permission_reply(
    control_id: str, tool_input: JsonObject, resolution: AgentRequestResolution, reason: str | None
) -> JsonValue:
    decision = get_decision(resolution)
    response: dict[str, JsonValue]
    if decision == "approved":
        # Without `updatedPermissions`, the approval applies to this call only.
        response = {"behavior": "allow", "updatedInput": tool_input}
    else:
        response = _build_denial(f"The user {decision} this action.", reason)
        if decision == "canceled":
            response["interrupt"] = True
    return build_control_response(control_id, response)


def _build_denial(message: str, reason: str | None) -> dict[str, JsonValue]:
    if reason:
        message = f"{message} Their reason: {reason}"
    return {"behavior": "deny", "message": message}


def build_control_response(control_id: str, response: JsonValue) -> JsonValue:
    """Return the successful `response` to the control request `control_id`."""
    body: JsonValue = {"subtype": "success", "request_id": control_id, "response": response}
    return {"type": "control_response", "response": body}
