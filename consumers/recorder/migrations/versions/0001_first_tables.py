"""The first tables. A released migration never changes, so it shares nothing with tables.py."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TEXT, BIG, REAL, MOMENT = sa.Text, sa.BigInteger, sa.Double, sa.DateTime(timezone=True)
COUNTS = """
    bleu_output_length bleu_reference_length
    bleu_correct_1 bleu_correct_2 bleu_correct_3 bleu_correct_4
    bleu_total_1 bleu_total_2 bleu_total_3 bleu_total_4
    chrf_output_1 chrf_reference_1 chrf_correct_1 chrf_output_2 chrf_reference_2 chrf_correct_2
    chrf_output_3 chrf_reference_3 chrf_correct_3 chrf_output_4 chrf_reference_4 chrf_correct_4
    chrf_output_5 chrf_reference_5 chrf_correct_5 chrf_output_6 chrf_reference_6 chrf_correct_6
    ter_edits ter_reference_length
"""
SCORES = "bleu chrf ter baseline_bleu baseline_chrf baseline_ter gain"
TABLES: dict[str, tuple[str, dict[Any, str]]] = {  # the key after `stream`, and columns by type
    "streams": ("", {TEXT: "stream log", BIG: "recorded", sa.JSON: "claim progress"}),
    "segments": (
        "position",
        {
            TEXT: "stream id source target output baseline",
            BIG: "position stage version",
            MOMENT: "time wall_time",
            sa.Boolean: "repeat superseded",
            sa.Integer: COUNTS + " ".join(f"baseline_{name}" for name in COUNTS.split()),
        },
    ),
    "set_aside": (
        "position",
        {TEXT: "stream reason excerpt", BIG: "position", MOMENT: "wall_time"},
    ),
    "stages": (
        "stage",
        {
            TEXT: "stream",
            BIG: "stage version segments new_segments steps skipped_steps too_long",
            MOMENT: "time wall_time",
            REAL: f"{SCORES} new_gain loss translate_seconds baseline_seconds train_seconds",
        },
    ),
    "tests": (
        "name version",
        {
            TEXT: "stream name",
            BIG: "version learned segments changed_lines",
            MOMENT: "wall_time",
            REAL: f"{SCORES} changed_bleu",
        },
    ),
    "test_outputs": (
        "name version line",
        {TEXT: "stream name source target output", BIG: "version", sa.Integer: "line"},
    ),
}


def upgrade() -> None:
    for table, (key, groups) in TABLES.items():
        columns = [
            sa.Column(name, kind) for kind, names in groups.items() for name in names.split()
        ]
        op.create_table(table, *columns, sa.PrimaryKeyConstraint("stream", *key.split()))
