"""Tables, spreadsheets and JSON Lines, as the cells that matter in each row."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from producers.errors import InputError, logger
from producers.kinds import SHEETS
from producers.languages import Pair, is_known, parse_pair
from producers.tables.columns import Columns, find_columns, is_header, missing_columns
from producers.tables.delimited import HEADER_WITHIN, Rows, delimited_rows
from producers.tables.sheets import sheets
from producers.text import TextFile, text_file
from producers.units import direction, primary, report_others

# Line, source, target, id, date with time, what the translator was shown, and author; "" if absent.
Cells = tuple[int, str, str, str, str, str, str]
SEPARATORS = "\t,;|"
_ID = re.compile(r"(?a)[\d :./-]+|(?=.*(?:[\d_]|\w\.\w))[\w.:/#-]+")  # 7, A-1 or menu.open
_Record = tuple[int, list[str], tuple]  # a line, its cells and then an empty one, and its Columns


class Table(NamedTuple):
    """A text file's table, or one sheet."""

    place: str
    rows: Callable[[], Rows]  # those below the header, if there is one
    header: list[str] = []  # noqa: RUF012
    columns: Columns | None = None
    separator: str = "\t"


def tables(path: Path, kind: str, pair: Pair) -> list[Table]:
    """In a workbook where some sheets have a header, the others are taken for notes."""
    if kind not in SHEETS:
        return [text_table(text_file(path, pair), pair)]
    found = []
    for name, rows in sheets(path):
        table = Table(f"{path}, sheet {name}", rows)
        for number, names in islice(rows(), HEADER_WITHIN):
            if columns := _columns(table.place, number, names, pair):
                table = Table(table.place, partial(_below, rows, number), names, columns)
                break
        found.append(table)
    headed = [table for table in found if table.columns]
    for table in found:
        if headed and not table.columns:
            logger.warning("%s: left out, as no columns are named %s and %s", table.place, *pair)
    return headed or found


def text_table(file: TextFile, pair: Pair) -> Table:
    top = list(islice(file.lines(), HEADER_WITHIN))
    place = str(file.path)
    for number, line in enumerate(top, 1):
        if "\0" in line:
            raise InputError(f"{place}, line {number}: not text; save the file as UTF-8 text")
        for separator in SEPARATORS:
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if columns := _columns(place, number, names, pair):
                return Table(
                    place, partial(delimited_rows, file, separator, number), names, columns
                )
    separator = max("\t;,", key=lambda mark: sum(mark in line for line in top))
    return Table(place, partial(delimited_rows, file, separator), separator=separator)


def table_rows(path: Path, separator: str) -> Rows:
    return delimited_rows(text_file(path, ()), separator)


def table_cells(table: Table, pair: Pair) -> Iterator[Cells]:
    """Rows with a text. Its columns must be known."""
    return _cells(table.place, _records(table), pair)


def with_two_columns(table: Table, pair: Pair) -> Table:
    """A table without a header as source and target, if nothing in it speaks against that."""
    filled = ((number, row) for number, row in table.rows() if "".join(row).strip())
    top = [
        (number, [cell.strip() for cell in row]) for number, row in islice(filled, HEADER_WITHIN)
    ]
    if not top:
        raise InputError(f"{table.place}: the file is empty")
    rows = [row for _, row in top]
    # A header for other languages may stand below a title.
    start = next((index for index, row in enumerate(rows) if all(row[:2]) and row[1:]), 0)
    for number, row in top[start:]:
        if is_header(row, pair, alone_counts=row is rows[start]):
            raise InputError(f"{table.place}, line {number}: {missing_columns(row, pair)}")
    sides = ([cell for row in rows[start:] for cell in row[i : i + 1] if cell] for i in (0, 1))
    if any(all(map(_ID.fullmatch, side)) for side in sides) or any(rows[start][2:]):
        raise InputError(
            f"{table.place}, line {top[start][0]}: {missing_columns(rows[start], pair)}"
        )
    logger.warning(
        "%s: no header, so the first column is read as %s and the second as %s, from %r on",
        table.place,
        *pair,
        rows[0][0][:40],
    )
    return table._replace(columns=Columns(0, 1))


def json_cells(file: TextFile, pair: Pair) -> Iterator[Cells]:
    return _cells(str(file.path), _json_records(file, pair), pair)


def _below(rows: Callable[[], Rows], header_line: int) -> Rows:
    return islice(rows(), header_line, None)


def _columns(place: str, number: int, names: list[str], pair: Pair) -> Columns | None:
    try:
        return find_columns(names, pair)
    except InputError as error:
        raise InputError(f"{place}, line {number}: {error}") from error


def _records(table: Table) -> Iterator[_Record]:
    place, rows, header, columns, _ = table
    assert columns
    source, target = columns[:2]
    roles = tuple(columns)  # a plain tuple unpacks quicker
    width = max((index + 1 for index, name in enumerate(header) if name.strip()), default=2)
    needed = max(source, target) + 1
    names = (header[source].strip(), header[target].strip()) if header else ("\n", "\n")
    for number, row in rows():
        if len(row) != width:
            if any(cell.strip() for cell in (row if len(row) < needed else row[width:])):
                usual = "the header has" if header else "a table without a header has"
                raise InputError(f"{place}, line {number}: {len(row)} columns, and {usual} {width}")
            row += [""] * (width - len(row))
        # Files that were joined repeat their header.
        if names[0] not in row[source] or (row[source].strip(), row[target].strip()) != names:
            row.append("")
            yield number, row, roles


def _json_records(file: TextFile, pair: Pair) -> Iterator[_Record]:
    columns_of = lru_cache(find_columns)
    for number, line in enumerate(file.lines(), 1):
        if not line.strip():
            continue
        try:
            if line.lstrip().startswith("["):
                raise InputError("a JSON array; write one object a line")
            record = json.loads(line)
            if not isinstance(record, dict):
                raise InputError("not a JSON object")
            if isinstance(record.get("translation"), dict):  # as in the hub's data sets
                record |= record.pop("translation")
            if (columns := columns_of(tuple(record), pair)) is None:
                raise InputError(missing_columns(list(record), pair))
            values = list(record.values())
            if any(isinstance(values[i], list | dict) for i in columns[:2]):
                raise InputError("the source and the target must be strings")
            row = ["" if value is None else str(value) for value in values] + [""]
            "".join(row[i] for i in columns[:-1]).encode()  # JSON can spell half a surrogate pair
        except (ValueError, RecursionError) as error:
            raise InputError(f"{file.path}, line {number}: not JSON text ({error})") from error
        except InputError as error:
            raise InputError(f"{file.path}, line {number}: {error}") from error
        yield number, row, columns


def _cells(place: str, records: Iterable[_Record], pair: Pair) -> Iterator[Cells]:
    others: Counter[str] = Counter()
    paired = False
    for number, row, (source, target, id_, date, time, shown, author, stated) in records:
        one, other = row[source].strip(), row[target].strip()
        if not (one or other):
            continue
        if stated:
            way, named = _stated_direction(
                tuple((role, row[i].strip()) for role, i in stated), pair
            )
            if not way:
                others[named] += 1
                continue
            paired = True
            if way < 0:  # what its translator was shown is then in the wrong language
                one, other, shown = other, one, -1
        when = row[date].strip()
        if clock := row[time].strip():
            when = clock if re.search(r"\d{4}", clock) else f"{when} {clock}".strip()
        yield (number, one, other, row[id_].strip(), when, row[shown].strip(), row[author].strip())
    report_others(place, others, paired, pair)


@lru_cache(maxsize=256)
def _stated_direction(stated: tuple[tuple[str, str], ...], pair: Pair) -> tuple[int, str]:
    """As `direction` gives it, and the row's languages. What is no language says nothing."""
    cells = dict(stated)
    tags = [cells.get("source_language", ""), cells.get("target_language", "")]
    with suppress(InputError):
        tags = list(parse_pair(cells.get("languages", "")))
    tags.append(cells.get("language", ""))  # of either side
    source, target, either = (
        code if (code := primary(tag, pair)) in pair or is_known(code) else "" for tag in tags
    )
    if either and either not in pair:
        return 0, either
    return direction(source, target, pair), " to ".join(filter(None, (source, target)))
