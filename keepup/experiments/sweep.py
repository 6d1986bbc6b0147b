"""`keepup sweep`: a replay for each cell of a grid. Imports torch.

A cell's numbers are a small file, NAME.json, beside its run folder. The figures need only those.
"""

import json
import logging
import random
from dataclasses import replace
from itertools import product, zip_longest
from pathlib import Path
from statistics import mean

from filelock import FileLock

from consumers.errors import RunError
from consumers.files import remove, written_aside
from consumers.learner.consumer import fingerprint
from dashboards.papers.figures import Cell
from keepup.experiments.cells import read_cells
from keepup.experiments.measuring import (
    digest,
    kept_translations,
    refuse_others,
    scores,
    translations,
)
from keepup.run import models
from keepup.run.folder import Run
from keepup.run.inputs import Playback, fit_rows
from keepup.run.replay import replay
from keepup.run.settings import Settings, Values, merged, named_files, validated
from producers.replay import Selection
from trainer.learning.updates import Updater
from trainer.metrics.scoring import Scorer
from trainer.model import Pair

logger = logging.getLogger(__name__)
OPTIMIZERS = ("sgd", "adam", "adagrad", "rmsprop")
NO_STAGES = 1_000_000  # so that only the end of each replay closes a stage, and tests


def grid(settings: Settings) -> dict[str, Values]:
    """Each cell's name, and the settings that make it."""
    plan = settings.sweep
    if settings.strategy == "online":
        # Each optimiser's first rate comes first, so that a sweep cut short still has them all.
        turns = zip_longest(*(getattr(plan, name) for name in OPTIMIZERS))
        return {"batch": {"strategy": "batch", "online": {"enabled": False}}} | {
            f"{name}-{rate:g}": {"online": {"optimizer": name, "learning_rate": rate}}
            for rates in turns
            for name, rate in zip(OPTIMIZERS, rates, strict=True)
            if rate
        }
    if settings.strategy == "batch" or not settings.parts.stages:
        raise RunError(f"--strategy {settings.strategy}: a sweep takes stages, hybrid or online")
    return {
        f"{rate:g}x{epochs}": {"stages": {"learning_rate": rate, "epochs": epochs}}
        for epochs, rate in product(plan.epochs, plan.rates)
    }


class Sweep:
    def __init__(self, selection: Selection, folder: Path, given: Values) -> None:
        """Reads and checks everything, and writes nothing."""
        own = {"dashboard": {"enabled": False}, "keep_versions": 0}
        own |= dict.fromkeys(("kafka", "db", "stream"))  # so that a cell can be copied elsewhere
        defaults = {"strategy": "stages", "baseline_file": str(folder.absolute() / "frozen.sqlite")}
        self.selection, self.folder, self.given = selection, folder, merged(defaults | given, own)
        self.online = validated(self.given).strategy == "online"
        if self.online:
            self.given["stage"] = NO_STAGES
        self.settings = settings = validated(self.given)
        self.cells, self.pairs = grid(settings), self._pairs(selection.limit)
        if not (self.cells and self.pairs):
            raise RunError(
                "nothing to sweep: no fit pairs, or sweep.rates or sweep.epochs is empty"
            )
        self.tests = {
            name: models.read_pairs(named_files(place), settings)
            for name, place in sorted(settings.tests.items())
        }
        self.base = models.placed(models.named_model(settings), settings)
        swept = {"learning_rate", "optimizer" if self.online else "epochs"}
        plan = settings.plan.model_dump(exclude={"online" if self.online else "stages": swept})
        plan |= {"model": fingerprint(self.base), "input": self.pairs, "test": self.tests}
        if self.online:
            plan |= {"stages": settings.stages.model_dump(), "singles": settings.sweep.singles}
        self.conditions = {key: digest(value) for key, value in plan.items()}
        for name, cell in read_cells(folder).items():
            refuse_others(folder / f"{name}.json", cell["conditions"], self.conditions)

    def run(self, part: int, parts: int) -> None:
        """Every `parts`th cell from number `part` on, unless it is done."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for name in list(self.cells)[part - 1 :: parts]:
            run = Run(self.folder / name, merged(self.given, self.cells[name]))
            with run.lock("sweep"):
                if not (cell := self._known(name, run.settings))["done"]:
                    logger.info("cell %s", name)
                    with FileLock(self.folder / "frozen.lock"):  # at once, and by one process
                        kept_translations(self.base, self.pairs, self.settings)
                    (self._by_sentence if self.online else self._by_stage)(run, cell)
                    self._save(run, cell | {"done": True})
                # A large model's copies in every cell would fill the disk.
                for place in (run.base_folder, run.checkpoints.folder):
                    remove(place)

    def _known(self, name: str, settings: Settings) -> Cell:
        part = settings.parts.online if self.online else settings.parts.stages
        return read_cells(self.folder).get(name) or {
            "conditions": self.conditions,
            "pair": settings.pair,
            "signatures": Scorer(settings.languages[1]).signatures(),
            "strategy": settings.strategy,
            **(part.model_dump(include={"optimizer", "learning_rate", "epochs"}) if part else {}),
            "done": False,
        }

    def _by_stage(self, run: Run, cell: Cell) -> None:
        replay(run, Playback(self.selection))
        stages = run.results.stages()[1:]  # the first is translated by the base
        cell["gains"] = [stage["gain"] for stage in stages]
        cell["chrf_gains"] = [stage["chrf"] - stage["baseline_chrf"] for stage in stages]
        tests = run.results.progress()[1].tests
        cell["tests"] = {name: report.gain for name, report in tests.items()}

    def _by_sentence(self, run: Run, cell: Cell) -> None:
        """Each point has the BLEU of the adapted model and of the frozen one, on each set."""
        if run.settings.parts.online and "singles" not in cell:
            cell["singles"] = self._singles(run.settings)
        points, count = cell.setdefault("points", []), len(self.pairs)
        marks = [10**power for power in range(len(str(count))) if 10**power < count]
        for limit in [*marks, self.selection.limit][len(points) :]:
            replay(run, Playback(replace(self.selection, limit=limit)))
            pairs, progress = self._pairs(limit), run.results.progress()[1]
            adapted = models.placed(models.run_model(run), run.settings)
            after = translations(adapted, pairs, run.settings)
            ours, frozen = progress.scores.bleu, progress.scores.baseline_bleu
            sets = {
                "Dynamic, after update": [scores(after, pairs, run.settings)["bleu"], frozen],
                "Dynamic, before update": [ours, frozen],
            }
            sets |= {name: [t.bleu, t.baseline_bleu] for name, t in progress.tests.items()}
            points.append({"samples": len(pairs), "sets": sets})
            self._save(run, cell)

    def _singles(self, settings: Settings) -> float:
        """The mean BLEU of a sentence once the base has learned it, and nothing else."""
        count, found = min(settings.sweep.singles, len(self.pairs)), []
        for pair in random.Random(settings.seed).sample(self.pairs, count):
            model = replace(self.base.copy(), quantised=False)
            Updater(model).learn_sentence(pair, settings.online, settings.seed)
            output = translations(model, [pair], settings)
            found.append(scores(output, [pair], settings)["bleu"])
        return mean(found)

    def _pairs(self, limit: int | None) -> list[Pair]:
        rows = fit_rows(replace(self.selection, limit=limit), self.settings.languages)
        return [(row.source, row.target) for row in rows]

    def _save(self, run: Run, cell: Cell) -> None:
        with written_aside(self.folder / f"{run.folder.name}.json") as aside:
            aside.write_text(json.dumps(cell))
