"""Term lists: a table, with or without a header, or TBX."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from producers.cat.tbx import Entry, tbx_entries
from producers.errors import InputError
from producers.kinds import kind_of
from producers.languages import Pair, language
from producers.tables.cells import Table, table_cells, tables
from producers.tables.columns import missing_columns, names_a_language

Term = tuple[tuple[str, ...], tuple[str, ...]]
_HEADING = re.compile(r"((source|target)[ _]?)?terme?s?|translations?|traductions?", re.IGNORECASE)


def read_terms(path: Path, pair: Pair) -> list[Term]:
    """Each term's source variants and target variants, in the file's order."""
    kind = kind_of(path)
    entries = tbx_entries(path, pair) if kind in (".tbx", ".xml") else _entries(path, kind, pair)
    terms: dict[tuple[str, ...], list[str]] = {}
    for _, sources, targets in entries:
        # A no-break space that came along in a pasted term would keep it from ever matching.
        spaced = (" ".join(source.split()) for source in sources)
        terms.setdefault(tuple(dict.fromkeys(spaced)), []).extend(targets)
    if not terms:
        raise InputError(f"{path}: no terms")
    return [(sources, tuple(dict.fromkeys(targets))) for sources, targets in terms.items()]


def _entries(path: Path, kind: str, pair: Pair) -> Iterator[Entry]:
    rows: Iterator[tuple] = chain.from_iterable(
        table_cells(table, pair) if table.columns else _bare_rows(table, pair)
        for table in tables(path, kind, pair)
    )
    for line, source, target, *_ in rows:
        sources, targets = (
            [variant.strip() for variant in cell.split("|") if variant.strip()]
            for cell in (source, target)
        )
        if sources and targets:  # a glossary lists terms that await their translation
            yield line, sources, targets


def _bare_rows(table: Table, pair: Pair) -> Iterator[tuple[int, str, str]]:
    """Source, target and, between tabs, a comment, as in OmegaT's glossaries."""
    first = True
    for number, row in table.rows():
        cells = [cell.strip() for cell in row]
        if not any(cells) or (len(cells) == 1 and cells[0].startswith("#")):
            continue
        if first and _is_header(cells):
            if not _fits(cells, pair):
                raise InputError(f"{table.place}, line {number}: {missing_columns(cells, pair)}")
        elif len(cells) < 2 or any(cells[3 if table.separator == "\t" else 2 :]):
            raise InputError(
                f"{table.place}, line {number}: {len(cells)} columns; give a term and its "
                f"translation, or a header that names {pair[0]} and {pair[1]}"
            )
        else:
            yield number, cells[0], cells[1]
        first = False


def _is_header(cells: list[str]) -> bool:
    """Such as Term and Translation, or en and de; but English and anglais are a term."""
    languages = {language(cell) for cell in cells if names_a_language(cell)}
    headings = sum(bool(_HEADING.fullmatch(cell)) for cell in cells)
    return len(languages) + headings > 1


def _fits(header: list[str], pair: Pair) -> bool:
    named = zip(header, pair, strict=False)
    return all(_HEADING.fullmatch(cell) or language(cell) == code for cell, code in named)
