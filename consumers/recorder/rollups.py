"""Sums that keep the dashboards quick, however long the stream.

Each is made again from the rows beneath it and never added to, so an event that is published twice
counts once.
"""

from collections.abc import Iterable

from sqlalchemy import Connection, Table, TextClause, text

from consumers.recorder import tables

_COUNTS = {name: f"sum({name})" for name in tables.COUNTS + tables.BASELINE_COUNTS}
_FLAGS = ("in_target", "in_output", "in_baseline")


def _upsert(table: Table, columns: dict[str, str], source: str) -> TextClause:
    keys = [column.name for column in table.primary_key]
    changes = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in keys)
    return text(f"""
        INSERT INTO {table.name} ({", ".join(columns)})
        SELECT {", ".join(columns.values())} FROM {source}
        ON CONFLICT ({", ".join(keys)}) DO UPDATE SET {changes}""")


def _blocks_of(size: int) -> TextClause:
    if size == tables.BLOCK_SIZES[0]:
        block, source = f"position / {size}", "segments WHERE position BETWEEN :first AND :last"
        columns = {
            "segments": "count(*)",
            "first_position": "min(position)",
            "last_position": "max(position)",
            "first_time": "min(time)",
            "last_time": "max(time)",
            "shown_length": "sum(CASE WHEN shown_edits IS NOT NULL THEN ter_reference_length END)",
        }
    else:
        block, part = "block / 10", size // 10
        source = f"blocks WHERE size = {part} AND block BETWEEN :first / {part} AND :last / {part}"
        columns = {name: f"sum({name})" for name in ("segments", "shown_length")}
        columns |= {name: f"min({name})" for name in ("first_position", "first_time")}
        columns |= {name: f"max({name})" for name in ("last_position", "last_time")}
    columns |= {"stream": "stream", "size": str(size), "block": block, "repeat": "repeat"}
    columns |= _COUNTS | {"shown_edits": "sum(shown_edits)"}
    source += f" AND stream = :stream GROUP BY stream, {block}, repeat"
    return _upsert(tables.blocks, columns, source)


_BLOCKS = {size: _blocks_of(size) for size in tables.BLOCK_SIZES}
_TERM = {"stream": "stream", "term": "term", "wanted": "min(wanted)"}
_THE_TERM = "stream = :stream AND term = :term"
_TERM_STAGE = _upsert(
    tables.term_stages,
    _TERM
    | {flag: f"count(CASE WHEN {flag} THEN 1 END)" for flag in _FLAGS}
    | {"stage": "stage", "occurrences": "count(*)"}
    | {"first_right": "min(CASE WHEN in_output THEN position END)"},
    f"terms WHERE {_THE_TERM} AND stage = :stage GROUP BY stream, term, stage",
)
_TERM_TOTAL = _upsert(
    tables.term_totals,
    _TERM
    | {name: f"sum({name})" for name in ("occurrences", *_FLAGS)}
    | {
        "exposures": "sum(CASE WHEN stage < right_stage THEN occurrences ELSE 0 END) + min(within)",
        "exposure_stages": "sum(CASE WHEN stage < right_stage THEN 1 WHEN within >= 0 THEN 0 END)",
    },
    # `within` counts the uses that came before the first right output, in its own stage.
    f"""term_stages LEFT JOIN (
        SELECT stage AS right_stage, (
            SELECT count(*) FROM terms
            WHERE {_THE_TERM} AND stage = earliest.stage AND position < earliest.first_right
        ) AS within
        FROM term_stages AS earliest WHERE {_THE_TERM} AND in_output > 0 ORDER BY stage LIMIT 1
    ) AS learned ON true
    WHERE {_THE_TERM} GROUP BY stream, term""",
)


def sum_segments(connection: Connection, stream: str, first: int, last: int) -> None:
    """Every block that holds a position from `first` to `last`, the small ones first."""
    for size, statement in _BLOCKS.items():
        whole = {"first": first - first % size, "last": last - last % size + size - 1}
        connection.execute(statement, whole | {"stream": stream})


def sum_terms(connection: Connection, stream: str, uses: Iterable[tuple[str, int]]) -> None:
    """`uses` are terms, each with a stage in which it was used."""
    stages = [{"stream": stream, "term": term, "stage": stage} for term, stage in set(uses)]
    connection.execute(_TERM_STAGE, stages)
    connection.execute(_TERM_TOTAL, list({row["term"]: row for row in stages}.values()))
