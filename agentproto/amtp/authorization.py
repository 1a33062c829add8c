"""Authorization of actions. Missing, malformed or ambiguous input denies access."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Set
from typing import Any, Final

from .._shared.string_formats import parse_unix_time
from ..kit import JsonValue, to_dict
from ..kit.internal import quote_name
from .arguments import WireObject, ensure_model, is_array, is_object
from .documents import Action, AMTPDocument, Permission, Policy, PolicyCondition
from .errors import AMTPError, format_names
from .guard_detection import find_session_keys, normalize_action_id
from .messages import Session

# The site's callback, which returns True if the `constraints` of a permission are met.
type ConstraintCheck = Callable[[Permission], bool]

_SCALAR_TYPE_NAMES: Final[dict[type, str]] = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
}


def find_action(document: AMTPDocument | WireObject, action_id: str) -> Action:
    """Return the action of `document` whose id is exactly `action_id`.

    Raise `AMTPError` if there is no such action, or more than one.
    """
    actions = ensure_model(AMTPDocument, document).actions
    return require_single_action([action for action in actions if action.id == action_id])


def require_single_action(candidates: list[Action]) -> Action:
    """Return the only item of `candidates`, the actions that have a requested id.

    Raise `AMTPError` if `candidates` is empty or has several items.
    """
    if not candidates:
        raise AMTPError("RESOURCE_NOT_FOUND", "the page has no such action")
    if len(candidates) > 1:
        raise AMTPError("PERMISSION_DENIED", "the page defines this action more than once")
    return candidates[0]


def authorize(
    document: AMTPDocument | WireObject,
    action_id: str,
    session: Session | WireObject | None,
    *,
    now: float | None = None,
    deny_by_default: bool = False,
    meets: ConstraintCheck | None = None,
) -> Policy | None:
    """Check that `session` may run the action `action_id` of `document`.

    Return the policy that granted access, or None if no policy was needed. `now` is in Unix
    seconds. `deny_by_default` denies actions that list no permissions. A permission with
    `constraints` counts only if `meets` returns True for it.

    Raise `AMTPError` if access is denied.
    """
    document = ensure_model(AMTPDocument, document)
    action = find_action(document, action_id)
    authorizer = Authorizer(
        document, session, now=now, deny_by_default=deny_by_default, meets=meets
    )
    return authorizer.authorize(action)


class Authorizer:
    """Authorizes one session for any number of actions, indexing the document's guards once."""

    def __init__(
        self,
        document: AMTPDocument,
        session: Session | WireObject | None,
        *,
        now: float | None,
        deny_by_default: bool,
        meets: ConstraintCheck | None,
    ) -> None:
        self._session = None if session is None else ensure_model(Session, session)
        self._now = now
        self._deny_by_default = deny_by_default
        self._meets = meets
        self._policies = document.policies or ()
        metadata = document.metadata
        self._page_requires_session = bool(
            metadata.session_required or find_session_keys(metadata.extra)
        )
        # The keys are in lower case, because the line `[WIPE]` defines the id `wipe`.
        self._permission_ids_by_action: defaultdict[str, set[str]] = defaultdict(set)
        self._permission_ids_by_normalized_action: defaultdict[str, set[str]] = defaultdict(set)
        self._constrained_permissions: defaultdict[str, list[Permission]] = defaultdict(list)
        for permission in document.permissions or ():
            if permission.constraints:
                self._constrained_permissions[permission.id].append(permission)
            for action_id in permission.actions:
                self._permission_ids_by_action[action_id.lower()].add(permission.id)
                normalized_id = normalize_action_id(action_id)
                self._permission_ids_by_normalized_action[normalized_id].add(permission.id)

    def authorize(self, action: Action) -> Policy | None:
        """Return the policy that grants access to `action`, or None if no policy is needed.

        Raise `AMTPError` if access is denied.
        """
        session = self._session
        required_ids = set(action.permissions or self._find_naming_permissions(action.id))
        if session is None or not _is_unexpired(session, self._now):
            is_guarded = required_ids or action.requires_authentication
            if is_guarded or self._page_requires_session or self._deny_by_default:
                raise AMTPError("AUTH_REQUIRED", "the action needs a session that has not expired")
            return None
        if self._deny_by_default and not action.permissions:
            raise AMTPError("PERMISSION_DENIED", "actions that list no permissions are denied")

        # An action needs every permission that it lists, or else one of those that name it.
        requires_all = bool(action.permissions)
        unmet_ids = set(filter(self._has_unmet_constraints, required_ids))
        session_ids = required_ids.intersection(session.permissions)

        def is_sufficient(granted_ids: Iterable[str]) -> bool:
            effective_ids = (session_ids | required_ids.intersection(granted_ids)) - unmet_ids
            return effective_ids == required_ids or (bool(effective_ids) and not requires_all)

        if is_sufficient(()):
            return None
        wire_session = to_dict(session)
        granting_policies = [
            policy
            for policy in self._policies
            if is_sufficient(policy.permissions) and _is_applicable(policy, wire_session)
        ]
        if granting_policies:
            return max(granting_policies, key=lambda policy: policy.priority or 0)
        missing_ids = (required_ids - session_ids) | unmet_ids
        raise self._make_denial(missing_ids, unmet_ids, requires_all=requires_all)

    def _find_naming_permissions(self, action_id: str) -> set[str]:
        """Return the ids of the permissions whose `actions` name `action_id`.

        Any one of these permissions grants access. A name with other separators therefore counts
        only if there is no exact name, so that it can restrict access but never widen it.
        """
        return (
            self._permission_ids_by_action[action_id.lower()]
            or self._permission_ids_by_normalized_action[normalize_action_id(action_id)]
        )

    def _has_unmet_constraints(self, permission_id: str) -> bool:
        # A truthy result is not enough: the coroutine of an async `meets` would allow everyone.
        permissions = self._constrained_permissions.get(permission_id, ())
        return not all(
            self._meets and self._meets(permission) is True for permission in permissions
        )

    def _make_denial(
        self, missing_ids: Set[str], unmet_ids: Set[str], *, requires_all: bool
    ) -> AMTPError:
        subject = "permissions" if requires_all else "one of the permissions"
        message = f"missing {subject}: {_format_ids(missing_ids)}"
        if unmet_ids:
            cause = "are not met" if self._meets else "cannot be met, as the site gave no `meets`"
            message += f"; the constraints of {_format_ids(unmet_ids)} {cause}"
        return AMTPError("PERMISSION_DENIED", message)


def _format_ids(permission_ids: Set[str]) -> str:
    return format_names(map(quote_name, sorted(permission_ids)))


def _is_unexpired(session: Session, now: float | None) -> bool:
    expiry = parse_unix_time(session.expires_at)
    if now is None:
        now = time.time()
    return expiry is not None and now < expiry


def _is_applicable(policy: Policy, wire_session: JsonValue) -> bool:
    if policy.roles and _get_field(wire_session, "metadata.role") not in policy.roles:
        return False
    conditions = policy.conditions or ()
    return all(_evaluate_condition(condition, wire_session) for condition in conditions)


def _get_field(value: object, dotted_path: str) -> object:
    """Return the member of `value` at `dotted_path`, or None if it is absent."""
    for name in dotted_path.split("."):
        value = value.get(name) if is_object(value) else None
    return value


def _evaluate_condition(condition: PolicyCondition, wire_session: JsonValue) -> bool:
    actual: Any = _get_field(wire_session, condition.field)
    expected: Any = condition.value
    common_type = _get_common_type(actual, expected)
    match condition.operator:
        case "exists":
            # An author who writes `false` means "does not exist", which the protocol lacks.
            return actual is not None and str(expected).lower() not in ("false", "no", "0")
        case "eq":
            return common_type is not None and actual == expected
        case "neq":
            return common_type is not None and actual != expected
        case "in":
            items = expected if is_array(expected) else ()
            return any(_get_common_type(actual, item) and actual == item for item in items)
        case "gt":
            return common_type == "number" and actual > expected
        case "lt":
            return common_type == "number" and actual < expected
        case "contains":
            return common_type == "string" and expected in actual


def _get_common_type(left: object, right: object) -> str | None:
    """Return the JSON scalar type that `left` and `right` both have, or None."""
    type_name = _SCALAR_TYPE_NAMES.get(type(left))
    return type_name if type_name == _SCALAR_TYPE_NAMES.get(type(right)) else None
