"""Evaluation of AMTP-QL queries.

The selections are compiled to a plan first. An unknown field is then an error even if the document
has no data under it, and a repeated field is evaluated once.
"""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any, Final

from ..kit import JsonObject, JsonValue, to_dict
from ..kit.internal import format_suggestion, get_wire_names, quote_name
from .arguments import MAX_BODY_BYTES, WireDict, WireObject, ensure_model, is_array
from .documents import AMTPDocument, Link, MarkdownNode
from .errors import AMTPError
from .messages import AMTPQLQuery, AMTPQLQueryRequest, AMTPQLSelection
from .query_syntax import parse_query

# The getter for each key of a result object.
type _Plan = dict[str, Callable[[Any], Any]]

# These fields are returned in full. Only `metadata` honors sub-selections.
_VALUE_FIELDS: Final = ("title", "path", "version", "pagination", "metadata")
_LIST_FIELDS: Final = ("permissions", "policies", "skills")
# The keys that the items of these lists have when the query has no sub-selections.
_DEFAULT_ITEM_KEYS: Final = {
    "actions": ("id", "description", "parameters"),
    "forms": ("id", "fields"),
    "links": ("text", "url", "type"),
    "nodes": ("type", "content", "description"),
}
_DOCUMENT_FIELDS: Final = (*_VALUE_FIELDS, *_LIST_FIELDS, *_DEFAULT_ITEM_KEYS, "structured_data")


def run_query(
    document: AMTPDocument | WireObject,
    query: str | AMTPQLQuery | AMTPQLQueryRequest,
    variables: JsonObject | None = None,
    *,
    max_bytes: int = MAX_BODY_BYTES,
) -> dict[str, JsonValue]:
    """Return the fields of `document` that `query` selects, as built-in JSON values.

    The language ignores `variables`. Raise `AMTPError` if `query` is invalid or exceeds
    `max_bytes`.
    """
    document = ensure_model(AMTPDocument, document)
    if isinstance(query, AMTPQLQuery):
        query = query.raw
    elif isinstance(query, AMTPQLQueryRequest):
        query = query.query
    plan: _Plan = {}
    for root in parse_query(query, max_bytes=max_bytes).selections:
        _require_known_name(root.field, ("document",), "the query")
        _check_arguments(root, ("path",))
        if (root.arguments or {}).get("path") not in (None, document.path):
            raise AMTPError("INVALID_REQUEST", "the path argument is not the document's path")
        if root.selections:
            plan |= {selection.field: _plan_field(selection) for selection in root.selections}
        else:
            plan |= {"title": attrgetter("title"), "actions": partial(_get_items, "actions")}
    return _execute_plan(plan, document)


def _check_arguments(
    selection: AMTPQLSelection, allowed_names: Collection[str], depth: int = 1
) -> None:
    """Raise `AMTPError` for an unknown argument in `selection` or its descendants.

    Ignoring an argument could return more data than the client requested.
    """
    for name in selection.arguments or ():
        _require_known_name(name, allowed_names, quote_name(selection.field), "argument")
    for child in selection.selections or ():
        is_document_nodes = depth == 1 and child.field == "nodes"
        _check_arguments(child, ("type", "limit") if is_document_nodes else (), depth + 1)


def _require_known_name(
    name: str, known_names: Collection[str], owner: str, category: str = "field"
) -> None:
    if name not in known_names:
        suggestion = format_suggestion(name, known_names)
        message = f"{owner} has no {category} {quote_name(name)}{suggestion}"
        raise AMTPError("INVALID_REQUEST", message)


def _execute_plan(plan: _Plan, source: object) -> WireDict:
    """Apply each getter of `plan` to `source`, and omit the results that are None."""
    result: WireDict = {}
    for key, getter in plan.items():
        value = getter(source)
        if value is not None:
            result[key] = value
    return result


def _plan_field(selection: AMTPQLSelection) -> Callable[[AMTPDocument], Any]:
    """Return the getter for `selection`, a field of `document`."""
    field = selection.field
    children = selection.selections
    _require_known_name(field, _DOCUMENT_FIELDS, "document")
    if field == "metadata" and children:
        return partial(_get_metadata, [child.field for child in children])
    if field in _VALUE_FIELDS:
        return lambda document: to_dict(getattr(document, field))
    if field in _LIST_FIELDS or (field == "structured_data" and not children):
        return partial(_get_items, field)
    item_plan = _plan_item(field, children)
    if field == "nodes":
        get_items = _plan_nodes(selection.arguments or {})
    else:
        get_items = partial(_get_items, field)
    return lambda document: [_execute_plan(item_plan, item) for item in get_items(document)]


def _plan_item(field: str, selections: tuple[AMTPQLSelection, ...] | None) -> _Plan:
    """Return the plan that applies `selections` to one item of the list `field`."""
    if not selections:
        return {key: methodcaller("get", key) for key in _DEFAULT_ITEM_KEYS[field]}
    getters: _Plan
    if field == "structured_data":
        getters = {"type": _get_entry_type, "data": _get_entry_data}
    elif field in ("links", "nodes"):
        keys = get_wire_names(Link if field == "links" else MarkdownNode)
        getters = {key: methodcaller("get", key) for key in keys}
    else:
        getters = _plan_item(field, None) | {"name": methodcaller("get", "id")}
    plan: _Plan = {}
    for selection in selections:
        _require_known_name(selection.field, getters, field)
        if selection.field == "children":
            plan["children"] = partial(_get_children, _plan_item(field, selection.selections))
        else:
            plan[selection.field] = getters[selection.field]
    return plan


def _plan_nodes(arguments: JsonObject) -> Callable[[AMTPDocument], list[WireDict]]:
    """Return the getter that filters a document's nodes by the `type` and `limit` `arguments`."""
    requested_type = arguments.get("type")
    node_types = None
    if requested_type is not None:
        names: Any = requested_type if is_array(requested_type) else (requested_type,)
        if not all(isinstance(name, str) for name in names):
            raise AMTPError("INVALID_REQUEST", "nodes(type:) takes a string or a list of strings")
        node_types = {name.lower() for name in names}
    limit = arguments.get("limit")
    if limit is not None and (type(limit) is not int or limit < 0):
        raise AMTPError("INVALID_REQUEST", "nodes(limit:) takes an integer of 0 or more")

    def select_nodes(document: AMTPDocument) -> list[WireDict]:
        nodes = [node for node in document.nodes if node_types is None or node.type in node_types]
        return [to_dict(node) for node in nodes[:limit]]

    return select_nodes


def _get_items(field: str, document: AMTPDocument) -> list[Any]:
    return [to_dict(item) for item in getattr(document, field) or ()]


def _get_metadata(keys: Iterable[str], document: AMTPDocument) -> WireDict:
    metadata = to_dict(document.metadata)
    return {key: metadata[key] for key in keys if key in metadata}


def _get_children(plan: _Plan, node: WireDict) -> list[WireDict] | None:
    if "children" not in node:
        return None
    return [_execute_plan(plan, child) for child in node["children"]]


def _get_entry_type(entry: WireDict) -> object:
    return entry["@type"] if entry.get("type") is None else entry["type"]


def _get_entry_data(entry: WireDict) -> object:
    if entry.get("data") is not None:
        return entry["data"]
    return {key: value for key, value in entry.items() if not key.startswith("@")}
