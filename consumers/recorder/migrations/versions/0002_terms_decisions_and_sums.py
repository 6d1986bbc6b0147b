"""Terms, decisions, lag, and the sums that the dashboards read, made from the rows already here."""

from datetime import datetime
from importlib import import_module
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TEXT, BIG, REAL, MOMENT = sa.Text, sa.BigInteger, sa.Double, sa.DateTime(timezone=True)
_OURS = import_module("consumers.recorder.migrations.versions.0001_first_tables").COUNTS.split()
COUNTS = [*_OURS, *(f"baseline_{name}" for name in _OURS)]
USES = "occurrences in_target in_output in_baseline"
COLUMNS: dict[str, dict[Any, str]] = {
    "streams": {
        TEXT: "strategy",
        BIG: "learned version counted cut uncut",
        MOMENT: "checked heard behind_since",
    },
    "segments": {TEXT: "shown", sa.Integer: "shown_edits"},
    "stages": {REAL: "peak_megabytes"},
}
TABLES: dict[str, tuple[str, dict[Any, str]]] = {  # the key after `stream`, and columns by type
    "terms": (
        "term stage position",
        {
            TEXT: "stream term wanted",
            BIG: "stage position",
            MOMENT: "time",
            sa.Boolean: "repeat in_target in_output in_baseline",
        },
    ),
    "decisions": (
        "position kind",
        {
            TEXT: "stream kind reason",
            BIG: "position stage version sentences",
            MOMENT: "time wall_time",
            REAL: "candidate_loss incumbent_loss base_loss",
        },
    ),
    "blocks": (
        "size block repeat",
        {
            TEXT: "stream",
            BIG: "size block segments first_position last_position shown_edits shown_length "
            + " ".join(COUNTS),
            sa.Boolean: "repeat",
            MOMENT: "first_time last_time",
        },
    ),
    "term_stages": ("term stage", {TEXT: "stream term wanted", BIG: f"stage {USES} first_right"}),
    "term_totals": ("term", {TEXT: "stream term wanted", BIG: f"{USES} exposures exposure_stages"}),
}


def upgrade() -> None:
    for table, groups in COLUMNS.items():
        for column in _columns(groups):
            op.add_column(table, column)
    for table, (key, groups) in TABLES.items():
        op.create_table(table, *_columns(groups), sa.PrimaryKeyConstraint("stream", *key.split()))
    saved = sa.text("(baseline_ter_edits - ter_edits)")
    op.create_index("segments_by_edits_saved", "segments", ["stream", "repeat", saved, "position"])
    _fill_blocks()
    _fill_streams()


def _columns(groups: dict[Any, str]) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for kind, names in groups.items() for name in names.split()]


def _fill_blocks() -> None:
    sums = ", ".join(f"sum({name})" for name in COUNTS)
    insert = f"""INSERT INTO blocks (stream, size, block, repeat, segments, first_position,
        last_position, first_time, last_time, {", ".join(COUNTS)})"""
    op.execute(f"""{insert} SELECT stream, 10, position / 10, repeat, count(*), min(position),
        max(position), min(time), max(time), {sums} FROM segments GROUP BY 1, 3, 4""")
    for size in (10, 100, 1000, 10_000):
        op.execute(f"""{insert} SELECT stream, {size * 10}, block / 10, repeat, sum(segments),
            min(first_position), max(last_position), min(first_time), max(last_time), {sums}
            FROM blocks WHERE size = {size} GROUP BY 1, 3, 4""")


def _fill_streams() -> None:
    connection = op.get_bind()
    streams = sa.Table("streams", sa.MetaData(), autoload_with=connection)
    for row in connection.execute(sa.select(streams)).all():
        values = {"strategy": row.claim and row.claim["settings"].get("strategy")}
        if row.progress:
            values |= {name: row.progress[name] for name in ("learned", "version", "counted")}
            values["heard"] = datetime.fromisoformat(row.progress["wall_time"])
        connection.execute(streams.update().where(streams.c.stream == row.stream).values(values))
