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
BLOCK_SIZES = (10, 100, 1000, 10_000, 100_000)  # positions; each block is the sum of ten smaller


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

streams = _table(
    "streams",
    {},
    (Text, "log strategy"),
    (JSON, "claim progress"),
    (BigInteger, "recorded learned version"),
    # Segments that the trainer has dealt with and that were cut into batches; records since then.
    (BigInteger, "counted cut uncut"),
    # When the recorder looked at the log, the trainer last published, and work began to wait.
    (Moment, "checked heard behind_since"),
)
segments = _table(
    "segments",
    {"position": BigInteger},
    (Text, "id source target output baseline shown"),
    (Moment, "time wall_time"),
    (BigInteger, "stage version"),
    (Boolean, "repeat superseded"),
    (Integer, [*COUNTS, *BASELINE_COUNTS, "shown_edits"]),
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
    (Double, "new_gain loss translate_seconds baseline_seconds train_seconds peak_megabytes"),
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
terms = _table(
    "terms",
    {"term": Text, "stage": BigInteger, "position": BigInteger},
    (Text, "wanted"),
    (Moment, "time"),
    (Boolean, "repeat in_target in_output in_baseline"),
)
decisions = _table(
    "decisions",
    {"position": BigInteger, "kind": Text},
    (Text, "reason"),
    (Moment, "time wall_time"),
    (BigInteger, "stage version sentences"),
    (Double, "candidate_loss incumbent_loss base_loss"),
)

# Sums of the above, which rollups.py keeps.
blocks = _table(
    "blocks",
    {"size": BigInteger, "block": BigInteger, "repeat": Boolean},
    (BigInteger, "segments first_position last_position shown_edits shown_length"),
    (Moment, "first_time last_time"),
    (BigInteger, COUNTS + BASELINE_COUNTS),
)
_USES = (BigInteger, "occurrences in_target in_output in_baseline")
term_stages = _table(
    "term_stages",
    {"term": Text, "stage": BigInteger},
    (Text, "wanted"),
    _USES,
    (BigInteger, "first_right"),
)
term_totals = _table(
    "term_totals",
    {"term": Text},
    (Text, "wanted"),
    _USES,
    (BigInteger, "exposures exposure_stages"),
)
