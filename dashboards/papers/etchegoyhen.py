"""The figures of Etchegoyhen et al. (2021)."""

from collections.abc import Callable, Mapping
from typing import Any

from dashboards.page.answers import Document
from dashboards.papers.figures import Cell, crossed, figure, section

NOTES = {
    "Dynamic, after update": "The paper's score: all sentences so far, by the model that has "
    "learned them.",
    "Dynamic, before update": "What a translator sees: each sentence before it is learned.",
}
AFTER = next(iter(NOTES))


def sweep(cells: Mapping[str, Cell]) -> list[Document]:
    online = {name: cell for name, cell in cells.items() if "singles" in cell}
    online = dict(sorted(online.items(), key=lambda item: item[1]["learning_rate"]))
    optimizers = sorted({cell["optimizer"] for cell in online.values()})
    longest = max((cell["points"] for cell in cells.values()), key=len)
    last = len(longest) - 1

    def best(score: Callable[[Cell], float | None]) -> dict[str, Cell]:
        """Of equals, the lowest rate. Also `batch`, which they are all compared with."""
        chosen = {}
        for optimizer in optimizers:
            found = {n: score(c) for n, c in online.items() if c["optimizer"] == optimizer}
            if known := {name: value for name, value in found.items() if value is not None}:
                name = max(known, key=known.__getitem__)
                chosen[name] = online[name]
        return chosen | {name: cell for name, cell in cells.items() if name not in online}

    def at_last(cell: Cell, of: str = AFTER) -> float | None:
        return cell["points"][last]["sets"][of][0] if len(cell["points"]) > last else None

    choices = {
        "1": best(lambda cell: cell["singles"]),
        f"{longest[last]['samples']:,}": best(at_last),
    }
    sections = []
    for at, chosen in choices.items():
        panels = []
        for of in longest[0]["sets"]:
            values = {
                (p["samples"], n): p["sets"][of][0] for n, c in chosen.items() for p in c["points"]
            }
            values |= {(p["samples"], "Frozen"): p["sets"][of][1] for p in longest}
            note = NOTES.get(of, "A held-out set.")
            panels.append(figure(f"best@{at}: {of}", "lines", note, crossed("Samples", values)))
        ends: dict[tuple[Any, str], Any] = {}
        for of, (_, frozen) in longest[last]["sets"].items():
            ends |= {(of, n): at_last(c, of) for n, c in chosen.items()} | {(of, "Frozen"): frozen}
        note = "Figures 5 and 6: BLEU on each set."
        panels.append(
            figure(f"best@{at}: at the end", "bars", note, crossed("Set", ends), width=24)
        )
        sections.append(section(f"Each optimiser's best rate at {at} (Figures 1 and 2)", panels))
    panels = []
    for optimizer in optimizers:
        values = {
            (f"{cell['learning_rate']:g}", f"after {point['samples']:,}"): point["sets"][AFTER][0]
            for cell in online.values()
            if cell["optimizer"] == optimizer
            for point in cell["points"]
        }
        panels.append(figure(optimizer, "heat", f"{AFTER}: BLEU.", crossed("Rate", values)))
    every = [
        {"Cell": name, "Single updates": cell.get("singles"), "Samples": point["samples"]}
        | {of: ours for of, (ours, _) in point["sets"].items()}
        for name, cell in cells.items()
        for point in cell["points"][-1:]
    ]
    panels.append(figure("Every cell", "table", "BLEU, as far as each has come.", every))
    return [*sections, section("Rate and samples (Figures 3 and 4)", panels)]
