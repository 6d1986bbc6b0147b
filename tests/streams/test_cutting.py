import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.cutting import Batch, Cutter, Rule
from streams.errors import StreamError
from streams.sqlite_log import SqliteLog

FLUSH, BAD = b'{"type": "flush"}', b"{"


def segment(time="1998-02-02T10:00"):
    return json.dumps({"source": "a", "target": "b", "time": time}).encode()


def log_of(folder, values):
    log = SqliteLog(Path(folder) / "log")
    log.append("segments", [(None, value) for value in values])
    return log


def batches(log):
    found = (Batch.model_validate_json(r.value) for r in log.scan("batches", 0, log.end("batches")))
    return [(batch.kind, batch.start, batch.end) for batch in found]


def cut(folder, values, stage, updates=0):
    log = log_of(folder, values)
    Cutter(log, Rule(stage=stage, updates=updates)).catch_up()
    return batches(log)


def test_a_stage_counts_fit_segments_and_a_flush_closes_the_last(tmp_path):
    values = [segment(), BAD, segment(), segment(), FLUSH, segment()]
    assert cut(tmp_path, values, 2) == [("stage", 0, 3), ("stage", 3, 5)]


def test_updates_come_before_the_stage_that_holds_them(tmp_path):
    assert cut(tmp_path, [segment(), BAD, segment()], 2, updates=1) == [
        ("update", 0, 1),
        ("update", 1, 3),
        ("stage", 0, 3),
    ]


def test_a_sitting_day_may_pass_midnight_and_take_late_edits(tmp_path):
    times = ["02T23:00", "03T01:30", "03T10:00", "02T11:00", "03T12:00", "04T10:00"]
    values = [segment(f"1998-02-{time}-05:00") for time in times]
    assert cut(tmp_path, values, "day") == [("stage", 0, 2), ("stage", 2, 5)]


def test_another_rule_is_refused(tmp_path):
    cut(tmp_path, [segment()], 1)
    with pytest.raises(StreamError, match="cut by --stage 1 without"):
        Cutter(SqliteLog(tmp_path / "log"), Rule(stage=2, updates=0))


VALUES = st.sampled_from([FLUSH, BAD, *(segment(f"1998-02-0{day}T12:00") for day in (2, 3, 4))])


@settings(max_examples=60)
@given(
    st.lists(VALUES, min_size=1, max_size=20),
    st.sampled_from([1, 3, "day"]),
    st.booleans(),
    st.data(),
)
def test_restarts_repeats_and_gaps_change_no_batch(values, stage, updates, data):
    rule = Rule(stage=stage, updates=updates)
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        expected = cut(one, values, stage, updates)
        log = log_of(other, values)
        records, cutter = list(log.scan("segments", 0, len(values))), Cutter(log, rule)
        moves = st.tuples(st.sampled_from(records), st.sampled_from(["publish", "restart", ""]))
        for record, then in data.draw(st.lists(moves, max_size=10)):
            cutter.feed(record)
            if then == "publish":
                cutter.publish()
            elif then == "restart":
                cutter = Cutter(log, rule)
        cutter.catch_up()
        assert batches(log) == expected
    stages = [(start, end) for kind, start, end in expected if kind == "stage"]
    assert [start for start, _ in stages] == [0, *(end for _, end in stages)][: len(stages)]
