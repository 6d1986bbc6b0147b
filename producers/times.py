"""Dates as people write them, and a time of day for rows that have none."""

import re
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

from dateutil import parser

from producers.errors import InputError

SITTING_OPENS, SITTING_LASTS = time(10, tzinfo=UTC), timedelta(hours=9)
_YEAR_LAST = re.compile(r"\b(\d\d?)[-/.] ?(\d\d?)[-/.] ?(?:\d\d){1,2}\b")
_EPOCH = re.compile(r"\d{9,10}(\.\d+)?|\d{12,13}")  # seconds, or milliseconds
_SPREADSHEET = re.compile(r"\d{5}(\.\d+)?")  # days since 1899-12-30


_FRENCH_MONTHS = (
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre"
)


class _EnglishAndFrench(parser.parserinfo):
    def month(self, name: str) -> int | None:
        months = enumerate(_FRENCH_MONTHS.split(), 1)
        french = [number for number, month in months if month.startswith(name.lower())]
        return super().month(name) or (french[0] if len(name) > 2 and len(french) == 1 else None)


_PARSER = parser.parser(_EnglishAndFrench())


def shows_day_first(text: str) -> bool | None:
    """True for 13/02/1998, False for 02/13/1998, and None for a date that does not tell."""
    match = _YEAR_LAST.search(text)
    if match and max(int(match[1]), int(match[2])) > 12:
        return int(match[1]) > 12
    return None


def is_ambiguous(text: str) -> bool:
    match = _YEAR_LAST.search(text)
    return match is not None and int(match[1]) != int(match[2]) and shows_day_first(text) is None


@lru_cache(maxsize=64)  # a day's rows repeat one spelling
def parse_time(text: str, day_first: bool = False) -> datetime:
    """Without a zone, a time is taken as UTC. A date alone gives midnight."""
    try:
        moment = _parse(text, day_first)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{text[:40]!r} is not a date, such as 1998-02-13 14:05") from error
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _parse(text: str, day_first: bool) -> datetime:
    if _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    if _SPREADSHEET.fullmatch(text):
        return datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * 86400))
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        day_first = day_first and bool(_YEAR_LAST.search(text))
    # The parser fills in what is missing. Two different fillers show whether anything was.
    one, other = (
        _PARSER.parse(text, datetime(2000 + n, n, n), dayfirst=day_first, tzinfos=_zone)
        for n in (1, 3)
    )
    if one != other:
        raise ValueError("incomplete date")
    return one


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:  # EST and the like name several zones each
        raise ValueError("named zone")
    return offset


def parse_day(text: str) -> date:
    if is_ambiguous(text):
        raise InputError(f"{text!r} may be day first or month first; write it as 1998-02-13")
    return parse_time(text, bool(shows_day_first(text))).date()


def over_a_sitting(day: date, count: int) -> list[datetime]:
    """Evenly spaced times, to the second."""
    opens, seconds = datetime.combine(day, SITTING_OPENS), SITTING_LASTS.seconds
    second = timedelta(seconds=1)
    return [opens + second * (index * seconds // count) for index in range(count)]
