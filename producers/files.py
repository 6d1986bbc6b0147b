"""Files of sentence pairs, as one sequence of rows with ids and times."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, time
from functools import partial
from itertools import chain, count, groupby, islice, repeat
from pathlib import Path
from typing import NamedTuple

from producers import times
from producers.aligned import aligned_cells, in_order, named_sides, subtitle_units
from producers.cat.files import CAT_SUFFIXES, OTHER_READERS, cat_units
from producers.errors import InputError, logger
from producers.hansard.sittings import LANGUAGES, Edition, Splitter, edition_of, sitting_units
from producers.kinds import SHEETS, kind_of
from producers.languages import Pair
from producers.tables.cells import (
    Cells,
    Table,
    json_cells,
    table_cells,
    tables,
    text_table,
    with_two_columns,
)
from producers.tables.delimited import HEADER_WITHIN
from producers.text import TextFile, text_file
from producers.units import Unit

_TABLES = (".tsv", ".tab", ".csv", *SHEETS)
_JSON = (".jsonl", ".ndjson", ".json")
_MEMORIES = (*CAT_SUFFIXES, *OTHER_READERS, ".tbx", ".xml")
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
    has_own_id: bool = False  # or else it is made from the row's place in the input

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
            fields = (
                made_id,
                moment,
                source,
                target,
                path,
                line,
                original,
                shown,
                author,
                bool(given_id),
            )
            yield tuple.__new__(Row, fields)  # quicker than Row(...), which runs Python code
        if empty:
            raise InputError(f"{path}: no sentence pairs")


def _sources(
    paths: list[Path], pair: Pair, split: Splitter
) -> Iterator[tuple[Path, Iterator[_Found]]]:
    kinds = {path: kind_of(path) for path in paths}
    editions = {path: edition_of(path) for path, kind in kinds.items() if kind == ".xml"}
    while paths:
        path = paths.pop(0)
        kind = kinds[path]
        following = kinds[paths[0]] if paths else None
        if edition := editions.get(path):
            partner = _partner(edition, [editions.get(later) for later in paths])
            paths.remove(partner.path)
            english, french = sorted((edition, partner), key=lambda one: one.language)
            yield english.path, _finished(path, sitting_units(english, french, pair, split))
        elif kind in _MEMORIES:
            yield path, _finished(path, cat_units(path, pair))
        elif kind in _JSON:
            yield path, _timed(str(path), partial(json_cells, text_file(path, pair), pair))
        elif kind in _TABLES:
            yield path, chain.from_iterable(_table(one, pair) for one in tables(path, kind, pair))
        elif kind == ".srt":
            if following != ".srt":
                raise InputError(f"{path}: subtitles need their translation as the next file")
            files = in_order(text_file(path, pair), text_file(paths.pop(0), pair), pair)
            yield files[0].path, _finished(files[0].path, subtitle_units(*files))
        else:
            file = text_file(path, pair)
            partnered = following not in (None, ".srt", *_MEMORIES, *_JSON, *_TABLES)
            if table := _as_table(file, pair, paths[0] if partnered else None):
                yield path, _table(table, pair)
            elif partnered:
                files = in_order(file, text_file(paths.pop(0), pair), pair)
                yield files[0].path, _timed(str(path), partial(aligned_cells, *files))
            else:
                raise InputError(
                    f"{path}: a text file needs its translation as the next file, or else a header "
                    f"that names the columns {pair[0]} and {pair[1]}"
                )


def _table(table: Table, pair: Pair) -> Iterator[_Found]:
    table = table if table.columns else with_two_columns(table, pair)
    return _timed(table.place, partial(table_cells, table, pair))


def _as_table(file: TextFile, pair: Pair, following: Path | None) -> Table | None:
    """Spreadsheets save tables as .txt, so a text file may be one, or one side of aligned text."""
    table = text_table(file, pair)
    if table.columns:
        return table
    if following and set(named_sides(file.path, following, pair)) == set(pair):
        return None
    top = [line.strip() for line in islice(file.lines(), HEADER_WITHIN) if line.strip()]
    # Sentences hold commas, and now and then a semicolon, but seldom one in every line.
    parted = sum(table.separator in line for line in top)
    if table.separator == "\t":
        return table if not top or 2 * parted > len(top) or (parted and not following) else None
    return table if table.separator == ";" and parted == len(top) > bool(following) else None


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


def _timed(place: str, read: Callable[[], Iterator[Cells]]) -> Iterator[_Found]:
    """Each row with its day and time. A day that has no times is spread over a sitting."""
    orders: set[str] = set()
    latest: datetime | None = None
    spelled = ""

    def moment_of(cells: Cells) -> datetime | None:
        nonlocal orders, latest, spelled
        # A blank date is the one above it, as in a sheet with merged cells.
        if cells[4] != spelled and cells[4]:
            spelled = cells[4]
            if not orders and times.needs_order(spelled):
                orders = times.orders_of(other[4] for other in read())
            try:
                latest = times.parse_time(spelled, orders)
            except InputError as error:
                raise InputError(f"{place}, line {cells[0]}: {error}") from error
        return latest

    previous = None
    for moment, group in groupby(read(), moment_of):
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
