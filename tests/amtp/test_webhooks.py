import pytest

from agentproto import amtp

from .support import catch_error

EVENT = {"id": "1", "type": "order.shipped", "timestamp": "t", "data": {"é": 1}}


def make_subscription(url, *events, **fields):
    return {"id": "w", "url": url, "events": events, "createdAt": "", "active": True} | fields


def make_delivery():
    return amtp.webhook_deliveries([make_subscription("/", "*", secret="k")], EVENT, now=1000.9)[0]


def test_a_delivery():
    delivery = make_delivery()
    assert (
        delivery.body == '{"id":"1","type":"order.shipped","timestamp":"t","data":{"é":1}}'.encode()
    )
    assert delivery.headers == {
        "Content-Type": "application/json",
        "User-Agent": "AMTP-Webhook/1.1",
        "X-AMTP-Timestamp": "1000",
        "X-AMTP-Signature": amtp.sign_webhook("k", 1000, delivery.body),
    }
    for now in (700, 1300):
        assert amtp.verify_webhook("k", delivery.headers, delivery.body, now=now) is None


def test_who_gets_a_delivery():
    subscriptions = [
        make_subscription("/exact", "order.shipped"),
        make_subscription("/all", "*"),
        make_subscription("/other", "order.*"),
        make_subscription("/off", "*", active=False),
    ]
    delivery = amtp.webhook_deliveries(subscriptions, EVENT)
    assert [(item.url, item.headers["X-AMTP-Signature"]) for item in delivery] == [
        ("/exact", ""),
        ("/all", ""),
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"secret": "other"},
        {"secret": ""},
        {"body": make_delivery().body + b" "},
        {"body": make_delivery().body.decode()},
        *({"now": now} for now in (699, 1301, None, float("nan"))),
        {"headers": {}},
        *(
            {"headers": make_delivery().headers | {"X-AMTP-Signature": s}}
            for s in ("", "é", "sha256=")
        ),
        *(
            {"headers": make_delivery().headers | {"X-AMTP-Timestamp": t}}
            for t in ("1001", "01000", "9" * 5000)
        ),
    ],
)
def test_what_does_not_verify(change):
    delivery = make_delivery()
    good = {"secret": "k", "headers": delivery.headers, "body": delivery.body, "now": 1000}
    assert "sha256" not in str(catch_error(amtp.verify_webhook, **good | change))


@pytest.mark.parametrize(("secret", "timestamp"), [("", 1), (None, 1), ("k", 1.5), ("k", True)])
def test_what_cannot_be_signed(secret, timestamp):
    assert catch_error(amtp.sign_webhook, secret, timestamp, b"").code == "SERVER_ERROR"


@pytest.mark.parametrize("timestamp", ["", "1.5", "-1"])
def test_a_bad_timestamp_is_the_senders_fault(timestamp):
    error = catch_error(amtp.verify_webhook, "k", {"X-AMTP-Timestamp": timestamp}, b"")
    assert (error.code, "X-AMTP-Timestamp" in error.message) == ("AUTH_REQUIRED", True)


def test_a_secret_is_a_string():
    assert "non-empty string" in catch_error(amtp.sign_webhook, b"k", 1, b"").message
