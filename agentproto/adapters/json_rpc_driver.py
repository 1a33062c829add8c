"""The part of a driver that JSON-RPC 2.0 defines, which Codex and ACP share."""

from abc import abstractmethod
from typing import Any, Final

from ..kit import JsonObject, JsonValue, safe_parse
from .adapter import Adapter
from .calls import Call
from .driver import Driver
from .json_helpers import as_object, get_text
from .message_reader import ReadResult

METHOD_NOT_FOUND: Final[JsonObject] = {"error": {"code": -32601, "message": "Method not found"}}


class JsonRpcDriver[A: Adapter](Driver[A]):
    """Routes requests, notifications and responses."""

    @abstractmethod
    def _handle_agent_call(self, method: str, result: ReadResult) -> JsonObject:
        """Handle the request or notification in `result`, whose message may be None.

        Return the body of the response to send if it is a request that the user does not get.
        """

    @abstractmethod
    def _handle_other_response(self, call_id: object, result: ReadResult) -> None:
        """Handle a response to `call_id`, which has no registered handler."""

    def _build_call_message(self, call_id: str, call: Call) -> JsonValue:
        return {"jsonrpc": "2.0", "id": call_id, "method": call.method, "params": call.params}

    def _send_response(self, request_id: Any, body: JsonObject) -> None:
        self._connection.send_message({"jsonrpc": "2.0", "id": request_id, **body})

    def _handle_message(self, result: ReadResult, data: dict[str, Any]) -> None:
        rpc_id = data.get("id")
        if data.get("method") is not None:
            default_response = self._handle_agent_call(str(data["method"]), result)
            if self._needs_reply(rpc_id):
                self._send_response(rpc_id, default_response)
        elif not self._connection.is_pending_call(rpc_id):
            self._handle_other_response(rpc_id, result)
        elif result.message and "result" in data and data.get("error") is None:
            self.adapter.translate(result)  # It may name the model.
            self._connection.receive_result(rpc_id, result.message.result)
        else:
            parsed_error = safe_parse(JsonObject, data.get("error"))
            error = as_object(parsed_error.data if parsed_error else None)
            texts = (get_text(error, "message"), get_text(error.get("data"), "details", "message"))
            message = "\n".join(filter(None, texts))
            self._connection.receive_error(rpc_id, message, error.get("code"))
