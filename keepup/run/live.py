"""A live view of a run: its last checkpoint's translator, and every pair that counts by now."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import replace
from typing import NamedTuple

from consumers.learner import snapshots
from consumers.learner.checkpoints import Checkpoint, Choice, Damaged
from keepup.run import models
from keepup.run.folder import Run
from streams.errors import StreamError
from streams.interpreter import Interpreter
from streams.log import Log
from streams.sqlite import Derived
from trainer.learner import Models, translator_of
from trainer.memory import index
from trainer.memory.keys import Keys
from trainer.memory.mixer import Mixer
from trainer.memory.trust import AlignmentCheck
from trainer.memory.view import MemoryView
from trainer.model import Model
from trainer.settings import Parts
from trainer.text.reader import Reader
from trainer.translator import Request, Translation, Translator

logger = logging.getLogger(__name__)
MOST_AHEAD = 2500  # of the latest pairs, whose keys are read before a request needs them
RETRY_AFTER = 5  # seconds, for a checkpoint that failed to load


class Moment(NamedTuple):
    """It stays as it is, whatever the log gains meanwhile."""

    translator: Translator
    memory: MemoryView
    version: int

    def answer(
        self,
        asked: Iterable[tuple[str, bool, str]],
        terms: Mapping[str, Sequence[str]] | None = None,
    ) -> list[Translation]:
        """For texts, each with whether it is markup, and with its prefix. `terms` are for these."""
        translator = replace(self.translator, terms=terms) if terms else self.translator
        return translator.answer(
            [Request(text, self.memory, markup, prefix) for text, markup, prefix in asked]
        )


class _Loaded(NamedTuple):
    choice: Choice
    parts: Parts
    translator: Translator
    keys: Keys
    base: Model
    trust: AlignmentCheck


class LiveView:
    """Any thread may use it. It has its log to itself."""

    def __init__(
        self,
        run: Run,
        log: Log,
        interpreter: Interpreter,
        version: int | None = None,
        loader: Executor | None = None,
        terms: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """A `version` stays as it was made, but for what is retracted.

        A server gives a `loader`, where a checkpoint is made ready while the one before it serves.
        It then calls `work_ahead` when it is idle, and no request waits for a backlog.
        `terms` are obeyed beside the run's glossary, which they leave as it is.
        """
        self._run, self._log, self._interpreter, self._loader = run, log, interpreter, loader
        self._lock = threading.Lock()
        self._fixed = None if version is None else Choice(run.checkpoints.of_version(version), True)
        self._key_file = Derived(run.key_file)
        self._latest: Checkpoint | None = None
        self._loading: Future[_Loaded] | None = None
        self._retry_at, self._terms = 0.0, terms or {}
        self._failure, self._failed_at = "", -1.0
        self._unread: deque[int] = deque(maxlen=MOST_AHEAD)
        self._moment: Moment | None = None
        interpreter.db.define(index.TABLES)
        self._loaded = self._load(None)
        self.now()

    @property
    def choice(self) -> Choice:
        return self._loaded.choice

    @property
    def reader(self) -> Reader:
        return self._loaded.base.reader

    def now(self) -> Moment:
        with self._lock:
            self._catch_up()
            before, moment = self._loaded, self._moment
            self._follow()
            loaded, position = self._loaded, self._interpreter.position
            if not moment or loaded is not before or moment.memory.log.position != position:
                known = moment.memory.log.end if moment and loaded.keys is before.keys else 0
                moment = self._moment = self._look()
                end = moment.memory.log.end
                self._unread.extend(range(max(known, end - MOST_AHEAD), end))
            if loaded.parts.memory:
                catch_up = index.index_some if self._loader else index.index_all
                catch_up(moment.memory.log, loaded.base.reader)
            return moment

    def work_ahead(self) -> bool:
        """A little of what a request would otherwise lack. Says whether there is more."""
        memory, reader = self.now().memory, self._loaded.base.reader
        if not (memory.history and (self._unread or index.index_some(memory.log, reader))):
            return False
        for pair in memory.accepted_at([self._unread.pop()] if self._unread else []):
            self._loaded.keys.of(index.sentences_of(pair, reader))
        return True

    def _catch_up(self) -> None:
        """Those who came while we waited for the log are not made to wait as long again."""
        if time.monotonic() < self._failed_at + 1:
            raise StreamError(self._failure)
        try:
            self._interpreter.catch_up(self._log)
        except StreamError as error:
            self._failure, self._failed_at = str(error), time.monotonic()
            raise

    def _look(self) -> Moment:
        choice, interpreter = self._loaded.choice, self._interpreter
        if self._fixed:
            view = replace(interpreter.view(choice.state.position), position=interpreter.position)
        else:
            view = interpreter.served(choice.progress.position)
        memory = choice.state.memory(view, self._loaded.parts, self._loaded.trust)
        return Moment(self._loaded.translator, memory, choice.state.version)

    def _parts(self) -> Parts:
        """As the trainer has them. A command that only translates may name its own decoding."""
        given = self._run.settings.parts
        if not (self._latest and (changed := self._latest.state.changed_plan)):
            return given
        own = not self._loader and "decoding" in self._run.given
        return changed.model_copy(update={"decoding": given.decoding} if own else {})

    def _choose(self) -> Choice:
        self._latest = self._run.checkpoints.latest(self._latest)
        return self._fixed or self._run.checkpoints.serving(self._latest, self._interpreter)

    def _follow(self) -> None:
        if self._loading and self._loading.done():
            if error := self._loading.exception():
                logger.warning(
                    "%s; version %d goes on serving", error, self._loaded.choice.state.version
                )
                self._retry_at = time.monotonic() + RETRY_AFTER
            else:
                self._loaded = self._loading.result()
            self._loading = None
        wanted, loaded = self._choose(), self._loaded
        if wanted.name == loaded.choice.name:
            return
        # Weights that were undone must not answer once more.
        if not self._loader or wanted.returns != loaded.choice.returns:
            self._loaded, self._loading = self._load(loaded), None
        elif not self._loading and time.monotonic() >= self._retry_at:
            self._loading = self._loader.submit(self._load_one, wanted, loaded)

    def _load(self, before: _Loaded | None) -> _Loaded:
        while True:
            choice = self._choose()
            try:
                return self._load_one(choice, before)
            except Damaged:
                if self._fixed or not choice.checkpoint or choice.checkpoint.folder.exists():
                    raise  # or else a quick trainer has pruned it, and there is a later one

    def _load_one(self, choice: Choice, before: _Loaded | None) -> _Loaded:
        state, checkpoint, parts = choice.state, choice.checkpoint, self._parts()
        if before and before.choice.state.base == state.base:
            base, trust = before.base, before.trust
        else:
            base = models.placed_base(self._run, state.base)
            trust = AlignmentCheck(base)
        at_hand: dict[str | None, Model] = {}
        if before:
            at_hand = {
                before.keys.weights: before.keys.reader,
                before.choice.weights: before.translator.model,
            }
        found = snapshots.models(checkpoint, base, at_hand) if checkpoint else Models.of(base)
        mixer = Mixer.prior().to(base.network.device)
        learned = checkpoint and snapshots.mixer_states(checkpoint, base.network.device)
        if learned and learned[choice.at_version]:
            mixer.load_state_dict(learned[choice.at_version]["mixer"])
        if before and (before.keys.weights, before.parts) == (state.reader, parts):
            keys = before.keys
        else:
            keys = Keys(found.reader, state.reader, parts.memory, self._key_file)
        if self._loader:
            for model in (found.serving, found.reader, base) if parts.memory else found[:1]:
                with model.inference():  # which makes the copies that decoding reads
                    pass
            with found.reader.inference(rough=bool(parts.memory)):
                pass
        translator = translator_of(parts, state, found.serving, base, mixer, keys)
        return _Loaded(choice, parts, replace(translator, terms=self._terms), keys, base, trust)
