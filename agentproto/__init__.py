"""Validated messages for coding-agent protocols, in pure Python with no dependencies.

    event = agentproto.parse_json(agentproto.AgentEvent, line)
    if event.type == "content.delta":
        print(event.payload.delta)

These functions accept any model, union of models or constrained scalar:

    parse, parse_json              Validate decoded JSON or JSON text, or raise
                                   AgentProtocolValidationError.
    safe_parse, safe_parse_json    The same, with a result that has `data` or `issues`.
    to_json, to_dict               Serialize to canonical text, or to dicts and lists.
    json_schema_of                 Describe a type as a JSON Schema.

All of Agent Protocol V6 is exported too, and loaded on first use. For a shorter page, call help()
on one of its modules: events, items, requests, artifacts, turns, sessions, capabilities,
foundation (ids and errors) or timestamps. The rest of the package is in these modules:

    adapters       The output of Claude Code, Codex and ACP agents, as V6 events.
    host           Run one of those agents, and answer its requests.
    streams        V6 over time: logs, order rules, transcripts and writing a turn.
    json_schema    The published V6 schemas.
    invoke         The Streamable Invoke Protocol.
    amtp           The Agent Markdown Transfer Protocol.
    sse            Server-Sent Events framing.
    kit            Declare validated messages of your own.
    cli            The `agentproto` command.

A vendored copy has only the selected components. MIT licensed; see LICENSE in this directory.
"""

# This file uses only syntax that old Pythons can parse, so that they reach the version check.
# The next two lines are for a vendored copy, which may lack any of the modules named below.
# mypy: disable-error-code="import-not-found"
# pyright: reportMissingImports=false

import sys

if sys.version_info < (3, 15):  # noqa: UP036
    raise ImportError(f"agentproto needs Python 3.15 or later, not {sys.version.split()[0]}")

__version__ = "0.4.0"

TYPE_CHECKING = False  # Type checkers recognize the name, and importing `typing` is slow.

if TYPE_CHECKING:
    from .artifacts import *
    from .capabilities import *
    from .events import *
    from .foundation import *
    from .items import *
    from .requests import *
    from .sessions import *
    from .timestamps import *
    from .turns import *

    # `X as X` marks a name as exported. Keep this list equal to `_KIT_NAMES`.
    from .kit import (
        NULL as NULL,
        AgentProtocolValidationError as AgentProtocolValidationError,
        FrozenDict as FrozenDict,
        JsonObject as JsonObject,
        JsonValue as JsonValue,
        ParseFailure as ParseFailure,
        ParseSuccess as ParseSuccess,
        SafeParseResult as SafeParseResult,
        ValidationIssue as ValidationIssue,
        json_schema_of as json_schema_of,
        parse as parse,
        parse_json as parse_json,
        safe_parse as safe_parse,
        safe_parse_json as safe_parse_json,
        to_dict as to_dict,
        to_json as to_json,
    )
else:
    _KIT_NAMES = (
        "NULL", "AgentProtocolValidationError", "FrozenDict", "JsonObject", "JsonValue",
        "ParseFailure", "ParseSuccess", "SafeParseResult", "ValidationIssue", "json_schema_of",
        "parse", "parse_json", "safe_parse", "safe_parse_json", "to_dict", "to_json",
    )  # fmt: skip
    # In dependency order, so that the search for a name imports no unnecessary module.
    _V6_MODULES = (
        "foundation", "artifacts", "items", "requests", "events", "sessions", "turns",
        "capabilities", "timestamps",
    )  # fmt: skip
    # Maps each module to the `agentproto vendor` components that provide it.
    _COMPONENTS_BY_MODULE = {
        **dict.fromkeys(_V6_MODULES, "v6"),
        **{name: name for name in ("adapters", "amtp", "cli", "host", "invoke", "kit", "streams")},
        "json_schema": "schemas and v6",
        "sse": "invoke or amtp",
    }

    def _list_modules_for_bundlers() -> None:
        """Name every module for PyInstaller and Nuitka, which follow import statements.

        This function is never called.
        """
        from . import (  # noqa: F401
            adapters, amtp, artifacts, capabilities, cli, events, foundation, host, invoke, items,
            json_schema, kit, requests, sessions, sse, streams, timestamps, turns,
        )  # fmt: skip

    def _import_submodule(name: str) -> object:
        """Import the submodule `name`, or return None if this copy lacks it."""
        try:
            return __import__(name, globals(), level=1)
        except ModuleNotFoundError as error:
            if error.name != f"{__name__}.{name}":
                raise
            return None

    def __getattr__(name: str) -> object:
        """Load the submodule or exported object `name` on first access."""
        message = f"module {__name__!r} has no attribute {name!r}"
        if name in _COMPONENTS_BY_MODULE:
            module = _import_submodule(name)
            if module is None:
                components = _COMPONENTS_BY_MODULE[name]
                raise AttributeError(
                    f"{message}; it comes with {components}, which this copy lacks"
                )
            return module
        if name in _KIT_NAMES:
            return globals().setdefault(name, getattr(_import_submodule("kit"), name))
        v6_modules = filter(None, map(_import_submodule, _V6_MODULES))
        if name == "__all__":
            return [*_KIT_NAMES, *(export for module in v6_modules for export in module.__all__)]
        if name.startswith("_"):  # Tools probe for such names, which must import nothing.
            raise AttributeError(message)
        for module in v6_modules:
            if name in module.__all__:
                return globals().setdefault(name, getattr(module, name))
        if _import_submodule("events") is None:
            raise AttributeError(f"{message}; this copy lacks v6")
        raise AttributeError(message)

    def __dir__() -> list[str]:
        """List every attribute name, loaded or not."""
        return sorted({*globals(), *__getattr__("__all__")})
