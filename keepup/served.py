"""A run's system as it is served: its last checkpoint, and what the log has gained since."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from consumers import snapshots
from consumers.checkpoints import Checkpoint
from consumers.intake import is_confirmed
from keepup import models
from keepup.run import Run
from streams.log import Log, Record
from streams.segments import Retract, Rollback, Segment, parse
from trainer.doubts import plain_doubt
from trainer.memory.mixer import Mixer
from trainer.memory.past import Past
from trainer.memory.store import Entry, Store
from trainer.standing import Standing
from trainer.system import System
from trainer.translator import Translator

MOST_REREAD = 5000  # traces that are kept between requests


class Served:
    """Use it from one thread, with a log of its own. It writes nothing to the run."""

    def __init__(self, run: Run, log: Log, version: int | None = None) -> None:
        """A `version` stays as it was made, but for what is retracted."""
        self._run, self._log, self._fixed = run, log, version
        self._plan, self._position = run.settings.plan, 0
        self._weights: tuple[str | None, Translator] | None = None
        self._follow(run.checkpoints.latest())
        self.refresh()

    @property
    def version(self) -> int:
        return self._system.standing.version

    def refresh(self) -> None:
        latest = self._run.checkpoints.latest()
        if latest and latest.folder != self._followed:
            with suppress(FileNotFoundError):  # a quick trainer has pruned it; the log still tells
                self._follow(latest)
        end = self._log.end("segments")
        for record in self._log.scan("segments", self._position, end):
            self._take(record)
        self._position = max(self._position, end)

    def translate(self, texts: Sequence[str]) -> list[str]:
        """Under any strategy, a live edit's source gets that translation."""
        past = self._past
        edits = {text: past.repeat(text, confirmed_only=not self._plan.memory) for text in texts}
        if len(self._system.reread) > MOST_REREAD:
            self._system.reread.clear()
        rest = [text for text, target in edits.items() if target is None]
        outputs = dict(zip(rest, self._system.translate(rest, [past] * len(rest)), strict=True))
        return [edits[text] or outputs[text] for text in texts]

    @property
    def _past(self) -> Past:
        spans = self._system.standing.past(self._store).spans if self._followed else ()
        return Past(((self._edits, (self._first, self._next)), *spans))

    @cached_property
    def _store(self) -> Store:
        return Store(self._run.memory_file)

    @cached_property
    def _base(self) -> Translator:
        return models.placed(models.saved_model(self._run, None), self._run.settings)

    def _follow(self, latest: Checkpoint | None) -> None:
        if self._fixed is None:
            self._serve(latest, at_version=False)
        else:
            self._serve(self._run.checkpoints.of_version(self._fixed), at_version=True)
        self._followed = latest and latest.folder
        self._position = latest.state.progress.position if latest else 0
        self._edits = Store(traced=False)
        self._first = self._next = latest.state.standings.now.count if latest else 0

    def _serve(self, checkpoint: Checkpoint | None, at_version: bool) -> None:
        standing, mixer, digest = Standing(), Mixer.prior(), None
        if checkpoint:
            state = checkpoint.state
            standing = state.standings.at_version if at_version else state.standings.now
            digest = state.progress.weights_sha256 if checkpoint.has_weights else None
        if not self._weights or self._weights[0] != digest:
            model = digest and models.saved_model(self._run, checkpoint)
            self._weights = (
                digest,
                models.placed(model, self._run.settings) if model else self._base,
            )
        translator = self._weights[1]
        if checkpoint and self._plan.memory:
            states = snapshots.mixer_states(checkpoint, translator.model.device)
            mixer.load_state_dict(states[at_version]["mixer"])

        def frozen(texts: list[str]) -> list[str]:
            return self._base.translate(texts, self._plan.decoding) if texts else []

        mixer.to(translator.model.device)
        self._system = System(self._plan, translator, mixer, standing, frozen)

    def _take(self, record: Record) -> None:
        """What a replay has sent ahead is still the future, and is left to the trainer."""
        event = parse(record) if is_confirmed(record) else None
        if isinstance(event, Retract):
            self._edits.retract(event.id, record.position, self._next)
        elif self._fixed is not None:
            return
        elif isinstance(event, Rollback) and event.to in self._run.checkpoints.versions():
            self._serve(self._run.checkpoints.of_version(event.to), at_version=True)
            self._first = self._next
        elif isinstance(event, Segment):
            pair = event.source, event.target
            sound = not plain_doubt(self._system.translator, *pair)
            entry = Entry(self._next, event.id or f"@{record.position}", *pair, True, sound)
            last = next(self._past.with_id(entry.id), None)
            if not last or (last.source, last.target) != pair:  # else it was only sent again
                self._edits.add(entry, searchable=bool(self._plan.memory))
                self._next += 1
