"""AMTP. The baseline is the same page at 1/10 of the size, so linear time gives 0.10x."""

import json
import random
from contextlib import suppress
from functools import partial
from itertools import islice

from agentproto import amtp, parse_json, to_json

from ..support import EXAMPLES
from .harness import make_batch_run, time_interleaved

MEGABYTE = 10**6
CALL_COUNT = 200
WORDS = ["harbour", "ferry", "tide", "berth", "rope", "café", "dawn", "north", "cargo", "lamp"]


def make_dense_page(size, seed):
    """Return about `size` bytes of short lines: prose, links, forms, actions and JSON."""
    rng = random.Random(seed)

    def make_words(count):
        return " ".join(rng.choices(WORDS, k=count))

    sections = ["# Catalogue\n"]
    length = 0
    while length < size:
        number = len(sections)
        entry = {
            "@type": "Product",
            "name": make_words(3),
            "price": rng.randrange(10**4) / 100,
        }
        sections.append(
            f"## {make_words(3)}\n\n{make_words(14)}\n{make_words(12)}\n\n"
            f"- {make_words(5)}\n- {make_words(5)}\n\n"
            f"- [{make_words(2)}](/items/{number})\n"
            f"- [{make_words(2)}](https://shop.example/{number}) - {make_words(3)}\n\n"
            f"## Order {number}\nACTION: order_{number}\nMETHOD: POST\n"
            f"ENDPOINT: /items/{number}/order\n"
            f"FIELD: note\nTYPE: text\nLABEL: {make_words(2)}\nREQUIRED: true\n\n"
            f"## Actions\n\n[SAVE_{number}] - {make_words(5)}\n"
            f"[SHARE_{number}] - {make_words(5)}\n\n"
            f"```amtp-data\n{json.dumps(entry)}\n```\n"
        )
        length += len(sections[-1].encode()) + 1
    return "\n".join(sections)


def make_listing_page(size, seed):
    """Return about `size` bytes of search results, each a heading, prose and a link."""
    words = iter(random.Random(seed).choices(WORDS, k=size))
    results = (
        f"## {next(words)} {number}\n{' '.join(islice(words, 16))}\n"
        f"[{next(words)}](/items/{number})\n\n"
        for number in range(size // 125)
    )
    return "# Results\n\n" + "".join(results)


def time_page_reading(label, make_page, *, size=MEGABYTE, round_count=2):
    pages = {"agentproto": make_page(size), "1/10 of the input": make_page(size // 10)}
    runs = {name: partial(amtp.read_page, page, "/") for name, page in pages.items()}
    return time_interleaved(f"Read {label}", runs, unit="ms", round_count=round_count)


def time_single_call(label, function, *arguments, round_count=3):
    runs = {"agentproto": partial(function, *arguments)}
    return time_interleaved(label, runs, unit="ms", round_count=round_count)


def time_repeated_calls(label, function, *arguments, **options):
    call = partial(function, *arguments, **options)
    runs = {"agentproto": make_batch_run(lambda _: call(), range(CALL_COUNT))}
    return time_interleaved(label, runs, operation_count=CALL_COUNT, round_count=5)


def call_ignoring_error(function, *arguments):
    with suppress(amtp.AMTPError):
        function(*arguments)


def make_repetitive_page(prefix, fragment, size):
    """Return a page with one line of about `size` bytes: `prefix`, then `fragment` repeated."""
    return f"# T\n{prefix}{fragment * (size // len(fragment))}"


def benchmark_large_pages(seed):
    make_page = partial(make_dense_page, seed=seed)
    yield time_page_reading("a dense 1 MB page", make_page, round_count=3)
    yield time_page_reading("a dense 10 MB page", make_page, size=10 * MEGABYTE, round_count=1)
    yield time_page_reading("a 1 MB list of results", partial(make_listing_page, seed=seed))
    for prefix, fragment in [("", "["), ("[a]", "("), ("", "`"), ("[a](", "()"), ("", "[a](")]:
        yield time_page_reading(
            f"a 1 MB line of `` {fragment} ``", partial(make_repetitive_page, prefix, fragment)
        )
    dense_page = amtp.read_page(make_dense_page(MEGABYTE, seed), "/").document
    yield time_single_call("Write the dense 1 MB page", amtp.write_page, dense_page)
    yield time_single_call(
        "Parse the dense 1 MB page from JSON", parse_json, amtp.AMTPDocument, to_json(dense_page)
    )
    yield time_single_call(
        "Query the dense 1 MB page's links",
        amtp.run_query,
        dense_page,
        "query { document { links { url } } }",
    )


def benchmark_small_operations():
    markdown = (EXAMPLES / "page.md").read_bytes()
    page = amtp.read_page(markdown, "/tools/drill").document
    borrow_action = page.actions[0]
    timestamps = dict.fromkeys(
        ["created_at", "expires_at", "last_activity_at"], "2999-01-01T00:00:00Z"
    )
    session = amtp.Session(session_id="s", metadata={"role": "member"}, **timestamps)
    headers = {"Accept": "text/html;q=0.8, text/amtp+markdown, */*;q=0.1", "X-Session-ID": "s"}
    submission = amtp.FormSubmission(form_id="ASK", values={"email": "a@b.c", "question": "Why?"})
    yield time_repeated_calls("Read a 1 KB page", amtp.read_page, markdown, "/")
    yield time_repeated_calls("Write a 1 KB page", amtp.write_page, page)
    yield time_repeated_calls(
        "Query a 1 KB page", amtp.run_query, page, "query { document { title actions { id } } }"
    )
    yield time_repeated_calls("Find the next page's URL", amtp.next_page_url, page)
    yield time_repeated_calls("Negotiate a media type", amtp.negotiate, headers["Accept"])
    yield time_repeated_calls("Read a request", amtp.read_request, "/tools?kind=power", headers)
    yield time_repeated_calls(
        "Build an error response", amtp.error_response, amtp.AMTPError("CONFLICT", "taken")
    )
    yield time_repeated_calls("Authorize by policy", amtp.authorize, page, "borrow", session)
    yield time_repeated_calls(
        "Validate parameters", amtp.validate_parameters, borrow_action, {"days": 3}
    )
    yield time_repeated_calls("Validate a form", amtp.validate_form, page.forms[0], submission)

    def make_pattern_action(pattern):
        parameter = amtp.ActionParameter(name="p", type="string", pattern=pattern)
        return amtp.Action(id="a", method="POST", endpoint="/", parameters=(parameter,))

    email_action = make_pattern_action(r"^[\w.+-]+@([\w-]+\.)+[a-z]{2,}$")
    backtracking_action = make_pattern_action("^(a+)+$")
    yield time_repeated_calls(
        "Match a pattern", amtp.validate_parameters, email_action, {"p": "ada@mail.example.org"}
    )
    yield time_single_call(
        "Reject a pattern that backtracks exponentially",
        call_ignoring_error,
        amtp.validate_parameters,
        backtracking_action,
        {"p": "a" * 99 + "!"},
    )

    items = [amtp.BatchActionItem(request_id=str(number), action="borrow") for number in range(100)]
    batch = amtp.AMTPBatchRequest(actions=items)
    yield time_single_call(
        "Run a batch of 100", amtp.run_batch, page, batch, session, lambda _, values: values
    )
    values = {"p": "a" * 99 + "!"}
    items = [
        {"requestId": str(number), "action": "a", "parameters": values} for number in range(1000)
    ]
    batch = {"actions": items, "options": {"continueOnError": True}}
    backtracking_page = amtp.AMTPDocument(title="T", path="/", actions=(backtracking_action,))
    yield time_single_call(
        "Reject a batch of 1,000 with that pattern",
        amtp.run_batch,
        backtracking_page,
        batch,
        None,
        lambda *_: None,
        round_count=1,
    )
    signature_headers = {
        "X-AMTP-Timestamp": "1",
        "X-AMTP-Signature": amtp.sign_webhook("k", 1, markdown),
    }
    yield time_repeated_calls(
        "Verify a 1 KB webhook", amtp.verify_webhook, "k", signature_headers, markdown, now=1
    )
    event = amtp.ServerSentEvent(data={"type": "price_changed", "data": {"price": 12.5}})
    yield time_repeated_calls("Write an event", amtp.write_event, event)
    stream = [amtp.write_event(event) * 1000]
    yield time_interleaved(
        "Read an event",
        {"agentproto": lambda: list(amtp.read_events(stream))},
        operation_count=1000,
    )


def run_benchmarks(seed):
    yield from benchmark_large_pages(seed)
    yield from benchmark_small_operations()
