"""The one loop behind every strategy.

for pairs in stream:
    outputs, doubts = adapter.translate(pairs)
    adapter.update()
    if a_stage_ends:
        adapter.consolidate()
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from trainer.forced import read
from trainer.learning import gate
from trainer.learning.filters import Findings, doubts, first_of_a_run, mean_loss
from trainer.learning.state import LearnerState, Standings
from trainer.learning.updates import Outcome, Updater
from trainer.memory import traces
from trainer.memory.mixer import Calibration, Example
from trainer.memory.neighbours import Neighbours
from trainer.memory.store import Entry, Store
from trainer.memory.view import MemoryView
from trainer.model import Model
from trainer.settings import Parts
from trainer.translator import Translate, Translator

LONGEST_WAIT = 10_000  # pairs that a deferred stage may gather


class Lesson(NamedTuple):
    id: str
    source: str
    target: str
    confirmed: bool = False


class Learner:
    def __init__(
        self, base: Model, parts: Parts, store: Store, frozen: Translate | None = None
    ) -> None:
        """`frozen` gives the base's translations, perhaps from a cache."""
        self.base, self.parts, self.store = base, parts, store
        self.frozen = frozen or (lambda texts: base.translate(texts, parts.decoding))
        self.position = float("inf")  # in the log; later retractions are still to come
        self.standings = Standings()
        self.restore(base, base, None)

    def restore(self, serving: Model, promoted: Model, mixer_state: Any) -> None:
        """`promoted` is the last stage's model, and `serving` the same with sentence updates."""
        self.promoted = promoted
        self._serve(serving)
        self.calibration = Calibration(self.base.network.device)
        if mixer_state:
            self.calibration.restore(mixer_state)
        self.mixer_at_version = self.parts.memory and self.calibration.state()

    @property
    def standing(self) -> LearnerState:
        return self.standings.now

    @property
    def past(self) -> MemoryView:
        return self.standing.past(self.store, self.position)

    def system(self, frozen: Translate | None = None) -> Translator:
        models = self.learner.model, self.calibration.mixer
        return Translator(self.parts, *models, self.standing, frozen or self.frozen)

    def serve(self, texts: list[str]) -> list[str]:
        """Translates, and learns nothing."""
        past = self.past.between(0, self.standing.available)
        return self.system().translate(texts, [past] * len(texts))

    def translate(
        self, lessons: Sequence[Lesson], frozen: Translate | None = None
    ) -> tuple[list[str], list[str | None]]:
        """Each lesson's output, which owes nothing to its target or a later one, and any doubt."""
        parts, standing, model = self.parts, self.standing, self.learner.model
        pairs = [(lesson.source, lesson.target) for lesson in lessons]
        readings = read(model, pairs) if parts.memory or parts.gate else [None] * len(pairs)
        findings = Findings([None] * len(pairs), [], 0)
        if parts.gate:
            findings = doubts(model, pairs, list(map(mean_loss, readings)), standing)
        found = findings.doubts
        entries = [
            Entry(standing.count + i, *lesson, sound=not found[i])
            for i, lesson in enumerate(lessons)
        ]
        for entry, reading in zip(entries, readings, strict=True):
            self.store.add(entry, searchable=bool(parts.memory))
            if parts.memory and entry.sound:
                self.store.add_trace(entry.ordinal, traces.pack(reading))
        standing.count += len(entries)
        for index in findings.runs:
            if ids := self._withdraw(entries[index].ordinal, findings.median):
                found[index] = f"{found[index]}; a run of wrong pairs, which also sets aside {ids}"
        past, system = self.past, self.system(frozen)
        pasts = [past.between(0, max(standing.available, e.ordinal - parts.delay)) for e in entries]
        views = {i: r.view for i, r in enumerate(readings) if r and past.sound(entries[i])}
        examples: dict[int, Example] = {}

        @torch.no_grad()
        def practise(neighbours: Neighbours, places: dict[int, int]) -> None:
            """Notes, for the mixer, what the memory would have said along the references."""
            cases = {i: (at, pairs[i][1], views[i]) for i, at in places.items() if i in views}
            for i, along in zip(cases, neighbours.along([*cases.values()]), strict=True):
                examples[i] = Example(entries[i].ordinal, *along)

        sources = [source for source, _ in pairs]
        outputs, recalls = system.translate_recalling(sources, pasts, practise)
        standing.novelties.extend([r.novelty for i, r in recalls.items() if past.sound(entries[i])])
        # Foreign and long texts were not translated whole with the memory.
        if rest := [i for i in recalls if i in views and i not in examples]:
            neighbours = system.neighbours([sources[i] for i in rest], [recalls[i] for i in rest])
            practise(neighbours, {i: at for at, i in enumerate(rest)})
        self.calibration.waiting += [examples[i] for i in sorted(examples) if recalls[i].matches]
        return outputs, found

    def update(self, flushed: bool = False) -> Outcome:
        """Learns, sentence by sentence, what has waited out the delay. A flush ends the wait."""
        standing, outcome = self.standing, Outcome()
        delay = 0 if flushed else self.parts.delay
        standing.available = max(standing.available, standing.count - delay)
        self.calibration.learn(standing.available, self._seed(standing.updated))
        if settings := self.parts.online:
            for entry in self.past.lessons(standing.updated, standing.available):
                pair, seed = (entry.source, entry.target), self._seed(entry.ordinal)
                outcome += self.learner.learn_sentence(pair, settings, seed)
        standing.updated = standing.available
        if outcome.changed_weights:
            self._new_version()
        return outcome

    def consolidate(
        self, on_step: Callable[[float], None] = lambda share_done: None
    ) -> tuple[Outcome, gate.Verdict | None]:
        """Ends a stage. It trains from the last stage's model, and discards sentence updates."""
        before, trained = self.promoted, self._train(on_step)
        if self.promoted is not before or (self.parts.online and trained[0].changed_weights):
            self._serve(self.promoted)
            self._new_version()
        elif self.parts.memory and self.past.distance(self.standings.at_version.count):
            self._new_version()  # the memory has grown, and is part of what serves
        return trained

    def roll_back(self, then: LearnerState) -> None:
        """After `restore`: goes on from a version's standing, without what came since."""
        count = self.standing.count
        self.standings.at_version = then.model_copy(deep=True)
        changes = {"count": count, "gaps": [*then.gaps, (then.count, count)]}
        self.standings.now = then.model_copy(update=changes, deep=True)

    def forget(self, kept: Iterable[Standings]) -> None:
        """Drops the keys that lie in the window of no standing that may still be returned to."""
        window = self.parts.delay + (self.parts.memory.window if self.parts.memory else 0)
        pasts = [s.past(self.store) for each in kept for s in (each.now, each.at_version)]
        self.store.keep_traces(span for past in pasts for span in past.newest(window))

    def _withdraw(self, shown_by: int, median: float) -> str:
        """Sets aside a run's first pairs, and names them."""
        wrong = first_of_a_run(self.learner.model, self.past, shown_by, median)
        for entry in wrong:
            self.store.withdraw(entry.ordinal, shown_by)
        return ", ".join(entry.id for entry in wrong)

    def _train(self, on_step: Callable[[float], None]) -> tuple[Outcome, gate.Verdict | None]:
        parts, standing, past = self.parts, self.standing, self.past
        start, standing.staged = standing.staged, standing.available
        if not (parts.stages and (lessons := past.lessons(start, standing.available))):
            return Outcome(), None
        trial = parts.gate and gate.arrange(lessons, past, standing.ledger, parts.gate)
        if trial:
            lessons = trial.retried + trial.fresh
        elif parts.gate:
            standing.staged = max(start, standing.available - LONGEST_WAIT)
            reason = "too few new sentences to judge a model by; they wait for the next stage"
            return Outcome(), gate.Verdict("deferred", reason)
        elif parts.from_base:
            lessons = past.lessons(0, standing.available)
        candidate = (self.base if parts.from_base else self.promoted).copy()
        pairs = [(entry.source, entry.target) for entry in lessons]
        seed, pace = self._seed(0 if parts.from_base else start), parts.pace * standing.ledger.pace
        # A focus gives up on what a model has lost, as it may at a rate that was just refused.
        focus = (parts.stages.focus or 0) if standing.ledger.pace == 1 else 0
        settings = parts.stages.model_copy(update={"focus": focus})
        outcome = Updater(candidate).learn_stage(pairs, settings, seed, on_step, pace)
        verdict = None
        if trial and parts.gate:
            models = candidate, self.promoted, self.base
            verdict = gate.judge(trial, models, standing.ledger, parts.gate, focus)
            if verdict.kind == "promoted" and verdict.candidate_loss and verdict.incumbent_loss:
                share = verdict.candidate_loss / verdict.incumbent_loss
                standing.losses.values = [round(x * share, 3) for x in standing.losses.values]
        if outcome.changed_weights and (not verdict or verdict.kind == "promoted"):
            self.promoted = candidate
        return outcome, verdict

    def _serve(self, model: Model) -> None:
        if self.parts.online:  # its weights will change too often for narrow copies to pay
            model = replace(model.copy(), narrow=False)
        self.learner = Updater(model)

    def _new_version(self) -> None:
        self.standing.version = self.standings.last_version = self.standings.last_version + 1
        self.standings.at_version = self.standing.model_copy(deep=True)
        self.mixer_at_version = self.parts.memory and self.calibration.state()

    def _seed(self, ordinal: int) -> int:
        return (self.parts.seed << 40) + ordinal
