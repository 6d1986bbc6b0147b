"""The trainer consumer: batches in, evaluations out.

The commit order, which makes a crash at any point harmless:

1. Translate and score a batch's segments, and publish that.
2. Learn them, and publish the stage's report and any test results.
3. Make the index of seen ids, and the memory, durable.
4. Write weights, optimiser and position aside, and rename them into place.

A restart goes back to the last step 4. It repeats the same updates, since each is seeded from its
position, and publishes the same events again, which the recorder upserts.
"""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from consumers.errors import RunError
from consumers.learner import reports, snapshots
from consumers.learner.baselines import Baselines
from consumers.learner.checkpoints import Allowance, Checkpoints
from consumers.learner.intake import Intake, take_in
from consumers.learner.seen import Seen
from consumers.learner.state import OpenStage, Plan, State, refuse_changes
from consumers.learner.terms import Terms
from streams.cutting import Batch
from streams.evaluations import Claim, Evaluation, Progress, now
from streams.log import Log, Record
from trainer.learner import Learner, Lesson
from trainer.learning.state import LearnerState
from trainer.learning.updates import Outcome
from trainer.memory.store import Store
from trainer.metrics.scoring import Scorer
from trainer.model import Model

WORKERS = 10  # processes that score, at most
TRANSLATING_SHARE = 0.45  # of a stage's time, roughly; only the progress bar uses it


@dataclass(frozen=True)
class Tests:
    sets: Mapping[str, reports.Pairs] = field(default_factory=dict)
    every: int = 3000  # sentences, counted at the ends of stages
    terms: Terms = field(default_factory=Terms)


def fingerprint(model: Model) -> str:
    """Of the weights, and of how text reaches them."""
    text = [(s.tokenizer, s.pieces, s.prefix, s.suffix) for s in (model.source, model.target)]
    sides = [(t.model.hex(), sorted(t.options.items()), *rest) for t, *rest in text]
    return hashlib.sha256(f"{model.weights_sha256()}{sides}".encode()).hexdigest()


class TrainerConsumer:
    def __init__(
        self,
        log: Log,
        base: Model,
        plan: Plan,
        checkpoints: Checkpoints,
        seen: Seen,
        store: Store,
        tests: Tests,
        trainer_id: str,
        baseline_file: Path | None = None,
    ) -> None:
        """Refuses, before it writes anything, a stream or run that began in another way."""
        self.log, self.plan, self.tests = log, plan, tests
        self.checkpoints, self.seen = checkpoints, seen
        # Beside a GPU, scoring would take as long as the model does, and the cores are idle.
        workers = (
            0 if base.network.device.type == "cpu" else min((os.cpu_count() or 1) - 1, WORKERS)
        )
        self.scorer = Scorer(plan.pair.partition("-")[2], workers)
        self.on_progress: Callable[[Progress, float], None] = lambda progress, in_hand: None
        claim = Claim(
            trainer=trainer_id,
            log=log.identity,
            base_sha256=fingerprint(base),
            settings=plan.model_dump(mode="json"),
            signatures=self.scorer.signatures(),
        )
        latest = checkpoints.latest()
        self.state = latest.state if latest else State(claim=claim)
        refuse_changes(self.state.claim, claim)
        learned = self.state.progress.learned
        if learned and (seen.is_empty() or (plan.memory and not any(store.entries((0, 1))))):
            raise RunError(
                f"seen.sqlite or memory.sqlite is lost; remove {checkpoints.folder} to redo the log"
            )
        self._claim_stream(claim)
        frozen = Baselines(base, claim.base_sha256, plan.decoding, baseline_file).translate
        self.adapter = Learner(base, plan, store, frozen)
        self.adapter.standings = self.state.standings
        if latest:
            snapshots.restore(self.adapter, latest, at_version=False)
        self._wanted, self._looked_ahead = set(checkpoints.pinned), 0
        self._digest: tuple[int, str | None] = -1, None  # a version, and its weights'
        self._saved_batch, self._allowance = self.state.next_batch, Allowance()
        self._waiting: list[bytes] = []

    def step(self, timeout: float = 0) -> bool:
        """Handles the next batch. Says whether there was one."""
        if not self._waiting:
            records = self.log.poll("batches", self.state.next_batch, timeout)
            if records:  # at the start, the log may hold orders far ahead
                self._look_ahead(records if self._looked_ahead else None)
            self._waiting = [record.value for record in reversed(records)]
        if not self._waiting:
            self.checkpoint()
            return False
        batch = Batch.model_validate_json(self._waiting.pop())
        batch.check(self.plan.rule, self.log)
        self.state.next_batch += 1
        if batch.order > self.state.order:  # else a cutter sent it twice
            urgent = self._handle(batch)
            wanted = self.state.progress.version in self._wanted - {self._digest[0]}
            self.checkpoint(urgent or wanted, within_a_stage=batch.kind == "update")
        return True

    def _claim_stream(self, claim: Claim) -> None:
        """Of two trainers that start together, the first in the log has the stream."""
        if not self.log.end("evaluations"):
            self._publish([claim])
        first = Claim.model_validate_json(next(self.log.scan("evaluations", 0, 1)).value)
        if first.log == claim.log and first.trainer != claim.trainer:
            raise RunError(
                "this stream already has a trainer, in another run folder: choose another --stream"
                f" or, if that folder is lost, rebuild it with --set trainer_id={first.trainer}"
            )
        refuse_changes(first, claim)

    def _look_ahead(self, fetched: Iterable[Record] | None = None) -> None:
        """A version that a later order returns to must be saved, and kept until then."""
        start = max(self._looked_ahead, self.state.next_batch)
        for record in fetched or self.log.scan("batches", start, self.log.end("batches")):
            if (version := Batch.model_validate_json(record.value).rollback_to) is not None:
                self._wanted.add(version)
            self._looked_ahead = max(self._looked_ahead, record.position + 1)

    def _handle(self, batch: Batch) -> bool:
        """Says whether a user is waiting to see it saved."""
        state, progress, adapter = self.state, self.state.progress, self.adapter
        intake = take_in(self.log.scan("segments", progress.position, batch.end), self.seen)
        adapter.position = progress.position
        self._score(intake)
        state.order, progress.position, progress.counted = batch.order, batch.end, batch.counted
        adapter.position = progress.position
        if intake.retracted:
            adapter.store.retract(intake.retracted, batch.end - 1, adapter.standing.count)
            self._publish([reports.decision(state, kind="retracted", reason=intake.retracted)])
        started, version = time.perf_counter(), progress.version
        decided: dict[str, Any] = {}
        if batch.rollback_to is not None:
            decided = self._roll_back(batch.rollback_to)
        else:
            self._note(adapter.update(batch.flushed))
            if batch.kind == "stage":
                outcome, verdict = adapter.consolidate(partial(self._show, len(intake.fit)))
                self._note(outcome)
                decided = asdict(verdict) if verdict else {}
        state.stage.train_seconds += time.perf_counter() - started
        progress.version = adapter.standing.version
        progress.learned += len(intake.fit)
        self.on_progress(progress, 0)
        if batch.kind == "stage":
            if not decided and self.plan.stages and progress.version != version:
                decided = {"kind": "promoted", "reason": "there is no gate"}
            self._close_stage(batch.flushed, decided)
        self._publish_progress(None)
        return batch.flushed or bool(intake.retracted)

    def _show(self, in_hand: int, share_trained: float) -> None:
        share = TRANSLATING_SHARE + share_trained * (1 - TRANSLATING_SHARE)
        self.on_progress(self.state.progress, in_hand * share)

    def _score(self, intake: Intake) -> None:
        """Step 1. No output owes anything to its own target, or to a later one."""
        state, progress, stage = self.state, self.state.progress, self.state.stage
        progress.set_aside += len(intake.set_aside)
        progress.duplicates += intake.duplicates
        lessons = [Lesson(str(s.id), s.source, s.target, live) for _, s, _, live in intake.fit]
        sources, started = [lesson.source for lesson in lessons], time.perf_counter()
        frozen = dict(zip(sources, self.adapter.frozen(sources), strict=True))
        stage.baseline_seconds += time.perf_counter() - started
        self.on_progress(progress, len(sources) * TRANSLATING_SHARE / 2)
        started = time.perf_counter()
        outputs, doubts = self.adapter.translate(lessons, lambda texts: [frozen[t] for t in texts])
        stage.translate_seconds += time.perf_counter() - started
        events: list[Evaluation] = [*intake.set_aside]
        baselines = [frozen[source] for source in sources]
        every = reports.score(self.scorer, state, intake.fit, outputs, baselines)
        for scored, doubt in zip(every, doubts, strict=True):
            events += [scored, *self.tests.terms.uses(scored)]
            if doubt:
                events.append(reports.doubt(scored, doubt))
                progress.doubted += 1
        progress.scores = reports.compare(self.scorer, state.all)
        progress.new_scores = reports.compare(self.scorer, state.new)
        self._publish(events)

    def _roll_back(self, version: int) -> dict[str, Any]:
        try:
            checkpoint = self.checkpoints.of_version(version, "the roll-back failed: version")
        except RunError as error:
            return {"kind": "refused", "reason": str(error)}
        reason = f"from version {self.state.progress.version}"
        snapshots.restore(self.adapter, checkpoint, at_version=True)
        self.adapter.roll_back(
            checkpoint.state.standings.at_version if checkpoint else LearnerState()
        )
        return {"kind": "rolled_back", "reason": reason}

    def _note(self, outcome: Outcome) -> None:
        progress, stage = self.state.progress, self.state.stage
        progress.too_long += outcome.too_long
        progress.skipped_steps += outcome.skipped_steps
        for name in ("loss", "tokens", "steps", "skipped_steps", "too_long"):
            setattr(stage, name, getattr(stage, name) + getattr(outcome, name))

    def _close_stage(self, flushed: bool, decided: dict[str, Any]) -> None:
        state, progress = self.state, self.state.progress
        if state.stage.all.segments:
            progress.stages += 1
            self._publish([reports.stage_report(self.scorer, state)])
        if decided:
            progress.refusals += decided["kind"] == "refused"
            self._publish([reports.decision(state, **decided)])
        state.stage = OpenStage()
        for name, pairs in self.tests.sets.items():
            test = partial(reports.run_test, self.scorer, state, name, pairs)
            if name not in progress.tests:
                self._publish(test(0, self.adapter.frozen))
            last = progress.tests[name]
            due = flushed or progress.learned - last.learned >= self.tests.every
            if due and last.version != progress.version:
                self._publish(test(progress.version, self.adapter.serve))

    def _publish(self, events: Iterable[Evaluation]) -> None:
        entries = ((None, event.model_dump_json().encode()) for event in events)
        while chunk := list(islice(entries, 5000)):
            self.log.append("evaluations", chunk)

    def _publish_progress(self, weights_sha256: str | None) -> None:
        progress = self.state.progress
        progress.weights_sha256, progress.wall_time = weights_sha256, now()
        self._publish([progress])

    def checkpoint(self, required: bool = False, within_a_stage: bool = False) -> None:
        """If there is anything to save, and time to save it in."""
        due = required or self._allowance.covers_a_save(within_a_stage)
        if due and self.state.next_batch != self._saved_batch:
            with self._allowance.spending():
                self._save()

    def _save(self) -> None:
        """Steps 3 and 4."""
        if self._digest[0] != (version := self.state.progress.version):
            self._digest = version, self.adapter.learner.model.weights_sha256()
        self._publish_progress(self._digest[1])
        self.seen.commit()
        self.adapter.store.commit()
        self._look_ahead()
        self.checkpoints.save(self.state, partial(snapshots.write, self.adapter), self._wanted)
        if self.plan.memory:
            self.adapter.forget(c.state.standings for c in self.checkpoints.all())
        self._saved_batch = self.state.next_batch
