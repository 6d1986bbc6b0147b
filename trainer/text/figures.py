"""The figures of a source, and whether a translation has them in any form that it may take."""

from collections import Counter
from functools import cache
from typing import NamedTuple

import regex
from babel import localedata, numbers
from text_to_num import alpha2digit

SPELLED = ("da", "de", "en", "es", "fr", "it", "nl", "pt")  # languages whose number words we read
SMALL = 10  # up to here a number word may rightly be paraphrased: both, twice, a fortnight

# The parts of a decimal or a time count apart, so that 2.5 is 2,5 and 6.30 is 6 h 30. What stands
# in brackets is a stand-in, and "p. 100" is Canadian French for a per cent sign.
_FIGURE = regex.compile(
    r"\[ ?\d+ ?\]|\bp\.\s?100\b|(?<=\bpour )100\b"
    r"|(?P<digits>(?<!\d)\d{1,3}(?:[\s,.'’]\d{3})+(?!\d)|\d+)"
)
NUMBER = regex.compile(r"(?<![\w\[]|\d[.,:])\d+(?:[.,:]\d+)*(?![\w\]])")
_TIME = regex.compile(
    r"(?i)(?P<minutes>\s?(?:[.:h]|h\s)\d\d\b)?\s?(?P<mark>[ap]\.?\s?m\b|o.clock|h\b|heures?|horas|uhr|uur)?"
)
_AFTERNOON = regex.compile(r"(?i)\b(\d\d?)[.:](\d\d)\s?p\.?m\b(?:\.(?!$))?")
_SCALE = regex.compile(r"\b(?=(?i:(?:m|b|tr)il[lijh]))")  # before million, billion and the like
_ROMAN = regex.compile(r"\b([IVXL]+)(?:e|è|\b)")
_ROMAN_DIGITS = {"I": 1, "V": 5, "X": 10, "L": 50}


class Figure(NamedTuple):
    start: int
    end: int
    digits: str  # without separators


class Difference(NamedTuple):
    lost: list[Figure]  # of the source
    invented: list[Figure]  # of the output
    lost_words: list[str]  # the values of the source's number words


def figures(text: str) -> list[Figure]:
    found = (match for match in _FIGURE.finditer(text) if match["digits"])
    return [Figure(*m.span(), "".join(str(int(c)) for c in m[0] if c.isdecimal())) for m in found]


def value(figure: Figure) -> str:
    return figure.digits.lstrip("0") or "0"


def compare(source: str, output: str, pair: tuple[str, str]) -> Difference:
    ours, theirs = figures(source), figures(output)
    our_words, their_words = _in_words(source, pair[0]), _in_words(output, pair[1])
    forms = {figure: _forms(figure, source) for figure in ours}
    allowed = {"0", *our_words}.union(*forms.values())
    allowed |= {word.removesuffix("000") for word in our_words if len(word) < 7}  # 20 mille
    allowed |= {decade[-2:] for decade in our_words}
    present = {*map(value, theirs), *their_words, *map(_roman, _ROMAN.findall(output))}
    # Nothing is lost with the zeros of 10:00 or $5.00.
    lost = [f for f in ours if forms[f].isdisjoint(present) and f.digits != "00"]
    # Of 10:30 the model may make 10 h 10, whose second 10 is the one that is wrong.
    spare = Counter(form for each in forms.values() for form in each) + Counter(our_words)
    invented = []
    for figure in theirs:
        spare[value(figure)] -= 1
        if value(figure) not in allowed or (lost and spare[value(figure)] < 0):
            invented.append(figure)
    large = [word for word in our_words if len(word) > 2 or int(word) > SMALL]
    # A number word is wrong only where another has taken its place. Many are idioms.
    others = {word for word in their_words if len(word) > 2 or int(word) > SMALL} - allowed
    return Difference(lost, invented, [w for w in large if w not in present] if others else [])


def with_right_digits(output: str, source: str, difference: Difference) -> str:
    """Where the model miscopied figures, the source's digits in the model's own format."""
    lost, invented = difference.lost, difference.invented
    if len(lost) != len(invented):
        return output
    for right, wrong in zip(lost[::-1], invented[::-1], strict=True):
        digits = right.digits
        if (time := _TIME.match(source, right.end)) and (time["mark"] or "").lower()[:1] == "p":
            is_hour = not regex.search(r"\d[.:]$", source[max(right.start - 2, 0) : right.start])
            digits = str(int(digits) % 12 + 12) if is_hour and len(digits) < 3 else digits
        written = output[wrong.start : wrong.end]
        if len(digits) == len(wrong.digits):
            rest = iter(digits)
            digits = "".join(next(rest) if c.isdecimal() else c for c in written)
        elif len(digits) > 4 or not written.isdecimal():
            continue
        output = output[: wrong.start] + digits + output[wrong.end :]
    return output


def easier(text: str, pair: tuple[str, str]) -> str:
    """A model copies 97 and 13:54 more surely than it translates ninety-seven and 1.54 p.m."""
    text = _AFTERNOON.sub(lambda time: f"{int(time[1]) % 12 + 12}:{time[2]}", text)
    if pair[0] not in SPELLED:
        return text
    parts = regex.split(rf"({_SCALE.pattern}\w+)", text)
    return "".join(p if i % 2 else alpha2digit(p, pair[0], SMALL + 1) for i, p in enumerate(parts))


def localised(number: str, pair: tuple[str, str]) -> str:
    """With the target language's separators."""
    (group, point), theirs = map(_separators, pair)
    pattern = rf"(?:\d{{1,3}}(?:{regex.escape(group)}\d{{3}})+|\d+)(?:{regex.escape(point)}\d+)?"
    table = dict(zip(map(ord, (group, point)), theirs, strict=True))
    return number.translate(table) if regex.fullmatch(pattern, number) else number


@cache
def _separators(language: str) -> tuple[str, str]:
    locale = language if localedata.exists(language) else "en"
    return numbers.get_group_symbol(locale), numbers.get_decimal_symbol(locale)


def _forms(figure: Figure, text: str) -> set[str]:
    """The values that may rightly stand for it."""
    digits, forms = figure.digits, {value(figure)}
    before, time = text[max(figure.start - 5, 0) : figure.start], _TIME.match(text, figure.end)
    is_minutes = regex.search(r"\d[.:]$", before)
    if len(digits) <= 2 and time and time[0].strip() and not is_minutes:
        hour, mark = int(digits), (time["mark"] or "").lower()
        if hour >= 12:
            forms.add(str(hour - 12))
        elif not mark.startswith("a"):
            forms.add(str(hour + 12))
    if len(digits) == 2 and (year := regex.fullmatch(r"(\d\d)(\d\d)[-–/]", before)):  # 1996-97
        forms.add(str(int(year[1]) + (digits < year[2])) + digits)
    elif len(digits) == 2 and (before.endswith(("'", "’")) or text[figure.end :][:1] == "s"):
        forms |= {"19" + digits, "20" + digits}
    elif len(digits) == 4 and (text[figure.end :][:1] == "s" or regex.search(r"\d[-–/]$", before)):
        forms.add(digits[2:].lstrip("0"))
    return forms


def _in_words(text: str, language: str) -> list[str]:
    if language not in SPELLED:
        return []
    # A million counts by itself, so that "two million" is "2 millions". Sixties is sixty, and
    # vingtaine is vingt.
    words = _SCALE.sub(", ", regex.sub(r"\d+", ",", text))
    words = regex.sub(r"(?<=t)ies\b", "y", words)
    words = regex.sub(
        r"\b(vingt|cent)aines?\b|(?<=nt|[uni]z)(aines?)\b", lambda m: m[1] or "e", words
    )
    return regex.findall(r"[0-9]+", alpha2digit(words, language, 0))


def _roman(numeral: str) -> str:
    values = [_ROMAN_DIGITS[letter] for letter in numeral]
    return str(
        sum(-v if v < after else v for v, after in zip(values, [*values[1:], 0], strict=True))
    )
