"""`keepup baseline`: the three systems that Knowles et al. compare with. Imports torch."""

import json
import logging
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from consumers.errors import RunError
from consumers.files import remove, written_aside
from keepup.experiments import opennmt
from keepup.experiments.measuring import digest, exclusively, refuse_others, scores, translations
from keepup.experiments.split import file_of, stage_size
from keepup.run import models
from keepup.run.settings import Settings
from trainer import formats
from trainer.learning.updates import Updater
from trainer.model import Model, Pair
from trainer.settings import Stages

logger = logging.getLogger(__name__)
MAY_CHANGE = {"recency_rate", "patience", "steps", "minutes", "workers"}


class Selector:
    """Keeps the model that translates the dev set best, and says when to stop."""

    def __init__(self, dev: Sequence[Pair], settings: Settings) -> None:
        self.dev, self.settings, self.started = dev, settings, time.monotonic()
        self.best: Model | None = None
        self.step, self.bleu = 0, -1.0

    def wants_more(self, step: int, model: Model) -> bool:
        plan = self.settings.baseline
        bleu = _scores(model, self.dev, self.settings)["BLEU"]
        if bleu >= self.bleu:  # early on, all may score 0
            self.best, self.step, self.bleu = model.copy(), step, bleu
        seconds = time.monotonic() - self.started
        logger.info("step %d, after %.0f s: %.2f BLEU on the dev set", step, seconds, bleu)
        late = plan.minutes is not None and seconds > 60 * plan.minutes
        return not late and step < min(plan.steps, self.step + plan.patience * plan.every)


def model_file(split: Path, kind: str, settings: Settings) -> Path:
    return split / f"{kind}.{'-'.join(settings.languages)}.pt"


def baseline(kind: str, split: Path, out: Path, settings: Settings) -> list[dict[str, Any]]:
    """Writes the model, and gives its scores on the split's held-out sets."""
    if out.exists():
        raise RunError(f"{out} exists: remove it to train again, or choose another --out")

    def read(name: str) -> list[Pair]:
        return models.read_pairs([file_of(split, name)], settings)

    if kind == "recency":
        pairs, size = read("stages"), stage_size(settings)
        if len(pairs) <= size:
            raise RunError(
                f"{split}: recency needs two stages of {size:,}; give the split's --stage"
            )
        initial = settings.model or str(model_file(split, "initial", settings).absolute())
        base = formats.load(initial, settings.languages, settings.loading)
        selector = Selector(pairs[-size:], settings)
        _fine_tune(models.placed(base, settings), pairs[:-size], selector)
        return _finish(selector, split, out, ["initial-test", "epilogue"])
    selector, work = Selector(read(f"{kind}-dev"), settings), out.with_name(f"{out.name}.training")
    with exclusively(work):
        _from_scratch(work, file_of(split, f"{kind}-train"), selector)
        held_out = dict.fromkeys([f"{kind}-test", "initial-test", "epilogue"])
        rows = _finish(selector, split, out, list(held_out))
        remove(work)
    return rows


def _from_scratch(work: Path, train: Path, selector: Selector) -> None:
    """`work` holds the best checkpoint and the latest, from which a later call goes on."""
    settings, began, reached = selector.settings, work / "conditions.json", work / "reached"
    conditions = settings.baseline.model_dump(exclude=MAY_CHANGE)
    conditions = {f"baseline.{key}": value for key, value in conditions.items()}
    conditions |= {"seed": settings.seed, "pair": settings.pair, "input": digest(train)}
    if (work / "vocabulary").exists():
        refuse_others(work, json.loads(began.read_bytes()), conditions)
    else:
        began.write_text(json.dumps(conditions))
        opennmt.prepare(work, models.read_pairs([train], settings), settings)

    def wants_more(step: int) -> bool:
        file = opennmt.checkpoints(work)[step]
        model = models.placed(formats.load(str(file), settings.languages), settings)
        return selector.wants_more(step, model)

    done = int(reached.read_text()) if reached.exists() else 0
    for step, file in opennmt.checkpoints(work).items():
        if step > done:  # it may be cut off
            remove(file)
        elif not wants_more(step):
            return
    selector.started = time.monotonic()
    with closing(opennmt.train(work, settings, done)) as steps:
        for step in steps:
            if not wants_more(step):
                return
            with written_aside(reached) as aside:
                aside.write_text(str(step))
            for earlier, file in opennmt.checkpoints(work).items():
                if selector.step != earlier < step:
                    remove(file)


class _Enough(Exception):
    pass


def _fine_tune(model: Model, pairs: Sequence[Pair], selector: Selector) -> None:
    plan, step = selector.settings.baseline, 0
    alike = plan.model_dump(include=Stages.model_fields.keys() - {"learning_rate"})
    # An epoch has a step at least, so the selector always ends it.
    stages = Stages(**alike, learning_rate=plan.recency_rate, epochs=plan.steps)

    def on_step(share_done: float) -> None:
        nonlocal step
        step += 1
        due = step % plan.every == 0 or step == plan.steps
        if due and not selector.wants_more(step, model):
            raise _Enough

    with suppress(_Enough):
        Updater(model).learn_stage(pairs, stages, selector.settings.seed, on_step)


def _finish(selector: Selector, split: Path, out: Path, tests: list[str]) -> list[dict[str, Any]]:
    best, settings = selector.best, selector.settings
    if best is None:
        raise RunError("nothing was trained: no pair fits baseline.max_length")
    out.parent.mkdir(parents=True, exist_ok=True)
    formats.opennmt.save(best, out)
    sets = {"dev": selector.dev} | {
        name: models.read_pairs([file_of(split, name)], settings)
        for name in tests
        if file_of(split, name).exists()
    }
    return [
        {"Set": name, "Pairs": len(pairs), "Step": selector.step} | _scores(best, pairs, settings)
        for name, pairs in sets.items()
    ]


def _scores(model: Model, pairs: Sequence[Pair], settings: Settings) -> dict[str, float]:
    found = scores(translations(model, pairs, settings), pairs, settings)
    return {"BLEU": found["bleu"], "chrF": found["chrf"]}
