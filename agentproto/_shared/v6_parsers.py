"""The factory of V6's named parsers, such as `parse_agent_event`."""

import sys
from collections.abc import Callable
from typing import TypeForm

from ..kit import SafeParseResult
from ..kit.internal import call_safely, make_parser


def make_named_parsers[T](
    target_type: TypeForm[T], name: str
) -> tuple[Callable[[object], T], Callable[[object], SafeParseResult[T]]]:
    """Create `parse_agent_<name>` and `safe_parse_agent_<name>` for the type `Agent<Name>`.

    The caller must store them under those names, where pickle looks for them.
    """
    parse = make_parser(target_type)

    def safe_parse(value: object) -> SafeParseResult[T]:
        return call_safely(parse, value)

    type_name = "Agent" + name.title().replace("_", "")
    for function, prefix, outcome in (
        (parse, "parse", "Raise `AgentProtocolValidationError` if it is invalid."),
        (safe_parse, "safe_parse", "Return a result that has `data` or `issues`."),
    ):
        function.__name__ = f"{prefix}_agent_{name}"
        function.__qualname__ = function.__name__
        function.__module__ = sys._getframemodulename(1) or ""
        function.__doc__ = f"Parse an `{type_name}` from `value`. {outcome}"
        function.__annotations__ = {"value": object}
    return parse, safe_parse
