import pytest

from agentproto import amtp

from .support import catch_error, make_action, make_document, make_session

ABSENT = object()


def make_policy(name="p", **fields):
    return {"id": name, "name": name, "permissions": ["x"], **fields}


def get_decision(page, session, name="go", **options):
    try:
        amtp.authorize(page, name, session, **options)
    except amtp.AMTPError as error:
        return error.code
    return "allowed"


@pytest.mark.parametrize(
    ("operator", "true_cases", "false_cases"),
    [
        ("eq", [(2, 2.0), ("", ""), (False, False)], [("3", 3), (True, 1), ([1], [1]), ({}, {})]),
        (
            "neq",
            [(1, 2.5), ("a", "")],
            [(2, 2.0), ("3", 3), (True, 1), ([1], 2), (1, [2]), ({}, 1)],
        ),
        ("in", [(1, ["a", 1])], [(True, [1]), ("a", "abc"), ([1], [[1]]), (None, [None])]),
        ("gt", [(2, 1.5)], [(1, 1), (True, 0), ("2031-01-01", "2030-01-01")]),
        ("lt", [(1, 2)], [(1, 1), (0, True), ("1", 2)]),
        ("contains", [("abc", "b")], [("abc", "B"), (["a"], "a"), ("a1", 1)]),
        (
            "exists",
            [(False, ABSENT), (0, None), ("", True), ([], 1)],
            [("2020", False), (False, False)],
        ),
    ],
)
def test_operators(operator, true_cases, false_cases):
    def is_allowed(actual, expected):
        condition = {"field": "metadata.a.b", "operator": operator}
        condition |= {} if expected is ABSENT else {"value": expected}
        page = make_document(
            actions=[make_action(permissions=["x"])], policies=[make_policy(conditions=[condition])]
        )
        session = make_session(metadata={"a": {} if actual is ABSENT else {"b": actual}})
        return get_decision(page, session) == "allowed"

    absent_cases = [(ABSENT, 1), (None, 1), (ABSENT, ABSENT), (None, None)]
    absent_cases += [] if operator == "exists" else [(1, ABSENT), (1, None)]
    assert [pair for pair in true_cases if not is_allowed(*pair)] == []
    assert [pair for pair in false_cases + absent_cases if is_allowed(*pair)] == []


def test_a_caller_with_no_session():
    page = make_document(
        actions=[
            make_action("open"),
            make_action("members", requiresAuthentication=True),
            make_action("guarded", requiresAuthentication=False, permissions=["x"]),
        ],
        policies=[make_policy()],
    )
    assert [get_decision(page, None, name) for name in ("open", "members", "guarded", "OPEN")] == [
        "allowed", "AUTH_REQUIRED", "AUTH_REQUIRED", "RESOURCE_NOT_FOUND",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("expiry", "now", "expected"),
    [
        ("1970-01-01T00:01:00Z", 59.9, "allowed"),
        ("1970-01-01T00:01:00.000Z", 60, "AUTH_REQUIRED"),
        ("1970-01-01T01:31:00+01:30", 60, "AUTH_REQUIRED"),
        ("1969-12-31T22:31:00-01:30", 59, "allowed"),
        ("1970-01-01T00:01:00", 59, "allowed"),
        ("1970-01-01T00:01:30.5Z", 90, "allowed"),
        ("1970-01-02", 86400, "AUTH_REQUIRED"),
        ("never", 0, "AUTH_REQUIRED"),
        ("2999-02-30T00:00:00Z", 0, "AUTH_REQUIRED"),
        ("2999-01-01T00:00:00Z", float("nan"), "AUTH_REQUIRED"),
    ],
)
def test_expiry(expiry, now, expected):
    page = make_document(actions=[make_action(requiresAuthentication=True)])
    assert get_decision(page, make_session(expiresAt=expiry), now=now) == expected


def test_deny_by_default():
    page = make_document(actions=[make_action(), make_action("guarded", permissions=["x"])])
    assert get_decision(page, None, deny_by_default=True) == "AUTH_REQUIRED"
    assert get_decision(page, make_session(), deny_by_default=True) == "PERMISSION_DENIED"
    assert (
        get_decision(page, make_session(permissions=["x"]), "guarded", deny_by_default=True)
        == "allowed"
    )


def test_the_granting_policy_or_the_missing_permissions_are_named():
    policies = [
        make_policy("low", priority=-1),
        make_policy("plain"),
        make_policy("tie", priority=0),
    ]
    page = make_document(actions=[make_action(permissions=["x", "y"])], policies=policies)
    assert amtp.authorize(page, "go", make_session(permissions=["y"])).id == "plain"
    assert catch_error(
        amtp.authorize, page, "go", make_session(permissions=["x"])
    ).message.endswith(": 'y'")


def test_malformed_or_ambiguous_input_is_denied():
    assert (
        get_decision(make_document(actions=[make_action(), make_action(permissions=["x"])]), None)
        != "allowed"
    )
    assert get_decision(make_document(actions=[make_action()]), {}) != "allowed"
    assert get_decision({"actions": [make_action()]}, None) != "allowed"


def make_permission(name, *actions):
    return {"id": name, "name": name, "resource": "*", "actions": actions}


def test_an_action_that_lists_no_permissions_needs_one_that_names_it():
    page = make_document(
        actions=[
            make_action(),
            make_action("empty", permissions=[]),
            make_action("own", permissions=["z"]),
        ],
        permissions=[make_permission("x", "go", "own"), make_permission("y", "GO", "empty")],
        policies=[make_policy(roles=["staff"])],
    )
    assert get_decision(page, None) == "AUTH_REQUIRED"
    assert (
        get_decision(page, make_session())
        == get_decision(page, make_session(), "empty")
        == "PERMISSION_DENIED"
    )
    assert [get_decision(page, make_session(permissions=[name])) for name in "xy"] == [
        "allowed",
        "allowed",
    ]
    assert amtp.authorize(page, "go", make_session(metadata={"role": "staff"})).id == "p"
    assert get_decision(page, make_session(permissions=["x"]), "own") == "PERMISSION_DENIED"
    assert get_decision(page, make_session(permissions=["z"]), "own") == "allowed"


@pytest.mark.parametrize(
    "key", ["sessionRequired", "session_required", "sesionRequired", "requiresAuth"]
)
def test_a_page_that_requires_a_session(key):
    page = make_document(actions=[make_action(requiresAuthentication=False)], metadata={key: True})
    assert (get_decision(page, None), get_decision(page, make_session())) == (
        "AUTH_REQUIRED",
        "allowed",
    )
    assert get_decision(page, make_session(expiresAt="2020-01-01")) == "AUTH_REQUIRED"
    for metadata in ({key: False}, {"sessionRequests": 3, "authorRequired": True}):
        assert (
            get_decision(make_document(actions=[make_action()], metadata=metadata), None)
            == "allowed"
        )


def make_skill(name, *requires, **fields):
    return {"id": name, "name": name, "actions": [], "requires": requires, **fields}


def test_skill_checks():
    skills = [
        make_skill("a", "b", actions=["go", "fly"]),
        make_skill("b", "a", "z", permissions=["x"]),
        make_skill("b"),
    ]
    page = make_document(actions=[make_action()], skills=skills)
    assert [detail.field for detail in amtp.check_skills(page)] == [
        "skills[0].actions[1]", "skills[1].permissions[0]", "skills[1].requires[1]", "skills[2].id",
        "skills",
    ]  # fmt: skip
    assert "cycle" in catch_error(amtp.order_skills, page).message


def test_skills_come_after_their_prerequisites():
    chain = [make_skill(str(n), str(n + 1)) for n in range(3000)]
    ordered = amtp.order_skills(make_document(skills=chain))
    assert [item.id for item in ordered] == [item["id"] for item in reversed(chain)]


def make_constrained_permission(name, **constraints):
    return {"id": name, "name": "", "resource": "*", "actions": ["go"], "constraints": constraints}


@pytest.mark.parametrize("action_fields", [{}, {"permissions": ["p"]}], ids=["named", "listed"])
@pytest.mark.parametrize(
    "session_permissions", [["p"], []], ids=["from the session", "from a policy"]
)
def test_a_permission_with_constraints_counts_only_if_the_site_says_so(
    action_fields, session_permissions
):
    page = make_document(
        actions=[make_action(**action_fields)],
        permissions=[make_constrained_permission("p", most=5)],
        policies=[{"id": "all", "name": "", "permissions": ["p"]}],
    )
    arguments = page, "go", make_session(permissions=session_permissions)
    granting_policy = amtp.authorize(*arguments, meets=lambda item: item.constraints["most"] == 5)
    assert granting_policy == (None if session_permissions else page.policies[0])
    assert catch_error(amtp.authorize, *arguments).message.endswith(
        "permissions: 'p'; the constraints of 'p' cannot be met, as the site gave no `meets`"
    )
    for callback_result in (False, None, "truthy, as a coroutine is"):
        error = catch_error(
            amtp.authorize,
            *arguments,
            meets=lambda _, callback_result=callback_result: callback_result,
        )
        assert error.code == "PERMISSION_DENIED"
        assert error.message.endswith("'p'; the constraints of 'p' are not met")


def test_constraints_narrow_only_their_own_permission_and_every_definition_of_it():
    permissions = [
        make_constrained_permission("p", n=1),
        make_constrained_permission("p", n=2),
        make_constrained_permission("p"),
        make_constrained_permission("q"),
    ]
    page = make_document(actions=[make_action()], permissions=permissions)
    assert amtp.authorize(page, "go", make_session(permissions=["p", "q"])) is None
    session = make_session(permissions=["p"])
    catch_error(amtp.authorize, page, "go", session, meets=lambda item: item.constraints["n"] == 1)


@pytest.mark.parametrize(("operator", "value"), [("eq", "red"), ("in", ["red", 1])])
@pytest.mark.parametrize(("team", "expected"), [("red", "allowed"), ("blue", "PERMISSION_DENIED")])
def test_a_condition_compares_values_of_one_kind(operator, value, team, expected):
    conditions = [{"field": "metadata.team", "operator": operator, "value": value}]
    page = make_document(
        actions=[make_action(permissions=["x"])], policies=[make_policy(conditions=conditions)]
    )
    assert get_decision(page, make_session(metadata={"team": team})) == expected


def test_a_denial_says_whether_all_or_one_is_needed_and_names_twenty_at_most():
    def get_denial_message(**fields):
        return catch_error(amtp.authorize, make_document(**fields), "go", make_session()).message

    names = [f"{number:02}" for number in range(21)]
    any_message = get_denial_message(
        actions=[make_action()], permissions=[make_permission("p", "go")]
    )
    assert any_message == "missing one of the permissions: 'p'"
    all_message = get_denial_message(actions=[make_action(permissions=names[:20])])
    assert all_message == f"missing permissions: {str(names[:20])[1:-1]}"
    assert (
        get_denial_message(actions=[make_action(permissions=names)]) == f"{all_message} and 1 more"
    )


def test_skills_may_be_absent_or_need_only_what_the_page_defines():
    assert amtp.check_skills(make_document()) == amtp.order_skills(make_document()) == ()
    skill = {"id": "s", "name": "S", "actions": [], "permissions": ["p"]}
    assert (
        amtp.check_skills(make_document(skills=[skill], permissions=[make_permission("p")])) == ()
    )


@pytest.mark.parametrize("action_id", ["delete_user", "deleteUser", "DELETE-USER"])
@pytest.mark.parametrize(
    "name", ["deleteUser", "DeleteUser", "delete_user", "delete-user", "Delete user", "delete.user"]
)
def test_permission_names_action_without_case_or_separators(action_id, name):
    page = make_document(
        actions=[make_action(action_id), make_action("delete_users")],
        permissions=[make_permission("admin", name)],
    )
    assert get_decision(page, None, action_id) == "AUTH_REQUIRED"
    assert get_decision(page, make_session(), action_id) == "PERMISSION_DENIED"
    assert get_decision(page, make_session(permissions=["admin"]), action_id) == "allowed"
    assert get_decision(page, None, "delete_users") == "allowed"


def test_inexact_name_does_not_widen_access_that_exact_name_restricts():
    page = make_document(
        actions=[make_action("re_sign"), make_action("resign")],
        permissions=[make_permission("notary", "re_sign"), make_permission("staff", "resign")],
    )
    session = make_session(permissions=["staff"])
    assert get_decision(page, session, "resign") == "allowed"
    assert get_decision(page, session, "re_sign") == "PERMISSION_DENIED"
