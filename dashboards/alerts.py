"""When to call someone. Each query gives a number for each stream, and goes by the wall clock."""

from dataclasses import dataclass

from dashboards import sql

MOST_LAG = 10_000  # sentences
MOST_FORGOTTEN = 2  # BLEU
LAG = "CASE WHEN cut > coalesce(counted, 0) THEN cut - coalesce(counted, 0) ELSE 0 END"
WAITING = f"""SELECT {LAG} AS lag_sentences, uncut AS uncut_records,
    age(heard) AS trainer_silence_seconds, age(checked) AS recorder_silence_seconds
    FROM streams WHERE stream = :stream"""
_ACTIVE = "age(heard) < 86400"  # what an old replay did is no longer news


@dataclass(frozen=True)
class Alert:
    name: str
    title: str
    summary: str
    value: str  # of a row of `streams`
    limit: float  # it fires above this

    @property
    def query(self) -> str:
        return f"SELECT stream, {sql.real(f'coalesce({self.value}, 0)')} AS value FROM streams"


def latest_tests(stream: str) -> str:
    """Each set's last result. After a roll-back, that is not its highest version's."""
    return f"""(SELECT *, row_number() OVER (PARTITION BY name ORDER BY wall_time DESC) AS recency
        FROM tests WHERE tests.stream = {stream}) AS results WHERE recency = 1"""


_LATEST_BLOCKS = "FROM blocks WHERE blocks.stream = streams.stream AND size = 100"
_DECISIONS = "FROM decisions WHERE decisions.stream = streams.stream AND kind"

ALERTS = [
    Alert(
        "quality",
        "Quality has fallen",
        "On the last 1,000 sentences the adapted model is over 1 BLEU below the frozen one.",
        f"""(SELECT -{sql.GAIN} FROM (
            SELECT {sql.sums(["segments", *sql.counts("BLEU")])} {_LATEST_BLOCKS}
                AND block > (SELECT max(block) - 10 {_LATEST_BLOCKS})) AS sums
            WHERE segments >= 500 AND {_ACTIVE})""",
        1,
    ),
    Alert(
        "forgetting",
        "The model is forgetting",
        f"A test set scores over {MOST_FORGOTTEN} BLEU below the base model.",
        f"(SELECT max(-gain) FROM {latest_tests('streams.stream')} AND {_ACTIVE})",
        MOST_FORGOTTEN,
    ),
    Alert(
        "refusals",
        "Stages are being refused",
        "The gate has refused three stages or more since it last promoted one.",
        # A roll-back that failed is refused too, but not on any sentences.
        f"""(SELECT count(*) {_DECISIONS} = 'refused' AND {_ACTIVE}
            AND sentences IS NOT NULL
            AND position > (SELECT coalesce(max(position), -1) {_DECISIONS} = 'promoted'))""",
        2,
    ),
    Alert(
        "lag",
        "The trainer is behind",
        f"Over {MOST_LAG:,} sentences wait, and the trainer has not caught up for 15 minutes.",
        f"CASE WHEN age(behind_since) > 900 THEN {LAG} END",
        MOST_LAG,
    ),
    Alert(
        "silence",
        "The trainer is silent",
        "Work has waited for an hour, in which the trainer has published nothing.",
        f"""CASE WHEN {LAG} = 0 THEN 0 WHEN heard > behind_since THEN age(heard)
            ELSE age(behind_since) END""",
        3600,
    ),
]
