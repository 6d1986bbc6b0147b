"""Files of sentence pairs, as one sequence of rows with ids and times."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, time
from functools import partial
from itertools import count, groupby, repeat, zip_longest
from pathlib import Path
from typing import NamedTuple

from producers import times
from producers.cat.files import CAT_SUFFIXES, cat_units
from producers.errors import InputError, logger
from producers.hansard.sittings import LANGUAGES, Edition, Splitter, edition_of, sitting_units
from producers.languages import Pair, is_known, language
from producers.opening import suffix_of
from producers.tables.cells import Cells, json_cells, table_cells, text_lines
from producers.units import Unit

READERS = {
    ".tsv": table_cells,
    ".tab": table_cells,
    ".csv": table_cells,
    ".jsonl": json_cells,
    ".ndjson": json_cells,
    ".json": json_cells,
}
XML_SUFFIXES = (*CAT_SUFFIXES, ".tbx", ".xml")
MIDNIGHT = time(0)
# Line, source, target, id, the day's ordinal, time, original language, what was shown and author.
_Found = tuple[int, str, str, str, int, datetime | None, str | None, str, str]


class Row(NamedTuple):
    """A pair as the file has it. Whether it is fit to learn from is decided in the stream."""

    id: str
    time: datetime | None
    source: str
    target: str
    path: Path
    line: int
    original: str | None = None  # the language that it was first said in, where the file tells
    shown: str = ""  # the machine translation that its translator started from
    author: str = ""

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"


def whole(text: str) -> list[str]:
    return [text]


def read_rows(paths: Sequence[Path], pair: Pair, split: Splitter = whole) -> Iterator[Row]:
    """`split` cuts Hansard's paragraphs into sentences."""
    ordinals = count(1)
    for path, units in _sources(list(paths), pair, split):
        empty = True
        for line, source, target, given_id, day, moment, original, shown, author in units:
            empty, ordinal = False, next(ordinals)
            # The ordinal tells repeats apart, and the checksum other inputs' rows from these.
            made_id = given_id or f"{ordinal}-{zlib.crc32(source.encode(), day):08x}"
            yield Row(made_id, moment, source, target, path, line, original, shown, author)
        if empty:
            raise InputError(f"{path}: no sentence pairs")


def _sources(
    paths: list[Path], pair: Pair, split: Splitter
) -> Iterator[tuple[Path, Iterator[_Found]]]:
    editions = {path: edition_of(path) for path in paths if suffix_of(path) == ".xml"}
    while paths:
        path = paths.pop(0)
        suffix = suffix_of(path)
        if edition := editions.get(path):
            partner = _partner(edition, [editions.get(later) for later in paths])
            paths.remove(partner.path)
            english, french = sorted((edition, partner), key=lambda one: one.language)
            yield english.path, _finished(path, sitting_units(english, french, pair, split))
        elif suffix in XML_SUFFIXES:
            yield path, _finished(path, cat_units(path, pair))
        elif suffix in READERS:
            yield path, _timed(path, partial(READERS[suffix], path, pair))
        elif not paths or suffix_of(paths[0]) in (*READERS, *XML_SUFFIXES) or _is_table(path, pair):
            if is_known(language(suffix[1:])):
                raise InputError(f"{path}: a text file needs its translation as the next file")
            yield path, _timed(path, partial(table_cells, path, pair))
        else:
            source, target = _in_order(path, paths.pop(0), pair)
            yield source, _timed(source, partial(_aligned_cells, source, target))


def _partner(edition: Edition, others: list[Edition | None]) -> Edition:
    (wanted,) = LANGUAGES.keys() - {edition.language}
    for other in others:
        if other and (other.sitting, other.language) == (edition.sitting, wanted):
            return other
    raise InputError(
        f"{edition.path}: sitting {edition.sitting} needs its {LANGUAGES[wanted]} file too"
    )


def _finished(path: Path, units: Iterator[Unit]) -> Iterator[_Found]:
    """Drafts are mostly a machine's or a memory's guesses, which must not be learned."""
    finished = drafts = 0
    for unit in units:
        if unit.source and unit.target and unit.confirmed:
            finished += 1
            yield *unit[:3], unit.id, 0, unit.time, unit.original, "", unit.author
        elif unit.source and unit.target:
            drafts += 1
    left_out = f"drafts and copies of the source are left out: {drafts}"
    if not finished:
        raise InputError(
            f"{path}: no confirmed translations; {left_out}"
            if drafts
            else f"{path}: no translations"
        )
    if drafts:
        logger.warning("%s: %s", path, left_out)


def _is_table(path: Path, pair: Pair) -> bool:
    """Spreadsheets save tab-separated tables as .txt."""
    try:
        return bool(next(table_cells(path, pair), None))
    except InputError:
        return False


def _in_order(first: Path, second: Path, pair: Pair) -> tuple[Path, Path]:
    """Source first, unless names such as day.fr and day.en.txt say otherwise."""
    named = []
    for path in (first, second):
        stem = path.name.lower().removesuffix(".gz").removesuffix(".txt")
        labels = (stem.rpartition(".")[2], stem.rpartition("_")[2], stem.rpartition("-")[2])
        named.append(next((language(x) for x in labels if is_known(language(x))), None))
    if all(named) and sorted(map(str, named)) != sorted(pair):
        raise InputError(
            f"{first} and {second} are {named[0]} and {named[1]}, not {'-'.join(pair)}"
        )
    return (second, first) if tuple(named) == pair[::-1] else (first, second)


def _aligned_cells(source: Path, target: Path) -> Iterator[Cells]:
    lines = zip_longest(text_lines(source), text_lines(target))
    for number, (one, other) in enumerate(lines, 1):
        if (one is None or other is None) and (one or other).strip():
            counts = [sum(1 for _ in text_lines(path)) for path in (source, target)]
            raise InputError(f"{source} has {counts[0]} lines, and {target} has {counts[1]}")
        yield number, (one or "").strip(), (other or "").strip(), "", "", "", ""


def _timed(path: Path, read: Callable[[], Iterator[Cells]]) -> Iterator[_Found]:
    """Each row with its day and time. A day that has no times is spread over a sitting."""
    day_first: bool | None = None
    latest: datetime | None = None
    spelled = ""

    def moment_of(cells: Cells) -> datetime | None:
        nonlocal day_first, latest, spelled
        # A blank date is the one above it, as in a sheet with merged cells.
        if cells[4] != spelled and cells[4]:
            spelled = cells[4]
            try:
                if day_first is None:
                    day_first = times.shows_day_first(spelled)
                if day_first is None and times.is_ambiguous(spelled):
                    day_first = _day_first(read, spelled)
                elif times.shows_day_first(spelled) not in (None, day_first):
                    raise InputError(f"{spelled!r} has day and month in another order than above")
                latest = times.parse_time(spelled, bool(day_first))
            except InputError as error:
                raise InputError(f"{path}, line {cells[0]}: {error}") from error
        return latest

    rows = (cells for cells in read() if cells[1] or cells[2])
    previous = None
    for moment, group in groupby(rows, moment_of):
        day = moment.toordinal() if moment else 0
        late_sitting = moment and previous and 0 < (moment - previous).total_seconds() < 5 * 3600
        timed: Iterator[tuple[Cells, datetime | None]]
        if moment and moment.time() == MIDNIGHT and not late_sitting:
            all_day = list(group)
            timed = zip(all_day, times.over_a_sitting(moment.date(), len(all_day)), strict=True)
        else:
            timed = zip(group, repeat(moment), strict=False)
        for (line, source, target, given_id, _, shown, author), when in timed:
            yield line, source, target, given_id, day, when, None, shown, author
        previous = moment


def _day_first(read: Callable[[], Iterator[Cells]], ambiguous: str) -> bool:
    for cells in read():
        if (order := times.shows_day_first(cells[4])) is not None:
            return order
    raise InputError(f"{ambiguous!r} may be day first or month first; write dates as 1998-02-13")
