"""Calls to an agent, and scripts, which are sequences of calls."""

from collections.abc import Generator
from typing import Any, NamedTuple

from ..kit import JsonObject


class Call(NamedTuple):
    """A request to the agent that has a response."""

    method: str
    params: JsonObject


# A generator that yields calls. It is sent each result, or has a `CallError` thrown into it.
type Script = Generator[Call, Any]


class ScriptError(Exception):
    """A script cannot continue. The message is for the user."""


class CallError(ScriptError):
    """The agent responded to a call with an error, which has a JSON-RPC `code` or None."""

    def __init__(self, message: str, code: object = None) -> None:
        super().__init__(message)
        self.code = code


class ArgumentError(ScriptError):
    """The agent cannot honor the caller's argument at `path`."""

    def __init__(self, message: str, path: tuple[str, ...]) -> None:
        super().__init__(message)
        self.path = path
