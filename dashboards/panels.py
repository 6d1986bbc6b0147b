"""Each panel, defined once. Grafana, the live page and the report are all made from these."""

from dataclasses import dataclass
from typing import Literal

from consumers.recorder.tables import BLOCK_SIZES
from dashboards import sql
from dashboards.alerts import LAG, MOST_FORGOTTEN, MOST_LAG, latest_tests

Kind = Literal["stat", "lines", "bars", "bubbles", "table", "sentences", "heat", "boxes"]


@dataclass(frozen=True)
class Panel:
    title: str
    kind: Kind
    query: str
    note: str
    x: str = ""  # a chart's column; by "Sentences" it has a "Time" too, and shows the decisions
    series: tuple[str, ...] = ()  # the columns that are drawn; others show on hovering
    width: int = 8  # of 24
    each: Literal["test", "term"] | None = None  # one copy for each of `CHOICES`
    signed: bool = False  # a difference, which is shown with its sign and beside zero
    healthy: tuple[float | None, float | None] | None = None  # a stat's lowest and highest
    caption: str = ""  # under a stat, with its columns in braces
    lacking: str = ""  # in its place, while there is no value
    from_zero: bool = False  # so that a steady cost looks steady
    of_terms: bool = False  # a table that can be searched, and whose terms open to their sentences

    def title_for(self, choice: str) -> str:
        return f"{choice}: {self.title}"


@dataclass(frozen=True)
class Section:
    title: str
    panels: list[Panel]


COLOURS = {  # of series, by names that Grafana and the page's style both know
    "Adapted": "blue",
    "Frozen": "gray",
    "Base": "gray",
    "Reference": "green",
    "New": "blue",
    "Repeats": "orange",
    "Candidate": "blue",
    "Incumbent": "orange",
    "Initial": "gray",
    "Ideal": "gray",
}
CHOICES = {
    "test": "SELECT DISTINCT name FROM tests WHERE stream = :stream ORDER BY 1",
    "term": """SELECT term FROM term_totals WHERE stream = :stream
        ORDER BY in_target - in_baseline DESC, term LIMIT 6""",
}
DECISION_COLOURS = {
    "promoted": "green",
    "refused": "red",
    "deferred": "gray",
    "rolled_back": "orange",
    "retracted": "purple",
    "unlearned": "purple",
    "rebased": "blue",
    "reconfigured": "gray",
}
_LAST_DECISIONS = "FROM decisions WHERE stream = :stream ORDER BY position DESC, wall_time DESC"
ANNOTATIONS = f"""SELECT position AS "Sentences", time AS "Time", kind AS "Decision",
    version AS "Version", reason AS "Reason" {_LAST_DECISIONS} LIMIT 500"""
_STREAM = "FROM streams WHERE stream = :stream"
# While only the base has been tested, a change of 0 would be false comfort.
_WORST_TEST = f"""FROM {latest_tests(":stream")}
    AND (version > 0 OR (SELECT coalesce(version, 0) {_STREAM}) = 0) ORDER BY gain LIMIT 1"""


def _gain(title: str, condition: str, note: str) -> Panel:
    return Panel(
        title,
        "stat",
        sql.gain_with_interval(condition),
        f"{note} Low and High bound its 95% confidence interval.",
        series=("Gain", "Low", "High"),
        width=5,
        signed=True,
        healthy=(0, None),
        caption="BLEU, 95% interval {Low} to {High}",
        lacking="too few sentences for an interval",
    )


def _windows(title: str, note: str, names: list[str], values: dict[str, str]) -> Panel:
    return Panel(title, "lines", sql.by_window(names, values), note, "Sentences", tuple(values))


def _score(name: str, note: str) -> Panel:
    values = {"Adapted": sql.SCORES[name](""), "Frozen": sql.SCORES[name]("baseline_")}
    return _windows(name, note, sql.counts(name), values)


def _so_far(title: str, note: str, series: dict[str, str]) -> Panel:
    query = sql.gain_so_far(series)
    return Panel(title, "lines", query, note, "Sentences", tuple(series), signed=True)


def _last_stages(columns: str, source: str = "stages WHERE") -> str:
    return f"""SELECT * FROM (SELECT stage AS "Stage", {columns} FROM {source} stream = :stream
        ORDER BY stage DESC LIMIT 200) AS latest ORDER BY 1"""


def _operation(title: str, name: str, value: str, note: str) -> Panel:
    query = _last_stages(f'{value} AS "{name}"')
    return Panel(title, "lines", query, note, "Stage", (name,), width=6, from_zero=True)


def _test(title: str, kind: Kind, note: str, values: dict[str, str]) -> Panel:
    columns = ", ".join(f'{value} AS "{name}"' for name, value in values.items())
    query = f"""SELECT learned AS "Sentences learned", version AS "Version", {columns}
        FROM tests WHERE stream = :stream AND name = :test ORDER BY learned, wall_time"""
    return Panel(title, kind, query, note, "Sentences learned", tuple(values), each="test")


def _sentences(title: str, note: str, rest: str) -> Panel:
    query = f"""SELECT position AS "Position", baseline_ter_edits - ter_edits AS "Edits saved",
        source AS "Source", target AS "Reference", baseline AS "Frozen", output AS "Adapted"
        FROM segments WHERE stream = :stream AND NOT superseded AND source <> ''
        {rest} LIMIT 5"""
    return Panel(title, "sentences", query, note)


def _extremes(title: str, note: str, sign: str, order: str) -> Panel:
    saved = "baseline_ter_edits - ter_edits"  # as the index on it is written
    rest = f"AND repeat = false AND {saved} {sign} 0 ORDER BY {saved} {order}, position {order}"
    return _sentences(title, note, rest)


HEADLINE = [
    _gain("Gain over frozen", "true", "BLEU of the adapted model, less the frozen one's."),
    _gain("On new sentences", "NOT repeat", "The gain where the source had not come before."),
    Panel(
        "Worst test set",
        "stat",
        f"""SELECT gain AS "Change", name || ', version ' || version AS "Test" {_WORST_TEST}""",
        "The change in BLEU from the base model, on the test set that has fared worst.",
        series=("Change",),
        width=4,
        signed=True,
        healthy=(-MOST_FORGOTTEN, None),
        caption="BLEU on {Test}",
        lacking="not tested yet",
    ),
    Panel(
        "Sentences learned",
        "stat",
        f"""SELECT coalesce(learned, 0) AS "Learned",
            (SELECT coalesce(max(stage), 0) FROM stages WHERE stream = :stream) AS "Stages"
            {_STREAM}""",
        "Each was translated and scored before it was learned.",
        series=("Learned",),
        width=4,
        caption="stages closed: {Stages}",
    ),
    Panel(
        "Serving version",
        "stat",
        f'SELECT coalesce(version, 0) AS "Version", strategy AS "Strategy" {_STREAM}',
        "Version 0 is the base model.",
        series=("Version",),
        width=3,
        caption="strategy: {Strategy}",
    ),
    Panel(
        "Lag",
        "stat",
        f'SELECT {LAG} AS "Waiting", coalesce(uncut, 0) AS "Open" {_STREAM}',
        "Sentences that are due to be learned. Newer records are served, and scored in a while.",
        series=("Waiting",),
        width=3,
        healthy=(None, MOST_LAG),
        caption="waiting; saved and not yet due: {Open}",
    ),
]
_WEEKS = f"""SELECT week(last_time) AS "Week", CAST(sum(segments) AS bigint) AS "Sentences",
        CAST(sum(ter_reference_length) AS bigint) AS "Words",
        CAST(sum(baseline_ter_edits - ter_edits) AS bigint) AS "Words saved",
        CAST(round(sum({sql.KEYSTROKES_SAVED})) AS bigint) AS "Keystrokes saved"
    FROM blocks WHERE stream = :stream AND size = 10 AND block > (
        SELECT coalesce(max(block), 0) - 10000 FROM blocks WHERE stream = :stream AND size = 10)
    GROUP BY 1 ORDER BY 1 DESC LIMIT 26"""
_EDITS = f"""SELECT {sql.sums(["segments", *sql.counts("TER")])}
    FROM blocks WHERE stream = :stream AND size = {BLOCK_SIZES[-1]}"""
FEW = 30  # sentences
VERDICTS = {  # by the count of sentences, and the share of the frozen model's edits that was saved
    f"count < {FEW} OR saved IS NULL": "With {} scored, it is too early to say whether "
    "translators edit less.",
    "saved > 0": "Over {} sentences, translators had to edit {}% fewer words than with the "
    "frozen model.",
    "saved < 0": "Over {} sentences, translators had to edit {}% more words than with the "
    "frozen model.",
    "saved = 0": "Over {} sentences, translators had to edit as many words as with the "
    "frozen model.",
}
VERDICT = f"""SELECT count, abs(saved) AS share, count >= {FEW} AND saved < 0 AS loses,
        ter_reference_length AS words,
        CASE {" ".join(f"WHEN {case} THEN '{phrase}'" for case, phrase in VERDICTS.items())} END
            AS phrase
    FROM (SELECT ter_reference_length, CAST(coalesce(segments, 0) AS bigint) AS count, CAST(
            round(100 - 100 * ter_edits / nullif(baseline_ter_edits, 0)) AS bigint) AS saved
        FROM ({_EDITS}) AS sums) AS shares"""
HEALTHY, UNHEALTHY = "Nothing is wrong.", "Something needs attention."
EFFORT = [
    Panel(
        "Saved by week",
        "table",
        _WEEKS,
        "Beside the frozen model, over the last 100,000 records. A word is saved when one fewer "
        "has to be added, removed, changed or moved to reach the final text. Keystrokes are an "
        "estimate: each such word counts for the final text's mean word length, and a space.",
        width=24,
    )
]
PLASTICITY = [
    _score("BLEU", "How much of the final text's wording the output had, from 0 to 100."),
    _score("chrF", "The same by letters, so that another form of a word counts for something."),
    _score("TER", "Edits for each 100 words. Lower is better."),
    Panel(
        "Gain per stage",
        "bars",
        _last_stages('gain AS "Gain"'),
        "BLEU over the frozen model, in the last 200 stages.",
        "Stage",
        ("Gain",),
        signed=True,
    ),
    _so_far(
        "New sentences and repeats",
        "The gain in BLEU so far. A repeat's source came before.",
        {"New": "NOT repeat", "Repeats": "repeat"},
    ),
    _windows(
        "Editing effort",
        "Translators' edits to what they were shown, for each 100 words.",
        ["shown_edits", "shown_length"],
        {"Edits": "100 * shown_edits / nullif(shown_length, 0)"},
    ),
    Panel(
        "Scores so far",
        "table",
        " UNION ALL ".join(
            f"""SELECT '{name}' AS "Of", sums.* FROM ({sql.totals(condition)}) AS sums"""
            for name, condition in {"All": "true", "New": "NOT repeat", "Repeats": "repeat"}.items()
        )
        + " ORDER BY 1",
        "Over the whole stream.",
        width=16,
    ),
    Panel(
        "Wrong figures",
        "table",
        " UNION ALL ".join(
            f"""SELECT '{name}' AS "Sentences with", progress(figures.{key}) AS "Adapted",
                progress(baseline_figures.{key}) AS "Frozen" {_STREAM}"""
            for key, name in {"invented": "A figure added", "lost": "A figure missing"}.items()
        ),
        "Added: digits in neither source nor reference. Missing: digits in both.",
    ),
]
STABILITY = [
    _test(
        "BLEU",
        "lines",
        "Each tested version, against the base model.",
        {"Adapted": "bleu", "Base": "baseline_bleu"},
    ),
    _test(
        "lines changed",
        "bars",
        "Translations that differ from the version tested before.",
        {"Lines": "changed_lines"},
    ),
    _test(
        "likeness of changed lines",
        "lines",
        "BLEU of the new text against the old.",
        {"BLEU": "changed_bleu"},
    ),
]
_THE_TERM = "FROM term_stages WHERE stream = :stream AND term = :term"
TERMS = [
    Panel(
        "uses by stage",
        "bubbles",
        f"""SELECT min(stage) AS "Stage", CAST(sum(occurrences) AS bigint) AS "Uses",
            CAST(sum(in_target) AS bigint) AS "Reference",
            CAST(sum(in_baseline) AS bigint) AS "Frozen",
            CAST(sum(in_output) AS bigint) AS "Adapted"
        {_THE_TERM} GROUP BY stage / (SELECT (max(stage) - min(stage)) / 16 + 1 {_THE_TERM})
        ORDER BY 1""",
        "Outer: its uses. Inner: those with the wanted translation.",
        "Stage",
        ("Reference", "Frozen", "Adapted"),
        each="term",
    ),
    Panel(
        "Terms",
        "table",
        f"""SELECT term AS "Term", wanted AS "Wanted", occurrences AS "Uses",
            100 * {sql.real("in_target")} / occurrences AS "Reference %",
            100 * {sql.real("in_baseline")} / occurrences AS "Frozen %",
            100 * {sql.real("in_output")} / occurrences AS "Adapted %",
            exposures AS "Uses until right", exposure_stages AS "Stages until right"
        FROM term_totals WHERE stream = :stream
        ORDER BY in_target - in_baseline DESC, term LIMIT 200""",
        "How often each has the wanted translation. First come those that the frozen model misses.",
        width=24,
        of_terms=True,
    ),
]
FOUND_TERMS = Panel(  # by page/found_terms.py, from these rows, and so not in Grafana
    "Found terms",
    "table",
    # In steps of 200 on a long stream, since counting takes up to a second.
    """SELECT position, time, stage, repeat, source, target, baseline, output FROM segments
    WHERE stream = :stream AND NOT superseded AND source <> '' AND position <= (
        SELECT max(position) - CASE WHEN max(position) < 400 THEN 0 ELSE max(position) % 200 END
        FROM segments WHERE stream = :stream)
    ORDER BY position DESC LIMIT 2000""",
    "In the last 2,000 sentences: phrases that translators mostly render by a word "
    "that the frozen model misses.",
    width=24,
    of_terms=True,
)
LATEST_USES = """SELECT position FROM terms WHERE stream = :stream AND term = :term
    ORDER BY stage DESC, position DESC LIMIT 5"""


def term_sentences(positions: list[int]) -> Panel:
    among = ", ".join(map(str, [-1, *positions]))
    rest = f"AND position IN ({among}) ORDER BY position DESC"
    return _sentences("Sentences", "The latest first.", rest)


DECISIONS = [
    Panel(
        "Loss at the gate",
        "lines",
        _last_stages(
            'candidate_loss AS "Candidate", incumbent_loss AS "Incumbent", base_loss AS "Base"',
            "decisions WHERE candidate_loss IS NOT NULL AND",
        ),
        "Per token, on held-out sentences. Lower is better.",
        "Stage",
        ("Candidate", "Incumbent", "Base"),
    ),
    Panel(
        "Decisions",
        "table",
        f"""SELECT stage AS "Stage", replace(kind, '_', ' ') AS "Decision", version AS "Serving",
            reason AS "Reason" {_LAST_DECISIONS} LIMIT 50""",
        "The latest first.",
        width=16,
    ),
]
SENTENCES = [
    _sentences("Recent sentences", "The latest first.", "ORDER BY position DESC"),
    _extremes("Largest wins", "New sentences on which learning saved most edits.", ">", "DESC"),
    _extremes("Largest losses", "New sentences on which it cost most.", "<", "ASC"),
    Panel(
        "Set aside",
        "table",
        """SELECT position AS "Position", reason AS "Reason", excerpt AS "Record"
        FROM set_aside WHERE stream = :stream ORDER BY position DESC LIMIT 50""",
        "Records that were not learned from, the latest first.",
        width=24,
    ),
]
OPERATIONS = [
    _operation(
        "Throughput",
        "Sentences a second",
        "segments / nullif(translate_seconds + baseline_seconds + train_seconds, 0)",
        "Sentences a second of translating and learning.",
    ),
    _operation(
        "Time per update",
        "Seconds",
        "train_seconds / nullif(steps, 0)",
        "Seconds for each step of the optimiser.",
    ),
    _operation("Loss", "Loss", "loss", "Per target token, while training."),
    _operation("Memory", "Megabytes", "peak_megabytes", "The trainer's peak, in megabytes."),
]
SECTIONS = [
    Section("Headline", HEADLINE),
    Section("Work saved", EFFORT),
    Section("Plasticity", PLASTICITY),
    Section("Stability and volatility", STABILITY),
    Section("Terms", TERMS),
    Section("Promotions", DECISIONS),
    Section("Sentences", SENTENCES),
    Section("Operations", OPERATIONS),
]

# Each of these is asked of every run, and the answers are shown together under a "Run" column.
COMPARISON = Section(
    "Runs side by side",
    [
        Panel(
            "Runs",
            "table",
            f"""SELECT (SELECT strategy {_STREAM}) AS "Strategy", "Sentences", "Gain", "Low",
                "High", (SELECT "Gain" FROM ({HEADLINE[1].query}) AS fresh) AS "Gain on new",
                (SELECT gain {_WORST_TEST}) AS "Worst test set", "BLEU", "chrF", "TER"
            FROM ({sql.totals("true")}) AS scores CROSS JOIN ({HEADLINE[0].query}) AS gains""",
            "Gains are in BLEU. Low and High bound the 95% confidence interval.",
            width=24,
        ),
        _so_far("Gain so far", "BLEU over the frozen model.", {"Gain": "true"}),
        _so_far("On new sentences", "The same, without repeats.", {"Gain": "NOT repeat"}),
        Panel(
            "Worst test set",
            "lines",
            """SELECT learned AS "Sentences learned", min(gain) AS "Change"
            FROM tests WHERE stream = :stream GROUP BY learned ORDER BY 1""",
            "The change in BLEU from the base model.",
            "Sentences learned",
            ("Change",),
            signed=True,
        ),
    ],
)
