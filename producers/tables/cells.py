"""TSV, CSV and JSON Lines, as cells with line numbers."""

import csv
import io
import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice, repeat
from pathlib import Path

from producers.errors import InputError
from producers.languages import Pair
from producers.opening import opened
from producers.tables.columns import Columns, find_columns, missing_columns, names_a_language

# Line, source, target, id, date with time, what the translator was shown, and author; "" if absent.
Cells = tuple[int, str, str, str, str, str, str]
SEPARATORS = "\t,;|"
HEADER_WITHIN = 30  # lines; titles and notes may come first
LONGEST_LINE = 1_000_000  # characters
_QUOTED = re.compile(r'"(?:[^"]|"")*"')

csv.field_size_limit(LONGEST_LINE)


class NoHeader(InputError):
    """No line near the top names the source's and the target's column."""


def text_lines(path: Path) -> Iterator[str]:
    """Lines with their ends."""
    number = 0
    try:
        with opened(path) as raw, io.TextIOWrapper(raw, "utf-8-sig") as file:
            for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE + 1), ""), 1):
                if len(line) > LONGEST_LINE:
                    raise InputError(f"{path}, line {number}: over {LONGEST_LINE:,} characters")
                yield line
    except UnicodeDecodeError as error:
        number += error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {number}: not UTF-8; save the file as UTF-8") from error


def table_cells(path: Path, pair: Pair) -> Iterator[Cells]:
    header_line, separator, header, columns = _header(path, pair)
    width, needed = len(header), max(columns.source, columns.target) + 1
    while not header[width - 1].strip():
        width -= 1
    names = _pick(0, header, columns)[1:3]
    for number, row in table_rows(path, separator, header_line):
        if len(row) != width:
            if any(cell.strip() for cell in (row if len(row) < needed else row[width:])):
                raise InputError(
                    f"{path}, line {number}: {len(row)} columns, and the header has {width}"
                )
            row += [""] * (width - len(row))
        cells = _pick(number, row, columns)
        if cells[1:3] != names:  # files that were joined repeat their header
            yield cells


def table_rows(path: Path, separator: str, skip: int = 0) -> Iterator[tuple[int, list[str]]]:
    lines = islice(text_lines(path), skip, None)
    if separator != "\t" or _tabs_are_quoted(path):
        return _quoted_rows(path, lines, separator, skip + 1)
    return enumerate(map(str.split, lines, repeat("\t")), skip + 1)


def has_header(path: Path, pair: Pair) -> bool:
    try:
        return bool(_header(path, pair))
    except NoHeader:
        return False


def _quoted_rows(
    path: Path, lines: Iterator[str], separator: str, first: int
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    number = first
    try:
        for row in reader:
            yield number, row
            number = first + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: a quoted cell is broken ({error})") from error


def json_cells(path: Path, pair: Pair) -> Iterator[Cells]:
    layouts: dict[tuple[str, ...], Columns | None] = {}
    for number, line in enumerate(text_lines(path), 1):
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
            keys = tuple(record)
            columns = layouts[keys] = layouts.get(keys) or find_columns(keys, pair)
            if columns is None:
                raise InputError(missing_columns(keys, pair))
            values = list(record.values())
            if any(isinstance(values[i], list | dict) for i in (columns.source, columns.target)):
                raise InputError("the source and the target must be strings")
            cells = _pick(number, ["" if v is None else str(v) for v in values], columns)
            "".join(cells[1:]).encode()  # JSON can spell half of a surrogate pair
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {number}: not JSON text ({error})") from error
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from error
        yield cells


def _pick(number: int, row: list[str], columns: Columns) -> Cells:
    when = "" if columns.date is None else row[columns.date].strip()
    if columns.time is not None and (clock := row[columns.time].strip()):
        has_date = re.search(r"\d{4}", clock)
        when = clock if has_date else f"{when} {clock}".strip()
    identifier = "" if columns.id is None else row[columns.id].strip()
    shown = "" if columns.shown is None else row[columns.shown].strip()
    author = "" if columns.author is None else row[columns.author].strip()
    source, target = row[columns.source].strip(), row[columns.target].strip()
    return number, source, target, identifier, when, shown, author


def _header(path: Path, pair: Pair) -> tuple[int, str, list[str], Columns]:
    """Its line number, the separator, the names and their roles."""
    seen = []
    for number, line in enumerate(islice(text_lines(path), HEADER_WITHIN), 1):
        if "\0" in line:
            raise InputError(f"{path}, line {number}: not UTF-8 text; save the file as UTF-8")
        for separator in SEPARATORS:
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            try:
                columns = find_columns(names, pair)
            except InputError as error:
                raise InputError(f"{path}, line {number}: {error}") from error
            if columns:
                return number, separator, names, columns
            if any(name.strip() for name in names):
                seen.append((number, names))
    if not seen:
        raise NoHeader(f"{path}: the file is empty")
    first = [found for found in seen if found[0] == seen[0][0]]
    likely = [found for found in seen if len(found[1]) > 1 and any(map(names_a_language, found[1]))]
    number, names = likely[0] if likely else max(first, key=lambda found: len(found[1]))
    raise NoHeader(f"{path}, line {number}: {missing_columns(names, pair)}")


def _tabs_are_quoted(path: Path) -> bool:
    """Whether a spreadsheet quoted this TSV's cells, or its quotation marks are text.

    A spreadsheet wraps every cell that holds a quotation mark, a tab or a line break, and doubles
    the mark. One bare mark therefore settles it. So does a header in quotes, every cell in quotes,
    or a cell that needed its wrapping; a sentence that merely stands in quotation marks does not.
    Excel also wraps each cell that holds a comma, which shows once several are wrapped and none is
    bare.
    """
    needed, wrapped_commas, bare_comma, all_wrapped = False, 0, False, True
    lines = text_lines(path)
    for index, line in enumerate(lines):
        if '"' not in line:
            bare_comma = bare_comma or "," in line
            all_wrapped = all_wrapped and not line.strip()
            continue
        if line.count('"') % 2:  # a wrapped cell may go on over a few lines
            for more in islice(lines, 100):
                line += more
                if more.count('"') % 2:
                    break
        cells = re.findall(rf"({_QUOTED.pattern}(?=\t|\n?\Z)|[^\t\n]+)", line)
        wrapped = [cell[1:-1] for cell in cells if _QUOTED.fullmatch(cell)]
        if len(wrapped) < sum('"' in cell for cell in cells):
            return False
        if any("\t" in cell and "\n" in cell for cell in wrapped):  # two rows, not one cell
            return False
        all_wrapped = all_wrapped and len(wrapped) == len(cells)
        in_header = index < HEADER_WITHIN and any(map(_is_column_name, wrapped))
        needed |= in_header or any(mark in cell for cell in wrapped for mark in '"\t\n')
        commas = sum("," in cell for cell in wrapped)
        wrapped_commas += commas
        bare_comma = bare_comma or commas < sum("," in cell for cell in cells)
    return needed or all_wrapped or (wrapped_commas > 2 and not bare_comma)


def _is_column_name(cell: str) -> bool:
    return names_a_language(cell) or cell.lower() in ("source", "target")
