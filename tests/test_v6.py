"""The V6 API beyond the recorded cases."""

import calendar
import dataclasses
import importlib
import pickle
import pydoc
import re
import typing
from datetime import UTC, datetime, timedelta, timezone

import pytest

import agentproto as ap

from .support import ROOT, get_codes_and_paths, get_v6_type, make_event, run_python


@pytest.mark.parametrize("name", ap._V6_MODULES)
def test_every_v6_name_is_on_the_package(name):
    module = importlib.import_module(f"agentproto.{name}")
    public = [name for name in vars(module) if "agent" in name.lower() and name[0] != "_"]
    assert all(getattr(ap, name) is getattr(module, name) for name in public + module.__all__)


def test_thirty_parsers_and_their_twins():
    parsers = [
        name for name in ap.__all__ if name.startswith("parse_agent_") and "_for" not in name
    ]
    assert len(parsers) == 30
    assert all(getattr(ap, f"safe_{name}").__name__ == f"safe_{name}" for name in parsers)
    with pytest.raises(AttributeError):
        ap.parse_agent_evnt  # noqa: B018


def test_each_named_parser_says_what_it_takes():
    for name in ap.__all__:
        if match := re.fullmatch("(?:safe_)?parse_(agent_.*)(?<!_for)", name):
            parser = getattr(ap, name)
            assert getattr(ap, re.search(r"`(\w+)`", parser.__doc__)[1]) is get_v6_type(match[1])
            assert f"{name}(value: object)\n" in pydoc.plaintext.document(parser)
            assert pickle.loads(pickle.dumps(parser)) is parser


def test_help_on_an_id_type_is_about_that_id():
    id_types = [
        value for value in vars(ap.foundation).values() if isinstance(value, typing.NewType)
    ]
    assert len({id_type.__doc__ for id_type in id_types}) == len(id_types) == 15
    assert "names a session" in pydoc.render_doc(ap.AgentSessionId)


def test_every_module_is_an_attribute_of_the_package():
    files = (ROOT / "agentproto").glob("[a-z]*")
    names = [file.stem for file in files if file.suffix == ".py" or (file / "__init__.py").exists()]
    script = f"import agentproto; print(*[agentproto.__getattr__(n).__name__ for n in {names}])"
    assert run_python("-c", script).stdout.split() == [f"agentproto.{name}" for name in names]


def read_manual_table(first_heading):
    """Return the rows of a table in docs/v6.md, with each cell as a list of its code spans."""
    text = (ROOT / "docs" / "v6.md").read_text(encoding="utf-8")
    table = text.partition(f"\n| {first_heading} |")[2].partition("\n\n")[0]
    rows = [line.strip("|").split("|") for line in table.splitlines()[2:]]
    return [[re.findall("`(.+?)`", cell) for cell in row] for row in rows]


def get_field_types(model):
    return {field.name: field.type for field in dataclasses.fields(model)}


def list_fields(target_type):
    """List the fields of a model, or of a union's models, with ? after each optional one."""
    members = typing.get_args(target_type) or [target_type]
    models = [member for member in members if dataclasses.is_dataclass(member)]
    fields = [field for model in models for field in dataclasses.fields(model)]
    return [f"{field.name}?" if field.default is None else field.name for field in fields]


def test_the_manuals_table_of_events_is_true():
    def make_row(event):
        payload = get_field_types(event)["payload"]
        fields = ["AgentItemSnapshot"] if payload is ap.AgentItemSnapshot else list_fields(payload)
        return [[event.__dataclass_fields__["type"].default], [event.__name__], fields]

    assert read_manual_table("`type`") == [*map(make_row, typing.get_args(ap.AgentEvent))]


def test_the_manuals_table_of_items_is_true():
    documented_fields = {
        kind: row for kinds, row in read_manual_table("`item_kind`") for kind in kinds
    }
    assert sorted(documented_fields) == sorted(ap.AGENT_ITEM_KINDS)
    for kind, fields in documented_fields.items():
        snapshot = getattr(ap, f"Agent{kind.title().replace('_', '')}ItemSnapshot")
        declared = list_fields(get_field_types(snapshot).get("details"))
        assert fields == [name for name in declared if name != "truncated?"]
        assert ("truncated?" in declared) == bool(fields)


def test_the_manuals_table_of_requests_is_true():
    rows = read_manual_table("Class")
    assert len(rows) == 14
    for (name,), fields in rows:
        assert fields == list_fields(getattr(ap, name))


def test_the_manuals_table_of_values_is_true():
    rows = read_manual_table("Field")
    assert len(rows) == 7
    for (field,), values in rows:
        model, name = field.split(".")
        target_type = getattr(ap, model)
        for member in typing.get_args(target_type) or [target_type]:
            assert tuple(values) == typing.get_args(get_field_types(member)[name])


def test_vocabularies_follow_the_unions():
    def get_tags(union, name):
        return tuple(member.__dataclass_fields__[name].default for member in typing.get_args(union))

    assert get_tags(ap.AgentEvent, "type") == ap.AGENT_EVENT_TYPES
    assert get_tags(ap.AgentItemSnapshot, "item_kind") == ap.AGENT_ITEM_KINDS
    assert get_tags(ap.AgentElicitationCapability, "kind") == ap.AGENT_ELICITATION_MODES


def test_only_what_is_used_is_loaded():
    script = "import sys, agentproto; {}; print(*[m for m in sys.modules if 'agentproto.' in m])"
    assert run_python("-c", script.format("pass")).stdout == "\n"
    loaded = run_python("-c", script.format("agentproto.parse_agent_event")).stdout
    assert "events" in loaded
    assert not any(name in loaded for name in ("capabilities", "streams", "invoke", "amtp", "cli"))


def test_the_calendar():
    years = [*range(0, 2500, 100), *range(1996, 2025), 9996, 9999]
    for year in years:
        for month in range(14):
            days = (
                calendar.mdays[month] + (month == 2 and calendar.isleap(year)) if month < 13 else 0
            )
            for day in (0, 1, 28, 29, 30, 31, 32):
                result = ap.safe_parse_agent_iso_date_time(f"{year:04}-{month:02}-{day:02}T00:00Z")
                assert result.success == (1 <= day <= days)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2026-08-03T09:15:00.000Z", datetime(2026, 8, 3, 9, 15, tzinfo=UTC)),
        (
            "0001-01-01T00:00:00.000001-05:30",
            datetime(1, 1, 1, 0, 0, 0, 1, timezone(-timedelta(hours=5.5))),
        ),
    ],
)
def test_timestamps_both_ways(text, value):
    assert ap.to_agent_iso_date_time(value) == text
    assert ap.from_agent_iso_date_time(text).isoformat() == value.isoformat()


@pytest.mark.parametrize(
    ("seconds", "microsecond"), [("", 0), (":00.5", 500_000), (":00.1234569", 123_456)]
)
def test_fractions_of_any_length(seconds, microsecond):
    assert ap.from_agent_iso_date_time(f"2026-08-03T09:15{seconds}Z").microsecond == microsecond


def test_timestamps_that_do_not_convert():
    with pytest.raises(ap.AgentProtocolValidationError, match="time zone"):
        ap.to_agent_iso_date_time(datetime(2026, 1, 1))
    with pytest.raises(ap.AgentProtocolValidationError, match="year 0000"):
        ap.from_agent_iso_date_time("0000-01-01T00:00Z")
    second_offset = datetime(2026, 1, 1, 1, tzinfo=timezone(timedelta(seconds=30)))
    assert ap.to_agent_iso_date_time(second_offset) == "2026-01-01T00:59:30.000Z"
    microsecond_offset = second_offset.replace(tzinfo=timezone(timedelta(microseconds=1)))
    assert ap.to_agent_iso_date_time(microsecond_offset) == "2026-01-01T00:59:59.999999Z"


def test_file_changes_in_any_order():
    build = ap.AgentFileChangeDetails.from_changes
    details = build({"🎉": "created", "\uff5e": "deleted", "b": "modified", "B": "renamed"})
    assert [change.path for change in details.changes] == ["B", "b", "\uff5e", "🎉"]
    assert build(details.changes[::-1] * 2) == details
    assert (details.truncated, build(details.changes, truncated=True).truncated) == (None, True)
    with pytest.raises(ap.AgentProtocolValidationError, match="repeats"):
        build([*details.changes, ap.AgentFileChange(path="b", change_kind="deleted")])


def test_all_faults_are_reported_once_in_field_order():
    invalid_event = make_event(
        "turn.completed", {"outcome": "failed", "reason": "x" * 2001}, sessionId="", x=1
    )
    assert get_codes_and_paths(ap.safe_parse_agent_event(invalid_event)) == [
        ("too_small", ("sessionId",)),
        ("too_big", ("payload", "reason")),
        ("custom", ("payload", "error")),
        ("unrecognized_keys", ()),
    ]


def test_an_event_that_is_too_large_is_told_so_beside_its_other_faults():
    steps = [{"stepId": "s", "text": "x" * 4000, "status": "pending"}] * 20
    result = ap.safe_parse_agent_event(
        make_event("turn.plan.updated", {"steps": steps}, sessionId=" s")
    )
    assert get_codes_and_paths(result) == [("invalid_string", ("sessionId",)), ("custom", ())]


@pytest.mark.parametrize(
    ("paths", "invalid_indexes"),
    [("acbd", [2]), ("bca", [2]), ("abb", [2]), (["\uff5e", "\ud83c\udf89"], [])],
    ids=ascii,
)
def test_only_the_entry_that_is_out_of_order_is_at_fault(paths, invalid_indexes):
    changes = [{"path": path, "changeKind": "created"} for path in paths]
    result = ap.safe_parse(ap.AgentFileChangeDetails, {"changes": changes})
    assert ([] if result else [issue.path[1] for issue in result.issues]) == invalid_indexes


def test_base64_that_lacks_its_padding_is_one_fault():
    source = {"type": "base64", "mediaType": "image/png", "data": "AAAAAA", "byteSize": 4}
    result = ap.safe_parse(ap.AgentImageInputSource, source | {"widthPixels": 1, "heightPixels": 1})
    assert get_codes_and_paths(result) == [("invalid_string", ("data",))]
