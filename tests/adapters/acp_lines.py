"""Builders for ACP messages."""


def make_rpc(method, rpc_id=None, session="s", **params):
    return {"id": rpc_id, "method": method, "params": {"sessionId": session, **params}}


def make_update(name, /, session="s", **fields):
    return make_rpc("session/update", session=session, update={"sessionUpdate": name, **fields})


def make_chunk(text, role="agent", **fields):
    return make_update(f"{role}_message_chunk", content={"type": "text", "text": text}, **fields)


def make_tool_call(name="tool_call", /, **fields):
    return make_update(name, **{"toolCallId": "c"} | fields)


def make_tool_update(**fields):
    return make_tool_call("tool_call_update", **fields)


def make_content(text):
    return [{"type": "content", "content": {"type": "text", "text": text}}]


def make_prompt(rpc_id, session="s"):
    return make_rpc("session/prompt", rpc_id, session, prompt=[{"type": "text", "text": "Go"}])


def make_response(rpc_id, **result):
    return {"id": rpc_id, "result": result}


def make_stop_response(rpc_id, reason="end_turn", **fields):
    return make_response(rpc_id, stopReason=reason, **fields)


def make_error_response(rpc_id, code=-32603, **fields):
    return {"id": rpc_id, "error": {"code": code, "message": "Broken", **fields}}


def make_permission_request(rpc_id, *kinds, session="s", **call):
    options = [{"optionId": kind, "kind": kind} for kind in kinds]
    call = {"toolCallId": "c", **call}
    return make_rpc("session/request_permission", rpc_id, session, toolCall=call, options=options)
