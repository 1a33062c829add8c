"""Redaction of the secrets in an agent's environment."""

import json
from random import Random

import pytest

import agentproto as ap
from agentproto.adapters.redaction import Redactor
from agentproto.streams import check_stream

from ..adapters.acp_lines import make_chunk, make_permission_request, make_rpc, make_update
from ..adapters.claude_lines import make_system
from ..adapters.support import (
    LOGS,
    detect_adapter_class,
    get_notices,
    iter_container_keys,
    make_elicitation_resolution,
)
from .support import (
    connect_driver,
    for_each_agent,
    get_last_answer,
    get_last_error_message,
    get_user_messages,
    start_driver_turn,
)

SECRET = "QzJx-0123456789-XjZq"
ENV = {"API_KEY": SECRET, "DB_PASSWORD": "postgres", "HOME": "/home/someone-with-a-long-name"}


def make_redactor(**variables):
    return Redactor(variables.items())


@pytest.mark.parametrize(
    ("name", "is_secret"),
    [
        ("API_KEY", True),
        ("github_token", True),
        ("SECRET", True),
        ("PGPASSWORD", True),
        ("KEY_FILE", False),
        ("TOKENIZER", False),
        ("HOME", False),
    ],
)
def test_name_suffix_marks_secret(name, is_secret):
    expected = f"a${name}b" if is_secret else f"a{SECRET}b"
    assert Redactor([(name, SECRET)]).redact(f"a{SECRET}b") == expected


@pytest.mark.parametrize(("length", "expected"), [(15, "x" * 15), (16, "$KEY")])
def test_minimum_length_of_long_secret(length, expected):
    assert make_redactor(KEY="x" * length).redact("x" * length) == expected


def test_short_secret_is_redacted_as_word_in_errors():
    redactor = make_redactor(**ENV)
    text = "postgresql rejects postgres, not my_postgres"
    assert redactor.redact(text) == text
    assert redactor.redact_error(text) == "postgresql rejects $DB_PASSWORD, not my_postgres"


@pytest.mark.parametrize("secret", [SECRET, "postgres"])
def test_error_is_redacted_with_secrets_of_one_length(secret):
    assert make_redactor(KEY=secret).redact_error(f"Bad key: {secret}.") == "Bad key: $KEY."


@pytest.mark.parametrize("name", ["KEY", "Authorization"])
@pytest.mark.parametrize("value", ["", " \n"])
def test_blank_value_is_no_secret(name, value):
    assert Redactor([(name, value)]).redact_error("a \n b") == "a \n b"


@pytest.mark.parametrize(
    ("url", "text", "expected"),
    [
        (f"postgres://app:{SECRET}@db/shop", f"app:{SECRET}@db", "app:$URL@db"),
        (f"redis://:{SECRET}@cache", SECRET, "$URL"),
        ("amqp://app:p%40ss@broker", "p%40ss or p@ss", "$URL or $URL"),
        ("amqp://app:p@ss@broker", "p@ss", "$URL"),
        ("http://proxy:8080/a@b", "proxy 8080 8080/a", "proxy 8080 8080/a"),
        ("ssh://git@host", "git", "git"),
    ],
)
def test_url_password(url, text, expected):
    assert make_redactor(URL=url).redact_error(text) == expected


def test_other_spellings_of_secret():
    secret = f'{SECRET}"\\(+'
    redactor = make_redactor(KEY=f"{secret}\n")
    assert redactor.redact(f"<{secret}>") == "<$KEY>"
    assert redactor.redact(json.dumps({"a": secret})) == '{"a": "$KEY"}'


def test_longer_secret_has_priority():
    redactor = make_redactor(KEY=SECRET, LONG_KEY=f"{SECRET}-2")
    assert redactor.redact(f"{SECRET}-2 {SECRET}-3") == "$LONG_KEY $KEY-3"


def split_randomly(text, random):
    indexes = sorted(random.choices(range(len(text) + 1), k=random.randint(0, len(text))))
    return [text[start:end] for start, end in zip([0, *indexes], [*indexes, None], strict=True)]


def test_any_chunking_gives_same_text():
    random = Random(1)
    for _ in range(500):
        # With two letters and a shared block, secrets overlap themselves and each other.
        block = "".join(random.choices("ab", k=random.randint(1, 8))) * 20
        secrets = [
            block[random.randint(0, 2) :][:16] + random.choice(["", "a", "bb"]) for _ in "12"
        ]
        redactor = make_redactor(A_KEY=secrets[0], B_KEY=secrets[1])
        fragments = [*secrets, secrets[0][:9], secrets[1][7:], "a", "b", " "]
        text = "".join(random.choices(fragments, k=8))
        output = ""
        remainder = ""
        for chunk in split_randomly(text, random):
            redacted, remainder = redactor.redact_chunk(remainder + chunk)
            output += redacted
            assert len(remainder) < 18
        assert output + redactor.redact(remainder) == redactor.redact(text), (secrets, text)


def make_delta_message(agent_name, text):
    if agent_name == "acp":
        return make_chunk(text)
    if agent_name == "codex":
        return {"method": "item/agentMessage/delta", "params": {"itemId": "m", "delta": text}}
    delta = {"type": "text_delta", "text": text}
    return {"type": "stream_event", "event": {"type": "content_block_delta", "delta": delta}}


@for_each_agent
@pytest.mark.parametrize("is_interrupted", [False, True])
def test_streamed_answer_is_redacted(agent_name, is_interrupted):
    random = Random(2)
    harness = connect_driver(agent_name, env=ENV)
    text = f"{SECRET}{SECRET[:5]} postgres {ENV['HOME']} {SECRET} {SECRET[:-1]}"
    for _ in range(20):
        harness.start_turn()
        if agent_name == "codex":
            item = {"id": "m", "type": "agentMessage", "text": ""}
            harness.receive({"method": "item/started", "params": {"item": item}})
        harness.receive(
            *(make_delta_message(agent_name, chunk) for chunk in split_randomly(text, random))
        )
        if is_interrupted:
            harness.exchange(harness.interrupt())
        harness.end_turn()
        deltas = [event.payload for event in harness.events if event.type == "content.delta"]
        answer = "".join(delta.delta for delta in deltas if delta.stream_kind == "assistant_text")
        assert answer == text.replace(SECRET, "$API_KEY")
        harness.events.clear()


@for_each_agent
def test_agent_gets_exact_prompt_and_policy_exact_action(agent_name):
    harness = connect_driver(agent_name, env=ENV)
    assert SECRET in str(harness.start_turn(f"Use {SECRET}"))
    harness.agent.request(f"login --no-prompt --key {SECRET}")
    harness.exchange()
    adapter = harness.driver.adapter
    assert adapter.get_action(adapter.pending_request.request_id).command.endswith(SECRET)
    assert adapter.pending_request.prompt.endswith("$API_KEY")
    assert get_user_messages(harness.events) == ["Use $API_KEY"]


def test_short_secret_is_redacted_in_warning_and_error():
    harness = start_driver_turn("claude", env=ENV)
    harness.agent.say("postgres")
    harness.exchange()
    harness.receive(make_system("api_error", text="Bad postgres"))
    harness.driver.fail("Bad postgres")
    assert harness.driver.stop_reason == "Bad $DB_PASSWORD"
    harness.driver.ended("Bad postgres")
    assert get_last_answer(harness.events) == "postgres"
    assert get_notices(harness.events) == [("api_error", "Bad $DB_PASSWORD")]
    assert get_last_error_message(harness.events) == "Bad $DB_PASSWORD"


def test_secret_is_no_field_id_or_choice_value():
    harness = start_driver_turn("acp", env=ENV)
    schema = {"properties": {SECRET: {"enum": [SECRET]}}}
    harness.receive(make_rpc("elicitation/create", 1, requestedSchema=schema))
    request = harness.driver.adapter.pending_request
    assert SECRET not in ap.to_json(request)
    answer = {"fieldId": "1", "kind": "choice", "values": ["1"]}
    harness.driver.answer(make_elicitation_resolution(request, answer))
    assert harness.drain_sent()[0]["result"]["content"] == {SECRET: SECRET}


def test_mcp_server_variables_are_secrets():
    mcp_servers = {
        "local": {"command": "serve", "env": {"TOKEN": SECRET}},
        "web": {"url": "https://mcp.test/", "headers": {"X-Key": SECRET[::-1]}},
    }
    harness = connect_driver("acp", mcp_servers=mcp_servers)
    harness.run_turn(answer=f"{SECRET} {SECRET[::-1]}")
    assert get_last_answer(harness.events) == "$TOKEN $X-Key"


def test_credentials_of_an_mcp_server_are_secrets():
    url = f"https://user:{SECRET[::-1]}@mcp.test/"
    server = {"url": url, "headers": {"Authorization": f"Bearer {SECRET}"}}
    harness = connect_driver("acp", mcp_servers={"web": server})
    harness.run_turn(answer=f"{SECRET} {SECRET[::-1]}")
    assert get_last_answer(harness.events) == "$Authorization $MCP_URL"


# Every text of every message

FORM_SCHEMA = {
    "properties": {
        "color": {"type": "string", "title": "Color", "description": "Any", "enum": ["red"]},
        "size": {"type": "string", "oneOf": [{"const": "small", "title": "Small"}]},
        "name": {"type": "string", "default": "none"},
    }
}
MESSAGES_BY_LOG = {
    name: [json.loads(line) for line in log.splitlines()] for name, log in LOGS.items()
} | {
    "acp-requests": [
        make_update("notice", title="Title", description="Text"),
        make_update("plan_update", plan={"type": "markdown", "planId": "p", "content": "Plan"}),
        make_rpc("elicitation/create", 1, message="Choose", requestedSchema=FORM_SCHEMA),
        make_permission_request(2, "allow_once", title="Title", rawInput={"query": "text"}),
    ]
}


def is_identifier_key(key):
    """Return whether `key` names an id, which the agent generates and events keep unchanged."""
    return isinstance(key, str) and key.endswith(("id", "Id", "ID"))


def convert_with_redactor(adapter_class, messages):
    adapter = adapter_class()
    adapter.attach_driver(cwd="/w", first_turn_id="turn", redactor=make_redactor(**ENV))
    events = [event for message in messages for event in adapter.feed(message)]
    return events + adapter.abandon()


@pytest.mark.parametrize("log_name", MESSAGES_BY_LOG)
def test_no_event_has_part_of_secret(log_name):
    original_text = json.dumps(MESSAGES_BY_LOG[log_name])
    adapter_class = detect_adapter_class("\n".join(map(json.dumps, MESSAGES_BY_LOG[log_name])))
    keys = {key for _, key in iter_container_keys(MESSAGES_BY_LOG[log_name])}
    redacted_count = 0
    for key in sorted(keys, key=str):
        messages = json.loads(original_text)
        locations = [
            container
            for container, other_key in iter_container_keys(messages)
            if other_key == key and isinstance(container[key], str)
        ]
        if is_identifier_key(key) or not locations:
            continue
        for container in locations:
            # The repetitions exceed most limits, so truncating first would leave part of one.
            container[key] += SECRET * 250
        events = convert_with_redactor(adapter_class, messages)
        text = "".join(map(ap.to_json, events))
        assert SECRET[:2] not in text, key
        assert SECRET[-2:] not in text, key
        assert check_stream(events) is None
        redacted_count += "$API_KEY" in text
    assert redacted_count >= 2
