import json
from datetime import date, datetime

import pytest

from producers.errors import InputError
from producers.replay import Clock, Feed, Selection, Spool, end_of_replay
from streams.sqlite_log import SqliteLog
from tests.support import toy

PAIR = ("en", "fr")


@pytest.fixture
def log(tmp_path):
    return SqliteLog(tmp_path / "log")


def feed(log, file, clock=None, **selection):
    return Feed(log, Spool(Selection([file], **selection).rows(PAIR)), clock)


def kinds(log):
    records = log.scan("segments", 0, log.end("segments"))
    return "".join("f" if b"flush" in record.value else "s" for record in records)


def test_the_clock_plays_an_hour_a_second_and_skips_nights_and_recesses():
    clock = Clock(3600, now=lambda: 100)
    moments = ["02-02T10:00", "02-02T12:30", "02-02T12:00", "02-03T00:30", "02-03T10:00"]
    moments += ["03-09T14:00", "03-09T15:00"]
    waits = [clock.seconds_until(datetime.fromisoformat(f"1998-{m}")) for m in moments]
    assert waits == [0, 2.5, 2.5, 14.5, 14.5, 14.5, 15.5]


def test_a_paced_feed_sends_only_what_is_due(log, tmp_path):
    now = [0]
    file = toy.write(tmp_path / "a.tsv", toy.pairs(9))  # one an hour
    paced = feed(log, file, Clock(3600, now=lambda: now[0]))
    assert (paced.step(), kinds(log)) == (1, "s")
    now[0] = 3.5
    assert (paced.step(), kinds(log)) == (0.5, "ssss")
    now[0] = 8
    assert (paced.step(), kinds(log), paced.done) == (0, "s" * 9 + "f", True)


def test_from_until_and_limit(toy_file):
    day = date(1998, 2, 3)
    whole = list(Selection([toy_file]).rows(PAIR))
    assert list(Selection([toy_file], since=day, until=day).rows(PAIR)) == whole[40:80]
    assert list(Selection([toy_file], since=day, limit=5).rows(PAIR)) == whole[40:45]


def test_feeding_again_adds_only_what_is_new(log, tmp_path):
    file = toy.write(tmp_path / "a.tsv", toy.pairs(3))
    for _ in range(2):
        feed(log, file).step()
    log.append("segments", [(None, json.dumps({"source": "live", "target": "edit"}).encode())])
    feed(log, toy.write(file, toy.pairs(5))).step()  # the same day, so its times move
    assert (kinds(log), end_of_replay(log)) == ("sssfsssf", 8)


def test_changed_or_shorter_input_is_refused(log, tmp_path):
    pairs = toy.pairs(3)
    file = toy.write(tmp_path / "a.tsv", pairs)
    feed(log, file).step()
    with pytest.raises(InputError, match="input ends at pair 3"):
        feed(log, file, limit=2)
    with pytest.raises(InputError, match="input differs at pair 2"):
        feed(log, toy.write(file, [pairs[0], (pairs[1][0], "autre"), pairs[2]]))


def test_what_was_shown_reaches_the_log_and_a_run_that_did_not_read_it_goes_on(log, tmp_path):
    (tmp_path / "a.csv").write_text("en,fr\nstorm,verglas\n")
    feed(log, tmp_path / "a.csv").step()
    (tmp_path / "a.csv").write_text("en,fr,Shown\nstorm,verglas,orage\nbill,loi,facture\nno,non,\n")
    (tmp_path / "a.jsonl").write_text('{"en": "storm", "fr": "verglas", "shown": "orage"}\n')
    feed(log, tmp_path / "a.csv").step()
    events = [json.loads(record.value) for record in log.scan("segments", 2, 4)]
    assert [event.get("shown") for event in events] == ["facture", None]
    assert [row.shown for row in Selection([tmp_path / "a.jsonl"]).rows(PAIR)] == ["orage"]
