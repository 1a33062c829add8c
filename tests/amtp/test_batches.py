from datetime import date, datetime

import pytest

from agentproto import amtp, to_json

from .support import catch_error, make_action, make_document, make_session

PAGE = make_document(
    actions=[
        make_action("ok", parameters=[{"name": "n", "type": "integer", "default": 1}]),
        make_action("busy"),
        make_action("crash"),
        make_action("guarded", permissions=["x"]),
    ]
)


def perform(action, parameters):
    if action.id == "crash":
        raise KeyError("secret")
    if action.id == "busy":
        error = amtp.ActionError(code="BUSY", message="")
        return amtp.ActionResult(action_id="busy", status="error", error=error)
    return parameters


def run_items(*items, **options):
    return amtp.run_batch(
        PAGE, {"batchId": "b", "actions": items, "options": options}, None, perform
    )


CONTINUE_ON_ERROR = {"continueOnError": True}
SKIPPED = "BATCH_SKIPPED"


@pytest.mark.parametrize(
    ("names", "options", "codes", "status", "code"),
    [
        ("", {}, [], "success", None),
        ("ok ok", {"atomic": True}, [None, None], "success", None),
        ("ok busy ok", {}, [None, "BUSY", SKIPPED], "partial", "BATCH_PARTIAL"),
        ("nope ok", CONTINUE_ON_ERROR, ["ACTION_INVALID", None], "partial", "BATCH_PARTIAL"),
        (
            "crash guarded",
            CONTINUE_ON_ERROR,
            ["SERVER_ERROR", "AUTH_REQUIRED"],
            "failed",
            "BATCH_ATOMIC_FAILED",
        ),
        (
            "ok busy ok",
            CONTINUE_ON_ERROR | {"atomic": True},
            [None, "BUSY", SKIPPED],
            "failed",
            "BATCH_ATOMIC_FAILED",
        ),
    ],
)
def test_outcomes(names, options, codes, status, code):
    items = [{"requestId": str(n), "action": name} for n, name in enumerate(names.split())]
    response = run_items(*items, **options)
    assert [result.action_id for result in response.results] == names.split()
    assert [result.error and result.error.code for result in response.results] == codes
    assert (response.batch_id, response.status) == ("b", status)
    failed = tuple(str(n) for n, item_code in enumerate(codes) if item_code)
    error = response.error
    assert (error and (error.code, error.failed_request_ids)) == (code and (code, failed))
    assert "secret" not in to_json(response)
    assert amtp.json_response(response).status == 200


def test_parameters_are_checked_and_filled_in():
    item = {"requestId": "1", "action": "ok"}
    first, second = run_items(item, item | {"requestId": "2", "parameters": {"n": "x"}}).results
    assert (first.result, second.error.code) == ({"n": 1}, "VALIDATION_ERROR")


def run_single_item(perform):
    return amtp.run_batch(PAGE, {"actions": [{"requestId": "1", "action": "ok"}]}, None, perform)


def make_nested_object(depth):
    return {"a": make_nested_object(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    "return_value", [{"at": datetime(2030, 1, 1)}, [1], object(), make_nested_object(127)]
)
def test_an_item_that_ran_succeeded_even_if_its_result_cannot_be_sent(return_value):
    response = run_single_item(lambda *_: return_value)
    assert (response.status, response.results[0].result) == ("success", None)
    assert response.metadata == {"resultsLeftOut": ("1",)}


def test_results_too_large_to_send_together_are_left_out():
    items = [{"requestId": str(n), "action": "ok"} for n in range(3)]
    response = amtp.run_batch(PAGE, {"actions": items}, None, lambda *_: {"a": "x" * 25_000_000})
    assert (response.status, response.metadata) == ("success", {"resultsLeftOut": ("0", "1", "2")})


def test_a_result_may_be_a_model_or_hold_everyday_types():
    assert run_single_item(lambda *_: amtp.Cursor(value="v")).results[0].result == {"value": "v"}
    assert run_single_item(lambda *_: {"on": date(2030, 1, 2)}).results[0].result == {
        "on": "2030-01-02"
    }
    assert run_single_item(lambda *_: None).metadata is None


def test_an_async_function_did_not_run():
    async def perform_later(action, parameters):
        return {}

    assert run_single_item(perform_later).status == "failed"


def test_items_share_one_budget_for_patterns():
    parameter = {"name": "v", "type": "string", "pattern": "^(?:a|aa)+$"}
    page = make_document(actions=[make_action(parameters=[parameter])])

    def get_statuses(*values):
        items = [
            {"requestId": str(n), "action": "go", "parameters": {"v": value}}
            for n, value in enumerate(values)
        ]
        response = amtp.run_batch(
            page, {"actions": items, "options": CONTINUE_ON_ERROR}, None, perform
        )
        return [result.status for result in response.results]

    expensive_value = "a" * 5000
    slow = "a" * 99 + "!"
    assert get_statuses(expensive_value) == ["success"]
    assert get_statuses(*[slow] * 10, expensive_value, "aaa")[-2:] == ["error", "success"]
    assert set(get_statuses(*["a" * 40] * amtp.MAX_BATCH_ITEMS)) == {"success"}


def test_a_bad_batch_runs_nothing():
    item = {"requestId": "1", "action": "ok"}
    assert catch_error(run_items, item, item).details[0].field == "actions[1].requestId"
    too_many_items = [item | {"requestId": str(n)} for n in range(amtp.MAX_BATCH_ITEMS + 1)]
    assert "at most" in catch_error(run_items, *too_many_items).message


def test_only_an_exception_that_the_client_is_not_told_of_is_logged(caplog):
    items = [{"requestId": name, "action": name} for name in ("guarded", "crash")]
    assert "secret" not in to_json(run_items(*items, **CONTINUE_ON_ERROR))
    (record,) = caplog.records
    assert (record.name, record.levelname) == ("agentproto.amtp", "ERROR")
    assert (record.getMessage(), record.exc_info[0]) == ("the action 'crash' failed", KeyError)


def test_the_site_judges_constraints_afresh_for_each_item():
    limited_permission = {
        "id": "x",
        "name": "X",
        "resource": "*",
        "actions": ["go"],
        "constraints": {"n": 2},
    }
    page = make_document(actions=[make_action()], permissions=[limited_permission])
    performed_actions = []
    response = amtp.run_batch(
        page,
        {"actions": [{"requestId": name, "action": "go"} for name in "abc"]},
        make_session(permissions=["x"]),
        lambda action, _: performed_actions.append(action),
        meets=lambda permission: len(performed_actions) < permission.constraints["n"],
    )
    assert response.error.failed_request_ids == ("c",)


def test_a_full_batch_runs():
    items = [{"requestId": str(n), "action": "ok"} for n in range(amtp.MAX_BATCH_ITEMS)]
    assert run_items(*items).status == "success"


def test_each_item_adds_steps_for_its_own_patterns():
    slow = {"name": "p", "type": "string", "pattern": "^(a+)+$"}
    page = make_document(actions=[make_action(parameters=[slow])])
    values = ["a" * 40 + "!"] * 20 + ["a"]
    items = [
        {"requestId": str(n), "action": "go", "parameters": {"p": value}}
        for n, value in enumerate(values)
    ]
    response = amtp.run_batch(page, {"actions": items, "options": CONTINUE_ON_ERROR}, None, perform)
    assert response.results[-1].status == "success"


def test_a_result_deeper_than_a_block_is_left_out():
    deep = {}
    for _ in range(amtp.MAX_BLOCK_DEPTH + 1):
        deep = {"k": deep}
    request = {"actions": [{"requestId": "1", "action": "ok"}]}
    response = amtp.run_batch(PAGE, request, None, lambda *_: deep)
    assert response.metadata == {"resultsLeftOut": ("1",)}
