"""Small documents and sessions for the AMTP tests."""

import pytest

from agentproto import amtp, parse

from ..support import EXAMPLES

PAGE = (EXAMPLES / "page.md").read_text(encoding="utf-8")
# The fields of a document that must survive a round trip through markdown.
LOSSLESS_FIELDS = (
    "title", "actions", "forms", "links", "metadata", "structured_data", "pagination",
    "permissions", "policies", "skills",
)  # fmt: skip


def make_document(**fields):
    empty = {"nodes": [], "actions": [], "forms": [], "links": [], "metadata": {}}
    wire = {"type": "document", "version": "1.0", "title": "T", "path": "/", **empty, **fields}
    return parse(amtp.AMTPDocument, wire)


def make_action(name="go", **fields):
    return {"id": name, "method": "POST", "endpoint": "/go", **fields}


def make_form(*fields, **members):
    return {
        "id": "F",
        "action": "F",
        "method": "POST",
        "endpoint": "/f",
        "fields": fields,
    } | members


def make_session(**fields):
    times = {"createdAt": "2020-01-01T00:00:00Z", "lastActivityAt": "2020-01-01T00:00:00Z"}
    authorization = {"capabilities": [], "permissions": [], "expiresAt": "2999-01-01T00:00:00Z"}
    return {"sessionId": "s", **times, **authorization, **fields}


def get_lossless_fields(document):
    return {name: getattr(document, name) for name in LOSSLESS_FIELDS}


def catch_error(function, *arguments, **options):
    """Call `function`, and return the `AMTPError` that it must raise with no chained exception."""
    with pytest.raises(amtp.AMTPError) as caught:
        function(*arguments, **options)
    assert caught.value.__context__ is None
    return caught.value
