"""TSV and CSV, as rows with line numbers."""

import csv
import re
from collections.abc import Iterator
from itertools import islice, repeat
from pathlib import Path

from producers.errors import InputError
from producers.tables.columns import names_a_language
from producers.text import LONGEST_LINE, TextFile

Rows = Iterator[tuple[int, list[str]]]
HEADER_WITHIN = 30  # lines; titles and notes may come first
_QUOTED = re.compile(r'"(?:[^"]|"")*"')

csv.field_size_limit(LONGEST_LINE)


def delimited_rows(file: TextFile, separator: str, skip: int = 0) -> Rows:
    lines = islice(file.lines(), skip, None)
    if separator != "\t" or _tabs_are_quoted(file):
        return _quoted_rows(file.path, lines, separator, skip + 1)
    return enumerate(map(str.split, lines, repeat("\t")), skip + 1)


def _quoted_rows(path: Path, lines: Iterator[str], separator: str, first: int) -> Rows:
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    number = first
    try:
        for row in reader:
            yield number, row
            number = first + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: a quoted cell is broken ({error})") from error


def _tabs_are_quoted(file: TextFile) -> bool:
    """Whether a spreadsheet quoted this TSV's cells, or its quotation marks are text.

    A spreadsheet wraps every cell that holds a quotation mark, a tab or a line break, and doubles
    the mark. One bare mark therefore settles it. So does a header in quotes, every cell in quotes,
    or a cell that needed its wrapping; a sentence that merely stands in quotation marks does not.
    Excel also wraps each cell that holds a comma, which shows once several are wrapped and none is
    bare.
    """
    needed, wrapped_commas, bare_comma, all_wrapped = False, 0, False, True
    lines = file.lines()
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
