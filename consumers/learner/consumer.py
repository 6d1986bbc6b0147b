"""The trainer consumer: batches in, evaluations out.

The commit order, which makes a crash at any point harmless:

1. Translate and score a batch's segments, and publish that.
2. Learn them, and publish the stage's report and any test results.
3. Write weights, optimiser and position aside, and rename them into place.

A restart goes back to the last step 3. It repeats the same updates, since each is seeded from its
position, and publishes the same events again, which the recorder upserts.
"""

import hashlib
import json
import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from consumers.errors import RunError
from consumers.learner import reports, snapshots
from consumers.learner.baselines import Baselines
from consumers.learner.checkpoints import Allowance, Checkpoints, Choice, Damaged
from consumers.learner.second_uses import SecondUses
from consumers.learner.state import OpenStage, Plan, State, refuse_changes
from consumers.learner.terms import Terms
from streams.cutting import Batch
from streams.evaluations import Claim, Evaluation, Progress, SetAside, now
from streams.interpreter import Interpreter
from streams.log import Log
from streams.segments import Rebase, Reconfigure
from streams.sqlite import Derived
from trainer.learner import Learner
from trainer.learning.updates import Outcome
from trainer.metrics.scoring import Scorer
from trainer.model import Model

logger = logging.getLogger(__name__)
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
        interpreter: Interpreter,
        tests: Tests,
        trainer_id: str,
        baseline_file: Path | None = None,
        key_file: Derived | None = None,
        later_base: Callable[[str], Model | None] = lambda fingerprint: None,
    ) -> None:
        """Refuses, before it writes anything, a stream or run that began in another way."""
        self._first_base, self._later_base, self._baseline_file = base, later_base, baseline_file
        self.log, self._first_plan, self.tests = log, plan, tests
        self.checkpoints, self.interpreter = checkpoints, interpreter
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
        if latest := checkpoints.latest():
            refuse_changes(latest.state.claim, claim)
        self._claim_stream(claim)
        interpreter.catch_up(log)
        self.learner = Learner(base, plan, interpreter, key_file)
        self.state = self._resume() or State(claim=claim)
        self._freeze_base()
        self._second_uses = SecondUses(interpreter, self.learner.state.count)
        self._digest: tuple[int, str | None] = -1, None  # a version, and its weights'
        self._saved_batch, self._allowance = self.state.next_batch, Allowance()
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
        batch.check(self._first_plan.rule, self.log)
        self.state.next_batch += 1
        if batch.order > self.state.order:  # else a cutter sent it twice
            self.interpreter.catch_up(self.log)
            urgent = self._handle(batch)
            wanted = self.state.progress.version in self._wanted() - {self._digest[0]}
            self.checkpoint(urgent or wanted, within_a_stage=batch.kind == "update")
        return True

    def _resume(self) -> State | None:
        """From the last checkpoint that is whole. The log gives the rest again."""
        self.checkpoints.discard()
        while latest := self.checkpoints.latest():
            try:
                base = self._base(latest.base)
                self.learner.parts = latest.state.changed_plan or self._first_plan
                snapshots.restore(
                    self.learner, latest, latest.state.learner, base, at_version=False
                )
            except Damaged as error:
                logger.warning("%s is missing or damaged; making it again from the log", error.file)
                self.checkpoints.discard(latest.folder)
            else:
                return latest.state
        self.learner.parts = self._first_plan
        return None

    def _base(self, name: str | None) -> Model:
        if base := self._later_base(name) if name else self._first_base:
            return base
        raise RunError(f"this run's folder lacks its base model {name}; give it to `keepup rebase`")

    def _freeze_base(self) -> None:
        """Gains are over the base of the day, so that they stay the learning's."""
        base, name = self.learner.base, self.learner.state.base or self.state.claim.base_sha256
        self._baselines = Baselines(base, name, self.learner.parts.decoding, self._baseline_file)
        self.learner.frozen = self._baselines.translate

    def _wanted(self) -> set[int]:
        """A version that a later command returns to must be saved, and kept until then."""
        ahead = self.interpreter.returns(self.state.progress.position, failed=True)
        return {*self.checkpoints.pinned, *ahead}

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

    def _handle(self, batch: Batch) -> bool:
        """Says whether a user is waiting to see it saved."""
        state, progress, learner = self.state, self.state.progress, self.learner
        retracted = self.interpreter.retracted(progress.position, batch.end)
        count = self.interpreter.to_learn(progress.position, batch.end)
        self._score(batch)
        self.on_progress(progress, count * TRANSLATING_SHARE)
        state.order, progress.position, progress.counted = batch.order, batch.end, batch.counted
        if retracted:  # each retraction ends a batch, so they have one id
            gone = {"reason": retracted[0].id, "pairs": [pair.position for pair in retracted]}
            self._publish([reports.decision(state, kind="retracted", **gone)])
        started, version = time.perf_counter(), progress.version
        decided: dict[str, Any] = {}
        if batch.rollback_to is not None:
            decided = self._roll_back(batch.rollback_to, batch.end - 1)
        elif batch.unlearn_to is not None:
            decided = self._unlearn(batch.unlearn_to)
        else:
            self._note(learner.update(batch.flushed))
            if batch.rebase:
                decided = self._rebase(batch.rebase)
            elif batch.kind == "stage":
                outcome, verdict = learner.consolidate(partial(self._show, count))
                self._note(outcome)
                decided = asdict(verdict) if verdict else {}
            if batch.reconfigure:
                decided = self._reconfigure(batch.reconfigure)
        state.stage.train_seconds += time.perf_counter() - started
        progress.version = learner.state.version
        progress.learned += count
        self.on_progress(progress, 0)
        if batch.kind == "stage":
            if not decided and learner.parts.stages and progress.version != version:
                decided = {"kind": "promoted", "reason": "there is no gate"}
            self._close_stage(batch.flushed, decided)
        elif decided:
            self._publish([reports.decision(state, **decided)])
        self._publish_progress(None)
        return (
            batch.flushed or batch.unlearn_to is not None or bool(retracted and not self._waiting)
        )

    def _show(self, in_hand: int, share_trained: float) -> None:
        share = TRANSLATING_SHARE + share_trained * (1 - TRANSLATING_SHARE)
        self.on_progress(self.state.progress, in_hand * share)

    def _score(self, batch: Batch) -> None:
        """Step 1."""
        state, progress, interpreter = self.state, self.state.progress, self.interpreter
        passed_over = interpreter.passed_over(progress.position, batch.end)
        events: list[Evaluation] = [
            SetAside(position=at, reason=reason, excerpt=start)
            for at, reason, start in passed_over
            if reason
        ]
        progress.set_aside += len(events)
        progress.duplicates += len(passed_over) - len(events)
        started, self._baselines.seconds = time.perf_counter(), 0
        results = self.learner.translate(batch.end)
        state.stage.baseline_seconds += self._baselines.seconds
        state.stage.translate_seconds += time.perf_counter() - started - self._baselines.seconds
        pairs = [result.pair for result in results]
        history = [*map(interpreter.is_repeat, pairs)], self._second_uses.of(pairs)
        for scored, result in zip(
            reports.score(self.scorer, state, results, *history), results, strict=True
        ):
            events += [scored, *self.tests.terms.uses(scored)]
            if result.doubt:
                events.append(reports.doubt(scored, result.doubt))
                progress.doubted += 1
        progress.scores = reports.compare(self.scorer, state.all)
        progress.new_scores = reports.compare(self.scorer, state.new)
        self._publish(events)

    def _roll_back(self, version: int, position: int) -> dict[str, Any]:
        if not self.interpreter.rollbacks(position, position + 1):
            reason = f"the roll-back failed: version {version} was not kept"
            return {"kind": "refused", "reason": reason}
        if version not in self.checkpoints.versions():
            raise RunError(
                f"{self.checkpoints.folder}: a roll-back needs version {version}, which is lost; "
                "delete this folder, and it is made again from the log"
            )
        self._return_to(version)
        return {"kind": "rolled_back", "reason": f"from version {self.state.progress.version}"}

    def _unlearn(self, version: int) -> dict[str, Any]:
        base, name = self.learner.base, self.learner.state.base
        version = max(kept for kept in self.checkpoints.versions() if kept <= version)
        self._return_to(version)
        self.learner.learn_again(base, name)
        self._freeze_base()
        reason = f"back to the weights of version {version}; what came since is learned again"
        return {"kind": "unlearned", "reason": reason}

    def _reconfigure(self, command: Reconfigure) -> dict[str, Any]:
        try:
            self.state.changed_plan = Plan.model_validate(command.plan)
        except ValidationError as error:
            return {"kind": "refused", "reason": f"settings: {error.errors()[0]['msg']}"}
        self.learner.reconfigure(self.state.changed_plan)
        self._freeze_base()
        return {"kind": "reconfigured", "reason": json.dumps(command.changes)}

    def _return_to(self, version: int) -> None:
        checkpoint = self.checkpoints.of_version(version)
        states = self.learner.rolled_back(Choice(checkpoint, at_version=True).state)
        snapshots.restore(
            self.learner, checkpoint, states, self._base(states.now.base), at_version=True
        )
        self._freeze_base()

    def _rebase(self, command: Rebase) -> dict[str, Any]:
        if not (base := self._later_base(command.base)):
            return {"kind": "refused", "reason": f"the trainer's folder lacks {command.name}"}
        self.learner.rebase(base, command.base)
        self._freeze_base()
        return {"kind": "rebased", "reason": f"on {command.name}"}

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
                self._publish(test(0, self.learner.frozen))
            last = progress.tests[name]
            due = flushed or progress.learned - last.learned >= self.tests.every
            if due and last.version != progress.version:
                self._publish(test(progress.version, self.learner.serve))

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
        """Step 3."""
        state, learner = self.state, self.learner
        if self._digest[0] != state.progress.version:
            self._digest = state.progress.version, learner.model.weights_sha256()
        self._publish_progress(self._digest[1])
        is_base = not state.progress.version or learner.model is learner.base
        state.learner = learner.states
        state.weights = learner.state.base if is_base else self._digest[1]
        state.published = self.log.end("evaluations")
        self.checkpoints.save(state, partial(snapshots.write, learner))
        self.interpreter.catch_up(self.log)
        # Meanwhile no process can find a version kept, and promise to roll back to it.
        self.interpreter.db.write(lambda: self.checkpoints.prune(self._wanted()))
        self.interpreter.db.write(lambda: self.checkpoints.drop_unlearned(self.interpreter))
        self._saved_batch = state.next_batch
