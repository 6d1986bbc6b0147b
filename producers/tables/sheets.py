"""Spreadsheets, as rows of text."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

lazy from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from producers.errors import InputError
from producers.opening import opened
from producers.tables.delimited import Rows


def sheets(path: Path) -> Iterator[tuple[str, Callable[[], Rows]]]:
    """Each sheet that is neither hidden nor empty: its name, and a way to read it from the top."""
    try:
        with opened(path) as file:
            book = CalamineWorkbook.from_filelike(file)
        for index, about in enumerate(book.sheets_metadata):
            if about.visible == SheetVisibleEnum.Visible:
                sheet = book.get_sheet_by_index(index, load_merged_cells=False)
                if sheet.height:
                    yield about.name, partial(_rows, sheet)
    except CalamineError as error:
        raise InputError(f"{path}: can't be read as a spreadsheet ({error})") from error


def _rows(sheet: Any) -> Rows:
    return enumerate((list(map(_spelled, row)) for row in sheet.iter_rows()), 1)


def _spelled(cell: object) -> str:
    """As a sheet shows it by default."""
    if isinstance(cell, bool):
        return str(cell).upper()
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
