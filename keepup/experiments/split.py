"""`keepup split`: Figure 1, Table 1 and Appendix A of Knowles et al."""

import tempfile
from array import array
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import IO, Any

import numpy as np
from pydantic_core import to_json

from consumers.errors import RunError
from consumers.files import written_aside
from keepup.run.inputs import fit_rows
from keepup.run.settings import Settings
from producers.files import Row
from producers.languages import Pair
from producers.replay import Selection
from streams.segments import sitting_day

Sets = dict[str, np.ndarray]  # places in the corpus, by name


def file_of(folder: Path, name: str) -> Path:
    return folder / f"{name}.jsonl"


def stage_size(settings: Settings) -> int:
    if settings.stage == "day":
        raise RunError("stage = day: a split's stages have one size; give a number")
    return settings.stage


class Corpus:
    """Pairs in order of their sitting day, if all have one. Their text waits on disk."""

    def __init__(self, rows: Iterable[Row], pair: Pair, spool: IO[bytes]) -> None:
        self._spool, facts, offset = spool, array("q"), 0
        for row in rows:
            # Named by language, so that one split serves both directions.
            fields = {"id": row.id, "time": row.time, pair[0]: row.source, pair[1]: row.target}
            size = spool.write(to_json(fields) + b"\n")
            day = sitting_day(row.time).toordinal() if row.time else 0
            facts.extend((day, offset, hash(row.source), hash(row.target)))
            offset += size
        table = np.array(facts).reshape(-1, 4)
        self.dated = bool(len(table) and table[:, 0].all())
        if self.dated:
            table = table[table[:, 0].argsort(kind="stable")]
        self.days, self._offsets, self.sources, self.targets = table.T

    def first_of(self, day: date) -> int:
        if not self.dated:
            raise RunError("split.start and split.tuning_start need a date for every pair")
        return int(self.days.searchsorted(day.toordinal()))

    def lines(self, places: np.ndarray) -> Iterator[bytes]:
        for offset in self._offsets[places].tolist():
            self._spool.seek(offset)
            yield self._spool.readline()


def split(selection: Selection, out: Path, settings: Settings) -> list[dict[str, Any]]:
    """Writes the sets, and gives a row about each."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise RunError(f"--out {out}: not empty; name a new folder")
    size, plan = stage_size(settings), settings.split
    with tempfile.TemporaryFile() as spool:
        corpus = Corpus(fit_rows(selection, settings.languages), settings.languages, spool)
        chance = np.random.default_rng(settings.seed)

        def cut(end: int, stages: int, day: date | None, sample: int | None, key: str) -> Sets:
            length = stages * size
            start = corpus.first_of(day) if day else end - length - plan.epilogue
            recent = min(start, plan.recent)
            if recent <= 3 * plan.held_out or start + length + bool(plan.epilogue) > end:
                raise RunError(
                    f"{max(end, 0):,} pairs{f', with stages from {day},' if day else ''} do not "
                    f"hold split.{key} = {stages} of {size:,} and split.epilogue = "
                    f"{plan.epilogue:,}. Over {3 * plan.held_out:,} must come before those, and "
                    "lie within split.recent (3 × split.held_out); change them with --set"
                )
            sets = baseline("initial", np.arange(start))
            if stages:
                sets["stages"] = np.arange(start, start + length)
                sets |= baseline(
                    "final", np.delete(np.arange(start + length), sets["initial-test"])
                )
            if plan.epilogue:
                after = np.arange(start + length, min(start + length + plan.epilogue, end))
                sets["epilogue"] = np.sort(chance.permutation(after)[:sample])
            return sets

        def baseline(name: str, places: np.ndarray) -> Sets:
            held = chance.choice(places[-plan.recent :], (2, plan.held_out), replace=False)
            train, (dev, test) = places[~np.isin(places, held)], np.sort(held)
            return {f"{name}-train": train, f"{name}-dev": dev, f"{name}-test": test}

        sets = cut(len(corpus.days), plan.stages, plan.start, plan.sample, "stages")
        if plan.tuning_stages:
            # No pair that chooses the settings may be in the initial dev or test set.
            end = len(sets["initial-train"]) + 2 * plan.held_out - plan.recent
            tuning = plan.tuning_stages, plan.tuning_start, plan.tuning_sample, "tuning_stages"
            sets |= {f"tuning/{name}": places for name, places in cut(end, *tuning).items()}
        with written_aside(out) as aside:
            for name, places in sets.items():
                file_of(aside, name).parent.mkdir(parents=True, exist_ok=True)
                with file_of(aside, name).open("wb") as file:
                    file.writelines(corpus.lines(places))
    return [_about(corpus, sets, name) for name in sets]


def _about(corpus: Corpus, sets: Sets, name: str) -> dict[str, Any]:
    """Overlap is with the set's own baseline's training data, or else the initial one's."""
    places = sets[name]
    row: dict[str, Any] = {"Set": name, "Pairs": len(places)}
    if corpus.dated:
        first, last = (date.fromordinal(day).isoformat() for day in corpus.days[places[[0, -1]]])
        row |= {"From": first, "To": last}
    if name.endswith("train"):
        return row
    own = (
        name.rpartition("-")[0] or name.removesuffix("stages").removesuffix("epilogue") + "initial"
    )
    pairs = corpus.sources * 31 + corpus.targets
    source, target, both = (
        np.isin(keys[places], keys[sets[f"{own}-train"]])
        for keys in (corpus.sources, corpus.targets, pairs)
    )
    return row | {
        "Side in training %": 100 * float((source | target).mean()),
        "Pair in training %": 100 * float(both.mean()),
        "Repeated %": 100 * (1 - len(np.unique(pairs[places])) / len(places)),
    }
