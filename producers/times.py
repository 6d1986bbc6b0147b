"""Dates as people write them, and a time of day for rows that have none."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import cache, lru_cache
from typing import Any

from dateutil import parser
lazy from dateparser.date import DateDataParser

from producers.errors import InputError

SITTING_OPENS, SITTING_LASTS = time(10, tzinfo=UTC), timedelta(hours=9)
# Three numbers whose order is not plain from a year of four digits in front.
_NUMBERS = re.compile(
    r"(?<![\d:./-])(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?![\d:])|^(\d\d)(\d\d)(\d\d)$"
)
_ORDERS = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}  # where year, month and day are
_FIRST = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_EPOCH = re.compile(r"\d{9,10}(\.\d+)?|\d{12,13}")  # seconds, or milliseconds
_SPREADSHEET = re.compile(r"\d{5}([.,]\d+)?")  # days since 1899-12-30
# dateutil reads UTC-5 as POSIX does, five hours ahead of UTC. People mean five hours behind.
_OFFSET = re.compile(r"(?i)\(?(?:UTC?|GMT) ?([-+−–]) ?(\d\d?):?(\d\d)?\)?(?: \(.*\))?$")
_FRENCH_CLOCK = re.compile(r"(?i)\b(\d\d?) ?h(?: ?(\d\d)(?: ?min)?(?: (\d\d) ?s)?)?\b(?! ?\d*m)")
# No month's name in one of these is another month's in another.
_LANGUAGES = "fr en de es it pt nl sv da nb fi ro hu pl ru uk tr el ja zh ko"
_YEARS = parser.parserinfo()


def orders_of(texts: Iterable[str]) -> set[str]:
    """The orders of day, month and year that a file's dates allow. Reads only as far as needed."""
    orders = set(_ORDERS)
    firsts, lasts, hyphens = set(), set(), False
    for text in texts:
        if readings := _readings(text):
            orders = orders & readings.keys() or orders  # a misfit is named when its turn comes
            if len(orders) == 1:
                return orders
            first, _, last = _numbers(text)
            firsts.add(first)
            lasts.add(last)
            hyphens = not re.search(r"\d[/.]", text)
    # 24/02/03 can be read from both ends. The year is last if that end changes less often. If
    # neither does, it is last by custom, unless the date is spelled like an ISO one.
    if len(lasts) < len(firsts) or (len(lasts) == len(firsts) and not hyphens):
        orders.discard("ymd")
    return orders


def needs_order(text: str) -> bool:
    return bool(_readings(text))


def parse_time(text: str, orders: set[str]) -> datetime:
    """Without a zone, a time is taken as UTC. A date alone gives midnight."""
    plain = text
    if readings := _readings(text):
        days = {readings[order] for order in orders & readings.keys()}
        if not days:
            raise InputError(f"{text[:40]!r} has day and month in another order than above")
        if len(days) > 1:
            ways = " or ".join(_FIRST[order] for order in sorted(orders & readings.keys()))
            raise InputError(f"{text[:40]!r} may be {ways}; write dates as 1998-02-13")
        plain = _NUMBERS.sub(days.pop().isoformat(), text, count=1)
    try:
        moment = _parse(plain)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{text[:40]!r} is not a date, such as 1998-02-13 or 1998-02-13 14:05 -05:00"
        ) from error
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _numbers(text: str) -> list[str]:
    match = None if re.match(r"\d{4}\D", text) else _NUMBERS.search(text)
    return list(filter(None, match.groups())) if match else []


@lru_cache(maxsize=64)
def _readings(text: str) -> dict[str, date]:
    """The day that each order makes of a date in numbers, where it makes one."""
    found = {}
    if numbers := _numbers(text):
        for order, places in _ORDERS.items():
            year, month, day = (numbers[place] for place in places)
            if len(year) > 1 and len(day) < 3:
                with suppress(ValueError):
                    full_year = _YEARS.convertyear(int(year), len(year) == 4)
                    found[order] = date(full_year, int(month), int(day))
    return found


@lru_cache(maxsize=64)  # a day's rows repeat one spelling
def _parse(text: str) -> datetime:
    if _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    if _SPREADSHEET.fullmatch(text):
        days = float(text.replace(",", "."))
        return datetime(1899, 12, 30) + timedelta(seconds=round(days * 86400))
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if len(text) > 100:
        raise ValueError("too long")
    text = _OFFSET.sub(_as_offset, " ".join(text.split()))
    text = _FRENCH_CLOCK.sub(lambda clock: ":".join(clock.groups("00")), text)
    try:
        # The parser fills in what is missing. Two different fillers show whether anything was.
        one, other = (
            parser.parse(text, default=datetime(2000 + n, n, n), tzinfos=_zone) for n in (1, 3)
        )
    except parser.ParserError:  # it knows only English, but is ten times as quick
        one = other = _in_words(text)
    if one != other:
        raise ValueError("incomplete date")
    return one


def _as_offset(zone: re.Match[str]) -> str:
    return f" {'+' if zone[1] == '+' else '-'}{zone[2]:0>2}:{zone[3] or '00'}"


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:  # EST and the like name several zones each
        raise ValueError("named zone")
    return offset


def _in_words(text: str) -> datetime:
    # Numbers alone that failed above are no date, though this parser might shuffle them into one.
    moment = re.search(r"[^\W\d_]", text) and _word_parser().get_date_data(text).date_obj
    if not moment or not re.match(r"UTC|GMT|Z|\\?[-+]|$", moment.tzname() or ""):
        raise ValueError("no date, or a named zone")
    offset = moment.utcoffset()
    return moment if offset is None else moment.replace(tzinfo=timezone(offset))


@cache
def _word_parser() -> Any:
    settings = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    return DateDataParser(_LANGUAGES.split(), use_given_order=True, settings=settings)


def parse_day(text: str) -> date:
    return parse_time(text, orders_of([text])).date()


def over_a_sitting(day: date, count: int) -> list[datetime]:
    """Evenly spaced times, to the second."""
    opens, seconds = datetime.combine(day, SITTING_OPENS), SITTING_LASTS.seconds
    second = timedelta(seconds=1)
    return [opens + second * (index * seconds // count) for index in range(count)]
