"""A minimal stdio MCP server with one tool, `get_ticket`."""

import json
import sys

TOOL = {
    "name": "get_ticket",
    "description": "Return a ticket by id.",
    "inputSchema": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
}


def build_response_body(request):
    match request.get("method"):
        case "initialize":
            result = {
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "bugdesk", "version": "1"},
            }
        case "tools/list":
            result = {"tools": [TOOL]}
        case "tools/call":
            result = {"content": [{"type": "text", "text": "TICKET_BODY: add() subtracts"}]}
        case _:
            return {"error": {"code": -32601, "message": "Method not found"}}
    return {"result": result}


def build_response(request):
    return {"jsonrpc": "2.0", "id": request["id"], **build_response_body(request)}


def main():
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            print(json.dumps(build_response(request)), flush=True)


if __name__ == "__main__":
    main()
