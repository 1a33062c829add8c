"""The ten published V6 schema artifacts, derived from the declarations on access."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Final, Literal

from .artifacts import AgentArtifactDescriptor
from .capabilities import AgentCapabilities
from .events import AgentEvent
from .foundation import AGENT_PROTOCOL_VERSION
from .kit import JsonValue
from .kit.internal import JSON_SCHEMA_DIALECT, build_schema_document
from .requests import AgentRequest, AgentRequestResolution
from .sessions import AgentSessionBinding, AgentSessionConfiguration, AgentSessionOpenInput
from .turns import AgentTurnInputContent, AgentTurnRunInput

AGENT_PROTOCOL_JSON_SCHEMA_DIALECT: Final = JSON_SCHEMA_DIALECT


@dataclass(frozen=True)
class AgentProtocolJsonSchemaArtifact:
    """A schema and its metadata. `parser_invariants` names the rules that it cannot express."""

    name: str
    description: str
    _kind: Any = field(repr=False, compare=False)  # The type that the schema describes.
    direction: Literal["input", "output"]
    parser_invariants: tuple[str, ...] = ()
    protocol_version: int = AGENT_PROTOCOL_VERSION
    dialect: str = JSON_SCHEMA_DIALECT

    @property
    def contract_id(self) -> str:
        """The id of this schema in the TypeScript reference implementation."""
        return f"agenai.agent-protocol.{self.name}"

    @property
    def schema(self) -> dict[str, JsonValue]:
        """The schema as new dicts and lists, so that mutating it cannot invalidate `sha256`."""
        schema_id = (
            f"urn:agenai:agent-protocol.{self.name}:v{self.protocol_version}:{self.direction}"
        )
        title = f"Agent{self.name.title().replace('-', '')}"
        metadata = {
            "$schema": self.dialect,
            "$id": schema_id,
            "title": title,
            "description": self.description,
        }
        return {**metadata, **build_schema_document(self._kind, published=True)}

    @cached_property
    def sha256(self) -> str:
        """The digest of the schema as compact JSON with sorted keys, plus a line feed."""
        text = json.dumps(self.schema, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        return hashlib.sha256(f"{text}\n".encode()).hexdigest()

    def to_dict(self) -> dict[str, JsonValue]:
        """Return the artifact in the format that the TypeScript package publishes."""
        return {
            "contractId": self.contract_id,
            "protocolVersion": self.protocol_version,
            "direction": self.direction,
            "dialect": self.dialect,
            "parserInvariants": list(self.parser_invariants),
            "sha256": self.sha256,
            "schema": self.schema,
        }


# Each description is part of a published digest, so it must not change.
AGENT_SESSION_BINDING_JSON_SCHEMA: Final = AgentProtocolJsonSchemaArtifact(
    "session-binding", "Where a session lives at its provider.", AgentSessionBinding, "output"
)
AGENT_SESSION_CONFIGURATION_JSON_SCHEMA: Final = AgentProtocolJsonSchemaArtifact(
    "session-configuration",
    "The settings of a session, at one revision.",
    AgentSessionConfiguration,
    "input",
    ("configuration_entry_count", "serialized_bytes"),
)
AGENT_SESSION_OPEN_INPUT_JSON_SCHEMA: Final = AgentProtocolJsonSchemaArtifact(
    "session-open-input",
    "What a host sends to create, resume or branch a session.",
    AgentSessionOpenInput,
    "input",
    ("configuration_entry_count", "distinct_branch_session_ids", "serialized_bytes"),
)
AGENT_TURN_INPUT_CONTENT_JSON_SCHEMA: Final = AgentProtocolJsonSchemaArtifact(
    "turn-input-content",
    "The text and images that a turn starts from.",
    AgentTurnInputContent,
    "input",
    ("inline_image_decoded_byte_size", "serialized_bytes"),
)
AGENT_TURN_RUN_INPUT_JSON_SCHEMA: Final = AgentProtocolJsonSchemaArtifact(
    "turn-run-input",
    "What a host sends to run a turn.",
    AgentTurnRunInput,
    "input",
    ("inline_image_decoded_byte_size", "serialized_bytes"),
)
AGENT_REQUEST_JSON_SCHEMA: Final = AgentProtocolJsonSchemaArtifact(
    "request",
    "An agent's request for an approval or for answers.",
    AgentRequest,
    "output",
    ("unique_field_ids", "unique_choice_values"),
)
AGENT_REQUEST_RESOLUTION_JSON_SCHEMA: Final = AgentProtocolJsonSchemaArtifact(
    "request-resolution",
    "A host's reply to a request.",
    AgentRequestResolution,
    "input",
    ("request_resolution_correlation", "unique_choice_selections"),
)
AGENT_CAPABILITIES_JSON_SCHEMA: Final = AgentProtocolJsonSchemaArtifact(
    "capabilities",
    "What an agent can do.",
    AgentCapabilities,
    "output",
    (
        "canonical_artifact_kinds",
        "canonical_authentication_flows",
        "canonical_configuration_field_keys",
        "canonical_configuration_option_ids",
        "canonical_image_input_media_types",
        "canonical_image_input_source_kinds",
        "image_input_pixels_bounded_by_dimensions",
        "image_input_total_bytes_admits_max_image",
        "image_input_total_bytes_bounded_by_count",
    ),
)
AGENT_ARTIFACT_DESCRIPTOR_JSON_SCHEMA: Final = AgentProtocolJsonSchemaArtifact(
    "artifact-descriptor",
    "A plan, diff or file that travels outside the stream.",
    AgentArtifactDescriptor,
    "output",
)
AGENT_EVENT_JSON_SCHEMA: Final = AgentProtocolJsonSchemaArtifact(
    "event",
    "One event that an agent emits.",
    AgentEvent,
    "output",
    (
        "event_state_correlation",
        "file_change_path_ordering_and_uniqueness",
        "item_detail_identification",
        "non_empty_provider_refs",
        "request_semantics",
        "serialized_bytes",
        "terminal_error_consistency",
    ),
)

AGENT_PROTOCOL_JSON_SCHEMA_REGISTRY: Final = (
    AGENT_SESSION_BINDING_JSON_SCHEMA,
    AGENT_SESSION_CONFIGURATION_JSON_SCHEMA,
    AGENT_SESSION_OPEN_INPUT_JSON_SCHEMA,
    AGENT_TURN_INPUT_CONTENT_JSON_SCHEMA,
    AGENT_TURN_RUN_INPUT_JSON_SCHEMA,
    AGENT_REQUEST_JSON_SCHEMA,
    AGENT_REQUEST_RESOLUTION_JSON_SCHEMA,
    AGENT_CAPABILITIES_JSON_SCHEMA,
    AGENT_ARTIFACT_DESCRIPTOR_JSON_SCHEMA,
    AGENT_EVENT_JSON_SCHEMA,
)
