"""A run's system as it is served: the promoted model, and the edits that the log holds."""

from collections.abc import Sequence

from keepup import models
from keepup.run import Run
from streams.log import Log
from streams.segments import Segment, parse


class Served:
    """Use it from one thread, with a log of its own. It writes nothing to the run."""

    def __init__(self, run: Run, log: Log) -> None:
        self._run, self._log, self._position = run, log, 0
        self._edits: dict[str, str] = {}
        self.version = -1
        self.refresh()

    def refresh(self) -> None:
        """Takes in the latest checkpoint, and all that the log holds beyond it."""
        latest = self._run.checkpoints.latest()
        if self.version != (version := latest.version if latest else 0):
            self._translator = models.placed(models.run_model(self._run), self._run.settings)
            self.version = version
        end = self._log.end("segments")
        for event in map(parse, self._log.scan("segments", self._position, end)):
            if isinstance(event, Segment):
                self._edits[event.source] = event.target
        self._position = end

    def translate(self, texts: Sequence[str]) -> list[str]:
        outputs = self._translator.translate(texts, self._run.settings.decoding)
        return [self._edits.get(text.strip(), o) for text, o in zip(texts, outputs, strict=True)]
