import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams.log import Record
from streams.segments import Flush, Segment, Unfit, parse

ARRIVED = datetime(2027, 1, 2, tzinfo=UTC)


def parsed(value=None, **fields):
    value = json.dumps({"source": "a", "target": "b"} | fields).encode() if value is None else value
    return parse(Record(0, ARRIVED.timestamp(), None, value))


def test_only_source_and_target_are_needed():
    assert parsed(id=7, speaker="x") == Segment(id="7", time=ARRIVED, source="a", target="b")
    assert parsed(time="1998-02-02T10:00").time == datetime(1998, 2, 2, 10, tzinfo=UTC)
    assert isinstance(parsed(b'{"type": "flush"}'), Flush)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"value": b"{"}, "Invalid JSON"),
        ({"value": b'{"source": "\xff", "target": "b"}'}, "Invalid JSON"),
        ({"source": "\ud800"}, "Invalid JSON"),
        ({"source": " \u00a0"}, "source: empty"),
        ({"target": None}, "target: Input should be a valid string"),
        ({"target": "x" * 10_001}, "target: String should have at most 10000"),
        ({"target": "a\0b"}, "target: holds a NUL"),
        ({"id": "a\0b"}, "id: holds a NUL"),
        ({"time": "2099-01-01"}, "time: 2099-01-01 is in the future"),
        ({"time": "0001-01-01T00:00+05:00"}, "time: 0001-01-01"),
        ({"type": "other"}, "type: "),
    ],
)
def test_an_unfit_record_gives_its_reason(fields, reason):
    assert parsed(**fields).reason.startswith(reason)


@given(st.binary())
def test_no_bytes_make_it_raise(value):
    assert isinstance(parsed(value), Unfit)
