"""Converts the requests of `codex app-server` to V6 approvals and elicitations."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Final

from ..._shared.bounded_dict import put_bounded
from ...kit import JsonObject, JsonValue, safe_parse, safe_parse_json
from ...requests import AgentRequestResolution
from ..actions import (
    CommandAction,
    ToolAction,
    build_file_change_action,
    strip_shell_wrapper,
    to_exact_path,
)
from ..emitter import MAX_BUFFERED_COUNT, EventEmitter
from ..form_schemas import FieldSchema, FormSchema, read_question_options
from ..forms import FormAnswers, add_form_request, build_elicitation_result
from ..json_helpers import (
    as_array,
    as_object,
    as_text,
    build_rpc_response,
    format_command,
    get_text,
)
from ..request_table import ReplyBuilder
from ..requests import add_approval_request, format_labeled_lines, get_decision
from .file_changes import ChangedFile, format_diffs, list_changed_files
from .messages import AppServerItem, AppServerParams

type _RpcId = int | str
type _CallKey = tuple[str | None, str]  # A thread id and an item id.

_COMMAND_APPROVAL: Final = "item/commandExecution/requestApproval"
_FILE_CHANGE_APPROVAL: Final = "item/fileChange/requestApproval"
_USER_INPUT: Final = "item/tool/requestUserInput"
_ELICITATION: Final = "mcpServer/elicitation/request"
REQUEST_METHODS: Final = (_COMMAND_APPROVAL, _FILE_CHANGE_APPROVAL, _USER_INPUT, _ELICITATION)

# Codex's other decisions would also allow later calls, which the user has not seen.
_DECISIONS: Final[dict[str | None, str]] = {"approved": "accept", "denied": "decline"}
_SHELL_TOOL_NAMES: Final = ("exec_command", "shell_command", "shell")
_ESCALATION_ARGUMENTS: Final = ("additional_permissions", "with_escalated_permissions")


class RequestTranslator:
    """Adds requests to `emitter`. `get_item_key` maps a thread id and an item id to an item key.

    A request does not say all that it would allow, so this class also tracks the calls that are
    in progress, in every thread.
    """

    def __init__(
        self, emitter: EventEmitter, get_item_key: Callable[[str | None, str], str]
    ) -> None:
        self._emitter = emitter
        self._get_item_key = get_item_key
        self._open_calls: OrderedDict[_CallKey, AppServerItem] = OrderedDict()
        self._is_sandboxed_by_call: OrderedDict[_CallKey, bool] = OrderedDict()

    def record_item(self, thread_id: str | None, item: AppServerItem, *, is_final: bool) -> None:
        """Track `item` of the thread `thread_id` until `is_final`, if a request may refer to it."""
        call_key = (thread_id, item.id)
        if is_final:
            self._open_calls.pop(call_key, None)
            self._is_sandboxed_by_call.pop(call_key, None)
        elif item.type in ("fileChange", "mcpToolCall"):
            put_bounded(self._open_calls, call_key, item, MAX_BUFFERED_COUNT)

    def record_model_output(self, thread_id: str | None, raw_item: AppServerItem) -> None:
        """Record whether `raw_item`, if it is a shell call, asks to leave the sandbox."""
        if raw_item.type == "function_call" and raw_item.call_id:
            call_key = (thread_id, raw_item.call_id)
            was_sandboxed = self._is_sandboxed_by_call.get(call_key, True)
            is_sandboxed = was_sandboxed and _is_sandboxed_shell_call(raw_item)
            put_bounded(self._is_sandboxed_by_call, call_key, is_sandboxed, MAX_BUFFERED_COUNT)

    def add_request(self, method: str, rpc_id: JsonValue, params: AppServerParams) -> None:
        """Add the request `rpc_id`, whose `method` is one of `REQUEST_METHODS`."""
        if not isinstance(rpc_id, int | str):
            self._emitter.count_skipped(method)
        elif method == _COMMAND_APPROVAL:
            self._add_command_approval(rpc_id, params)
        elif method == _FILE_CHANGE_APPROVAL:
            self._add_file_change_approval(rpc_id, params)
        elif method == _USER_INPUT:
            self._add_questions(rpc_id, params)
        elif action := _read_mcp_call(params):
            self._add_mcp_call_approval(rpc_id, params, action)
        else:
            self._add_elicitation(rpc_id, params)

    def handle_response(self, rpc_id: JsonValue, result: JsonObject) -> None:
        """Resolve the request `rpc_id`, if `result` is the client's reply to it."""
        # Each side numbers its own requests, so the id alone does not show who sent a response.
        decision = result.get("decision") or result.get("action")
        is_reply = decision is not None or "answers" in result
        pending = self._emitter.requests.find_unresolved(rpc_id) if is_reply else None
        if pending and not self._emitter.has_driver:
            self._emitter.resolve_request(pending, is_denied=decision in ("decline", "cancel"))
        else:
            self._emitter.count_skipped("reply")

    def withdraw_request(self, rpc_id: JsonValue) -> None:
        """Close the request `rpc_id`, if it is unresolved."""
        if pending := self._emitter.requests.find_unresolved(rpc_id):
            self._emitter.withdraw_request(pending)

    def _open_turn_for_item(self, thread_id: str | None, item_id: str) -> str:
        """Return the key of `item_id`, after starting a turn if none is open."""
        self._emitter.ensure_request_turn()
        return self._get_item_key(thread_id, item_id)

    def _add_command_approval(self, rpc_id: _RpcId, params: AppServerParams) -> None:
        command = strip_shell_wrapper(format_command(params.command))
        permissions = {
            "network access": params.network_approval_context,
            "additional permissions": params.additional_permissions,
        }
        # The request for an escalation without a justification is identical to a plain one. Only
        # the model's raw call tells them apart, so without that call, assume an escalation.
        is_sandboxed = self._is_sandboxed_by_call.get((params.thread_id, params.item_id), False)
        escapes_sandbox = not is_sandboxed or any(
            value is not None
            for value in (params.reason, params.approval_id, *permissions.values())
        )
        is_local_command = (
            isinstance(params.command, str)
            and params.kind in (None, "command")
            and params.environment_id in (None, "local")
        )
        action: CommandAction | ToolAction
        description_lines = [as_text(params.reason), *format_labeled_lines(permissions)]
        if command and is_local_command:
            cwd = to_exact_path(params.cwd)
            action = CommandAction(command=command, cwd=cwd, escapes_sandbox=escapes_sandbox)
        else:
            name = "writeStdin" if params.kind == "writeStdin" else "commandExecution"
            action = ToolAction(name=name, input=_build_tool_input(params))
            description_lines += format_labeled_lines(
                {"kind": params.kind, "environment": params.environment_id}
            )
        if escapes_sandbox:
            description_lines.insert(0, "This may run outside the sandbox.")
        add_approval_request(
            self._emitter,
            rpc_id,
            self._open_turn_for_item(params.thread_id, params.item_id),
            _make_approval_reply_builder(rpc_id, "decision"),
            action=action,
            item_kind="command_execution",
            title=command or as_text(params.reason),
            description_lines=[*description_lines, *format_labeled_lines({"cwd": params.cwd})],
        )

    def _add_file_change_approval(self, rpc_id: _RpcId, params: AppServerParams) -> None:
        item = self._open_calls.get((params.thread_id, params.item_id))
        files = list_changed_files(item) if item else []
        paths = [file.path for file in files] + [file.move_path for file in files if file.move_path]
        exact_action = build_file_change_action(paths) if params.grant_root is None else None
        tool_input = {**_build_tool_input(params), "paths": tuple(paths)}
        add_approval_request(
            self._emitter,
            rpc_id,
            self._open_turn_for_item(params.thread_id, params.item_id),
            _make_approval_reply_builder(rpc_id, "decision"),
            action=exact_action or ToolAction(name="fileChange", input=tool_input),
            item_kind="file_change",
            title="\n".join(map(_describe_change, files)),
            description_lines=[
                as_text(params.reason),
                *format_labeled_lines({"write access for the session": params.grant_root}),
                format_diffs(files),
            ],
        )

    def _add_mcp_call_approval(
        self, rpc_id: _RpcId, params: AppServerParams, action: ToolAction
    ) -> None:
        matching_ids = [
            item.id
            for (thread_id, _), item in self._open_calls.items()
            if thread_id == params.thread_id
            and (item.server, item.tool, item.arguments)
            == (action.server, action.name, action.input)
        ]
        # The request has no item id. A wrong link would withdraw it when the other call finishes.
        item_id = matching_ids[0] if len(matching_ids) == 1 else f"request {rpc_id}"
        add_approval_request(
            self._emitter,
            rpc_id,
            self._open_turn_for_item(params.thread_id, item_id),
            _make_approval_reply_builder(rpc_id, "action"),
            action=action,
            item_kind="mcp_tool_call",
            title=f"{action.server}: {action.name}",
            description_lines=[as_text(params.message), as_text(action.input)],
        )

    def _add_questions(self, rpc_id: _RpcId, params: AppServerParams) -> None:
        questions = as_array(params.questions)

        def build_reply(answers: FormAnswers, _reason: str | None) -> JsonValue:
            entries = {name: {"answers": [answer]} for name, answer in (answers or {}).items()}
            return build_rpc_response(rpc_id, {"answers": entries})

        add_form_request(
            self._emitter,
            rpc_id,
            self._open_turn_for_item(params.thread_id, params.item_id),
            "\n".join(filter(None, (get_text(question, "question") for question in questions))),
            _build_question_form(questions),
            build_reply,
            allow_other=any(as_object(question).get("isOther") for question in questions),
        )

    def _add_elicitation(self, rpc_id: _RpcId, params: AppServerParams) -> None:
        form = safe_parse(FormSchema, params.requested_schema or {})
        if not form:
            self._emitter.count_skipped(_ELICITATION)
            return

        def build_reply(answers: FormAnswers, _reason: str | None) -> JsonValue:
            return build_rpc_response(rpc_id, build_elicitation_result(answers))

        self._emitter.ensure_request_turn()
        prompt = f"{as_text(params.message)}\n{params.url or ''}"
        add_form_request(self._emitter, rpc_id, None, prompt, form.data, build_reply)


def _is_sandboxed_shell_call(raw_item: AppServerItem) -> bool:
    """Return whether `raw_item` is certainly a shell call that asks for no extra permission."""
    result = safe_parse_json(JsonObject, as_text(raw_item.arguments))
    if not result or raw_item.name not in _SHELL_TOOL_NAMES or raw_item.namespace is not None:
        return False
    arguments = result.data
    has_default_permissions = arguments.get("sandbox_permissions") in (None, "use_default")
    return has_default_permissions and not any(map(arguments.get, _ESCALATION_ARGUMENTS))


def _read_mcp_call(params: AppServerParams) -> ToolAction | None:
    """Return the MCP call if the elicitation `params` is Codex's own request to approve one."""
    meta = as_object(params.meta)
    tool_name = get_text(meta, "tool_name")
    is_approval = meta.get("codex_approval_kind") == "mcp_tool_call"
    has_fields = bool(as_object(params.requested_schema).get("properties"))
    if is_approval and tool_name and params.server_name and not has_fields:
        return ToolAction(server=params.server_name, name=tool_name, input=meta.get("tool_params"))
    return None


def _build_tool_input(params: AppServerParams) -> JsonObject:
    """Return the fields of `params` that say what an approval would allow."""
    fields = {
        "command": params.command,
        "cwd": params.cwd,
        "reason": params.reason,
        "environmentId": params.environment_id,
        "networkApprovalContext": params.network_approval_context,
        "additionalPermissions": params.additional_permissions,
        "grantRoot": params.grant_root,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _describe_change(file: ChangedFile) -> str:
    if file.move_path:
        return f"rename {file.path} to {file.move_path}"
    return f"{file.change_type} {file.path}"


def _build_question_form(questions: Iterable[JsonValue]) -> FormSchema:
    fields: dict[str, FieldSchema] = {}
    for question in questions:
        options = read_question_options(question)
        fields[get_text(question, "id") or ""] = FieldSchema(
            type="string",
            title=get_text(question, "header"),
            description=get_text(question, "question"),
            one_of=options,
        )
    return FormSchema(properties=fields, required=tuple(fields))


def _make_approval_reply_builder(rpc_id: _RpcId, decision_key: str) -> ReplyBuilder:
    def build_reply(resolution: AgentRequestResolution, _reason: str | None) -> JsonValue:
        decision = _DECISIONS.get(get_decision(resolution), "cancel")
        return build_rpc_response(rpc_id, {decision_key: decision})

    return build_reply
