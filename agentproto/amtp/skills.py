"""Consistency checks and dependency order for a document's skills."""

from graphlib import CycleError, TopologicalSorter

from .._shared.duplicates import find_duplicate_indexes
from ..kit.internal import format_path, quote_name
from .arguments import WireObject, ensure_model
from .documents import AMTPDocument, Skill
from .errors import AMTPError, ErrorDetail, format_names, make_field_detail


def check_skills(document: AMTPDocument | WireObject) -> tuple[ErrorDetail, ...]:
    """Return a detail for each unknown or repeated id in the skills of `document`.

    A cycle in `requires` adds one more detail. Raise `AMTPError` if `document` is invalid.
    """
    document = ensure_model(AMTPDocument, document)
    skills = document.skills or ()
    defined_ids_by_field = {
        "actions": {action.id for action in document.actions},
        "permissions": {permission.id for permission in document.permissions or ()},
        "requires": {skill.id for skill in skills},
    }
    duplicate_indexes = set(find_duplicate_indexes(skill.id for skill in skills))
    details: list[ErrorDetail] = []
    for index, skill in enumerate(skills):
        if index in duplicate_indexes:
            details.append(_make_detail("repeats an earlier skill's id", index, "id"))
        for field, defined_ids in defined_ids_by_field.items():
            for position, referenced_id in enumerate(getattr(skill, field) or ()):
                if referenced_id not in defined_ids:
                    message = f"the document does not define {quote_name(referenced_id)}"
                    details.append(_make_detail(message, index, field, position))
    try:
        order_skills(document)
    except AMTPError as error:
        details.append(_make_detail(error.message))
    return tuple(details)


def order_skills(document: AMTPDocument | WireObject) -> tuple[Skill, ...]:
    """Return the skills of `document`, each after the skills that it requires.

    Raise `AMTPError` if `requires` has a cycle.
    """
    skills = ensure_model(AMTPDocument, document).skills or ()
    sorter: TopologicalSorter[str] = TopologicalSorter({skill.id: () for skill in skills})
    for skill in skills:
        sorter.add(skill.id, *(skill.requires or ()))
    try:
        ranks = {skill_id: rank for rank, skill_id in enumerate(sorter.static_order())}
        return tuple(sorted(skills, key=lambda skill: ranks[skill.id]))
    except CycleError as error:
        cycle_ids = error.args[1][1:]  # The first id repeats the last.
    cycle = format_names(map(quote_name, cycle_ids))
    raise AMTPError("INVALID_STATE", f"skills require each other in a cycle: {cycle}")


def _make_detail(message: str, *path: str | int) -> ErrorDetail:
    return make_field_detail(format_path(("skills", *path)), message)
