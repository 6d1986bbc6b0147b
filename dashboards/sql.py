"""Scores from summed counts, in SQL that both SQLite and PostgreSQL run.

A query may hold `:stream`, `:test` and `:term`; `IN_RANGE`, which is true of the blocks that the
viewer asks for; `age(column)`, the seconds since that moment; `week(column)`; and
`progress(key.key)`, a count in that column of `streams`.
"""

import re
from collections.abc import Callable, Sequence

from consumers.recorder.tables import BLOCK_SIZES, COUNTS

IN_RANGE = "IN_RANGE"
WINDOWS = 30  # about so many points on a line, however long the stream
FEWEST_WINDOWS = 5  # for a confidence interval
SIDES = ("", "baseline_")
_AGE = {
    "sqlite": r"(86400 * (julianday('now') - julianday(\1)))",
    "postgresql": r"extract(epoch FROM now() - \1)",
}
_WEEK = {  # its Monday
    "sqlite": r"date(\1, '-6 days', 'weekday 1')",
    "postgresql": r"to_char(date_trunc('week', \1 AT TIME ZONE 'UTC'), 'YYYY-MM-DD')",
}
KEYSTROKES_SAVED = """(baseline_ter_edits - ter_edits)
    * (1 + CAST(chrf_reference_1 AS double precision) / nullif(ter_reference_length, 0))"""
_PROGRESS = {
    "sqlite": r"json_extract(progress, '$.\1.\2')",
    "postgresql": r"CAST(progress -> '\1' ->> '\2' AS bigint)",
}


def for_dialect(query: str, dialect: str, in_range: str = "true") -> str:
    query = re.sub(r"\bprogress\((\w+)\.(\w+)\)", _PROGRESS[dialect], query)
    query = re.sub(r"\bweek\((\w+)\)", _WEEK[dialect], query)
    return re.sub(r"\bage\((\w+)\)", _AGE[dialect], query).replace(IN_RANGE, in_range)


def real(number: str) -> str:
    return f"CAST({number} AS double precision)"


def bleu(side: str = "") -> str:
    """As sacrebleu smooths it: each order without a match halves the next one's credit."""
    right, total = ([f"{side}bleu_{of}_{n}" for n in range(1, 5)] for of in ("correct", "total"))
    length, wanted = f"{side}bleu_output_length", f"{side}bleu_reference_length"
    return f"""(CASE WHEN {right[0]} = 0 OR {total[3]} = 0 THEN 0 ELSE 100
        * CASE WHEN {length} >= {wanted} THEN 1 WHEN {wanted} > 500 * {length} THEN 0
            ELSE exp(1 - {wanted} / {length}) END
        * sqrt(sqrt({right[0]} * CASE WHEN {right[1]} = 0 THEN 1 / 64.0
            WHEN {right[2]} = 0 THEN {right[1]} / 8
            WHEN {right[3]} = 0 THEN {right[1]} * {right[2]} / 2
            ELSE {" * ".join(right[1:])} END / {" / ".join(total)})) END)"""


def chrf(side: str = "") -> str:
    """The F2 of precision and recall, each averaged over the orders that both texts have."""

    def summed(of: str) -> str:
        shares = (f"{side}chrf_correct_{n} / nullif({side}chrf_{of}_{n}, 0)" for n in range(1, 7))
        return f"nullif({' + '.join(f'coalesce({share}, 0)' for share in shares)}, 0)"

    orders = " + ".join(
        f"CASE WHEN {side}chrf_output_{n} * {side}chrf_reference_{n} > 0 THEN 1 ELSE 0 END"
        for n in range(1, 7)
    )
    return f"coalesce(500 / (4 / {summed('reference')} + 1 / {summed('output')}) / ({orders}), 0)"


def ter(side: str = "") -> str:
    return f"(100 * {side}ter_edits / nullif({side}ter_reference_length, 0))"


SCORES: dict[str, Callable[[str], str]] = {"BLEU": bleu, "chrF": chrf, "TER": ter}
GAIN = f"({bleu()} - {bleu('baseline_')})"


def counts(*metrics: str) -> list[str]:
    prefixes = tuple(metric.lower() for metric in metrics)
    return [side + name for side in SIDES for name in COUNTS if name.startswith(prefixes)]


def sums(names: Sequence[str], of: str = "sum({0})") -> str:
    return ", ".join(f"{real(of.format(name))} AS {name}" for name in names)


def _blocks(in_range: str) -> str:
    """Some hundreds of blocks at most, each with the number of the window that it falls in.

    A range that holds nothing gives the whole stream, so that a replay of 1998 is not a blank.
    """
    sizes = " ".join(f"WHEN high - low < {400 * size} THEN {size}" for size in BLOCK_SIZES[:-1])
    number = "(block - low / grain) / width"
    last = "(high - low + 1 - width * grain / 2) / (width * grain)"  # a stub joins the one before
    return f"""
        span AS (
            SELECT coalesce(min(CASE WHEN {in_range} THEN first_position END),
                    min(first_position)) AS low,
                coalesce(max(CASE WHEN {in_range} THEN last_position END),
                    max(last_position)) AS high
            FROM blocks WHERE stream = :stream AND size = 1000),
        grains AS (SELECT *, CASE {sizes} ELSE {BLOCK_SIZES[-1]} END AS grain FROM span),
        grid AS (
            SELECT *, (high - low) / grain / {WINDOWS} + CASE grain WHEN 10 THEN 2 ELSE 1 END
                AS width FROM grains),
        parts AS (
            SELECT blocks.*, CASE WHEN {number} > {last} THEN {last} ELSE {number} END AS part
            FROM grid CROSS JOIN blocks
            WHERE stream = :stream AND size = (SELECT grain FROM grid)
                AND block BETWEEN (SELECT low / grain FROM grid)
                    AND (SELECT high / grain FROM grid))"""


def by_window(names: Sequence[str], values: dict[str, str]) -> str:
    """`values` over the sums of `names`, for each window."""
    columns = ", ".join(f'{value} AS "{name}"' for name, value in values.items())
    return f"""WITH {_blocks(IN_RANGE)}
        SELECT "Sentences", "Time", {columns} FROM (
            SELECT max(last_position) + 1 AS "Sentences", max(last_time) AS "Time", {sums(names)}
            FROM parts GROUP BY part) AS windows
        ORDER BY 1"""


def gain_so_far(series: dict[str, str]) -> str:
    """Up to the end of each window, on the sentences that meet each series' condition."""
    names, running = counts("BLEU"), "sum(sum(CASE WHEN {} THEN {{0}} END)) OVER (ORDER BY part)"
    lines = {
        name: f"""JOIN (SELECT part, {GAIN} AS "{name}" FROM (
            SELECT part, {sums(names, running.format(condition))} FROM parts GROUP BY part
            ) AS sums) AS line_{number} USING (part)"""
        for number, (name, condition) in enumerate(series.items())
    }
    return f"""WITH {_blocks(IN_RANGE)}
        SELECT "Sentences", "Time", {", ".join(f'"{name}"' for name in lines)} FROM (
            SELECT part, max(last_position) + 1 AS "Sentences", max(last_time) AS "Time"
            FROM parts GROUP BY part) AS windows
        {" ".join(lines.values())}
        ORDER BY 1"""


def gain_with_interval(condition: str = "true") -> str:
    """Over the whole stream. The 95% interval is a paired jackknife that leaves out windows.

    Neighbouring sentences share a topic, so leaving out single ones would make it too narrow.
    """
    names = counts("BLEU")
    student = "(1.96 + (2.372 + (2.82 + 2.95 / (n - 1)) / (n - 1)) / (n - 1))"  # t, as a series
    return f"""WITH {_blocks("true")},
        windows AS (SELECT {sums(names)} FROM parts WHERE {condition} GROUP BY part),
        left_out AS (
            SELECT {GAIN} AS gain
            FROM (SELECT {sums(names, "sum({0}) OVER () - {0}")} FROM windows) AS others),
        spread AS (
            SELECT CASE WHEN n >= {FEWEST_WINDOWS} THEN {student} * sqrt((n - 1) * variance) END
                AS margin
            FROM (SELECT count(*) AS n, abs(avg(gain * gain) - avg(gain) * avg(gain)) AS variance
                FROM left_out) AS moments),
        whole AS (SELECT {GAIN} AS gain FROM (SELECT {sums(names)} FROM windows) AS sums)
        SELECT gain AS "Gain", gain - margin AS "Low", gain + margin AS "High"
        FROM whole CROSS JOIN spread"""


def totals(condition: str) -> str:
    """The count and the six scores of the sentences that meet a condition; no row for none."""
    scores = (
        f'{score("")} AS "{name}", {score("baseline_")} AS "Frozen {name}"'
        for name, score in SCORES.items()
    )
    return f"""SELECT CAST(segments AS bigint) AS "Sentences", {", ".join(scores)} FROM (
            SELECT {sums(["segments", *counts(*SCORES)])} FROM blocks
            WHERE stream = :stream AND size = {BLOCK_SIZES[-1]} AND {condition}) AS sums
        WHERE segments > 0"""
