"""The one loop behind every strategy.

for segments in stream:
    interpreter.take(segments)
    results = learner.translate()
    learner.update()
    if a_stage_ends:
        learner.consolidate()
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from streams.interpreter import Interpreter
from streams.segments import Origin
from streams.sqlite import Derived
from streams.view import Pair
from trainer.forced import read
from trainer.learning import filters, gate
from trainer.learning.state import GateState, LearnerState, LearnerStates, Recent
from trainer.learning.updates import Outcome, Updater
from trainer.memory import index
from trainer.memory.decoding import MemoryDecoder
from trainer.memory.keys import Keys
from trainer.memory.mixer import Calibration, Mixer
from trainer.memory.practice import Practice
from trainer.memory.taught import TaughtTerms
from trainer.memory.trust import AlignmentCheck
from trainer.memory.view import MemoryView
from trainer.model import Model
from trainer.settings import Parts
from trainer.translator import Translator

Translate = Callable[[list[str]], list[str]]
MOST_ROUNDS = 3  # of training on a stage, while the gate finds it half learned
LONGEST_WAIT = 10_000  # pairs that a deferred stage may gather


class Result(NamedTuple):
    pair: Pair
    output: str  # which owes nothing to the pair's target, or to a later one
    baseline: str  # the frozen model's
    doubt: str | None  # why the pair is set aside


class Models(NamedTuple):
    serving: Model
    promoted: Model  # the last stage's; sentence updates move `serving` on from it
    reader: Model  # of the memory's keys: an earlier one, while its keys still suit
    base: Model

    @classmethod
    def of(cls, base: Model) -> Models:
        return cls(base, base, base, base)


def translator_of(
    parts: Parts, state: LearnerState, model: Model, base: Model, mixer: Mixer, keys: Keys
) -> Translator:
    if not (settings := parts.memory):
        return Translator(model, parts.decoding)
    usual = state.usual_novelty(settings)
    memory = MemoryDecoder(model, base, mixer, keys, settings, usual, TaughtTerms(base, keys))
    return Translator(model, parts.decoding, memory)


class Learner:
    def __init__(
        self, base: Model, parts: Parts, interpreter: Interpreter, key_file: Derived | None = None
    ) -> None:
        self.parts, self.interpreter, self._key_file = parts, interpreter, key_file
        interpreter.db.define(index.TABLES)
        self.restore(LearnerStates(), Models.of(base), None)

    def restore(self, states: LearnerStates, models: Models, mixer_state: Any) -> None:
        self.states, self.promoted, self.base = states, models.promoted, models.base
        self.frozen: Translate = Translator(self.base, self.parts.decoding)
        self._trust = AlignmentCheck(self.base)
        self._serve(models.serving)
        self.keys = self._keys(models.reader, self.state.reader)
        self.calibration = Calibration(self.base)
        if mixer_state:
            self.calibration.restore(mixer_state)
        self.mixer_at_version = self.parts.memory and self.calibration.state()

    @property
    def state(self) -> LearnerState:
        return self.states.now

    @property
    def model(self) -> Model:
        return self.updater.model

    @property
    def memory(self) -> MemoryView:
        return self.state.memory(
            self.interpreter.view(self.state.position), self.parts, self._trust
        )

    def serve(self, texts: list[str]) -> list[str]:
        """Translates, and learns nothing."""
        memory = self.memory.before(self.state.available)
        return self._translator(self.model, self.keys)(texts, memory)

    def translate(self, until: int | None = None) -> list[Result]:
        """The pairs up to a position of the log, or all that have come. Imports give no result.

        A pair's output is the one that its translator was served, if that is known.
        """
        state, parts, interpreter = self.state, self.parts, self.interpreter
        until, wanted = until or interpreter.position, "position >= ? AND position < ?"
        pairs = interpreter.ever(
            f"{wanted} AND +origin < ? AND source != ''", state.position, until, Origin.IMPORTED
        )
        # A command ends its batch, and takes effect after the batch's pairs.
        state.position = pairs[-1].position + 1 if pairs else until
        memory, translator = self.memory, self._translator(self.model, self.keys)
        state.position, state.count = until, interpreter.count(until)

        sentences = [each for pair in pairs for each in index.sentences_of(pair, self.base.reader)]
        texts = [(each.source, each.target) for each in sentences]
        passes = read(self.model, texts) if parts.memory or parts.gate else [None] * len(texts)
        doubts: list[str | None] = [None] * len(pairs)
        if parts.gate:
            losses = filters.mean_losses(pairs, sentences, passes)
            doubts = filters.sift(self.model, pairs, losses, memory, state)

        views = {p: memory.before(max(state.available, p.ordinal - parts.delay)) for p in pairs}
        practice = None
        if translator.memory:
            index.index_all(self.memory.log, self.base.reader)
            self.keys.of(sentences)  # now, so that a server finds them read
            cases = (
                (each, views[each.pair], forced)
                for each, forced in zip(sentences, passes, strict=True)
                if forced and memory.accepts(each.pair.ordinal)
            )
            translator.memory = practice = Practice(translator.memory, cases)

        scored = {pair: at for at, pair in enumerate(pairs) if not pair.imported}
        baselines = dict(zip(scored, self.frozen([pair.source for pair in scored]), strict=True))
        log, outputs = memory.log, baselines.copy()
        if practice or state.version or log.has_live or log.glossary_changed is not None:
            asked = [pair for pair in scored if not pair.served]
            done = translator.translate([p.source for p in asked], [views[p] for p in asked])
            outputs |= {pair: each.text for pair, each in zip(asked, done, strict=True)}
        if practice:
            state.novelties.extend(practice.novelties)
            self.calibration.waiting += practice.examples()
            self.keys.keep_latest(practice.settings.window + parts.delay)
        return [
            Result(pair, pair.served or outputs[pair], baselines[pair], doubts[at])
            for pair, at in scored.items()
        ]

    def update(self, flushed: bool = False) -> Outcome:
        """Learns, sentence by sentence, what has waited out the delay. A flush ends the wait."""
        state, outcome = self.state, Outcome()
        delay = 0 if flushed else self.parts.delay
        state.available = max(state.available, state.count - delay)
        self.calibration.learn(state.available, self._seed(state.updated))
        if settings := self.parts.online:
            self._sift_again()
            for pair in self.memory.accepted(state.updated, state.available):
                for texts in index.training_pairs([pair], self.base.reader):
                    outcome += self.updater.learn_sentence(
                        texts, settings, self._seed(pair.ordinal)
                    )
        state.updated = state.available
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
        elif self.parts.memory and self.memory.log.end > self.states.at_version.count:
            self._new_version()  # the memory has grown, and is part of what serves
        return trained

    def rebase(self, base: Model, name: str) -> None:
        """The memory stays. What was learned of the old model's ways starts afresh."""
        state = self.state
        state.base = state.reader = name
        state.gate, state.losses, state.doubted = GateState(), Recent(), []
        self.restore(self.states, Models.of(base), None)
        self._new_version()

    def reconfigure(self, parts: Parts) -> None:
        """Call it at the end of a stage. What serves now is what later stages go on from."""
        serving = replace(self.model, quantised=self.base.quantised)
        models = Models(serving, serving, self.keys.reader, self.base)
        self.parts = parts
        self.restore(self.states, models, self.calibration.state())
        self._new_version()

    def learn_again(self, base: Model, name: str | None) -> None:
        """After a return to a version's weights: the pairs since are due again, on today's base."""
        state, then = self.state, self.states.at_version
        state.unsifted = (then.unsifted or (then.count,))[0], state.count
        state.available = max(state.available, state.count - self.parts.delay)
        if name and name != state.base:
            self.rebase(base, name)
        else:
            self._new_version()

    def rolled_back(self, then: LearnerState) -> LearnerStates:
        """The states to `restore`, to go on from a version without what came since."""
        now = then.model_copy(
            update=self.state.model_dump(include={"count", "position"}), deep=True
        )
        return LearnerStates(now=now, at_version=then, last_version=self.states.last_version)

    def _train(self, on_step: Callable[[float], None]) -> tuple[Outcome, gate.Verdict | None]:
        self._sift_again()
        parts, state, memory = self.parts, self.state, self.memory
        start, state.staged = state.staged, state.available
        if not (parts.stages and (pairs := memory.accepted(start, state.available))):
            return Outcome(), None
        trial = parts.gate and gate.arrange(pairs, memory, state.gate, parts.gate)
        if trial:
            pairs = trial.retried + trial.fresh
        elif parts.gate:
            state.staged = pairs[-LONGEST_WAIT:][0].ordinal
            reason = "too few new sentences to judge a model by; they wait for the next stage"
            return Outcome(), gate.Verdict("deferred", reason)
        elif parts.from_base:
            pairs = memory.accepted(0, state.available)
        candidate = (self.base if parts.from_base else self.promoted).copy()
        seed, pace = self._seed(0 if parts.from_base else start), parts.pace * state.gate.pace
        # A focus gives up on what a model has lost, as it may at a rate that was just refused.
        focus = (parts.stages.focus or 0) if state.gate.pace == 1 else 0
        settings = parts.stages.model_copy(update={"focus": focus})
        texts, outcome, verdict = index.training_pairs(pairs, self.base.reader), Outcome(), None
        for _ in range(MOST_ROUNDS):
            outcome += Updater(candidate).learn_stage(texts, settings, seed, on_step, pace)
            keys = self.keys
            if parts.memory and not keys.suit(candidate, texts):
                keys = self._keys(candidate, candidate.weights_sha256())
            if not trial:
                break
            systems = self._translator(candidate, keys), self._translator(self.promoted, self.keys)
            judgement = gate.judge(trial, *systems, self.base, state.gate.slip, focus)
            if not judgement.half_learned:
                break
        if trial and parts.gate:
            gate.note(trial, judgement, state.gate, parts.gate)
            if (verdict := judgement.verdict).kind == "refused":
                return outcome, verdict
            state.losses.values = [round(x * judgement.loss_share, 3) for x in state.losses.values]
        if outcome.changed_weights:
            self.promoted, self.keys, state.reader = candidate, keys, keys.weights
        return outcome, verdict

    def _sift_again(self) -> None:
        """What the filters found with weights that were since unlearned is not relied on."""
        state = self.state
        unsifted, state.unsifted = state.unsifted, None
        if unsifted and self.parts.gate:
            memory = self.memory
            for page in memory.log.within(unsifted).pages():
                pairs = [*memory.log.pairs(*page, Origin.QUEUED)]
                sentences = [s for p in pairs for s in index.sentences_of(p, self.base.reader)]
                passes = read(self.model, [(each.source, each.target) for each in sentences])
                losses = filters.mean_losses(pairs, sentences, passes)
                filters.sift(self.model, pairs, losses, memory, state)

    def _translator(self, model: Model, keys: Keys) -> Translator:
        return translator_of(self.parts, self.state, model, self.base, self.calibration.mixer, keys)

    def _keys(self, reader: Model, weights: str | None) -> Keys:
        return Keys(reader, weights, self.parts.memory, self._key_file, writes=True)

    def _serve(self, model: Model) -> None:
        if self.parts.online:  # its weights will change too often for quantised copies to pay
            model = replace(model.copy(), quantised=False)
        self.updater = Updater(model)

    def _new_version(self) -> None:
        self.state.version = self.states.last_version = self.states.last_version + 1
        self.states.at_version = self.state.model_copy(deep=True)
        self.mixer_at_version = self.parts.memory and self.calibration.state()

    def _seed(self, ordinal: int) -> int:
        return (self.parts.seed << 40) + ordinal
