"""The trainer consumer: batches in, evaluations out.

The commit order, which makes a crash at any point harmless:

1. Translate and score a batch's segments, and publish that.
2. Learn them, and publish the stage's report and any test results.
3. Make the index of seen ids durable.
4. Write weights, optimiser and position aside, and rename them into place.

A restart goes back to the last step 4. It repeats the same updates, since each is seeded from its
position, and publishes the same events again, which the recorder upserts.
"""

import hashlib
import io
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import torch

from consumers import reports
from consumers.baselines import Baselines
from consumers.checkpoints import OPTIMIZER, Checkpoints
from consumers.errors import RunError
from consumers.intake import take_in
from consumers.seen import Seen
from consumers.state import OpenStage, Plan, State, refuse_changes
from streams.cutting import Batch
from streams.evaluations import Claim, Evaluation, Progress, Scored, now
from streams.log import Log
from trainer.formats import native
from trainer.learning import Learner, Outcome
from trainer.scoring import Scorer
from trainer.translator import Translator

CHECKPOINT_SHARE = 0.1  # of the running time, at most
TRANSLATING_SHARE = 0.45  # of a stage's time, roughly; only the progress bar uses it


@dataclass(frozen=True)
class Tests:
    sets: Mapping[str, reports.Pairs] = field(default_factory=dict)
    every: int = 3000  # sentences, counted at the ends of stages


def fingerprint(translator: Translator) -> str:
    """Of the weights, and of how text reaches them."""
    text = [
        (s.tokenizer, s.pieces, s.prefix, s.suffix) for s in (translator.source, translator.target)
    ]
    sides = [(t.model.hex(), sorted(t.options.items()), *rest) for t, *rest in text]
    return hashlib.sha256(f"{translator.weights_sha256()}{sides}".encode()).hexdigest()


class TrainerConsumer:
    def __init__(
        self,
        log: Log,
        base: Translator,
        plan: Plan,
        checkpoints: Checkpoints,
        seen: Seen,
        tests: Tests,
        trainer_id: str,
        baseline_file: Path | None = None,
    ) -> None:
        """Refuses, before it writes anything, a stream or run that began in another way."""
        self.log, self.base, self.plan, self.tests = log, base, plan, tests
        self.checkpoints, self.seen = checkpoints, seen
        self.scorer = Scorer(plan.pair.partition("-")[2])
        self.on_progress: Callable[[Progress, float], None] = lambda progress, in_hand: None
        claim = Claim(
            trainer=trainer_id,
            log=log.identity,
            base_sha256=fingerprint(base),
            settings=plan.model_dump(mode="json"),
            signatures=self.scorer.signatures(),
        )
        self._frozen = Baselines(base, claim.base_sha256, plan.decoding, baseline_file).translate
        latest = checkpoints.latest()
        self.state = latest.state if latest else State(claim=claim)
        refuse_changes(self.state.claim, claim)
        if self.state.progress.learned and seen.is_empty():
            raise RunError(f"seen.sqlite is lost; remove {checkpoints.folder} to make both again")
        self._claim_stream(claim)
        if latest and latest.version:
            self.learner = Learner(native.load(latest.folder))
            self.learner.translator.place(str(base.model.device), plan.precision)
            if plan.online:
                file = latest.folder / OPTIMIZER
                self.learner.optimizer_state = torch.load(file, "cpu", weights_only=True)
        else:
            learns = plan.stages or plan.online
            self.learner = Learner(base.copy() if learns else base)
        self._saved_batch = self.state.next_batch
        self._started, self._saving_seconds, self._last_save_seconds = time.monotonic(), 0.0, 0.0
        self._waiting: list[bytes] = []

    def step(self, timeout: float = 0) -> bool:
        """Handles the next batch. Says whether there was one."""
        if not self._waiting:
            records = self.log.poll("batches", self.state.next_batch, timeout)
            self._waiting = [record.value for record in reversed(records)]
        if not self._waiting:
            self.checkpoint()
            return False
        batch = Batch.model_validate_json(self._waiting.pop())
        batch.check(self.plan.rule, self.log)
        self.state.next_batch += 1
        if batch.order > self.state.order:  # else a cutter sent it twice
            self._handle(batch)
            self.checkpoint(batch.flushed or self.state.progress.version in self.checkpoints.pinned)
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

    def _handle(self, batch: Batch) -> None:
        state, progress, plan = self.state, self.state.progress, self.plan
        in_hand = batch.counted - progress.counted
        scored = self._score(batch.end, in_hand)
        # A revision supersedes: within a stage, only an id's last text is learned.
        pairs = list({event.id: (event.source, event.target) for event in scored}.values())
        seed = (plan.seed << 40) + progress.learned
        started = time.perf_counter()
        if pairs and plan.online:
            self._note(self.learner.learn_sentence(pairs[0], plan.online, seed))
        elif pairs and plan.stages:

            def on_step(share: float) -> None:
                share = TRANSLATING_SHARE + share * (1 - TRANSLATING_SHARE)
                self.on_progress(progress, in_hand * share)

            self._note(self.learner.learn_stage(pairs, plan.stages, seed, on_step))
        state.stage.train_seconds += time.perf_counter() - started
        state.order, progress.position, progress.counted = batch.order, batch.end, batch.counted
        progress.learned += len(scored)
        progress.scores = reports.compare(self.scorer, state.all)
        progress.new_scores = reports.compare(self.scorer, state.new)
        self.on_progress(progress, 0)
        if batch.kind == "stage":
            self._close_stage(batch.flushed)
        self._publish_progress(None)

    def _score(self, end: int, in_hand: int) -> list[Scored]:
        """Step 1. The models see sources only."""
        progress, stage = self.state.progress, self.state.stage
        intake = take_in(self.log.scan("segments", progress.position, end), self.seen)
        progress.set_aside += len(intake.set_aside)
        progress.duplicates += intake.duplicates
        sources, started = [arrival.segment.source for arrival in intake.fit], time.perf_counter()
        baselines = self._frozen(sources)
        stage.baseline_seconds += time.perf_counter() - started
        self.on_progress(progress, in_hand * TRANSLATING_SHARE / 2)
        started = time.perf_counter()
        outputs = self._translate(sources) if progress.version else baselines
        stage.translate_seconds += time.perf_counter() - started
        scored = [
            reports.score(self.scorer, self.state, *each)
            for each in zip(intake.fit, outputs, baselines, strict=True)
        ]
        self._publish([*intake.set_aside, *scored])
        return scored

    def _note(self, outcome: Outcome) -> None:
        progress, stage = self.state.progress, self.state.stage
        progress.version += outcome.changed_weights
        progress.too_long += outcome.too_long
        progress.skipped_steps += outcome.skipped_steps
        for name in ("loss", "tokens", "steps", "skipped_steps", "too_long"):
            setattr(stage, name, getattr(stage, name) + getattr(outcome, name))

    def _close_stage(self, flushed: bool) -> None:
        state, progress = self.state, self.state.progress
        if state.stage.all.segments:
            progress.stages += 1
            self._publish([reports.stage_report(self.scorer, state.stage, progress)])
        state.stage = OpenStage()
        for name, pairs in self.tests.sets.items():
            if name not in progress.tests:
                self._publish(reports.run_test(self.scorer, state, name, pairs, 0, self._frozen))
            last = progress.tests[name]
            due = flushed or progress.learned - last.learned >= self.tests.every
            if due and last.version != progress.version:
                version, translate = progress.version, self._translate
                self._publish(reports.run_test(self.scorer, state, name, pairs, version, translate))

    def _translate(self, sources: list[str]) -> list[str]:
        return self.learner.translator.translate(sources, self.plan.decoding)

    def _publish(self, events: Iterable[Evaluation]) -> None:
        entries = ((None, event.model_dump_json().encode()) for event in events)
        while chunk := list(islice(entries, 5000)):
            self.log.append("evaluations", chunk)

    def _publish_progress(self, weights_sha256: str | None) -> None:
        progress = self.state.progress
        progress.weights_sha256, progress.wall_time = weights_sha256, now()
        self._publish([progress])

    def checkpoint(self, required: bool = False) -> None:
        """Steps 3 and 4, if there is anything to save and time to save it in."""
        started = time.monotonic()
        allowance = CHECKPOINT_SHARE * (started - self._started) - self._saving_seconds
        if self.state.next_batch == self._saved_batch or not (
            required or allowance >= self._last_save_seconds
        ):
            return
        self._publish_progress(self.learner.translator.weights_sha256())
        self.seen.commit()
        self.checkpoints.save(self.state, self._write_weights)
        self._saved_batch = self.state.next_batch
        self._last_save_seconds = time.monotonic() - started
        self._saving_seconds += self._last_save_seconds

    def _write_weights(self, folder: Path) -> None:
        native.save(self.learner.translator, folder)
        if self.plan.online:
            buffer = io.BytesIO()  # torch.save reports a full disk as a RuntimeError
            torch.save(self.learner.optimizer_state, buffer)
            (folder / OPTIMIZER).write_bytes(buffer.getbuffer())
