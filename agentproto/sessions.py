"""Opening, resuming and branching a V6 session."""

from typing import Annotated, Literal, TypeAlias

from ._shared.v6_fields import JSON_SIZE_RULE, have_same_canonical_json, make_json_limits
from ._shared.v6_parsers import make_named_parsers
from .foundation import (
    AgentConfigurationRevisionId,
    AgentProviderConversationId,
    AgentProviderHistoryAnchor,
    AgentSessionId,
    AgentTurnId,
)
from .kit import Faults, JsonObject, fault, model, rule
from .kit.internal import join_surrogates

__all__ = [
    "AgentSessionBinding", "AgentSessionBranchInput", "AgentSessionBranchSource",
    "AgentSessionConfiguration", "AgentSessionCreateInput", "AgentSessionOpenDisposition",
    "AgentSessionOpenInput", "AgentSessionResumeInput", "AgentThroughTurn",
    "matches_agent_session_binding", "parse_agent_session_binding",
    "parse_agent_session_configuration", "parse_agent_session_open_input",
    "safe_parse_agent_session_binding", "safe_parse_agent_session_configuration",
    "safe_parse_agent_session_open_input",
]  # fmt: skip

AgentSessionOpenDisposition: TypeAlias = Literal["created", "resumed", "branched"]


@model
class AgentSessionBinding:
    """The provider's conversation that stores a session."""

    conversation_id: AgentProviderConversationId
    history_anchor: AgentProviderHistoryAnchor | None = None


@model
class AgentSessionConfiguration:
    """A session's settings as free-form JSON, with the revision that identifies them."""

    revision: AgentConfigurationRevisionId
    values: Annotated[JsonObject, make_json_limits(extra_depth=1), JSON_SIZE_RULE]


@model
class AgentSessionCreateInput:
    """The input that creates a session."""

    operation: Literal["create"] = "create"
    session_id: AgentSessionId
    configuration: AgentSessionConfiguration


@model
class AgentSessionResumeInput:
    """The input that resumes the session identified by `binding`."""

    operation: Literal["resume"] = "resume"
    session_id: AgentSessionId
    binding: AgentSessionBinding
    configuration: AgentSessionConfiguration


@model
class AgentThroughTurn:
    """The last turn that a branch inherits from its source."""

    turn_id: AgentTurnId
    history_anchor: AgentProviderHistoryAnchor


@model
class AgentSessionBranchSource:
    """The session that a branch starts from, and the last turn that the branch inherits."""

    session_id: AgentSessionId
    binding: AgentSessionBinding
    through_turn: AgentThroughTurn


@model
class AgentSessionBranchInput:
    """The input that creates a session with the history of `source`."""

    operation: Literal["branch"] = "branch"
    session_id: AgentSessionId
    source: AgentSessionBranchSource
    configuration: AgentSessionConfiguration

    @rule
    def _check_session_id_is_new(self) -> Faults:
        if join_surrogates(self.session_id) == join_surrogates(self.source.session_id):
            yield fault("must differ from source.sessionId", "sessionId")


AgentSessionOpenInput: TypeAlias = (
    AgentSessionCreateInput | AgentSessionResumeInput | AgentSessionBranchInput
)


def matches_agent_session_binding(actual: object, expected: object) -> bool:
    """Return whether `actual` and `expected` are valid session bindings and are equal."""
    return have_same_canonical_json(AgentSessionBinding, actual, expected)


parse_agent_session_binding, safe_parse_agent_session_binding = make_named_parsers(
    AgentSessionBinding, "session_binding"
)
parse_agent_session_configuration, safe_parse_agent_session_configuration = make_named_parsers(
    AgentSessionConfiguration, "session_configuration"
)
parse_agent_session_open_input, safe_parse_agent_session_open_input = make_named_parsers(
    AgentSessionOpenInput, "session_open_input"
)
