"""A run's system as it is served: its last checkpoint, and what the log has gained since."""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import cached_property

from consumers.learner import snapshots
from consumers.learner.checkpoints import Checkpoint
from consumers.learner.intake import is_confirmed
from keepup.run import models
from keepup.run.folder import Run
from streams.evaluations import Progress
from streams.log import Log, Record
from streams.segments import Retract, Rollback, Segment, id_of, parse
from trainer.forced import read
from trainer.learning.filters import plain_doubt
from trainer.learning.state import LearnerState
from trainer.memory import traces
from trainer.memory.mixer import Mixer
from trainer.memory.store import Entry, Store
from trainer.memory.view import MemoryView
from trainer.model import Model
from trainer.translator import Translator

MOST_REREAD = 5000  # traces that are kept between requests
MOST_LEARNED = 20_000  # edits that stay in the index of the latest, though a checkpoint has them
Loaded = tuple[str | None, Translator]  # with its weights' digest, or None for the base's


class LiveView:
    """Use it from one thread, with a log of its own. It writes nothing to the run."""

    def __init__(
        self, run: Run, log: Log, version: int | None = None, loader: Executor | None = None
    ) -> None:
        """A `version` stays as it was made, but for what is retracted.

        With a `loader`, a checkpoint is made ready there, while the one before it goes on serving.
        """
        self._run, self._log, self._fixed, self._loader = run, log, version, loader
        self._plan = run.settings.plan
        self._loading: tuple[Checkpoint, Future[Loaded]] | None = None
        self._unread: deque[Entry] = deque(maxlen=MOST_REREAD // 2)
        self.checkpoint = latest = run.checkpoints.latest()
        chosen = latest if version is None else run.checkpoints.of_version(version)
        self._loaded = self._load(chosen, None, at_version=version is not None)
        if loader and (self._plan.memory or not self.version):
            _warm(self._base)  # foreign text goes to it
        self._index_again()
        self.refresh()

    def _index_again(self) -> None:
        self._edits = Store(traced=False)
        self._position = self.progress.position
        self._places: list[int] = []  # in the log, of each of the edits
        self._rolled_back = -1  # the position of the last such order
        count = self.checkpoint.state.standings.now.count if self.checkpoint else 0
        self._first = self._next = count
        self._unread.clear()

    @property
    def progress(self) -> Progress:
        """Of the checkpoint that serves. Any thread may ask."""
        return self.checkpoint.state.progress if self.checkpoint else Progress()

    @property
    def version(self) -> int:
        return self._system.standing.version

    def refresh(self) -> None:
        if self._fixed is None:
            with suppress(FileNotFoundError):  # a quick trainer has pruned it; the log still tells
                self._follow()
        end = self._log.end("segments")
        for record in self._log.scan("segments", self._position, end):
            self._take(record)
            self._position = record.position + 1  # the log may fail before its end
        self._position = max(self._position, end)

    def read_ahead(self) -> bool:
        """Reads the latest edit that a translation might have to. Says whether there was one."""
        if not self._unread:
            return False
        entry, system = self._unread.pop(), self._system
        if entry.ordinal >= self._first and entry.ordinal not in system.reread:
            (reading,) = read(system.model, [(entry.source, entry.target)])
            system.reread[entry.ordinal] = traces.pack(reading)
            self._limit_traces()
        return True

    def translate(self, texts: Sequence[str]) -> list[str]:
        """Under any strategy, a live edit's source gets that translation."""
        past = self._past
        edits = {text: past.repeat(text, confirmed_only=not self._plan.memory) for text in texts}
        self._limit_traces()
        rest = [text for text, target in edits.items() if target is None]
        outputs = dict(zip(rest, self._system.translate(rest, [past] * len(rest)), strict=True))
        return [edits[text] or outputs[text] for text in texts]

    @property
    def _system(self) -> Translator:
        return self._loaded[1]

    @property
    def _past(self) -> MemoryView:
        spans = self._system.standing.past(self._store).spans if self.checkpoint else ()
        return MemoryView(((self._edits, (self._first, self._next)), *spans))

    @cached_property
    def _store(self) -> Store:
        return Store(self._run.memory_file)

    @cached_property
    def _base(self) -> Model:
        return models.placed(models.saved_model(self._run, None), self._run.settings)

    def _limit_traces(self) -> None:
        reread = self._system.reread
        while len(reread) > MOST_REREAD:
            del reread[next(iter(reread))]

    def _follow(self) -> None:
        if not (latest := self._run.checkpoints.after(self.checkpoint)):
            return
        if not self._loader:
            self._move_to(latest, self._load(latest, self._loaded))
            return
        if self._loading:
            checkpoint, future = self._loading
            if not future.done():
                return
            if not future.exception() or checkpoint.folder == latest.folder:
                self._move_to(checkpoint, future.result())
            self._loading = None
        else:
            self._loading = latest, self._loader.submit(self._load, latest, self._loaded)

    def _move_to(self, checkpoint: Checkpoint, loaded: Loaded) -> None:
        """The edits that it lacks keep their index and traces, if their ordinals still hold."""
        reread, position = self._system.reread, checkpoint.state.progress.position
        self.checkpoint, count = checkpoint, checkpoint.state.standings.now.count
        self._loaded = loaded
        learned = bisect_left(self._places, position)
        in_step = self._next - len(self._places) + learned == count and position <= self._position
        if in_step and learned < MOST_LEARNED and self._rolled_back < position:
            self._first = count
            self._system.reread.update((o, trace) for o, trace in reread.items() if o >= count)
        else:
            self._index_again()

    def _load(
        self, checkpoint: Checkpoint | None, serving: Loaded | None, at_version: bool = False
    ) -> Loaded:
        standing, mixer, digest = LearnerState(), Mixer.prior(), None
        if checkpoint:
            state = checkpoint.state
            standing = state.standings.at_version if at_version else state.standings.now
            digest = state.progress.weights_sha256 if checkpoint.has_weights else None
        if serving and serving[0] == digest:
            model = serving[1].model
        elif digest:
            model = models.saved_model(self._run, checkpoint)
            model = models.placed(model, self._run.settings)
            _warm(model)
        else:
            model = self._base
        if checkpoint:
            checkpoint.folder.stat()  # one that was pruned meanwhile has seemed to have no weights
            if self._plan.memory:
                states = snapshots.mixer_states(checkpoint, model.network.device)
                mixer.load_state_dict(states[at_version]["mixer"])

        def frozen(texts: list[str]) -> list[str]:
            return self._base.translate(texts, self._plan.decoding) if texts else []

        mixer.to(model.network.device)
        return digest, Translator(self._plan, model, mixer, standing, frozen)

    def _take(self, record: Record) -> None:
        """What a replay has sent ahead is still the future, and is left to the trainer."""
        event = parse(record) if is_confirmed(record) else None
        if isinstance(event, Retract):
            self._edits.retract(event.id, record.position, self._next)
        elif self._fixed is not None:
            return
        elif isinstance(event, Rollback) and event.to in self._run.checkpoints.versions():
            checkpoint = self._run.checkpoints.of_version(event.to)
            self._loaded = self._load(checkpoint, self._loaded, at_version=True)
            self._first, self._rolled_back = self._next, record.position
        elif isinstance(event, Segment):
            pair = event.source, event.target
            sound = not plain_doubt(self._system.model, *pair)
            entry = Entry(self._next, id_of(event, record), *pair, True, sound)
            last = next(self._past.with_id(entry.id), None)
            if not last or (last.source, last.target) != pair:  # else it was only sent again
                self._edits.add(entry, searchable=bool(self._plan.memory))
                self._places.append(record.position)
                self._next += 1
                if sound and self._plan.memory:
                    self._unread.append(entry)


def _warm(model: Model) -> None:
    with model.inference():  # which makes the narrow copies
        pass
