"""Fake agents without I/O, one for each format. `agent_process.py` runs one as a process.

A fake answers every call by itself, and rejects one that has the value "rejected". It only queues
a prompt: its caller decides when the turn starts, what it contains and when it ends.
"""

import json


class FakeAgent:
    """The state that all formats share. `send_message` receives each message that it prints."""

    def __init__(self, send_message, session_id="s", options=()):
        self.send_message = send_message
        self.session_id = session_id
        self.options = options
        self.queued_prompts = []
        self.steering_texts = []
        self.approvals = []  # For each reply to a request, whether it was an approval.
        self.is_turn_running = False
        self.is_interrupted = False
        self.turn_count = 0
        self.item_count = 0

    @property
    def history_anchor(self):
        return f"anchor{self.turn_count}"

    def start_turn(self):
        self.is_turn_running = True
        self.is_interrupted = False
        self.turn_count += 1
        self.send_turn_start()

    def end_turn(self):
        self.is_turn_running = False
        self.send_turn_end()

    def allocate_item_id(self):
        self.item_count += 1
        return f"message{self.item_count}"


def has_rejected_value(params):
    return '"rejected"' in json.dumps(params)


class FakeClaude(FakeAgent):
    """`claude --input-format stream-json`."""

    mode = "default"
    user_settings = None

    def __init__(self, send_message, session_id="s", options=()):
        super().__init__(send_message, session_id, options)
        if "--resume" in options and "--fork-session" not in options:
            self.session_id = options[options.index("--resume") + 1]
        if "--permission-mode" in options:
            self.mode = options[options.index("--permission-mode") + 1]

    def receive_message(self, message):
        if message["type"] == "control_request":
            self.handle_call(message["request_id"], message["request"])
        elif message["type"] == "control_response":
            self.approvals.append(
                message["response"].get("response", {}).get("behavior") == "allow"
            )
        else:
            self.handle_user_message(message)

    def handle_user_message(self, message):
        content = message["message"]["content"]
        text = content if isinstance(content, str) else content[0]["text"]
        if uuid := message.get("uuid"):
            for state in ("queued", "started"):
                self.send_message(type="command_lifecycle", command_uuid=uuid, state=state)
        # Steering that arrives after the end of a run starts another run.
        is_steering = uuid and self.is_turn_running
        (self.steering_texts if is_steering else self.queued_prompts).append(text)

    def handle_call(self, request_id, request):
        if has_rejected_value(request):
            response = {"subtype": "error", "error": "Invalid value"}
        else:
            response = {"subtype": "success", "response": self.build_result(request)}
        self.send_message(type="control_response", response={"request_id": request_id, **response})

    def build_result(self, request):
        match request["subtype"]:
            case "initialize":
                models = [
                    {"value": "haiku"},
                    {"value": "opus[1m]", "supportedEffortLevels": ["low", "high"]},
                ]
                return {"models": models, "current_permission_mode": self.mode}
            case "get_settings":
                return {"effective": self.user_settings}
            case "set_permission_mode":
                self.mode = request["mode"]
            case "interrupt":
                self.is_interrupted = self.is_turn_running
                return {"still_queued": []}
        return {}

    def send_turn_start(self):
        self.send_message(
            type="system", subtype="init", session_id=self.session_id, permissionMode=self.mode
        )

    def say(self, text, **fields):
        message = {"id": self.allocate_item_id(), "content": [{"type": "text", "text": text}]}
        self.send_message(type="assistant", message=message, uuid=self.history_anchor, **fields)

    def request(self, command):
        request = {"subtype": "can_use_tool", "tool_name": "Bash", "input": {"command": command}}
        self.send_message(type="control_request", request_id=command, request=request)

    def send_turn_end(self):
        reason = "aborted_streaming" if self.is_interrupted else "completed"
        self.send_message(type="result", subtype="success", terminal_reason=reason)
        if not self.queued_prompts:
            self.send_message(type="system", subtype="session_state_changed", state="idle")


class FakeJsonRpcAgent(FakeAgent):
    """A subclass's `build_result` returns None for a call that it does not answer at once."""

    def receive_message(self, message):
        if "method" not in message:
            self.approvals.append(self.is_approval(message.get("result", {})))
            return
        rpc_id = message.get("id")
        params = message.get("params", {})
        if has_rejected_value(params):
            self.send_error(rpc_id, "Invalid value")
        elif (result := self.build_result(message["method"], params, rpc_id)) is not None:
            self.send_message(id=rpc_id, result=result)

    def send_error(self, rpc_id, message):
        self.send_message(id=rpc_id, error={"code": -32600, "message": message})


class FakeCodex(FakeJsonRpcAgent):
    """`codex app-server`."""

    user_config = None

    def build_result(self, method, params, rpc_id):
        match method:
            case "initialized":
                return None
            case "config/read":
                return {"config": self.user_config}
            case "model/list":
                efforts = [{"reasoningEffort": "low"}, {"reasoningEffort": "high"}]
                return {"data": [{"id": "gpt-5.5", "supportedReasoningEfforts": efforts}]}
            case "thread/start" | "thread/resume" | "thread/fork":
                if method == "thread/resume":
                    self.session_id = params["threadId"]
                return {"thread": {"id": self.session_id}, "model": "gpt-5.5"}
            case "turn/start":
                self.queued_prompts.append(params["input"][0]["text"])
            case "turn/steer":
                if not self.is_running_turn(params["expectedTurnId"]):
                    self.send_error(rpc_id, "no active turn to steer")
                    return None
                self.steering_texts.append(params["input"][0]["text"])
            case "turn/interrupt" if self.is_running_turn(params["turnId"]):
                self.is_interrupted = True
        return {}

    def is_running_turn(self, turn_id):
        return self.is_turn_running and turn_id == self.history_anchor

    def is_approval(self, result):
        return result.get("decision") == "accept"

    def build_params(self, **params):
        return {"threadId": self.session_id, "turnId": self.history_anchor, **params}

    def send_turn_start(self):
        params = self.build_params(turn={"id": self.history_anchor})
        self.send_message(method="turn/started", params=params)

    def say(self, text, **fields):
        item = {"id": self.allocate_item_id(), "type": "agentMessage", "text": text}
        self.send_message(method="item/completed", params=self.build_params(item=item), **fields)

    def request(self, command):
        params = self.build_params(itemId=command[:20], command=command)
        self.send_message(id=command, method="item/commandExecution/requestApproval", params=params)

    def send_turn_end(self):
        status = "interrupted" if self.is_interrupted else "completed"
        params = self.build_params(turn={"id": self.history_anchor, "status": status})
        self.send_message(method="turn/completed", params=params)


class FakeACP(FakeJsonRpcAgent):
    """An ACP agent that has every optional capability."""

    program_name = "fake"

    def __init__(self, send_message, session_id="s", options=()):
        super().__init__(send_message, session_id, options)
        self.prompt_id = None
        self.is_turn_prompted = False
        self.choices = {
            "mode": ["default", "acceptEdits", "plan"],
            "model": ["small", "vendor/Large"],
            "effort": ["low", "high"],
        }
        self.settings = {key: values[0] for key, values in self.choices.items()}

    def build_result(self, method, params, rpc_id):
        match method:
            case "initialize":
                return self.build_initialize_result()
            case "session/load":
                self.session_id = params["sessionId"]
                self.say("History.")
            case "session/set_config_option":
                self.settings[params["configId"]] = params["value"]
            case "session/prompt":
                self.prompt_id = rpc_id
                self.queued_prompts.append(params["prompt"][0]["text"])
                return None
            case "session/cancel":
                self.is_interrupted = self.prompt_id is not None
                return None
            case "_session/steering":
                if self.prompt_id is None:
                    return {"outcome": "promptRequired"}
                self.steering_texts.append(params["prompt"][0]["text"])
                return {"outcome": "injected"}
        return {"sessionId": self.session_id, "configOptions": self.build_config_options()}

    def build_initialize_result(self):
        capabilities = {
            "loadSession": True,
            "promptCapabilities": {"image": True},
            "mcpCapabilities": {"http": True},
            "sessionCapabilities": {"fork": {}, "systemPrompt": {}},
        }
        return {
            "protocolVersion": 1,
            "agentInfo": {"name": self.program_name},
            "agentCapabilities": capabilities,
            "_meta": {"steering": {"supported": True}},
        }

    def build_config_options(self):
        return [
            {
                "id": key,
                "currentValue": self.settings[key],
                "options": [{"value": value} for value in values],
            }
            for key, values in self.choices.items()
        ]

    def is_approval(self, result):
        return result.get("outcome", {}).get("optionId") == "allow_once"

    def start_turn(self):
        # The turn has been running since its prompt arrived, so it may be interrupted already.
        self.is_turn_running = True
        self.is_turn_prompted = self.prompt_id is not None
        self.turn_count += 1

    def send_update(self, update, **fields):
        params = {"sessionId": self.session_id, "update": update}
        self.send_message(method="session/update", params=params, **fields)

    def say(self, text, **fields):
        content = {"type": "text", "text": text}
        self.send_update({"sessionUpdate": "agent_message_chunk", "content": content}, **fields)

    def request(self, command):
        options = [{"optionId": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
        call = {"toolCallId": command[:20], "kind": "execute", "rawInput": {"command": command}}
        params = {"sessionId": self.session_id, "toolCall": call, "options": options}
        self.send_message(id=command, method="session/request_permission", params=params)

    def send_turn_end(self):
        if not self.is_turn_prompted:
            return
        cursor = {"cursorId": self.history_anchor, "capabilities": {"fork": {}}}
        self.send_update({"sessionUpdate": "cursor_update", **cursor})
        stop_reason = "cancelled" if self.is_interrupted else "end_turn"
        self.send_message(id=self.prompt_id, result={"stopReason": stop_reason})
        self.prompt_id = None
        self.is_interrupted = False


FAKE_AGENTS = {"claude": FakeClaude, "codex": FakeCodex, "acp": FakeACP}
