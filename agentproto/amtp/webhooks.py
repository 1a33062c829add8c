"""Signing and verification of webhook deliveries."""

import hmac
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final

from .._shared.http_headers import RawHeaders
from ..kit import to_json
from .arguments import WireObject, ensure_model, read_headers
from .errors import AMTPError
from .messages import NotificationEvent, WebhookSubscription

WEBHOOK_TOLERANCE_SECONDS: Final = 300

_TIMESTAMP_PATTERN: Final = r"[0-9]{1,18}"


@dataclass(frozen=True, slots=True)
class WebhookDelivery:
    """A POST request to send. The subscriber chose `url`, so check its host first."""

    url: str
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)


def sign_webhook(secret: str, timestamp: int | str, body: bytes | bytearray) -> str:
    """Return the `X-AMTP-Signature` of `body` at `timestamp`, in integer Unix seconds.

    Raise `AMTPError` if `secret` is empty, or an argument has the wrong type.
    """
    if not secret or not isinstance(secret, str):
        raise AMTPError("SERVER_ERROR", "expected the webhook secret as a non-empty string")
    if not isinstance(body, bytes | bytearray):
        raise AMTPError("SERVER_ERROR", "expected the webhook body as raw bytes")
    if not re.fullmatch(_TIMESTAMP_PATTERN, str(timestamp)):
        raise AMTPError("SERVER_ERROR", "expected the webhook timestamp in integer Unix seconds")
    key = secret.encode(errors="surrogatepass")
    return "sha256=" + hmac.digest(key, f"{timestamp}.".encode() + body, "sha256").hex()


def verify_webhook(
    secret: str,
    headers: RawHeaders,
    body: bytes | bytearray,
    *,
    now: float | None = None,
    tolerance: float = WEBHOOK_TOLERANCE_SECONDS,
) -> None:
    """Check the signature in `headers` against `secret` and the raw `body`.

    Raise `AMTPError` if the signature is wrong, or if the timestamp differs from `now` by more
    than `tolerance` seconds.
    """
    header_values = read_headers(headers)
    timestamp = header_values.get("x-amtp-timestamp", "")
    signature = header_values.get("x-amtp-signature", "")
    if not re.fullmatch(_TIMESTAMP_PATTERN, timestamp):
        raise AMTPError("AUTH_REQUIRED", "expected Unix seconds in X-AMTP-Timestamp")
    expected_signature = sign_webhook(secret, timestamp, body)
    if not (signature.isascii() and hmac.compare_digest(signature, expected_signature)):
        raise AMTPError("AUTH_REQUIRED", "X-AMTP-Signature is missing or wrong")
    if now is None:
        now = time.time()
    if not abs(int(timestamp) - now) <= tolerance:  # Also rejects NaN.
        raise AMTPError("AUTH_REQUIRED", f"X-AMTP-Timestamp is over {tolerance} seconds from now")


def webhook_deliveries(
    subscriptions: Iterable[WebhookSubscription | WireObject],
    event: NotificationEvent | WireObject,
    *,
    now: float | None = None,
) -> list[WebhookDelivery]:
    """Return a delivery of `event` for each active item of `subscriptions` that lists its type.

    `now` is in Unix seconds. A subscription without a secret gets an empty signature. Raise
    `AMTPError` if an argument is invalid.
    """
    event = ensure_model(NotificationEvent, event)
    body = to_json(event).encode()
    timestamp = int(time.time() if now is None else now)
    deliveries: list[WebhookDelivery] = []
    for raw_subscription in subscriptions:
        subscription = ensure_model(WebhookSubscription, raw_subscription)
        is_subscribed = event.type in subscription.events or "*" in subscription.events
        if not (subscription.active and is_subscribed):
            continue
        secret = subscription.secret
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "AMTP-Webhook/1.1",
            "X-AMTP-Timestamp": str(timestamp),
            "X-AMTP-Signature": sign_webhook(secret, timestamp, body) if secret else "",
        }
        deliveries.append(WebhookDelivery(subscription.url, headers, body))
    return deliveries
