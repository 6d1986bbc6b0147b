"""The tables and figures of Knowles et al. (2024)."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from statistics import median, quantiles, stdev

from consumers.recorder.queries import Row
from dashboards.page.answers import Document
from dashboards.papers.figures import Cell, crossed, figure, section

Scores = Mapping[str, Mapping[str, float]]  # by test set, and then by system
MOST_BOXES = 12
RULE = (
    "Of the cells within a standard error, and a quarter, of the highest median gain, "
    "the steadier half; of those, the one with the fewest epochs."
)


def sweep(cells: Mapping[str, Cell]) -> list[Document]:
    ordered = sorted(cells.items(), key=lambda item: (item[1]["epochs"], item[1]["learning_rate"]))
    spreads = [_spread(name, cell) for name, cell in ordered if len(cell["gains"]) > 1]
    ranked = sorted(spreads, key=lambda row: -row["Median"])
    panels = []
    if ranked:
        chosen = recommended(ranked)
        warning = "" if chosen["Median"] > 0 else " It gains nothing: try other rates."
        panels.append(figure("Recommended", "table", RULE + warning, [chosen]))
    for of in ("Minimum", "Median", "Maximum"):
        values = {(row["Rate"], f"{row['Epochs']} ep."): row[of] for row in spreads}
        rows = sorted(crossed("Rate", values), key=lambda row: float(row["Rate"]))
        note = "Figure 5: BLEU over the base, from the second stage on."
        panels.append(figure(f"{of} gain", "heat", note, rows, width=8, signed=True))
    names = ("Cell", "Minimum", "Lower", "Median", "Upper", "Maximum", "Deviation")
    boxes = [{name: row[name] for name in names} for row in ranked[:MOST_BOXES]]
    tests = {(name, f"on {test}"): gain for name, c in ordered for test, gain in c["tests"].items()}
    note = "Figure 6: the quartiles and range of the gains. Triangles are standard deviations."
    panels += [
        figure("Best cells", "boxes", note, boxes, width=24),
        figure("Every cell", "table", "Gains in BLEU, unless chrF is named.", ranked),
        figure("Test sets", "table", "BLEU over the base, at the end.", crossed("Cell", tests)),
    ]
    return [section("Learning rate and epochs", panels)]


def recommended(ranked: Sequence[Row]) -> Row:
    """The paper asks for a high median, a low deviation and few epochs, and sets no thresholds."""
    best = ranked[0]
    # However noisy the best is, a cell that does nothing must not count as its equal.
    floor = best["Median"] - min(best["Deviation"] / best["Stages"] ** 0.5, abs(best["Median"]) / 4)
    near = [row for row in ranked if row["Median"] >= floor]
    usual = median(row["Deviation"] for row in near)
    return min((row for row in near if row["Deviation"] <= usual), key=lambda row: row["Epochs"])


def _spread(name: str, cell: Cell) -> Row:
    gains = cell["gains"]
    quartiles = quantiles(gains, method="inclusive")
    return {
        "Cell": name,
        "Rate": f"{cell['learning_rate']:g}",
        "Epochs": cell["epochs"],
        "Stages": len(gains),
        "Minimum": min(gains),
        **dict(zip(("Lower", "Median", "Upper"), quartiles, strict=True)),
        "Maximum": max(gains),
        "Deviation": stdev(gains),
        "Median chrF": median(cell["chrf_gains"]),
    }


def run(
    stages: list[Row],
    tests: list[Row],
    terms: list[Row],
    length: int,
    others: Scores,
    comet: Scores,
) -> Document:
    """`length` counts the stream's pairs, learned or not. `others` is the baselines' BLEU."""
    ends = list(accumulate(stage["segments"] for stage in stages))
    by_name: dict[str, list[Row]] = {}
    for row in tests:
        by_name.setdefault(row["name"], []).append(row | {"at": bisect_right(ends, row["learned"])})
    bleu = {
        name: {"Initial": rows[0]["bleu"], **others.get(name, {})} for name, rows in by_name.items()
    }
    last = [{"Test": n, **bleu[n], "Adapted": rows[-1]["bleu"]} for n, rows in by_name.items()]
    panels = [figure("Baselines", "table", f"BLEU after {len(stages)} stages.", last)]
    for name, rows in by_name.items():
        lines = [{"Stage": row["at"], "Adapted": row["bleu"], **bleu[name]} for row in rows]
        panels.append(figure(f"{name}: BLEU by stage", "lines", "Figures 2, 3a and 9.", lines))
        if scores := comet.get(name):
            fixed = {"Initial": scores["0"]} if "0" in scores else {}
            fixed |= {system: score for system, score in scores.items() if not system.isdecimal()}
            points = ((row["at"], scores.get(str(row["version"]))) for row in rows)
            lines = [{"Stage": at, "Adapted": score, **fixed} for at, score in points]
            panels.append(figure(f"{name}: COMET by stage", "lines", "Figure 10.", lines))
    gains = [{"Stage": stage["stage"], "Gain": stage["gain"]} for stage in stages]
    if "Final" in (epilogue := bleu.get("epilogue", {})):
        for row, learned in zip(gains, [0, *ends], strict=False):
            row["Ideal"] = (epilogue["Final"] - epilogue["Initial"]) * learned / length
    note = "Figure 3c. The ideal rises from 0 to the final baseline's gain on the epilogue."
    changes = "Section 5.4: lines that differ from the version before, and their BLEU against it."
    panels += [
        figure("Gain against the ideal", "lines", note, gains, signed=True),
        figure("Volatility", "table", changes, [_volatility(*item) for item in by_name.items()]),
        figure("Terms and priming", "table", "Table 2.", [_term(term) for term in terms]),
    ]
    return section("As in Knowles et al.", panels)


def _volatility(name: str, rows: list[Row]) -> Row:
    found = {"Test": name, "Lines": rows[0]["segments"]}
    for label, key in (("changed", "changed_lines"), ("BLEU", "changed_bleu")):
        values = [row[key] for row in rows if row[key] is not None]
        for of, pick in (("Least", min), ("Median", median), ("Most", max)):
            found[f"{of} {label}"] = pick(values) if values else None
    return found


def _term(term: Row) -> Row:
    names = {"term": "Term", "wanted": "Wanted", "occurrences": "Uses", "stages": "Stages"}
    names |= {"consistency": "Reference %", "baseline_accuracy": "Initial %"}
    names |= {"accuracy": "Adapted %", "exposures": "Uses until right"}
    return {name: term[key] for key, name in (names | {"exposure_stages": "Stages until"}).items()}
