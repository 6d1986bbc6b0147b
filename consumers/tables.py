"""The recorder's tables. Each row belongs to a stream, so that one database serves many."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

# One column for each of a segment's additive counts, in the order of the event's list.
COUNTS = [
    "bleu_output_length",
    "bleu_reference_length",
    *(f"bleu_{kind}_{n}" for kind in ("correct", "total") for n in range(1, 5)),
    *(f"chrf_{kind}_{n}" for n in range(1, 7) for kind in ("output", "reference", "correct")),
    "ter_edits",
    "ter_reference_length",
]
BASELINE_COUNTS = [f"baseline_{name}" for name in COUNTS]


class Moment(TypeDecorator[datetime]):
    """In UTC, since SQLite keeps no zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


metadata = MetaData()


def _table(name: str, keys: dict[str, Any], *groups: tuple[Any, str | list[str]]) -> Table:
    columns: list[Column[Any]] = [
        Column(key, kind, primary_key=True) for key, kind in ({"stream": Text} | keys).items()
    ]
    for kind, names in groups:
        columns += [Column(n, kind) for n in (names.split() if isinstance(names, str) else names)]
    return Table(name, metadata, *columns)


_SCORES = (Double, "bleu chrf ter baseline_bleu baseline_chrf baseline_ter gain")

streams = _table("streams", {}, (Text, "log"), (BigInteger, "recorded"), (JSON, "claim progress"))
segments = _table(
    "segments",
    {"position": BigInteger},
    (Text, "id source target output baseline"),
    (Moment, "time wall_time"),
    (BigInteger, "stage version"),
    (Boolean, "repeat superseded"),
    (Integer, COUNTS + BASELINE_COUNTS),
)
set_aside = _table(
    "set_aside", {"position": BigInteger}, (Moment, "wall_time"), (Text, "reason excerpt")
)
stages = _table(
    "stages",
    {"stage": BigInteger},
    (Moment, "time wall_time"),
    (BigInteger, "version segments new_segments steps skipped_steps too_long"),
    _SCORES,
    (Double, "new_gain loss translate_seconds baseline_seconds train_seconds"),
)
tests = _table(
    "tests",
    {"name": Text, "version": BigInteger},
    (Moment, "wall_time"),
    (BigInteger, "learned segments changed_lines"),
    _SCORES,
    (Double, "changed_bleu"),
)
test_outputs = _table(
    "test_outputs",
    {"name": Text, "version": BigInteger, "line": Integer},
    (Text, "source target output"),
)
