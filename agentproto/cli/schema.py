"""`schema`: list the published V6 schemas, or print one."""

import json

from ..json_schema import AGENT_PROTOCOL_JSON_SCHEMA_REGISTRY
from ..kit.internal import format_suggestion
from .errors import CommandError
from .format_detection import normalize_type_name
from .terminal import write_data


def run_command(schema_name: str | None) -> int:
    """Print the schema `schema_name`, or list the names if it is None, and return the exit status.

    Raise `CommandError` if there is no such schema.
    """
    artifacts = {artifact.name: artifact for artifact in AGENT_PROTOCOL_JSON_SCHEMA_REGISTRY}
    if schema_name is None:
        print(*artifacts, sep="\n")
        return 0
    name = normalize_type_name(schema_name.split(".")[-1])
    if name not in artifacts:
        suggestion = format_suggestion(name, artifacts)
        raise CommandError(f"no such schema{suggestion}; choose from {', '.join(artifacts)}")
    write_data(json.dumps(artifacts[name].schema, indent=2) + "\n")
    return 0
