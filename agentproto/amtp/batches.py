"""Execution of a batch of actions. The caller handles rollback, timeouts and deduplication."""

from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Final, Literal
lazy import logging

from .._shared.patterns.matcher import PatternBudget
from ..kit import AgentProtocolValidationError, JsonObject, JsonValue, safe_parse, to_dict
from ..kit.internal import call_safely, quote_name
from .arguments import WireObject, ensure_model, is_object
from .authorization import Authorizer, ConstraintCheck, require_single_action
from .documents import Action, AMTPDocument
from .errors import AMTPError, to_amtp_error
from .messages import (
    ActionError,
    ActionResult,
    AMTPBatchRequest,
    AMTPBatchResponse,
    BatchActionItem,
    BatchError,
    BatchOptions,
    Session,
)
from .pages.blocks import BlockJson
from .validation import validate_parameters_with_budget

MAX_BATCH_ITEMS: Final = 1000
# Each item adds these steps to the shared budget, so slow patterns cannot starve later items.
_PATTERN_STEPS_PER_ITEM: Final = 500

type ActionHandler = Callable[[Action, dict[str, JsonValue]], ActionResult | JsonObject | None]


def run_batch(
    document: AMTPDocument | WireObject,
    request: AMTPBatchRequest | WireObject,
    session: Session | WireObject | None,
    perform: ActionHandler,
    *,
    now: float | None = None,
    deny_by_default: bool = False,
    meets: ConstraintCheck | None = None,
) -> AMTPBatchResponse:
    """Authorize, validate and `perform` each item of `request` in order.

    `perform` receives the action and its validated parameters. An exception from `perform` fails
    the item: an `AMTPError` is reported to the client, and any other exception is logged. If the
    return value is not a JSON object, the item still succeeds, and the response's metadata lists
    it under `resultsLeftOut`. The other parameters are those of `authorize`.

    Raise `AMTPError` if an argument is invalid, or `request` exceeds `MAX_BATCH_ITEMS`.
    """
    document = ensure_model(AMTPDocument, document)
    request = ensure_model(AMTPBatchRequest, request)
    if len(request.actions) > MAX_BATCH_ITEMS:
        raise AMTPError("INVALID_REQUEST", f"expected at most {MAX_BATCH_ITEMS} items in a batch")
    authorizer = Authorizer(
        document, session, now=now, deny_by_default=deny_by_default, meets=meets
    )
    return _BatchRunner(request, document.actions, authorizer, perform).run()


class _BatchRunner:
    """Runs the items of one request, and builds its response."""

    def __init__(
        self,
        request: AMTPBatchRequest,
        actions: Iterable[Action],
        authorizer: Authorizer,
        perform: ActionHandler,
    ) -> None:
        self._request = request
        self._options = request.options or BatchOptions()
        self._authorizer = authorizer
        self._perform = perform
        self._budget = PatternBudget()
        self._actions_by_id: dict[str, list[Action]] = {}
        for action in actions:
            self._actions_by_id.setdefault(action.id, []).append(action)
        self._failed_request_ids: list[str] = []
        self._omitted_result_ids: list[str] = []

    def run(self) -> AMTPBatchResponse:
        """Run every item in order, and return the response."""
        stops_on_failure = self._options.atomic or not self._options.continue_on_error
        results: list[ActionResult] = []
        for item in self._request.actions:
            if self._failed_request_ids and stops_on_failure:
                result = _make_failure(item, "BATCH_SKIPPED", "an earlier item failed")
            else:
                result = self._run_item(item)
            if result.status != "success":
                self._failed_request_ids.append(item.request_id)
            results.append(result)
        return self._build_response_within_limits(tuple(results))

    def _run_item(self, item: BatchActionItem) -> ActionResult:
        if item.action not in self._actions_by_id:
            return _make_failure(item, "ACTION_INVALID", "the page has no such action")
        self._budget.add_steps(_PATTERN_STEPS_PER_ITEM)
        try:
            action = require_single_action(self._actions_by_id[item.action])
            self._authorizer.authorize(action)
            parameters = validate_parameters_with_budget(action, item.parameters, self._budget)
            return_value: object = self._perform(action, parameters)
        except Exception as error:
            # No exception propagates, because the client must learn which earlier items ran.
            if not isinstance(error, AMTPError):
                logger = logging.getLogger(__package__)
                logger.exception("the action %s failed", quote_name(item.action))
            client_error = to_amtp_error(error)
            return _make_failure(item, client_error.code, str(client_error))
        if isinstance(return_value, ActionResult):
            return return_value
        if isinstance(return_value, Coroutine):
            return_value.close()
            return _make_failure(item, "SERVER_ERROR", "the action is async, so it did not run")
        result = _to_result_object(return_value)
        if result is None and return_value is not None:
            self._omitted_result_ids.append(item.request_id)
        return ActionResult(action_id=item.action, status="success", result=result)

    def _build_response_within_limits(self, results: tuple[ActionResult, ...]) -> AMTPBatchResponse:
        """Return the response with `results`, without their values if those exceed a limit."""
        with suppress(AgentProtocolValidationError):
            return self._build_response(results)
        # The client must still learn which items ran.
        for item, result in zip(self._request.actions, results, strict=True):
            if result.result:
                self._omitted_result_ids.append(item.request_id)
        return self._build_response(tuple(replace(result, result=None) for result in results))

    def _build_response(self, results: tuple[ActionResult, ...]) -> AMTPBatchResponse:
        status: Literal["success", "partial", "failed"] = "success"
        error = None
        failed_ids = tuple(self._failed_request_ids)
        if failed_ids:
            is_partial = not self._options.atomic and len(failed_ids) < len(results)
            status = "partial" if is_partial else "failed"
            error = BatchError(
                code="BATCH_PARTIAL" if is_partial else "BATCH_ATOMIC_FAILED",
                message=f"{len(failed_ids)} of {len(results)} items did not succeed",
                failed_request_ids=failed_ids,
            )
        omitted_ids = self._omitted_result_ids
        return AMTPBatchResponse(
            batch_id=self._request.batch_id,
            status=status,
            results=results,
            error=error,
            metadata={"resultsLeftOut": omitted_ids} if omitted_ids else None,
        )


def _to_result_object(return_value: object) -> JsonObject | None:
    """Convert `return_value` to a JSON object shallow enough for the response, or else None."""
    conversion = call_safely(to_dict, return_value)
    data = conversion.data if conversion else None
    return data if is_object(data) and safe_parse(BlockJson, data) else None


def _make_failure(item: BatchActionItem, code: str, message: str) -> ActionResult:
    error = ActionError(code=code, message=message)
    return ActionResult(action_id=item.action, status="error", error=error)
